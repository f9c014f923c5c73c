//! What this instance knows of each operation. It takes the time as an argument and does no I/O.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use tonic::Status;
use windlass_proto::v1::{self, outcome::Result as Outcome};

use super::forgotten::Forgotten;

/// How long a result waits to be collected.
const RESULT_LIFETIME: Duration = Duration::from_hours(24);
/// How long an id outlives both its result and its `not_after`, as clocks get corrected.
const ID_MARGIN: Duration = Duration::from_mins(5);
/// How late a poll may be before an operation at the target no longer keeps its resource busy.
const POLL_MARGIN: Duration = Duration::from_mins(1);

/// One send of a create, update or delete.
#[derive(Clone, Default)]
pub(crate) struct Sent {
    pub id: String,
    pub attempt: u32,
    pub not_after: Option<SystemTime>,
    /// The call and its object, to tell a repeat from a misused id.
    pub subject: String,
    /// The names under which the resource is held busy.
    pub claims: Vec<String>,
}

pub(super) enum Admission {
    /// The caller must run it, and then call [`Ledger::finish`].
    Run,
    /// It is answered with what the id already came to.
    Repeat,
}

pub(crate) enum Standing {
    /// A handler runs.
    Running,
    /// `Pending` here means that the target carries on, under that token.
    Answered(Box<Outcome>),
    Unknown {
        never_seen: bool,
    },
}

struct Entry {
    send: Sent,
    running: bool,
    /// `None` while it runs, and once it has been shed or lost.
    outcome: Option<Outcome>,
    failed: bool,
    /// Someone was told that it runs, and waits for an event.
    awaited: bool,
    /// Someone was given its outcome.
    collected: bool,
    /// `DeleteOperation` was called. The outcome stays for repeats while there is room.
    released: bool,
    updated: SystemTime,
}

impl Entry {
    fn new(send: Sent, now: SystemTime) -> Self {
        Self {
            send,
            running: true,
            outcome: None,
            failed: false,
            awaited: false,
            collected: false,
            released: false,
            updated: now,
        }
    }

    fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.updated).unwrap_or_default()
    }

    fn size(&self) -> usize {
        self.outcome.as_ref().map_or(0, Outcome::encoded_len)
    }

    fn at_target(&self) -> Option<&v1::Pending> {
        match &self.outcome {
            Some(Outcome::Pending(pending)) => Some(pending),
            _ => None,
        }
    }

    fn keeps_busy(&self, now: SystemTime) -> bool {
        let polled = |pending: &v1::Pending| {
            let interval = pending.poll_after.and_then(|d| Duration::try_from(d).ok());
            self.age(now) < interval.unwrap_or_default().saturating_add(POLL_MARGIN)
        };
        self.running || self.at_target().is_some_and(polled)
    }

    fn expired(&self, now: SystemTime) -> bool {
        let wanted = self.outcome.is_some() && !self.released;
        let lifetime = if wanted { RESULT_LIFETIME } else { ID_MARGIN };
        let past = |time| now.duration_since(time).is_ok_and(|by| by > ID_MARGIN);
        !self.running && self.age(now) > lifetime && self.send.not_after.is_none_or(past)
    }
}

pub(super) struct Ledger {
    entries: HashMap<String, Entry>,
    /// The operation that last took each claim.
    claims: HashMap<String, String>,
    forgotten: Forgotten,
    result_bytes: usize,
    max_result_bytes: usize,
    max_entries: usize,
    pub(super) stopping: bool,
}

impl Ledger {
    pub(super) fn new() -> Self {
        Self {
            entries: HashMap::new(),
            claims: HashMap::new(),
            forgotten: Forgotten::new(),
            result_bytes: 0,
            max_result_bytes: 128 << 20,
            max_entries: 250_000,
            stopping: false,
        }
    }

    /// Decides on a send. `objection` is the caller's own reason not to start it.
    ///
    /// A refusal promises that nothing has changed, so an id that has run never gets one.
    pub(super) fn admit(
        &mut self,
        send: &Sent,
        objection: Option<Status>,
        now: SystemTime,
    ) -> Result<Admission, Status> {
        let refusal = objection.or_else(|| self.refusal(send, now).map(Status::aborted));
        let mut fresh = Entry::new(send.clone(), now);
        if let Some(entry) = self.entries.get_mut(&send.id) {
            if !entry.send.subject.is_empty() && entry.send.subject != send.subject {
                return Err(Status::unknown(
                    "this operation_id already names another change; use a new one",
                ));
            }
            let again = entry.failed && send.attempt > entry.send.attempt && refusal.is_none();
            entry.send.attempt = entry.send.attempt.max(send.attempt);
            // An id with no answer to give must be able to expire, however often it is sent.
            if again || entry.running || entry.outcome.is_some() {
                entry.send.not_after = entry.send.not_after.max(send.not_after);
            }
            if !again {
                return Ok(Admission::Repeat);
            }
            fresh.send.not_after = entry.send.not_after;
        } else if let Some(refusal) = refusal {
            if self.forgotten.may_hold(&send.id) {
                let reason = refusal.message();
                return Err(Status::unknown(format!("{reason}; it may have run before")));
            }
            return Err(refusal);
        }
        self.insert(fresh);
        Ok(Admission::Run)
    }

    fn refusal(&self, send: &Sent, now: SystemTime) -> Option<&'static str> {
        if self.stopping {
            Some("the provider is stopping")
        } else if send.not_after.is_some_and(|not_after| now > not_after) {
            Some("the operation is past its not_after; if this recurs, compare the clocks")
        } else if send.claims.iter().any(|claim| self.is_taken(claim, now)) {
            Some("the resource is busy with another operation")
        } else if self.entries.len() >= self.max_entries {
            Some("the provider holds too many operations; try again in a few minutes")
        } else {
            None
        }
    }

    fn is_taken(&self, claim: &str, now: SystemTime) -> bool {
        let holder = self.claims.get(claim).and_then(|id| self.entries.get(id));
        holder.is_some_and(|entry| entry.keeps_busy(now))
    }

    fn insert(&mut self, entry: Entry) {
        for claim in &entry.send.claims {
            if !self.is_taken(claim, entry.updated) {
                self.claims.insert(claim.clone(), entry.send.id.clone());
            }
        }
        if let Some(old) = self.entries.insert(entry.send.id.clone(), entry) {
            self.result_bytes -= old.size();
        }
    }

    /// Records what a handler came to, and says whether anyone waits for an event.
    pub(super) fn finish(&mut self, id: &str, outcome: Option<Outcome>, now: SystemTime) -> bool {
        let Some(entry) = self.entries.get_mut(id) else {
            return false;
        };
        self.result_bytes -= entry.size();
        entry.running = false;
        entry.failed = matches!(outcome, Some(Outcome::Failed(_)));
        entry.outcome = outcome;
        entry.updated = now;
        self.result_bytes += entry.size();
        let awaited = entry.awaited;
        if self.result_bytes > self.max_result_bytes {
            self.shed();
        }
        awaited
    }

    /// Records what the target said of `token`, unless the operation has moved on meanwhile.
    pub(super) fn followed(
        &mut self,
        send: Sent,
        token: &str,
        outcome: Option<Outcome>,
        now: SystemTime,
    ) {
        let id = send.id.clone();
        match self.entries.get(&id) {
            Some(entry) if entry.at_target().is_some_and(|at| at.token == token) => {}
            None if outcome.is_some() && self.entries.len() < self.max_entries => {
                self.insert(Entry {
                    collected: true,
                    ..Entry::new(send, now)
                });
            }
            _ => return,
        }
        self.finish(&id, outcome, now);
    }

    /// How an operation stands, for a caller who will be told.
    pub(super) fn report(&mut self, id: &str, repeat: bool) -> Standing {
        let Some(entry) = self.entries.get_mut(id) else {
            let never_seen = !self.forgotten.may_hold(id);
            return Standing::Unknown { never_seen };
        };
        if entry.running {
            entry.awaited = true;
            return Standing::Running;
        }
        entry.collected = true;
        match &entry.outcome {
            Some(outcome) if repeat || !entry.released => {
                Standing::Answered(Box::new(outcome.clone()))
            }
            _ => Standing::Unknown { never_seen: false },
        }
    }

    pub(super) fn release(&mut self, id: &str, now: SystemTime) -> Result<(), Status> {
        if let Some(entry) = self.entries.get_mut(id) {
            if entry.running || entry.at_target().is_some() {
                return Err(Status::failed_precondition("the operation still runs"));
            }
            entry.released = true;
            entry.collected = true;
            entry.updated = now;
        }
        Ok(())
    }

    pub(super) fn is_running(&self, id: &str) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.running)
    }

    pub(super) fn all_collected(&self) -> bool {
        self.entries.values().all(|entry| entry.collected)
    }

    pub(super) fn expire(&mut self, now: SystemTime) {
        for (id, entry) in self.entries.extract_if(|_, entry| entry.expired(now)) {
            self.result_bytes -= entry.size();
            self.forgotten.insert(&id);
        }
        // A claim stays while its operation is at the target, as a late poll revives it.
        let open = |entry: &Entry| entry.running || entry.at_target().is_some();
        self.claims
            .retain(|_, id| self.entries.get(id).is_some_and(open));
    }

    /// Drops the results that are least likely to be missed, and keeps their ids.
    fn shed(&mut self) {
        let ended = |entry: &&mut Entry| entry.outcome.is_some() && entry.at_target().is_none();
        let mut entries: Vec<_> = self.entries.values_mut().filter(ended).collect();
        entries.sort_by_key(|entry| (!entry.released, !entry.collected, entry.updated));
        for entry in entries {
            if self.result_bytes <= self.max_result_bytes / 4 * 3 {
                break;
            }
            self.result_bytes -= entry.size();
            entry.outcome = None;
        }
    }
}

#[cfg(test)]
mod tests;
