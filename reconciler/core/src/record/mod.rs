//! The record: what an object knows about its resource. It never holds a secret.
//!
//! It is kept in an annotation, which backups keep. Copies in `status` and in the state Secret
//! rebuild it when the annotation is lost or behind.

mod copies;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

pub use copies::{Copies, Recovered};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    api::{ConfigRef, Key},
    json,
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    /// The object, as [`Key::encode`] writes it.
    pub owner: String,
    pub uid: String,
    /// A digest of the first UID. It tells this record's state from that of a namesake.
    pub lineage: String,
    /// Grows with every write.
    pub sequence: u64,
    pub tenure: Tenure,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<ConfigStamp>,
    /// A digest of the account or server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_name: Option<String>,
    /// The sequence at which state was last stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// The inputs of the last create or update that succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// Reads may lag until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settles_at: Option<Timestamp>,
    /// How many approvals were used or have lapsed. It is part of a plan's id, so none is used twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvals: u32,
    /// The approval that `approvals` has already been raised to void.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lapsed: Option<String>,
    /// A change may have stopped half way, so an update is owed even if nothing differs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfinished: bool,
    /// The create was sent more than once, and a copy may land until `settles_at`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resent: bool,
    /// The record came from a backup, and the resource has not been seen since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: bool,
    /// Set from the end of one resource until its successor exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succession: Option<Succession>,
    /// Unmarked fields that a Secret has filled. The resource may keep the value after the Secret
    /// is gone, so each stays hidden until it is given a public one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hidden: BTreeSet<String>,
    /// Set only in a state Secret: its object was deleted, and left the resource in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
}

/// Keeps an object's place while it has no resource: its name, and with that its config and scope.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Succession {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A digest of the inputs whose create has already been allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tenure {
    /// Nothing outside is ours.
    None,
    /// A create may have made it. If it is there, it is ours.
    Possible,
    Owned,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigStamp {
    #[serde(flatten)]
    pub reference: ConfigRef,
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        })
    }
}

/// An operation that is recorded before it is sent, and stays until its outcome is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub id: String,
    pub verb: Verb,
    pub attempt: u32,
    /// The provider instance that it last went to.
    pub instance: String,
    pub not_after: Timestamp,
    /// The last moment at which a send whose answer was lost could land.
    pub quiet_at: Timestamp,
    /// The inputs of the first send.
    pub inputs: Applied,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// It was sent more than once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resent: bool,
    /// An earlier attempt may have had an effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncertain: bool,
    /// The last attempt is known to have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    /// It uses up an approval when it succeeds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
}

/// Enough about a set of inputs to tell later which of them changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// A digest of each top-level field, with its secrets left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
    /// For each field that `valuesFrom` fills, a digest of what the object itself says of it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sourced: BTreeMap<String, String>,
    /// For each path filled from a Secret, a digest of that Secret's version, not of its value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, String>,
    /// A digest of `initProvider`, which matters only to a create.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial: Option<String>,
}

impl Applied {
    /// Names what a create from these inputs would make.
    pub fn creation_digest(&self) -> String {
        match &self.initial {
            Some(initial) => json::digest(&(&self.fields, initial)),
            None => json::digest(&self.fields),
        }
    }

    pub fn same_values(&self, other: &Self) -> bool {
        self.fields == other.fields && self.secrets == other.secrets
    }

    /// Whether the object itself was edited at this field, and not just a source that it reads.
    pub fn was_edited(&self, field: &str, last: &Self) -> bool {
        let [now, before] =
            [self, last].map(|inputs| inputs.sourced.get(field).or(inputs.fields.get(field)));
        now != before
    }

    pub fn changed_fields(&self, last: Option<&Self>) -> Vec<String> {
        changed(&self.fields, last.map(|last| &last.fields))
    }

    pub fn changed_secrets(&self, last: Option<&Self>) -> Vec<String> {
        changed(&self.secrets, last.map(|last| &last.secrets))
    }
}

fn changed(now: &BTreeMap<String, String>, last: Option<&BTreeMap<String, String>>) -> Vec<String> {
    let edited = now
        .keys()
        .filter(|key| last.and_then(|last| last.get(*key)) != now.get(*key));
    let removed = last
        .into_iter()
        .flat_map(BTreeMap::keys)
        .filter(|key| !now.contains_key(*key));
    edited.chain(removed).cloned().collect()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Record {
    pub fn new(owner: &Key, uid: &str) -> Self {
        Self {
            format: FORMAT,
            owner: owner.encode(),
            uid: uid.to_owned(),
            lineage: json::digest(&uid),
            sequence: 0,
            tenure: Tenure::None,
            config: None,
            scope: None,
            external_name: None,
            state_at: None,
            operation: None,
            applied: None,
            settles_at: None,
            approvals: 0,
            lapsed: None,
            unfinished: false,
            resent: false,
            restored: false,
            succession: None,
            hidden: BTreeSet::new(),
            orphaned: false,
        }
    }

    /// A copy to change and write.
    #[must_use]
    pub fn successor(&self) -> Self {
        Self {
            sequence: self.sequence.saturating_add(1),
            ..self.clone()
        }
    }

    /// Drops all that is known of the resource.
    pub fn forget(&mut self) {
        self.tenure = Tenure::None;
        self.external_name = None;
        self.state_at = None;
        self.operation = None;
        self.applied = None;
        self.settles_at = None;
        self.unfinished = false;
        self.resent = false;
        self.restored = false;
        self.hidden.clear();
    }

    /// Whether something outside is, or may be, this object's.
    pub fn holds_resource(&self) -> bool {
        self.tenure != Tenure::None || self.operation.is_some()
    }

    /// The name that no other object may take.
    pub fn claimed_name(&self) -> Option<&str> {
        let held = self
            .external_name
            .as_ref()
            .filter(|_| self.holds_resource());
        held.or(self.succession.as_ref().and_then(|next| next.name.as_ref()))
            .map(String::as_str)
    }

    /// The config that the object stays with unless it names another.
    pub fn pinned_config(&self) -> Option<&ConfigRef> {
        let is_pinned = self.holds_resource() || self.succession.is_some();
        self.config
            .as_ref()
            .filter(|_| is_pinned)
            .map(|stamp| &stamp.reference)
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("map keys are strings")
    }

    pub fn decode(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        match serde_json::from_str(text) {
            Ok(Header { format: FORMAT }) => {
                serde_json::from_str(text).map_err(|_| Unreadable::Damaged)
            }
            Ok(Header { format }) if format > FORMAT => Err(Unreadable::Newer(format)),
            _ => Err(Unreadable::Damaged),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("is damaged")]
    Damaged,
    #[error("has format {0}, which only a newer windlass can read")]
    Newer(u32),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_reads_and_writes_back_unchanged() {
        let text = concat!(
            r#"{"format":1,"owner":"g.io/Thing/ns/a","uid":"u","lineage":"l","sequence":7,"#,
            r#""tenure":"Owned","config":{"kind":"ProviderConfig","name":"default","digest":"c"},"#,
            r#""scope":"s","externalName":"n","stateAt":2,"operation":{"id":"o","verb":"Update","#,
            r#""attempt":1,"instance":"i","notAfter":"2026-01-01T00:00:10Z","#,
            r#""quietAt":"2026-01-01T00:00:10Z","inputs":{},"token":"t","#,
            r#""resent":true,"uncertain":true,"failed":true,"approved":true},"#,
            r#""applied":{"fields":{"size":"f"},"sourced":{"size":"d"},"secrets":{"password":"v"},"initial":"i"},"#,
            r#""settlesAt":"2026-01-01T00:00:00Z","approvals":1,"lapsed":"p","unfinished":true,"resent":true,"#,
            r#""restored":true,"succession":{"name":"m","allowed":"a"},"hidden":["zone"],"orphaned":true}"#,
        );
        assert_eq!(Record::decode(text).unwrap().encode(), text);
    }
}
