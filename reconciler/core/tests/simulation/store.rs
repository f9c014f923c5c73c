//! A pass's writes to the API server.

use std::rc::Rc;

use windlass_core::{
    answer::State,
    decide::Verdict,
    record::{Record, Verb},
    status::Status,
};

use crate::{
    cluster::{ApiError, StateSecret, Written},
    pass::{Pass, Stop},
    rules::Rule,
    world::World,
};

impl Pass {
    /// A compare-and-swap on the object. The cache learns what the server answers.
    pub async fn patch(
        &mut self,
        is_blind: bool,
        patch: impl FnOnce(&mut World),
    ) -> Result<(), ApiError> {
        self.pause().await;
        let mut world = self.world.borrow_mut();

        let result = world.write(|world| {
            let is_current = world.require_version(self.index, self.object.version);
            if !is_blind || world.object(self.index).is_none() {
                is_current?;
            }
            patch(world);
            Ok(())
        });
        if result != Err(ApiError::Failed) {
            self.leader.borrow_mut().cache.objects[self.index] = world.object(self.index);
        }
        if let (Ok(()), Some(written)) = (result, world.object(self.index)) {
            self.object = written;
        }
        result
    }

    pub async fn write_record(&mut self, record: &Record) -> Result<(), Stop> {
        let (index, limits, written) = (self.index, self.limits, Written::of(record));
        let deletes = record
            .operation
            .as_ref()
            .is_some_and(|open| open.verb == Verb::Delete);
        let is_blind = deletes && self.lacks(Rule::ReadLiveBeforeDelete);
        let result = self.patch(is_blind, |world| {
            world.check_record(index, record, limits);
            world.change(index, |live| {
                (live.annotation, live.has_finalizer) = (Some(written.clone()), true);
            });
        });
        let result = result.await;
        self.note(|| format!("writes record {}: {result:?}", summary(record)));
        result?;
        self.memory.unreported_record = Some(written);
        Ok(())
    }

    pub async fn write_state(
        &mut self,
        record: Option<&Record>,
        state: Option<&State>,
    ) -> Result<(), ApiError> {
        let secret = StateSecret {
            version: 0,
            record: record.map(Written::of),
            state: state.cloned(),
        };
        let result = self.swap_state(Some(secret)).await;
        let data = state.map(|state| &state.data);
        self.note(|| {
            format!(
                "writes state {data:?} with {:?}: {result:?}",
                record.map(summary)
            )
        });
        result
    }

    pub async fn swap_state(&mut self, next: Option<StateSecret>) -> Result<(), ApiError> {
        self.pause().await;
        let read = self.state_secret.as_ref().map(|secret| secret.version);
        let mut world = self.world.borrow_mut();
        let result = world.write(|world| world.swap_state(self.index, read, next));
        if result != Err(ApiError::Failed) {
            self.state_secret
                .clone_from(&world.cluster.states[self.index]);
            self.leader.borrow_mut().cache.states[self.index].clone_from(&self.state_secret);
        }
        result
    }

    /// The status is written over later edits, though never onto another object of the same name.
    pub async fn report(&mut self, verdict: &Verdict) {
        let next = self.previous.after(&self.facts, verdict, true);
        self.memory.unverified &= matches!(verdict, Verdict::Settling { .. });
        self.note(|| match verdict {
            Verdict::Blocked(problem) => format!("{}: {:.70}", problem.reason, problem.message),
            _ => format!("{verdict:?}"),
        });
        if !same_status(&next, &self.object.status) {
            self.pause().await;
            let (index, mut world) = (self.index, self.world.borrow_mut());
            let written = world.write(|world| {
                let live = world
                    .object(index)
                    .filter(|live| live.uid == self.object.uid);
                live.ok_or(ApiError::Conflict)?;
                world.change(index, |live| {
                    let reported = self.facts.record().cloned().map(Rc::new);
                    live.reported = reported.or(self.object.reported.clone());
                    live.status = Rc::new(next);
                });
                Ok(())
            });
            if written.is_err() {
                return;
            }
            self.leader.borrow_mut().cache.objects[index] = world.object(index);
        }
        (self.memory.unreported_record).take_if(|_| self.facts.record().is_some());
    }
}

fn same_status(one: &Status, other: &Status) -> bool {
    (
        &one.record,
        &one.conditions,
        &one.at_provider,
        &one.plan,
        &one.external_name,
    ) == (
        &other.record,
        &other.conditions,
        &other.at_provider,
        &other.plan,
        &other.external_name,
    )
}

fn summary(record: &Record) -> String {
    let open = record.operation.as_ref().map(|open| (open.verb, &open.id));
    let Record {
        sequence,
        tenure,
        external_name,
        restored,
        ..
    } = record;
    let restored = if *restored { " restored" } else { "" };
    format!("{sequence} {tenure:?} {external_name:?} open: {open:?}{restored}")
}
