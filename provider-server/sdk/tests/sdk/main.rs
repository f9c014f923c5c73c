//! The SDK, seen through the generated client over real sockets.

#![allow(clippy::unwrap_used, clippy::panic)]

mod calls;
mod fixture;
mod operations;
mod serving;
mod stopping;
