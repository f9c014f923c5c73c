//! The state that an orphaned resource leaves behind, in the Secret that a namesake would use.

use super::{Case, Decision, StateChange, Store};
use crate::{
    answer::Observation,
    problem::{Problem, Reason},
    record::Record,
};

impl Case<'_> {
    /// Such state is overwritten only by adopting the very resource that it describes.
    pub(super) fn spare_orphaned_state(self, observation: &Observation) -> Decision<()> {
        let Some(earlier) = self.facts.stored.left_behind() else {
            return Ok(());
        };
        let name = observation.snapshot.external_name.as_deref();
        let is_same = observation.exists
            && earlier.scope == observation.scope
            && earlier.external_name.as_deref() == name.or(self.facts.external_name());
        if is_same {
            return Ok(());
        }
        let secret = self.facts.key.state_secret();
        let message = format!(
            "the Secret {} keeps the state of {:?}, which an earlier object of this name orphaned. \
             To manage that again, set spec.externalName to it and spec.adoptionPolicy to Adopt. \
             To go on without it, copy the Secret if you need it, and run: kubectl -n {} delete secret {}",
            secret.name,
            earlier.external_name.as_deref().unwrap_or_default(),
            secret.namespace,
            secret.name,
        );
        Err(Problem::new(Reason::StateMissing, message).into())
    }

    /// The object's own state is marked as orphaned, but the object is here after all: it was
    /// restored, or given `Delete` at the last moment. Storing the state protects it again.
    pub(super) fn reclaim_state(self) -> Decision<()> {
        let stored = &self.facts.stored;
        let is_due =
            stored.orphaned.is_some() && !stored.state_missing && !self.target.observe_only;
        let Some(state) = self.facts.state.clone().filter(|_| is_due) else {
            return Ok(());
        };
        let next = self.record.successor();
        let record = Record {
            state_at: Some(next.sequence),
            ..next
        };
        Err(Store {
            state: StateChange::Put(state),
            ..Store::of(record)
        }
        .into())
    }
}
