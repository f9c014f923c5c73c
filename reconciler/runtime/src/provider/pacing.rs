//! `limits.requestsPerSecond`, for each config.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_core::api::Key;

/// When each lane may next make a call.
#[derive(Default)]
pub struct Pacer(Mutex<HashMap<Key, Instant>>);

impl Pacer {
    /// Books the lane's next free moment.
    pub fn book(&self, lane: &Key, per_second: u32, now: Instant) -> Instant {
        let mut lanes = self.0.lock();
        lanes.retain(|_, free| *free > now);
        let free = lanes.entry(lane.clone()).or_insert(now);
        std::mem::replace(free, *free + Duration::from_secs(1) / per_second.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_spread_evenly_within_a_lane_only() {
        let (pacer, now) = (Pacer::default(), Instant::now());
        let wait = |lane: &str| (pacer.book(&Key::secret("ns", lane), 4, now) - now).as_millis();
        assert_eq!(
            [wait("a"), wait("a"), wait("b"), wait("a")],
            [0, 250, 0, 500]
        );
    }
}
