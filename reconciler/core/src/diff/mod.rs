//! Compares inputs with outputs, for providers that do not do it themselves.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    json,
    path::Path,
    record::Applied,
    redact::Redactor,
    schema::{Form, Kind, Shape},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Empty for a change that has only a reason.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
    /// The provider's own words, for a change that no input explains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The values are left out because they are secret.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
    /// For the provider, when `path` was redacted or cut short.
    #[serde(skip)]
    pub true_path: Option<String>,
}

impl Change {
    /// Leaves out the values wherever a secret could be, and redacts the rest.
    #[must_use]
    pub fn masked(self, kind: &Kind, secret_paths: &[Path], redactor: &Redactor) -> Self {
        let is_hidden = self.path.parse::<Path>().ok().is_none_or(|path| {
            kind.inputs.shape.touches_sensitive(&path.0)
                || kind.outputs.touches_sensitive(&path.0)
                || secret_paths.iter().any(|secret| secret.overlaps(&path))
        });
        let show = |value: Option<Value>| value.filter(|_| !is_hidden).map(|v| redactor.value(v));
        let sensitive = is_hidden && !self.path.is_empty();
        let outermost = outermost_secret(&self.path, kind, secret_paths);
        let path = redactor.message(outermost.as_ref().unwrap_or(&self.path));
        Self {
            true_path: Some(self.path).filter(|real| *real != path),
            path,
            before: show(self.before),
            after: show(self.after),
            replace: self.replace,
            reason: self.reason.map(|reason| redactor.message(&reason)),
            sensitive,
        }
    }

    /// The path as the provider knows it. It must not be shown.
    pub fn unredacted_path(&self) -> &str {
        self.true_path.as_ref().unwrap_or(&self.path)
    }

    /// The top-level field that the change is in.
    pub fn field(&self) -> Option<String> {
        self.unredacted_path()
            .parse::<Path>()
            .ok()?
            .field()
            .map(str::to_owned)
    }
}

/// The secret value that `path` leads into, whose keys are as secret as the rest of it.
fn outermost_secret(path: &str, kind: &Kind, secret_paths: &[Path]) -> Option<String> {
    let path: Path = path.parse().ok()?;
    let is_secret = |outer: &Path| {
        let shapes = [&kind.inputs.shape, &kind.outputs];
        secret_paths.contains(outer)
            || shapes
                .iter()
                .any(|root| root.at(outer).is_some_and(|shape| shape.sensitive))
    };
    (1..path.0.len())
        .map(|length| Path(path.0[..length].to_vec()))
        .find(is_secret)
        .map(|outer| outer.to_string())
}

/// Shows the changes inside one secret value as one.
pub fn distinct<'a>(
    changes: impl IntoIterator<Item = &'a Change>,
) -> impl Iterator<Item = &'a Change> {
    let mut shown = BTreeSet::new();
    changes
        .into_iter()
        .filter(move |change| !change.sensitive || shown.insert(&change.path))
}

/// The paths of `changes`, or their reasons, for a message.
pub fn list_paths<'a>(changes: impl IntoIterator<Item = &'a Change>) -> String {
    const SHOWN: usize = 8;
    let paths: Vec<&str> = distinct(changes)
        .map(|change| change.reason.as_deref().unwrap_or(&change.path))
        .collect();
    match paths.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}

/// Where `outputs` differ from `inputs`. Objects are compared by declared field; maps, lists and
/// free-form values whole. What is sensitive or never observed is passed over.
pub fn compare(kind: &Kind, inputs: &Value, outputs: &Value) -> Vec<Change> {
    let root = Place {
        path: Path::default(),
        input: &kind.inputs.shape,
        output: &kind.outputs,
        immutable: false,
    };
    // The root is always a set of declared fields, whatever its schema says.
    let names = inputs
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name);
    root.compare_fields(
        names.filter(|name| !inputs[*name].is_null()),
        inputs,
        outputs,
    )
}

/// The edits since `last` that [`compare`] cannot see, and that `seen` does not already cover.
pub fn unseen_edits(
    kind: &Kind,
    now: &Applied,
    last: Option<&Applied>,
    seen: &[Change],
) -> Vec<Change> {
    let is_visible = |path: &Path| match (kind.inputs.shape.at(path), kind.outputs.at(path)) {
        (Some(input), Some(output)) => {
            !kind.inputs.shape.touches_sensitive(&path.0) && is_fully_compared(input, output)
        }
        _ => false,
    };
    let mut edits: Vec<Change> = Vec::new();

    for text in now.changed_secrets(last) {
        // A Secret's version can change while its value does not, so this never replaces.
        if !(now.secrets.contains_key(&text) && text.parse().is_ok_and(|path| is_visible(&path))) {
            edits.push(Change {
                path: text,
                sensitive: true,
                ..Change::default()
            });
        }
    }
    for name in now.changed_fields(last) {
        let path = Path::default().key(&name);
        let declared = now.fields.contains_key(&name);
        let immutable = kind
            .inputs
            .shape
            .at(&path)
            .is_some_and(|shape| shape.immutable);
        let covered = seen
            .iter()
            .chain(&edits)
            .any(|change| change.field().as_ref() == Some(&name));
        // An immutable field that is no longer declared, or was never applied, stays as it is.
        let stays = immutable && (!declared || last.is_none());
        if !(covered || stays || (declared && is_visible(&path))) {
            edits.push(Change {
                path: path.to_string(),
                replace: immutable,
                ..Change::default()
            });
        }
    }
    edits.retain(|edit| {
        seen.iter()
            .all(|change| change.unredacted_path() != edit.path)
    });
    edits
}

/// An object is not: a field taken out of it leaves no difference.
fn is_fully_compared(input: &Shape, output: &Shape) -> bool {
    match (&input.form, &output.form) {
        _ if output.sensitive => false,
        (Form::Array(input), Form::Array(output)) | (Form::Map(input), Form::Map(output)) => {
            is_fully_compared(input, output)
        }
        (Form::Array(_) | Form::Map(_) | Form::Object { .. }, _) => false,
        _ => true,
    }
}

struct Place<'a> {
    path: Path,
    input: &'a Shape,
    output: &'a Shape,
    immutable: bool,
}

impl<'a> Place<'a> {
    fn child(
        &self,
        path: Path,
        input: Option<&'a Shape>,
        output: Option<&'a Shape>,
    ) -> Option<Self> {
        let (input, output) = (input?, output?);
        let immutable = self.immutable || input.immutable;
        (!input.sensitive).then_some(Self {
            path,
            input,
            output,
            immutable,
        })
    }

    fn compare(&self, wanted: &Value, found: &Value) -> Vec<Change> {
        match (wanted, found, &self.input.form) {
            (Value::Object(map), Value::Object(_) | Value::Null, Form::Object { .. }) => {
                let declared = map.iter().filter(|(_, value)| !value.is_null());
                self.compare_fields(declared.map(|(name, _)| name), wanted, found)
            }
            (Value::Object(map), Value::Object(_) | Value::Null, _) => {
                let others = found
                    .as_object()
                    .into_iter()
                    .flat_map(serde_json::Map::keys);
                let names: BTreeSet<&String> = map.keys().chain(others).collect();
                self.compare_fields(names.into_iter(), wanted, found)
            }
            (Value::Array(items), Value::Null, _) if items.is_empty() => Vec::new(),
            (Value::Array(items), Value::Array(others), _) if self.input.set => {
                let matches = |item, other| self.compare_item(0, item, other).is_empty();
                let same = items
                    .iter()
                    .all(|item| others.iter().any(|other| matches(item, other)))
                    && others
                        .iter()
                        .all(|other| items.iter().any(|item| matches(item, other)));
                self.whole(same, wanted, found)
            }
            (Value::Array(items), Value::Array(others), _) if items.len() == others.len() => {
                let pairs = items.iter().zip(others).enumerate();
                pairs
                    .flat_map(|(index, (item, other))| self.compare_item(index, item, other))
                    .collect()
            }
            _ => self.whole(json::same(wanted, found), wanted, found),
        }
    }

    fn compare_fields<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
        wanted: &Value,
        found: &Value,
    ) -> Vec<Change> {
        names
            .filter_map(|name| {
                let place = self.child(
                    self.path.key(name),
                    self.input.field(name),
                    self.output.field(name),
                )?;
                Some(place.compare(&wanted[name], &found[name]))
            })
            .flatten()
            .collect()
    }

    fn compare_item(&self, index: usize, wanted: &Value, found: &Value) -> Vec<Change> {
        self.child(
            self.path.index(index),
            self.input.item(),
            self.output.item(),
        )
        .map(|place| place.compare(wanted, found))
        .unwrap_or_default()
    }

    fn whole(&self, same: bool, wanted: &Value, found: &Value) -> Vec<Change> {
        let present = |value: &Value| (!value.is_null()).then(|| value.clone());
        Vec::from_iter((!same).then(|| Change {
            path: self.path.to_string(),
            before: present(found),
            after: present(wanted),
            replace: self.immutable,
            ..Change::default()
        }))
    }
}

#[cfg(test)]
mod tests;
