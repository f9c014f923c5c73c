//! What providers say, in the reconciler's own terms. Text in these types is already redacted.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde_json::Value;

use crate::diff::Change;

#[derive(Clone, PartialEq, Eq)]
pub struct State {
    pub version: i64,
    pub data: Vec<u8>,
}

/// What a provider found or made.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Snapshot {
    pub external_name: Option<String>,
    pub secret_outputs: BTreeMap<String, String>,
    pub state: Option<State>,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub exists: bool,
    pub snapshot: Snapshot,
    /// A digest of the account or server that was asked, if the provider named one.
    pub scope: Option<String>,
    /// Other credentials may lead elsewhere under the same scope.
    pub scope_is_partial: bool,
    pub not_ready: Option<String>,
    /// The outputs as they may be shown.
    pub at_provider: Value,
    pub differences: Differences,
}

/// Where the resource differs from its inputs, and who says so.
#[derive(Clone, Debug)]
pub enum Differences {
    /// The provider's own list, which is final.
    Reported(Vec<Change>),
    /// What comparing inputs with outputs shows. It is blind to whatever is not observed.
    Compared(Vec<Change>),
}

impl Default for Differences {
    fn default() -> Self {
        Self::Compared(Vec::new())
    }
}

/// News of the open operation.
#[derive(Clone, Debug)]
pub enum Report {
    Running {
        token: Option<String>,
        poll_after: Option<Duration>,
    },
    Done(Snapshot),
    /// The operation ran and ended.
    Failed {
        failure: Failure,
        no_effect: bool,
        partial: Snapshot,
    },
    /// This send was turned away. That says nothing about an earlier send of the same operation.
    Refused(Failure),
    /// This send got no usable answer, so anything may have happened.
    Lost(Failure),
    /// The provider has no result. `never_seen_by` names an instance that surely never started it.
    Unknown {
        never_seen_by: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub class: Class,
    pub message: String,
    pub retry_after: Option<Duration>,
}

/// The error codes that the reconciler tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    InvalidInputs,
    AlreadyExists,
    Precondition,
    /// The provider itself, not its target, could not be reached.
    Unreachable,
    Other,
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "State(version {}, {} bytes)",
            self.version,
            self.data.len()
        )
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("external_name", &self.external_name)
            .field("secret_outputs", &self.secret_outputs.keys())
            .field("state", &self.state)
            .finish()
    }
}
