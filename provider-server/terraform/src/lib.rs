//! Serves any Terraform provider as a windlass provider, with no code generation.
//!
//! A [`Bridge`] runs an unmodified plugin and plays the part of Terraform's core. It is an ordinary
//! provider, so one call of one kind can be replaced:
//!
//! ```no_run
//! use std::sync::Arc;
//! use windlass_sdk::{Overrides, Server};
//! use windlass_terraform::{Bridge, Options};
//!
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let bridge = Bridge::start(Options::new("terraform-provider-random")).await?;
//! let provider = Overrides::new(bridge).on_create("Password", |request, bridge| async move {
//!     println!("a password for {}", request.owner.name);
//!     bridge.create(request).await
//! });
//! Server::untyped(Arc::new(provider)).serve_from_env().await?;
//! # Ok(())
//! # }
//! ```

mod bridge;
mod configure;
mod conventions;
pub mod import;
mod options;
mod plan;
mod plugin;
pub mod registry;
mod resource;
mod schema;
mod scope;
mod state;
mod user;
mod value;
#[doc(hidden)]
pub mod wire;

pub use bridge::{Bridge, StartError};
pub use options::Options;

/// Every bridge's API group is its plugin's name and this.
pub const GROUP_SUFFIX: &str = ".tf.windlass.io";
