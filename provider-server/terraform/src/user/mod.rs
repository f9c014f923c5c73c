//! Translates between Terraform's values and the documents that users write and read.

pub(crate) mod inputs;
pub(crate) mod outputs;
pub(crate) mod path;
pub(crate) mod secrets;
