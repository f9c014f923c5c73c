//! One request's work on one resource or data source, in the order that Terraform's core does it.

mod change;
mod diagnostics;
mod doubt;
mod name;
mod observe;
mod session;
mod snapshot;

pub(crate) use diagnostics::{Stage, failure};
pub(crate) use session::{Session, capabilities, packed};
