//! Plugin processes: starting them, calling them, and sharing them between requests.

mod calls;
mod launch;
mod output;
mod pool;
mod process;

pub(crate) use calls::{Call, Protocol};
pub(crate) use launch::Program;
pub(crate) use pool::{Lease, Pool, Purpose, Setup};
pub(crate) use process::Plugin;
