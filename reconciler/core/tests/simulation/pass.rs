//! The runtime's pass, effect by effect. It is a future that stops before each effect and after
//! each answer, so other events can come in between, and a crash is just a drop.

use std::{cell::RefCell, future::poll_fn, rc::Rc, task::Poll};

use windlass_core::{
    answer::{Class, Report},
    decide::{Facts, Intent, StateChange, Step, Store, Verdict},
    problem::{Problem, Reason},
    record::{Operation, Record, Verb},
    status::Status,
};

use crate::{
    cluster::{ApiError, Cluster, Object, StateSecret, Written, key},
    history::{Fault, OBJECTS},
    provider::{Call, Fields, failure},
    rules::Rule,
    world::{World, since_start},
};

const MAX_STEPS: usize = 40;

/// A name, and the scope that it is in.
type Stake = (String, Option<String>);

/// One reconciler process.
#[derive(Default)]
pub struct Leader {
    pub cache: Cluster,
    /// The provider instance that it last described.
    pub instance: u32,
    /// Its Lease has run out.
    pub deposed: bool,
    pub memories: [Memory; OBJECTS],
    reservations: [Option<Stake>; OBJECTS],
}

#[derive(Default)]
pub struct Memory {
    pub unreported_record: Option<Rc<Written>>,
    pub outcome: Option<(String, Report)>,
    pub unpublished: Option<Rc<str>>,
    pub unverified: bool,
}

pub struct Pass {
    pub world: Rc<RefCell<World>>,
    pub leader: Rc<RefCell<Leader>>,
    pub index: usize,
    /// As of our latest write.
    pub object: Rc<Object>,
    pub previous: Rc<Status>,
    pub state_secret: Option<StateSecret>,
    pub connection: Option<Rc<str>>,
    pub facts: Facts,
    pub fields: Fields,
    pub target: usize,

    pub memory: Memory,
    /// What held when the pass loaded, whatever `facts` was told.
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub observe_only: bool,
    pub unmet: bool,
    pub has_dependant: bool,
}

pub enum Stop {
    /// The pass ends with no report.
    Silent,
    Blocked(Problem),
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Conflict => Self::Silent,
            ApiError::Failed | ApiError::Terminating => {
                Self::Blocked(Problem::transient(Reason::ReconcileError, "a write failed"))
            }
        }
    }
}

fn stake(record: &Record) -> Option<Stake> {
    Some((record.claimed_name()?.to_owned(), record.scope.clone()))
}

impl Pass {
    pub async fn run(mut self) {
        let outcome = self.work().await;
        self.leader.borrow_mut().reservations[self.index] = None;
        match outcome {
            Ok(verdict) => self.report(&verdict).await,
            Err(Stop::Blocked(problem)) => self.report(&Verdict::Blocked(problem)).await,
            Err(Stop::Silent) => {}
        }
        self.leader.borrow_mut().memories[self.index] = self.memory;
    }

    /// Lets the history go on, and a moment pass.
    pub async fn pause(&self) {
        let mut has_paused = false;
        poll_fn(|_| {
            if std::mem::replace(&mut has_paused, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
        self.world.borrow_mut().wait(1);
    }

    pub fn note(&self, what: impl FnOnce() -> String) {
        let who = if self.leader.borrow().deposed {
            "old leader, "
        } else {
            ""
        };
        let mut world = self.world.borrow_mut();
        world.note(|| format!("{who}object {}: {}", self.index, what()));
    }

    pub fn lacks(&self, rule: Rule) -> bool {
        self.world.borrow().without == Some(rule)
    }

    async fn work(&mut self) -> Result<Verdict, Stop> {
        for _ in 0..MAX_STEPS {
            if self.leader.borrow().deposed {
                return Err(Stop::Silent);
            }
            let step = self.world.borrow_mut().decide(&mut self.facts);
            match step {
                Step::Observe => self.observe().await?,
                Step::Inquire => self.inquire().await,
                Step::Store(store) => self.store(*store).await?,
                Step::Send(intent) => self.send(*intent).await?,
                Step::Release => return self.release().await.and(Err(Stop::Silent)),
                Step::Finish(verdict) => {
                    self.world.borrow_mut().check_verdict(self, &verdict);
                    if self.facts.own_observation().is_some() {
                        let published = self.publish().await;
                        if matches!(verdict, Verdict::InSync { not_ready: None }) {
                            published?;
                        }
                    }
                    return Ok(verdict);
                }
            }
            self.leader.borrow_mut().reservations[self.index] = None;
        }
        self.world.borrow_mut().fail("a pass did not end");
        Err(Stop::Silent)
    }

    fn read_fails(&self) -> bool {
        let mut world = self.world.borrow_mut();
        let fails = world.fault == Fault::ReadFails;
        if fails {
            world.fault = Fault::None;
        }
        fails
    }

    async fn observe(&mut self) -> Result<(), Stop> {
        self.pause().await;
        if self.read_fails() {
            let unreachable = Problem::call_failed("observe", &failure(Class::Other, "no answer"));
            return Err(Stop::Blocked(
                self.facts.failure().cloned().unwrap_or(unreachable),
            ));
        }
        let observation = self.world.borrow_mut().observe(self);
        let name = observation.snapshot.external_name.clone();
        self.note(|| format!("observes {name:?}, exists: {}", observation.exists));
        self.pause().await;
        let stake = name.map(|name| (name, observation.scope.clone()));
        self.facts.claimant = stake.and_then(|stake| self.rival(&stake)).map(key);
        self.facts.observation = Some(observation);
        Ok(())
    }

    fn open_operation(&self) -> Option<&Operation> {
        self.facts.record()?.operation.as_ref()
    }

    async fn inquire(&mut self) {
        self.pause().await;
        let operation = self.open_operation().expect("one is open");
        let report = if self.read_fails() {
            Report::Lost(failure(Class::Unreachable, "no answer"))
        } else {
            (self.world.borrow()).inquire(&operation.id, operation.token.as_ref())
        };
        self.note(|| format!("asks about {}: {}", operation.id, brief(&report)));
        self.pause().await;
        self.facts.report = Some(report);
    }

    async fn send(&mut self, intent: Intent) -> Result<(), Stop> {
        if !self.reserve(&intent.record) {
            return Ok(());
        }
        let operation = intent.record.operation.clone().expect("an intent has one");
        let setup = self.world.borrow().setup;
        if setup.keeps_state && self.state_secret.is_none() && operation.verb != Verb::Delete {
            self.write_state(None, None).await?;
        }
        let sends_first = self.lacks(Rule::IntentBeforeEffect);
        if !sends_first {
            self.write_record(&intent.record).await?;
        }

        self.pause().await;
        let repeatable = self.facts.target.as_ref().unwrap().kind.create_repeatable;
        let is_pinned = operation.verb == Verb::Create && !repeatable;
        let mut call = Call {
            object: self.index,
            uid: self.object.uid,
            verb: operation.verb,
            id: operation.id.clone(),
            attempt: operation.attempt,
            not_after: since_start(operation.not_after),
            instance: is_pinned.then_some(operation.instance),
            target: self.target,
            name: intent.record.external_name.clone(),
            fields: self.fields,
            state: self.facts.state.clone(),
            fault: Fault::None,
        };
        if self.lacks(Rule::NotAfterInsideLease) {
            call.not_after += 3_600_000;
        }
        let report = self.world.borrow_mut().send(call);
        self.note(|| {
            format!(
                "sends {} {}: {}",
                operation.verb,
                operation.id,
                brief(&report)
            )
        });
        self.pause().await;
        if sends_first {
            self.write_record(&intent.record).await?;
        }
        self.facts.after_intent(intent.record);
        let is_final = match report {
            Report::Done(_) | Report::Failed { .. } => true,
            Report::Refused(_) => !operation.resent,
            _ => false,
        };
        if is_final {
            self.memory.outcome = Some((operation.id, report.clone()));
        }
        self.facts.report = Some(report);
        Ok(())
    }

    async fn store(&mut self, mut store: Store) -> Result<(), Stop> {
        if !self.reserve(&store.record) {
            return Ok(());
        }
        let open = self.open_operation().map(|open| open.id.clone());
        let closed = open.filter(|_| store.record.operation.is_none());
        if let Some(id) = closed
            .as_ref()
            .filter(|_| self.lacks(Rule::StoreBeforeForgetting))
        {
            self.world.borrow_mut().forget_operation(id);
        }
        if let Some(token) = store.secret_outputs.remove("token") {
            self.memory.unpublished = Some(token.into());
            self.publish().await?;
        }
        match &store.state {
            StateChange::Put(state) => {
                match self.write_state(Some(&store.record), Some(state)).await {
                    Err(ApiError::Terminating) if self.facts.deleting => {}
                    written => written?,
                }
            }
            StateChange::Clear if self.state_secret.is_some() => {
                self.write_state(Some(&store.record), None).await?;
            }
            StateChange::Clear | StateChange::Keep => {}
        }
        self.write_record(&store.record).await?;
        if let Some(id) = closed {
            self.pause().await;
            self.world.borrow_mut().forget_operation(&id);
        }
        self.facts.after_store(store);
        if self.facts.ended.is_some() {
            self.memory.outcome = None;
        }
        self.memory.unverified = self.facts.history.unverified;
        Ok(())
    }

    async fn release(&mut self) -> Result<(), Stop> {
        let index = self.index;
        let is_ours = self.facts.halt.is_none() && !self.facts.stored.state_missing;
        if self.state_secret.is_some() && is_ours {
            let state = self.facts.state.clone().filter(|_| self.facts.orphans());
            match self.facts.record().cloned().zip(state) {
                Some((record, state)) => {
                    let orphaned = Record {
                        orphaned: true,
                        ..record
                    };
                    self.write_state(Some(&orphaned), Some(&state)).await?;
                }
                None => self.swap_state(None).await?,
            }
        }
        self.note(|| "releases the object".into());
        self.patch(false, |world| {
            world.change(index, |live| live.has_finalizer = false);
        })
        .await?;
        Ok(())
    }

    async fn publish(&mut self) -> Result<(), Stop> {
        let index = self.index;
        if let Some(token) = self
            .memory
            .unpublished
            .clone()
            .filter(|_| !self.facts.deleting)
        {
            self.pause().await;
            let mut world = self.world.borrow_mut();
            let written = world.write(|world| {
                if world.cluster.connections[index] != self.connection {
                    return Err(ApiError::Conflict);
                }
                world.cluster.connections[index] = Some(token);
                Ok(())
            });
            if written != Err(ApiError::Failed) {
                self.connection
                    .clone_from(&world.cluster.connections[index]);
                self.leader.borrow_mut().cache.connections[index].clone_from(&self.connection);
            }
            written?;
        }
        self.memory.unpublished = None;
        Ok(())
    }

    fn rival(&self, wanted: &Stake) -> Option<usize> {
        let (leader, other) = (self.leader.borrow(), 1 - self.index);
        let cached = leader.cache.objects[other].as_ref();
        let recorded = cached.and_then(|object| stake(object.record(other)?));
        let holds = [&recorded, &leader.reservations[other]].contains(&&Some(wanted.clone()));
        (holds && !self.lacks(Rule::Claims)).then_some(other)
    }

    fn reserve(&mut self, record: &Record) -> bool {
        let (facts, wanted) = (&self.facts, stake(record));
        let is_choice =
            facts.report.is_none() || facts.observation.as_ref().is_some_and(|seen| seen.exists);
        let is_new = facts.record().is_none_or(|known| stake(known) != wanted);
        let exclusive = is_new && is_choice && facts.claimant.is_none();
        let rival = wanted
            .as_ref()
            .filter(|_| exclusive)
            .and_then(|wanted| self.rival(wanted));
        match rival {
            Some(rival) => self.facts.claimant = Some(key(rival)),
            None => self.leader.borrow_mut().reservations[self.index] = wanted,
        }
        rival.is_none()
    }
}

fn brief(report: &Report) -> String {
    match report {
        Report::Done(_) => "done".into(),
        Report::Failed {
            no_effect, partial, ..
        } => {
            format!(
                "failed, no effect: {no_effect}, partial: {:?}",
                partial.external_name
            )
        }
        Report::Refused(_) => "refused".into(),
        Report::Lost(_) => "lost".into(),
        Report::Running { .. } | Report::Unknown { .. } => format!("{report:?}"),
    }
}
