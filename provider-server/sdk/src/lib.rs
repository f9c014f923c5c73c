//! Write a windlass provider in Rust.
//!
//! Implement [`Kind`] for each kind of resource and [`Provider`] for the group, and hand it to a
//! [`Server`]. The SDK derives the schemas, makes slow changes asynchronous and runs each one once.
//! A provider that learns its kinds at run time implements [`untyped::Provider`] instead.

mod answers;
mod error;
mod events;
mod initial;
pub mod marks;
mod operations;
mod overrides;
mod parse;
pub mod path;
mod provider;
mod request;
mod server;
mod service;
mod typed;
pub mod untyped;
mod wire;

pub use answers::{
    Change, Column, Listed, Observation, Page, Progress, SecretOutput, Snapshot, Validation,
};
pub use error::{Code, Error, Result, Violation};
pub use events::Events;
pub use marks::Secret;
pub use overrides::Overrides;
pub use provider::{Kind, ObservationOf, Provider, Resumed, SnapshotOf};
pub use request::{Owner, Request};
pub use server::{Address, HttpService, Listening, MutualTls, ServeError, Server};
pub use typed::Kinds;
