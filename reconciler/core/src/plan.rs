//! A step that waits for a person, and the id that approves exactly it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{diff::Change, json};

pub const MAX_CHANGES_SHOWN: usize = 50;
const MAX_VALUE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    /// Take over a resource that exists, such as the one of the same name at a new target.
    Adopt,
    /// Give up something that cannot be found: an unconfirmed create, lost state, an old target.
    Forget,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: String,
    pub action: Action,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

impl Plan {
    /// The id covers every change in full, however few are shown. `changes` are already masked.
    pub fn new(identity: &impl Serialize, action: Action, changes: &[Change]) -> Self {
        let shorten = |value: &Option<Value>| {
            value.as_ref().map(|value| match value.to_string().len() {
                ..=MAX_VALUE_BYTES if json::depth(value) <= json::MAX_DEPTH => value.clone(),
                bytes => format!("[{bytes} bytes]").into(),
            })
        };
        let shown = changes.iter().take(MAX_CHANGES_SHOWN).map(|change| Change {
            before: shorten(&change.before),
            after: shorten(&change.after),
            path: change.path.clone(),
            reason: change.reason.clone(),
            true_path: None,
            ..*change
        });
        Self {
            id: json::digest(&(identity, action, changes)),
            action,
            changes: shown.collect(),
        }
    }
}
