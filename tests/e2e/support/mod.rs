//! The harness.

mod cluster;
mod rights;
mod runner;
mod sandbox;
mod tap;
mod world;

use std::{fmt::Display, time::Duration};

pub use cluster::{Namespace, Object};
pub use rights::allow_group;
pub(crate) use runner::tests;
pub use runner::{Test, run};
pub use sandbox::Sandbox;
use tokio::time::Instant;
pub use world::{World, windlass};

/// Part of every password that a test makes, so that one search finds any leak.
pub const MARKER: &str = "marker-pa55word";

/// Far longer than anything takes, and far shorter than the reconciler's poll: what a test sees
/// happen was not a poll unless the test asked for one.
const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `probe` until it is `Ok`. Panics with its last complaint.
pub async fn eventually<T, E: Display>(mut probe: impl AsyncFnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(complaint) => assert!(Instant::now() < deadline, "gave up waiting: {complaint}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// For [`eventually`].
pub fn ensure(holds: bool, complaint: impl Display) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(complaint.to_string())
    }
}
