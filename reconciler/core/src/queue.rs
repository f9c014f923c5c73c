//! The work queue: priorities, per-object backoff, and a concurrency limit for each lane.
//!
//! Time is the [`Duration`] since any fixed moment, and is always passed in.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    time::Duration,
};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_mins(5);
/// For this long after urgent work starts, routine work is paced. Quick polls would otherwise take
/// all the CPU, and each call of the urgent work would queue behind theirs.
const YIELD_TIME: Duration = Duration::from_secs(1);
/// A paced lane starts one batch of routine keys in this time. That still polls 100,000 objects
/// every 5 minutes, and calls that go together share their system calls.
const PACE: Duration = Duration::from_millis(20);
const BATCH: u32 = 8;

/// Why a key should run. Later variants are stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wake {
    /// Behind all urgent work, and not during a backoff.
    Routine,
    /// At once, but not during a backoff: it may be the echo of our own failing attempt.
    Hint,
    /// At once. The backoff stands for the next failure.
    Callback,
    /// At once, and the backoff starts over.
    Change,
}

/// When a key that has just run should run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// All is well.
    Poll(Duration),
    /// Work goes on elsewhere. It has neither failed nor succeeded.
    Wait(Duration),
    /// After the backoff, and no sooner than this.
    Retry(Duration),
    /// What it saw was stale.
    Now,
    /// The object is gone.
    Forget,
}

/// How long a key that was due waited for a place in its lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waited {
    pub time: Duration,
    /// It stood behind all urgent work.
    pub routine: bool,
}

/// The work in one lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub waiting: usize,
    pub running: usize,
    pub longest_wait: Duration,
}

pub struct Queue<K, L> {
    entries: HashMap<K, Entry<L>>,
    timers: BTreeSet<(Duration, K)>,
    lanes: HashMap<L, Lane<K>>,
    tickets: u64,
    now: Duration,
    yields_until: Duration,
    /// When a key that the pace holds back may start.
    resumes_at: Option<Duration>,
}

struct Entry<L> {
    lane: L,
    failures: u32,
    phase: Phase<L>,
}

enum Phase<L> {
    Timed {
        due: Duration,
        backing_off: bool,
    },
    Ready(Turn),
    /// `woken` remembers a wake that came meanwhile.
    Running {
        slot: L,
        woken: Option<Wake>,
        waited: Waited,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    routine: bool,
    ticket: u64,
    since: Duration,
}

struct Lane<K> {
    ready: BTreeMap<Turn, K>,
    running: usize,
    /// How many more routine keys the current batch may take, and when the next begins.
    batch: (u32, Duration),
}

impl<K> Lane<K> {
    /// Books the start of a routine key, or says when to ask again.
    fn book(&mut self, now: Duration) -> Result<(), Duration> {
        if now >= self.batch.1 {
            self.batch = (BATCH, now + PACE);
        }
        let (room, next) = &mut self.batch;
        *room = room.checked_sub(1).ok_or(*next)?;
        Ok(())
    }
}

impl<K, L> Default for Queue<K, L> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            timers: BTreeSet::new(),
            lanes: HashMap::new(),
            tickets: 0,
            now: Duration::ZERO,
            yields_until: Duration::ZERO,
            resumes_at: None,
        }
    }
}

impl<K: Clone + Hash + Ord, L: Clone + Hash + Eq> Queue<K, L> {
    /// Dates the wakes that follow.
    pub fn advance(&mut self, now: Duration) {
        self.now = now;
    }

    /// Asks for a run of `key` in `lane`. A key never runs twice at once, and no wake is lost
    /// but a weak one during a backoff.
    pub fn wake(&mut self, key: &K, lane: L, wake: Wake) {
        let mut routine = wake == Wake::Routine;
        let mut failures = 0;
        if let Some(entry) = self.entries.get_mut(key) {
            match &mut entry.phase {
                Phase::Running { woken, .. } => {
                    *woken = (*woken).max(Some(wake));
                    entry.lane = lane;
                    return;
                }
                Phase::Timed {
                    backing_off: true, ..
                } if wake <= Wake::Hint => return,
                Phase::Timed { due, .. } => {
                    self.timers.remove(&(*due, key.clone()));
                }
                Phase::Ready(turn) if entry.lane == lane && (routine || !turn.routine) => {
                    if wake == Wake::Change {
                        entry.failures = 0;
                    }
                    return;
                }
                Phase::Ready(turn) => {
                    routine &= turn.routine;
                    if let Some(old) = self.lanes.get_mut(&entry.lane) {
                        old.ready.remove(turn);
                    }
                }
            }
            if wake != Wake::Change {
                failures = entry.failures;
            }
        }
        self.make_ready(key.clone(), lane, failures, routine, self.now);
    }

    /// Takes every key that is due and fits in its lane. Each must be given to [`Self::finish`].
    pub fn start(&mut self, now: Duration, limit: impl Fn(&L) -> usize) -> Vec<K> {
        self.advance(now);
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((due, key)) = self.timers.pop_first()
        {
            if let Some(entry) = self.entries.remove(&key) {
                self.make_ready(key, entry.lane, entry.failures, true, due);
            }
        }
        let mut started = Vec::new();
        self.resumes_at = None;
        self.lanes.retain(|id, lane| {
            while let Some((&turn, _)) = lane.ready.first_key_value()
                && lane.running < limit(id)
            {
                if !turn.routine {
                    self.yields_until = now + YIELD_TIME;
                } else if now < self.yields_until
                    && let Err(later) = lane.book(now)
                {
                    self.resumes_at = Some(later.min(self.resumes_at.unwrap_or(later)));
                    break;
                }
                if let Some(key) = lane.ready.remove(&turn)
                    && let Some(entry) = self.entries.get_mut(&key)
                {
                    entry.phase = Phase::Running {
                        slot: id.clone(),
                        woken: None,
                        waited: Waited {
                            time: now.saturating_sub(turn.since),
                            routine: turn.routine,
                        },
                    };
                    lane.running += 1;
                    started.push(key);
                }
            }
            lane.running > 0 || !lane.ready.is_empty()
        });
        started
    }

    /// Ends a run. `jitter`, from 0 to 1, shortens polls and lengthens backoffs by up to a fifth.
    pub fn finish(&mut self, key: &K, lane: L, next: Next, now: Duration, jitter: f64) {
        self.advance(now);
        let Some(Entry {
            phase: Phase::Running { slot, woken, .. },
            mut failures,
            lane: woken_in,
        }) = self.entries.remove(key)
        else {
            return;
        };
        if let Some(slot) = self.lanes.get_mut(&slot) {
            slot.running -= 1;
        }
        let delay = match next {
            Next::Forget => None,
            Next::Now => Some(Duration::ZERO),
            Next::Wait(delay) => Some(delay),
            Next::Poll(interval) => {
                failures = 0;
                Some(interval.mul_f64(1.0 - jitter / 5.0))
            }
            Next::Retry(at_least) => {
                let backoff = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(failures));
                failures = failures.saturating_add(1);
                Some(
                    backoff
                        .mul_f64(1.0 + jitter / 5.0)
                        .min(MAX_BACKOFF)
                        .max(at_least),
                )
            }
        };
        if let Some(delay) = delay {
            let (due, backing_off) = (now + delay, matches!(next, Next::Retry(_)));
            self.timers.insert((due, key.clone()));
            let phase = Phase::Timed { due, backing_off };
            self.entries.insert(
                key.clone(),
                Entry {
                    lane: lane.clone(),
                    failures,
                    phase,
                },
            );
        }
        if next == Next::Now {
            self.wake(key, lane, Wake::Callback);
        }
        if let Some(wake) = woken {
            self.wake(key, woken_in, wake);
        }
    }

    /// Has a key that waits for its timer run no later than `latest`, even during a backoff.
    pub fn hasten(&mut self, key: &K, latest: Duration) {
        if let Some(Entry {
            phase: Phase::Timed { due, .. },
            ..
        }) = self.entries.get_mut(key)
            && *due > latest
        {
            self.timers.remove(&(*due, key.clone()));
            self.timers.insert((latest, key.clone()));
            *due = latest;
        }
    }

    /// When [`Self::start`] may have more, if nothing is woken or finished.
    pub fn next_due(&self) -> Option<Duration> {
        let timer = self.timers.first().map(|(due, _)| *due);
        timer.into_iter().chain(self.resumes_at).min()
    }

    /// Of a key that is running.
    pub fn waited(&self, key: &K) -> Waited {
        match self.entries.get(key).map(|entry| &entry.phase) {
            Some(Phase::Running { waited, .. }) => *waited,
            _ => Waited::default(),
        }
    }

    /// Every lane that has work. The cost does not grow with the number of keys.
    pub fn loads(&self, now: Duration) -> Vec<(L, Load)> {
        let load = |lane: &Lane<K>| {
            let first = |routine| {
                let head = Turn {
                    routine,
                    ticket: 0,
                    since: Duration::ZERO,
                };
                Some(lane.ready.range(head..).next()?.0.since)
            };
            let since = [false, true].into_iter().filter_map(first).min();
            Load {
                waiting: lane.ready.len(),
                running: lane.running,
                longest_wait: now.saturating_sub(since.unwrap_or(now)),
            }
        };
        self.lanes
            .iter()
            .map(|(id, lane)| (id.clone(), load(lane)))
            .collect()
    }

    fn make_ready(&mut self, key: K, lane: L, failures: u32, routine: bool, since: Duration) {
        self.tickets += 1;
        let turn = Turn {
            routine,
            ticket: self.tickets,
            since,
        };
        let empty = || Lane {
            ready: BTreeMap::new(),
            running: 0,
            batch: (0, Duration::ZERO),
        };
        self.lanes
            .entry(lane.clone())
            .or_insert_with(empty)
            .ready
            .insert(turn, key.clone());
        self.entries.insert(
            key,
            Entry {
                lane,
                failures,
                phase: Phase::Ready(turn),
            },
        );
    }
}

#[cfg(test)]
mod tests;
