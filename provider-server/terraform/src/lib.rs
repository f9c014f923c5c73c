//! Serves any Terraform provider as a windlass provider.

mod options;
pub mod registry;
#[doc(hidden)]
pub mod wire;

pub use options::Options;
