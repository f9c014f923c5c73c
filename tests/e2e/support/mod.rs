//! The harness.

mod cluster;
mod fleet;
mod lag;
mod release;
mod rights;
mod runner;
mod sandbox;
mod tap;
mod users;
mod world;

use std::{fmt::Display, time::Duration};

pub use cluster::{Namespace, Object};
pub use fleet::{Fleet, Member};
pub use lag::Lagging;
use rand::{SeedableRng, rngs::StdRng};
pub use release::{RECONCILER_USER, Release, Replica, SYSTEM, as_process, deploy};
pub use rights::{MANAGED_VERBS, allow_group};
pub(crate) use runner::tests;
pub use runner::{Test, Turn, run};
pub use sandbox::Sandbox;
pub use tap::Tap;
use tokio::time::Instant;
pub use users::user;
pub use world::{OwnWorld, World, windlass};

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

/// Repeats `left` until it finds no work left, however long that takes. Panics, with its complaint,
/// once the work has stopped shrinking.
pub async fn dwindles(pause: Duration, mut left: impl AsyncFnMut() -> (usize, String)) {
    let (mut least, mut deadline) = (usize::MAX, Instant::now());
    loop {
        let (count, complaint) = left().await;
        if count == 0 {
            return;
        }
        if count < least {
            (least, deadline) = (count, Instant::now() + PATIENCE);
        }
        assert!(
            Instant::now() < deadline,
            "stuck with {count} left: {complaint}"
        );
        tokio::time::sleep(pause).await;
    }
}

/// A generator that `WINDLASS_SEED` can vary. The seed is printed.
pub fn seeded() -> StdRng {
    let seed = std::env::var("WINDLASS_SEED").map_or(1, |seed| seed.parse().unwrap());
    eprintln!("WINDLASS_SEED={seed}");
    StdRng::seed_from_u64(seed)
}

/// For [`eventually`].
pub fn ensure(holds: bool, complaint: impl Display) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(complaint.to_string())
    }
}
