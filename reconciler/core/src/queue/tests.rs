use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

const NOW: Duration = Duration::ZERO;
const RETRY: Next = Next::Retry(Duration::ZERO);

/// Runs key 1 when it is due, ends it with `next`, and gives the delay in seconds.
fn delay_after(queue: &mut Queue<u8, u8>, next: Next) -> u64 {
    let now = queue.next_due().unwrap_or_default();
    assert_eq!(queue.start(now, |_| 1), [1]);
    queue.finish(&1, 0, next, now, 0.0);
    queue
        .next_due()
        .unwrap()
        .checked_sub(now)
        .unwrap()
        .as_secs()
}

fn with_one_key() -> Queue<u8, u8> {
    let mut queue = Queue::default();
    queue.wake(&1, 0, Wake::Change);
    queue
}

#[test]
fn a_deadline_cuts_a_backoff_short_and_never_delays() {
    let mut queue = with_one_key();
    assert_eq!(delay_after(&mut queue, Next::Retry(MAX_BACKOFF)), 300);
    for (latest, due) in [(400, 300), (7, 7)] {
        queue.hasten(&1, Duration::from_secs(latest));
        assert_eq!(queue.next_due(), Some(Duration::from_secs(due)));
    }
    assert_eq!(delay_after(&mut queue, RETRY), 2);
}

#[test]
fn changes_go_ahead_of_polls() {
    let mut queue = Queue::default();
    for key in 1..=3 {
        queue.wake(&key, 0, Wake::Routine);
    }
    queue.wake(&3, 0, Wake::Change);
    assert_eq!(queue.start(NOW, |_| 3), [3, 1, 2]);
}

#[test]
fn polls_are_paced_in_each_lane_for_a_second_after_a_change() {
    let mut queue = Queue::default();
    for key in 0..200 {
        queue.wake(&key, key % 2, Wake::Routine);
    }
    assert_eq!(queue.start(NOW, |_| usize::MAX).len(), 200);

    let mut queue = with_one_key();
    assert_eq!(queue.start(NOW, |_| 1), [1]);
    for key in 100..200 {
        queue.wake(&key, key % 2, Wake::Routine);
    }
    let mut start = |now| (queue.start(now, |_| usize::MAX).len(), queue.next_due());
    assert_eq!(start(NOW), (16, Some(PACE)));
    assert_eq!(start(PACE / 2), (0, Some(PACE)));
    assert_eq!(start(PACE), (16, Some(PACE * 2)));
    assert_eq!(start(YIELD_TIME), (68, None));
}

#[test]
fn a_wait_counts_from_the_wake_or_the_end_of_the_timer() {
    let at = Duration::from_secs;
    let mut queue = with_one_key();
    queue.start(NOW, |_| 1);
    queue.finish(&1, 0, Next::Poll(at(10)), NOW, 0.0);
    queue.advance(at(12));
    queue.wake(&2, 0, Wake::Change);
    assert!(queue.start(at(13), |_| 0).is_empty());
    let load = Load {
        waiting: 2,
        running: 0,
        longest_wait: at(4),
    };
    assert_eq!(queue.loads(at(14)), [(0, load)]);

    assert_eq!(queue.start(at(15), |_| 2), [2, 1]);
    let waits = [2, 1].map(|key| queue.waited(&key));
    assert_eq!(
        waits.map(|waited| (waited.time, waited.routine)),
        [(at(3), false), (at(5), true)]
    );
}

#[test]
fn a_full_lane_delays_no_other() {
    let mut queue = with_one_key();
    assert_eq!(queue.start(NOW, |_| 1), [1]);
    queue.wake(&2, 0, Wake::Change);
    queue.wake(&3, 1, Wake::Routine);
    assert_eq!(queue.start(NOW, |_| 1), [3]);
}

#[test]
fn backoff_doubles_from_a_second_to_five_minutes() {
    let mut queue = with_one_key();
    let delays: Vec<u64> = (0..70).map(|_| delay_after(&mut queue, RETRY)).collect();
    assert_eq!(delays[..10], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]);
    assert_eq!(delays[69], 300);
    assert_eq!(
        delay_after(&mut queue, Next::Retry(Duration::from_mins(15))),
        900
    );
}

#[test]
fn an_asynchronous_failure_keeps_backing_off_until_a_change() {
    let mut queue = with_one_key();
    for expected in [1, 2, 4] {
        delay_after(&mut queue, Next::Wait(Duration::from_secs(30)));
        queue.wake(&1, 0, Wake::Callback);
        assert_eq!(delay_after(&mut queue, RETRY), expected);
    }
    queue.wake(&1, 0, Wake::Hint);
    assert!(queue.start(NOW, |_| 1).is_empty());
    queue.wake(&1, 0, Wake::Change);
    assert_eq!(delay_after(&mut queue, RETRY), 1);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_change_is_lost_and_no_limit_is_passed(
        moves in prop::collection::vec((0..5_u8, 0..2_u8, 0..8_usize), 0..60)
    ) {
        let wakes = [Wake::Routine, Wake::Hint, Wake::Callback, Wake::Change];
        let nexts = [Next::Poll(MAX_BACKOFF), RETRY, Next::Now, Next::Forget];
        let mut queue = Queue::default();
        let (mut running, mut owed) = (BTreeSet::new(), BTreeSet::new());
        let drain = (0..50).map(|turn| (turn % 5, 0, 7));
        for (key, lane, choice) in moves.into_iter().chain(drain) {
            if let Some(wake) = wakes.get(choice) {
                queue.wake(&key, lane, *wake);
                owed.extend((*wake >= Wake::Callback).then_some(key));
            } else if running.remove(&key) {
                queue.finish(&key, lane, nexts[choice - 4], NOW, 0.5);
            }
            for started in queue.start(NOW, |_| 2) {
                prop_assert!(running.insert(started));
                owed.remove(&started);
            }
            prop_assert!(running.len() <= 4);
        }
        prop_assert_eq!(owed, BTreeSet::new());
    }
}
