//! A bridge on a plugin with one kind, `Thing`.

use std::{sync::Arc, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};
use windlass_sdk::{
    Change, Owner, Progress, Result,
    untyped::{Provider, Request, Snapshot, State},
};
use windlass_terraform::{Bridge, Options};

use crate::plugin::{Field, Mode, Nesting, Plugin, Schemas};

/// Part of every secret, so that one search finds any leak.
pub const MARKER: &str = "marker-pa55word";
pub const NEVER: Duration = Duration::from_hours(1);
const POLL: Duration = Duration::from_millis(10);

pub fn schemas() -> Schemas {
    let rule = vec![
        Field::string("port_range"),
        Field::typed("header_values", json!(["map", "string"])),
        Field::string("api_key").sensitive(),
    ];
    let disk = vec![
        Field::typed("disk_size", json!("number")),
        Field::string("unlock_key").sensitive(),
        Field::string("seed_wo").write_only(),
    ];
    let thing = vec![
        Field::string("id").mode(Mode::Computed),
        Field::string("self_link").mode(Mode::Computed),
        Field::string("name"),
        Field::string("zone").mode(Mode::OptionalComputed),
        Field::typed("size", json!("number")),
        Field::typed("aliases", json!(["list", "string"])),
        Field::typed("tags", json!(["map", "string"])),
        Field::typed("anything", json!("dynamic")),
        Field::string("password").sensitive(),
        Field::string("issued_key").mode(Mode::Computed).sensitive(),
        Field::string("token_wo").write_only(),
        Field::block("network_rule", Nesting::List, rule).at_most_one(),
        Field::block("extra_disk", Nesting::List, disk),
    ];
    Schemas {
        protocol: 6,
        provider: vec![
            Field::string("region"),
            Field::string("access_key").sensitive(),
        ],
        resources: [("synthetic_thing".into(), thing)].into(),
        version: 0,
        plan_destroy: false,
    }
}

pub struct Rig {
    pub bridge: Arc<Bridge>,
    pub plugin: Plugin,
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(schemas(), |_| ()).await
    }

    pub async fn with(schemas: Schemas, adjust: impl FnOnce(&mut Options)) -> Self {
        let plugin = Plugin::new(schemas);
        let mut options = plugin.options();
        adjust(&mut options);
        let bridge = Bridge::start(options).await.unwrap();
        Self { bridge, plugin }
    }

    /// Creates a thing, and returns the next request about it.
    pub async fn existing(&self, inputs: Value) -> Request {
        let request = thing(inputs);
        let made = done(self.bridge.create(request.clone()).await);
        after(&request, &made)
    }

    pub async fn observe(&self, request: &Request) -> (Snapshot, Vec<Change>) {
        let seen = self.bridge.observe(request.clone()).await.unwrap();
        assert!(seen.exists);
        (seen.snapshot.unwrap(), seen.diff.unwrap())
    }

    /// Tries until it works, as the bridge remembers a failed start for a moment.
    pub async fn create_in_the_end(&self, request: &Request) {
        while self.bridge.create(request.clone()).await.is_err() {
            sleep(POLL).await;
        }
    }

    pub fn start_create(&self, request: Request) -> JoinHandle<Result<Progress<Snapshot>>> {
        let bridge = self.bridge.clone();
        tokio::spawn(async move { bridge.create(request).await })
    }
}

pub fn thing(inputs: Value) -> Request {
    Request {
        kind: "Thing".into(),
        config: json!({"region": "north"}),
        owner: Owner {
            namespace: "shop".into(),
            name: "one".into(),
            uid: "uid".into(),
        },
        inputs,
        ..Request::default()
    }
}

pub fn in_region(request: &Request, region: &str) -> Request {
    Request {
        config: json!({"region": region}),
        ..request.clone()
    }
}

pub fn edited(request: &Request, inputs: Value) -> Request {
    Request {
        inputs,
        ..request.clone()
    }
}

pub fn deleting(request: &Request) -> Request {
    Request {
        deleting: true,
        ..request.clone()
    }
}

/// The request that follows once `snapshot` is stored.
pub fn after(request: &Request, snapshot: &Snapshot) -> Request {
    Request {
        external_name: Some(snapshot.external_name.clone()),
        state: snapshot.state.clone().or(request.state.clone()),
        ..request.clone()
    }
}

#[track_caller]
pub fn done<T>(answer: Result<Progress<T>>) -> T {
    match answer.unwrap() {
        Progress::Done(result) => result,
        Progress::Pending { .. } => panic!("the bridge has no operation to follow"),
    }
}

pub fn state_of(stored: &Value) -> State {
    State {
        version: 1,
        data: stored.to_string().into(),
    }
}

pub fn stored(snapshot: &Snapshot) -> Value {
    serde_json::from_slice(&snapshot.state.as_ref().unwrap().data).unwrap()
}

/// Only for the processes that a test has started.
pub fn kill_9(pid: u32) {
    kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).unwrap();
}

pub async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(POLL).await;
    }
}
