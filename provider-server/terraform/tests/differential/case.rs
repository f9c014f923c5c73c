//! The format of the files in `cases/`.
//!
//! Configs are written as in `main.tf.json`, with a block of at most one as an object. In any text,
//! `{{name}}` stands for a variable of the target or an attribute in the playing side's state.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    play::Instance,
    target::{Outside, TargetKind},
};

/// The cases of one plugin. They step together, because a run of `tofu` is slow.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    pub plugin: String,
    /// Checked against the plugin's handshake.
    pub protocol: u8,
    /// It needs a large download, so it runs only with `--include-ignored`.
    #[serde(default)]
    pub large: bool,
    /// The target cannot take changes side by side.
    #[serde(default)]
    pub serial: bool,
    pub target: TargetKind,
    /// The provider block.
    pub provider: Value,
    /// Runs before each side plays, and makes what the cases lean on.
    #[serde(default)]
    pub setup: Vec<Outside>,
    pub cases: Vec<Case>,
}

/// The life of one resource. A delete follows its last step, unless that has `remove`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(rename = "type")]
    pub type_name: String,
    /// Unique among the cases of its type.
    pub name: String,
    /// Attributes, as `a.b` with no indices, that differ between the sides. They must still be
    /// null, equal to each other, and changed by a step on both sides or on neither.
    #[serde(default)]
    pub generated: Vec<String>,
    /// Like `generated`, for times that a quick step may or may not change.
    #[serde(default)]
    pub clocks: Vec<String>,
    /// Initial inputs. `tofu` gets them under the config, with `ignore_changes`.
    #[serde(default)]
    pub initial: Value,
    #[serde(default)]
    pub ignore_changes: Vec<String>,
    /// Asks the target itself after each step. Both sides must get the same answer.
    pub probe: Option<Outside>,
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// What both sides must plan.
    #[serde(rename = "do")]
    pub action: Action,
    /// A JSON merge patch for the config so far.
    #[serde(default)]
    pub set: Map<String, Value>,
    /// Take the resource out of the config.
    #[serde(default)]
    pub remove: bool,
    /// A change from outside, before the step.
    pub drift: Option<Outside>,
    /// Forget the state before the step, and import this id.
    pub import: Option<String>,
    /// Swap the state for this one before the step, as if an older plugin had written it.
    pub stored: Option<Instance>,
    /// The apply must fail with this in its message.
    pub fails: Option<String>,
    /// The failure must leave a tainted resource.
    #[serde(default)]
    pub taints: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Create,
    NoOp,
    Update,
    Replace,
    Delete,
    /// What a data source does.
    Read,
}

impl Suite {
    pub fn all() -> Result<Vec<Self>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/differential/cases");
        let mut suites = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let suite: Self = serde_saphyr::from_str(&fs::read_to_string(&path)?)
                .with_context(|| format!("cannot read {}", path.display()))?;
            suites.push(suite);
        }
        suites.sort_by(|a, b| a.plugin.cmp(&b.plugin));
        Ok(suites)
    }

    /// How many resources may change at once.
    pub fn parallelism(&self) -> usize {
        if self.serial { 1 } else { 10 }
    }
}

impl Case {
    pub fn is_data_source(&self) -> bool {
        self.steps[0].action == Action::Read
    }

    /// As `tofu` writes it.
    pub fn address(&self) -> String {
        let prefix = if self.is_data_source() { "data." } else { "" };
        format!("{prefix}{}.{}", self.type_name, self.name)
    }

    /// Its steps, and for a resource the delete.
    pub fn rounds(&self) -> usize {
        let is_removed = self.steps.last().is_some_and(|step| step.remove);
        self.steps.len() + usize::from(!self.is_data_source() && !is_removed)
    }

    /// The config at a step, unless the resource is out of it by then.
    pub fn config(&self, round: usize) -> Option<Value> {
        let mut config = Value::Object(Map::new());
        for step in self.steps.get(..=round)? {
            merge(&mut config, &Value::Object(step.set.clone()));
        }
        (!self.steps[round].remove).then_some(config)
    }
}

/// Applies a JSON merge patch.
pub fn merge(value: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else {
        return patch.clone_into(value);
    };
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    let fields = value.as_object_mut().unwrap();
    for (name, patch) in patch {
        if patch.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), patch);
        }
    }
}

/// What `{{name}}` stands for.
#[derive(Clone, Default)]
pub struct Variables(pub BTreeMap<String, Value>);

impl Variables {
    pub fn text(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (name, value)| {
            match value.as_str() {
                Some(value) => text.replace(&format!("{{{{{name}}}}}"), value),
                None => text,
            }
        })
    }

    /// A text that is one variable and nothing else takes that variable's type.
    pub fn fill(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => (text.strip_prefix("{{"))
                .and_then(|rest| self.0.get(rest.strip_suffix("}}")?).cloned())
                .unwrap_or_else(|| self.text(text).into()),
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(fields) => (fields.iter())
                .map(|(name, field)| (name.clone(), self.fill(field)))
                .collect(),
            other => other.clone(),
        }
    }
}
