//! What Terraform's core does around a plugin's plan. Nothing here does I/O.

pub(crate) mod changes;
pub(crate) mod ignore;
pub(crate) mod propose;
