//! Installs and starts real servers for windlass development and tests.
//!
//! - [`Tool`]: pinned programs, installed into the user's cache on first use.
//! - [`terraform_plugin`]: Terraform providers, installed in the same way.
//! - [`Process`]: a child that logs to a file and never outlives its parent.
//! - [`ControlPlane`]: etcd, kube-apiserver and kube-controller-manager.
//! - [`Postgres`]: PostgreSQL with passwords and TLS.
//! - [`mysql`]: MySQL or MariaDB, likewise.
//! - [`arm`]: a stand-in for Azure Resource Manager.
//! - [`Moto`]: a mock of AWS, for Terraform's aws plugin.
//! - [`Authority`] and [`Port`]: certificates and loopback ports for servers of your own.
//!
//! Nothing here is tied to the async runtime that started it, so tests can share a server.

pub mod arm;
mod certificates;
mod client;
mod control_plane;
pub mod files;
mod logins;
mod moto;
pub mod mysql;
mod port;
mod postgres;
mod process;
mod tools;

pub use certificates::{Authority, Identity};
pub use control_plane::{AuditEvent, AuditLog, ControlPlane, ControlPlaneOptions};
pub use logins::Login;
pub use moto::Moto;
pub use nix::sys::signal::Signal;
pub use port::Port;
pub use postgres::Postgres;
pub use process::{Process, Shutdown};
pub use tools::{TERRAFORM_PLUGINS, Tool, terraform_plugin};

/// A new password or token.
fn random_secret() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

/// Chooses the TLS backend, unless the program already has.
fn install_tls_backend() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
