//! Calls the bridge as the reconciler does: observe, then one change, with nothing carried along
//! but the external name and the state.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use windlass_sdk::{
    Error, Owner, Progress,
    untyped::{Observation, Provider, Request, Snapshot, State},
};

use crate::{
    case::{Action, Case, Suite},
    play::{Instance, Outcome, Side, Turn},
    shape::{Shapes, capitalized},
    target::Target,
};

pub struct Caller<'a> {
    bridge: &'a dyn Provider,
    suite: &'a Suite,
    shapes: &'a Shapes,
    config: Value,
}

pub struct Reconciler<'a> {
    caller: &'a Caller<'a>,
    by_address: BTreeMap<String, Memory>,
}

/// What the reconciler keeps about one object.
#[derive(Clone, Default)]
struct Memory {
    external_name: Option<String>,
    state: Option<State>,
    /// The inputs of the last step that succeeded.
    applied: Value,
}

/// One object's way through one step.
struct Pass<'a> {
    caller: &'a Caller<'a>,
    case: &'a Case,
    inputs: Value,
    memory: Memory,
    outcome: Outcome,
}

impl<'a> Caller<'a> {
    pub fn new(
        bridge: &'a dyn Provider,
        suite: &'a Suite,
        shapes: &'a Shapes,
        target: &Target,
    ) -> Self {
        let provider = target.variables().fill(&suite.provider);
        Self {
            bridge,
            suite,
            shapes,
            config: shapes.provider.inputs(&provider),
        }
    }

    /// What the bridge would do with a resource that has this state.
    pub async fn plan(&self, case: &Case, from: &Instance, to: &Value) -> Result<Action, String> {
        let request = Request {
            inputs: self.shapes.of(case).inputs(to),
            state: Some(pack(case, from)),
            ..self.request(case)
        };
        let observation = self.bridge.observe(request).await;
        Ok(action(&observation.map_err(|error| describe(&error))?))
    }

    /// Whether there is a resource that has this state.
    pub async fn finds(&self, case: &Case, instance: &Instance) -> Result<bool, String> {
        let request = Request {
            state: Some(pack(case, instance)),
            deleting: true,
            ..self.request(case)
        };
        let observation = self.bridge.observe(request).await;
        Ok(observation.map_err(|error| describe(&error))?.exists)
    }

    fn request(&self, case: &Case) -> Request {
        let name = case.type_name.split_once('_');
        let words = name.map_or(&*case.type_name, |(_, rest)| rest).split('_');
        let prefix = if case.is_data_source() { "Data" } else { "" };
        Request {
            kind: prefix.to_owned() + &words.map(capitalized).collect::<String>(),
            config: self.config.clone(),
            owner: Owner {
                namespace: "differential".into(),
                name: case.name.clone(),
                uid: case.address(),
            },
            initial_inputs: self.shapes.of(case).inputs(&case.initial),
            ..Request::default()
        }
    }
}

impl<'a> Reconciler<'a> {
    pub fn new(caller: &'a Caller<'a>) -> Self {
        Self {
            caller,
            by_address: BTreeMap::new(),
        }
    }

    async fn reconcile(&self, turn: &Turn<'_>) -> (Memory, Outcome) {
        let (caller, case) = (self.caller, turn.case);
        let inputs = (turn.config.as_ref()).map(|config| caller.shapes.of(case).inputs(config));
        let mut pass = Pass {
            caller,
            case,
            inputs: inputs.unwrap_or_default(),
            memory: match &turn.import {
                Some(id) => Memory {
                    external_name: Some(id.clone()),
                    ..Memory::default()
                },
                None => (self.by_address.get(&case.address()).cloned()).unwrap_or_default(),
            },
            outcome: Outcome::default(),
        };
        if let Some(stored) = turn.stored {
            pass.memory.state = Some(pack(case, stored));
        }
        let result = match turn.config {
            Some(_) => pass.converge().await,
            None => pass.finalize().await,
        };
        match result {
            Ok(()) => pass.memory.applied = pass.inputs.clone(),
            Err(error) => {
                pass.outcome.snapshot = None;
                if let Some(partial) = error.partial() {
                    pass.keep(partial.clone());
                }
                pass.outcome.error = Some(describe(&error));
            }
        }
        pass.outcome.instance = pass.memory.state.as_ref().map(unpack);
        (pass.memory, pass.outcome)
    }
}

impl Side for Reconciler<'_> {
    const IS_BRIDGE: bool = true;

    async fn apply(&mut self, turns: &[Turn<'_>]) -> Result<Vec<Outcome>> {
        let passes = stream::iter(turns).map(|turn| self.reconcile(turn));
        let passes = passes.buffered(self.caller.suite.parallelism());
        let (memories, outcomes): (Vec<_>, Vec<_>) = passes.unzip().await;
        let addresses = turns.iter().map(|turn| turn.case.address());
        self.by_address.extend(addresses.zip(memories));
        Ok(outcomes)
    }
}

impl Pass<'_> {
    async fn converge(&mut self) -> Result<(), Error> {
        let bridge = self.caller.bridge;
        let observation = bridge.observe(self.request()).await?;
        let action = if self.case.is_data_source() && observation.exists {
            Action::Read
        } else {
            action(&observation)
        };
        self.outcome.action = Some(action);
        if observation.exists {
            self.keep(observation.snapshot.unwrap());
        }
        match action {
            Action::Create => self.create().await?,
            Action::Update => {
                let changes = observation.diff.into_iter().flatten();
                let request = Request {
                    changed_paths: changes.map(|change| change.path).collect(),
                    ..self.change()
                };
                self.keep(done(bridge.update(request).await?));
            }
            Action::Replace => {
                self.delete().await?;
                self.create().await?;
            }
            Action::NoOp | Action::Read | Action::Delete => {}
        }
        Ok(())
    }

    /// The object is being deleted, and its inputs are gone.
    async fn finalize(&mut self) -> Result<(), Error> {
        let request = Request {
            deleting: true,
            ..self.request()
        };
        if self.caller.bridge.observe(request).await?.exists {
            self.outcome.action = Some(Action::Delete);
            return self.delete().await;
        }
        self.outcome.action = Some(Action::NoOp);
        self.memory = Memory::default();
        Ok(())
    }

    /// The name and state of a predecessor are dropped before any create.
    async fn create(&mut self) -> Result<(), Error> {
        self.memory = Memory::default();
        let bridge = self.caller.bridge;
        let observation = bridge.observe(self.request()).await?;
        assert!(!observation.exists, "nothing names a resource yet");
        let name = observation.snapshot.map(|absent| absent.external_name);
        self.memory.external_name = name.filter(|name| !name.is_empty());
        self.keep(done(bridge.create(self.change()).await?));
        Ok(())
    }

    async fn delete(&mut self) -> Result<(), Error> {
        let request = Request {
            deleting: true,
            ..self.change()
        };
        done(self.caller.bridge.delete(request).await?);
        self.memory = Memory::default();
        Ok(())
    }

    fn keep(&mut self, snapshot: Snapshot) {
        if !snapshot.external_name.is_empty() {
            self.memory.external_name = Some(snapshot.external_name.clone());
        }
        self.memory.state = snapshot.state.clone().or(self.memory.state.take());
        self.outcome.snapshot = Some(snapshot);
    }

    fn request(&self) -> Request {
        let secrets = self.caller.shapes.of(self.case).secret_inputs();
        let changed = secrets.filter(|name| self.inputs[name] != self.memory.applied[name]);
        Request {
            inputs: self.inputs.clone(),
            external_name: self.memory.external_name.clone(),
            state: self.memory.state.clone(),
            changed_secret_paths: changed.map(str::to_owned).collect(),
            ..self.caller.request(self.case)
        }
    }

    fn change(&self) -> Request {
        Request {
            operation_id: format!("{:032x}", rand::random::<u128>()),
            ..self.request()
        }
    }
}

fn action(observation: &Observation) -> Action {
    if !observation.exists {
        return Action::Create;
    }
    match observation.diff.as_deref().expect("the bridge plans") {
        [] => Action::NoOp,
        changes if changes.iter().any(|change| change.replace) => Action::Replace,
        _ => Action::Update,
    }
}

fn done<T>(progress: Progress<T>) -> T {
    match progress {
        Progress::Done(value) => value,
        Progress::Pending { .. } => panic!("the bridge awaits its applies"),
    }
}

fn describe(error: &Error) -> String {
    let violations = error.violations().iter();
    let parts = violations.map(|v| format!("; {}: {}", v.path, v.message));
    error.message().to_owned() + &parts.collect::<Vec<_>>().concat()
}

fn pack(case: &Case, instance: &Instance) -> State {
    let mut data = json!({
        "type": case.type_name,
        "schemaVersion": instance.schema_version,
        "attributes": instance.attributes,
        "tainted": instance.tainted,
    });
    if let Some(private) = &instance.private {
        data["private"] = private.as_str().into();
    }
    State {
        version: 1,
        data: data.to_string().into(),
    }
}

fn unpack(state: &State) -> Instance {
    let data: Value = serde_json::from_slice(&state.data).unwrap();
    Instance {
        schema_version: data["schemaVersion"].as_u64().unwrap(),
        attributes: data["attributes"].clone(),
        private: data["private"].as_str().map(str::to_owned),
        tainted: data["tainted"] == true,
    }
}
