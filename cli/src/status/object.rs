//! Reads what one of windlass's objects says about itself, and what it names.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use windlass_core::{
    api::{ConfigKind, ConfigRef, Key, ProviderTls, StateRef, ValueFrom, annotation},
    plan::Plan,
    problem::Reason,
    record::Record,
    references::Dependency,
    status::conditions::{self, Condition, READY, STALLED, SYNCED},
};

const NOT_SEEN: &str = "if this lasts, check that `windlass run` is running and may watch the kind";

/// From the most pressing to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    /// A person must act.
    Stalled,
    Missing,
    NotReady,
    /// It was Ready when it could last be looked at.
    NotSynced,
    /// Its status is about an earlier generation, or it has none.
    Stale,
    /// It may not be read.
    Unknown,
    #[default]
    Ready,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub state: State,
    pub reason: String,
    pub message: String,
    pub deleting: bool,
    /// Only one for the current generation.
    pub plan: Option<Plan>,
}

impl Report {
    pub fn new(state: State, reason: &str, message: impl Into<String>) -> Self {
        Self {
            state,
            reason: reason.into(),
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn of(object: &Value) -> Self {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let all = Vec::<Condition>::deserialize(&status["conditions"]).unwrap_or_default();
        let [ready, synced, stalled] =
            [READY, SYNCED, STALLED].map(|kind| conditions::find(&all, kind));
        let generation = metadata["generation"].as_i64().unwrap_or_default();
        let quoting = |state, condition: &Condition| Self {
            plan: Plan::deserialize(&status["plan"]).ok(),
            ..Self::new(state, &condition.reason, &condition.message)
        };
        let report = match (ready, synced.filter(|synced| !synced.holds())) {
            (None, _) => Self::new(
                State::Stale,
                "Pending",
                format!("it has no status yet; {NOT_SEEN}"),
            ),
            (Some(ready), _) if ready.observed_generation != generation => {
                let message = format!(
                    "it is at generation {generation}, and its status is about generation {}; {NOT_SEEN}",
                    ready.observed_generation
                );
                Self::new(State::Stale, "Stale", message)
            }
            (_, Some(synced)) if stalled.is_some_and(Condition::holds) => {
                quoting(State::Stalled, synced)
            }
            (Some(ready), Some(synced)) if ready.holds() => quoting(State::NotSynced, synced),
            (_, Some(synced)) => quoting(State::NotReady, synced),
            (Some(ready), None) if ready.holds() => quoting(State::Ready, ready),
            (Some(ready), None) => quoting(State::NotReady, ready),
        };
        Self {
            deleting: !metadata["deletionTimestamp"].is_null(),
            ..report
        }
    }

    /// Its plan only shows what a policy holds back. An approval would lie in wait for that to change.
    pub fn is_held_by_policy(&self) -> bool {
        self.reason == Reason::Drifted.to_string()
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }
}

/// The fields of a Provider, a config or a managed object that name others.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    pub values_from: Vec<ValueFrom>,
    pub depends_on: Vec<Dependency>,
    pub adopt_state_from: Option<StateRef>,
    pub tls: Option<ProviderTls>,
    provider_config_ref: Option<ConfigRef>,
}

impl Spec {
    /// One that cannot be read names nothing: its status says what is wrong with it.
    pub fn of(object: &Value) -> Self {
        Self::deserialize(&object["spec"]).unwrap_or_default()
    }

    /// The configs that the object would use, best first.
    pub fn configs(&self, key: &Key, object: &Value) -> Vec<Key> {
        let copies = [
            &object["metadata"]["annotations"][annotation::RECORD],
            &object["status"]["record"],
        ];
        let record = (copies.into_iter())
            .filter_map(|text| Record::decode(text.as_str()?).ok())
            .filter(|record| record.owner == key.encode())
            .max_by_key(|record| record.sequence);
        let pinned = record.as_ref().and_then(Record::pinned_config);
        if let Some(chosen) = self.provider_config_ref.as_ref().or(pinned) {
            return vec![chosen.key(key)];
        }
        let default = |kind| ConfigRef {
            kind,
            name: "default".into(),
        };
        ConfigKind::ALL.map(|kind| default(kind).key(key)).into()
    }
}
