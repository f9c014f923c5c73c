//! Getting plugins, from a stand-in registry and mirror on loopback.

#![allow(clippy::unwrap_used, clippy::panic)]

mod cache;
mod oracle;
mod protocols;
mod safety;
mod server;
mod stage;
