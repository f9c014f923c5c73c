//! The model API server: versioned objects and Secrets, written by compare-and-swap.

use std::rc::Rc;

use serde_json::json;
use windlass_core::{
    answer::State,
    api::{Approval, Key, ManagedSpec},
    record::Record,
    status::Status,
};

use crate::{
    history::{Allowed, Fault, OBJECTS},
    world::World,
};

pub const PLURAL: &str = "things";

pub fn key(object: usize) -> Key {
    Key::new("sim.io", "Thing", "ns", ["a", "b"][object])
}

/// What a user wrote.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub name: &'static str,
    pub size: u8,
    pub zone: u8,
    pub has_password: bool,
    pub external_name: Option<String>,
    pub adopts: bool,
    pub approval: Approval,
    pub allowed: Allowed,
    pub depends_on_first: bool,
}

impl Manifest {
    fn parse(&self) -> Rc<ManagedSpec> {
        let mut spec = json!({
            "forProvider": {"name": self.name, "size": self.size, "zone": self.zone},
            "externalName": self.external_name,
            "adoptionPolicy": if self.adopts { "Adopt" } else { "Fail" },
            "approval": format!("{:?}", self.approval),
        });
        if self.has_password {
            spec["valuesFrom"] =
                json!([{"to": "password", "secretKeyRef": {"name": "login", "key": "password"}}]);
        }
        if self.allowed != Allowed::ALL {
            let policies = [
                ("Observe", true),
                ("Create", self.allowed.create),
                ("Update", self.allowed.update),
                ("Delete", self.allowed.delete),
            ];
            let listed = policies.into_iter().filter(|(_, is_on)| *is_on);
            spec["managementPolicies"] = listed.map(|(name, _)| name).collect();
        }
        Rc::new(serde_json::from_value(spec).unwrap())
    }
}

/// A record, with the text that it is stored as.
pub struct Written {
    pub record: Record,
    pub text: String,
}

impl Written {
    pub fn of(record: &Record) -> Rc<Self> {
        Rc::new(Self {
            record: record.clone(),
            text: record.encode(),
        })
    }
}

#[derive(Clone)]
pub struct Object {
    pub uid: u64,
    pub version: u64,
    pub generation: i64,
    pub deleting: bool,
    pub has_finalizer: bool,
    pub manifest: Manifest,
    pub spec: Rc<ManagedSpec>,
    pub approved_plan: Option<String>,
    pub annotation: Option<Rc<Written>>,
    pub status: Rc<Status>,
    /// The record in `status`.
    pub reported: Option<Rc<Record>>,
}

impl Object {
    /// The newest record that the object itself has, as the index of claims reads it.
    pub fn record(&self, object: usize) -> Option<&Record> {
        let annotated = self.annotation.as_ref().map(|written| &written.record);
        let is_ours = |record: &&Record| record.owner.ends_with(["/a", "/b"][object]);
        let copies = [self.reported.as_deref(), annotated];
        let ours = copies.into_iter().flatten().filter(is_ours);
        ours.max_by_key(|record| record.sequence)
    }

    pub fn is_ready(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        self.status.observed_generation == self.generation
            && conditions.any(|condition| condition.kind == "Ready" && condition.holds())
    }
}

#[derive(Clone)]
pub struct StateSecret {
    pub version: u64,
    /// `None` in one that was only prepared.
    pub record: Option<Rc<Written>>,
    pub state: Option<State>,
}

/// All that the API server holds. A cache and a backup are copies of it.
#[derive(Clone, Default)]
pub struct Cluster {
    pub objects: [Option<Rc<Object>>; OBJECTS],
    pub states: [Option<StateSecret>; OBJECTS],
    /// The token in each connection Secret.
    pub connections: [Option<Rc<str>>; OBJECTS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiError {
    Conflict,
    Failed,
    /// The namespace takes no new objects.
    Terminating,
}

impl World {
    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn object(&self, object: usize) -> Option<Rc<Object>> {
        self.cluster.objects[object].clone()
    }

    pub fn apply(&mut self, object: usize, manifest: Manifest) {
        let version = self.next_version();
        self.cluster.objects[object] = Some(Rc::new(Object {
            uid: version,
            version,
            generation: 1,
            deleting: false,
            has_finalizer: false,
            spec: manifest.parse(),
            manifest,
            approved_plan: None,
            annotation: None,
            status: Rc::default(),
            reported: None,
        }));
    }

    /// Changes an object, which goes once it is deleted and has no finalizer.
    pub fn change(&mut self, object: usize, change: impl FnOnce(&mut Object)) {
        let version = self.next_version();
        let Some(live) = self.cluster.objects[object].as_mut().map(Rc::make_mut) else {
            return;
        };
        change(live);
        live.version = version;
        if live.deleting && !live.has_finalizer {
            self.check_removal(object);
            self.cluster.objects[object] = None;
            self.cluster.connections[object] = None;
        }
    }

    pub fn edit(&mut self, object: usize, edit: impl FnOnce(&mut Manifest)) {
        self.change(object, |live| {
            edit(&mut live.manifest);
            live.spec = live.manifest.parse();
            live.generation += 1;
        });
    }

    /// One of the reconciler's writes, which may fail before or after it is applied.
    pub fn write(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        self.writes += 1;
        match &mut self.fault {
            Fault::WriteFails(0) => {
                self.fault = Fault::None;
                Err(ApiError::Failed)
            }
            Fault::WriteReplyLost(0) => {
                self.fault = Fault::None;
                write(self).and(Err(ApiError::Failed))
            }
            Fault::WriteFails(spared) | Fault::WriteReplyLost(spared) => {
                *spared -= 1;
                write(self)
            }
            _ => write(self),
        }
    }

    pub fn require_version(&self, object: usize, version: u64) -> Result<(), ApiError> {
        let live = self.cluster.objects[object].as_ref();
        let is_current = live.is_some_and(|live| live.version == version);
        is_current.then_some(()).ok_or(ApiError::Conflict)
    }

    /// Replaces the state Secret of version `read`, or creates one. `None` deletes it.
    pub fn swap_state(
        &mut self,
        object: usize,
        read: Option<u64>,
        next: Option<StateSecret>,
    ) -> Result<(), ApiError> {
        let live = self.cluster.states[object].as_ref();
        if live.map(|secret| secret.version) != read {
            return Err(ApiError::Conflict);
        }
        if read.is_none() && self.terminating {
            return Err(ApiError::Terminating);
        }
        let version = self.next_version();
        self.cluster.states[object] = next.map(|secret| StateSecret { version, ..secret });
        Ok(())
    }
}
