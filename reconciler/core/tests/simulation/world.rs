//! Everything outside the reconciler's processes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use windlass_core::schema::Kind;

use crate::{
    checks::Ledger,
    cluster::{Cluster, Manifest, StateSecret},
    history::{Allowed, Fault, Millis, OBJECTS, Second, Setup},
    load::kind,
    people::Backup,
    provider::{Provider, Resource},
    rules::Rule,
};

pub struct World {
    pub setup: Setup,
    pub without: Option<Rule>,
    pub kind: Arc<Kind>,
    pub now: Millis,
    /// The source of resource versions, UIDs and operation ids.
    pub version: u64,

    pub cluster: Cluster,
    /// The target that the config leads to.
    pub config: usize,
    /// The version of the password's Secret, while there is one.
    pub password: Option<u8>,
    pub observe_only: bool,
    pub terminating: bool,
    pub backup: Option<Backup>,
    pub late_states: [Option<StateSecret>; OBJECTS],

    pub provider: Provider,
    /// Every resource that there has been.
    pub resources: Vec<Resource>,
    pub fault: Fault,
    pub lagging_reads: bool,

    pub ledgers: [Ledger; OBJECTS],
    /// There has been a restore or a change of config.
    pub is_disturbed: bool,
    pub has_looked: bool,
    pub has_had_second: bool,
    pub writes: usize,
    pub sends: usize,

    pub violation: Option<String>,
    pub reached: BTreeSet<String>,
    /// Kept only when a history is told.
    pub story: Option<Vec<String>>,
}

pub fn timestamp(moment: Millis) -> Timestamp {
    Timestamp::from_millisecond(moment).unwrap()
}

pub fn since_start(moment: Timestamp) -> Millis {
    moment.as_millisecond()
}

pub fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap()
}

impl World {
    pub fn new(setup: Setup, without: Option<Rule>, tells: bool) -> Self {
        let mut world = Self {
            setup,
            without,
            kind: kind(&setup),
            now: 0,
            version: 0,
            cluster: Cluster::default(),
            config: 0,
            password: Some(0),
            observe_only: false,
            terminating: false,
            backup: None,
            late_states: Default::default(),
            provider: Provider::default(),
            resources: Vec::new(),
            fault: Fault::None,
            lagging_reads: false,
            ledgers: Default::default(),
            is_disturbed: false,
            has_looked: false,
            has_had_second: setup.second != Second::Absent,
            writes: 0,
            sends: 0,
            violation: None,
            reached: BTreeSet::new(),
            story: tells.then(Vec::new),
        };
        let first = Manifest {
            name: "first",
            size: 0,
            zone: 0,
            has_password: setup.has_password,
            external_name: None,
            adopts: setup.adopts,
            approval: setup.approval,
            allowed: Allowed::ALL,
            depends_on_first: false,
        };
        world.apply(0, first.clone());
        match setup.second {
            Second::Absent => {}
            Second::Rival => world.apply(1, first),
            Second::Dependant => {
                let dependant = Manifest {
                    name: "second",
                    depends_on_first: true,
                    ..first
                };
                world.apply(1, dependant);
            }
        }
        world
    }

    pub fn wait(&mut self, time: Millis) {
        self.end_unseen_work_before(self.now + time);
        self.now += time;
    }

    pub fn note(&mut self, what: impl FnOnce() -> String) {
        if let Some(story) = self.story.as_mut().filter(|_| self.violation.is_none()) {
            story.push(format!("{:>9} ms   {}", self.now, what()));
        }
    }

    pub fn reach(&mut self, what: &str) {
        if !self.reached.contains(what) {
            self.reached.insert(what.into());
        }
    }

    pub fn fail(&mut self, what: &str) {
        self.note(|| format!("VIOLATION: {what}"));
        self.violation.get_or_insert_with(|| what.into());
    }

    pub fn require(&mut self, holds: bool, or_else: &str) {
        if !holds {
            self.fail(or_else);
        }
    }
}
