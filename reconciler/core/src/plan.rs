//! A step that waits for a person, and the id that approves exactly it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    diff::{self, Change},
    json,
};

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
        // What destroys the resource must not be what is cut off.
        let mut ordered: Vec<&Change> = changes.iter().collect();
        ordered.sort_by_key(|change| !change.replace);
        let shown = diff::distinct(ordered)
            .take(MAX_CHANGES_SHOWN)
            .map(|change| Change {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{redact::Redactor, testing::kind};

    fn at(path: String) -> Change {
        Change {
            path,
            ..Change::default()
        }
    }

    #[test]
    fn what_forces_a_replacement_is_shown_however_many_changes_come_before_it() {
        let mut changes: Vec<_> = (0..60).map(|n| at(format!("labels.l{n}"))).collect();
        changes.push(Change {
            replace: true,
            ..at("zone".into())
        });
        let plan = Plan::new(&(), Action::Replace, &changes);
        assert_eq!(
            (&*plan.changes[0].path, &*plan.changes[1].path),
            ("zone", "labels.l0")
        );
    }

    #[test]
    fn the_keys_of_a_secret_map_reach_only_the_provider() {
        let (kind, secret) = (kind(), ["labels".parse().unwrap()]);
        let changes = ["labels.tok-1", "labels.tok-2", "password.key"]
            .map(|path| at(path.into()).masked(&kind, &secret, &Redactor::default()));
        assert_eq!(changes[1].unredacted_path(), "labels.tok-2");
        assert_eq!(diff::list_paths(&changes), "labels, password");
        assert_eq!(
            serde_json::json!(Plan::new(&(), Action::Update, &changes).changes),
            serde_json::json!([{"path": "labels", "sensitive": true}, {"path": "password", "sensitive": true}])
        );
    }
}
