//! The decisions of the windlass reconciler.
//!
//! Nothing here does I/O, reads a clock or knows a wire type. A pass gathers [`decide::Facts`],
//! asks [`decide::decide`] for one step at a time, and ends with [`status::Status::after`].

pub mod admission;
pub mod answer;
pub mod api;
pub mod crd;
pub mod decide;
pub mod diff;
pub mod exports;
pub mod expression;
pub mod glob;
pub mod graph;
pub mod inputs;
pub mod json;
pub mod path;
pub mod plan;
pub mod policy;
pub mod preview;
pub mod problem;
pub mod queue;
pub mod readiness;
pub mod record;
pub mod redact;
pub mod references;
pub mod rotation;
pub mod schema;
pub mod shards;
pub mod status;
pub mod tenancy;

#[cfg(test)]
mod testing;
