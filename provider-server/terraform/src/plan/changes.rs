//! Reads a plan as the list of changes that the reconciler shows and approves.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use windlass_sdk::{Change, path};

use crate::{
    schema::{Field, Shape},
    user::{self, outputs},
    value::{Step, Value},
};

const MAX_CHANGES: usize = 200;
const MAX_VALUE_BYTES: usize = 4096;

/// The paths that really force a replacement. Plugins also name some whose values stay the same.
pub(crate) fn forcing(
    root: &Shape,
    prior: &Value,
    planned: &Value,
    named: Vec<Vec<Step>>,
) -> Vec<Vec<Step>> {
    let differs = |path: &Vec<Step>| {
        let (old, new) = (prior.at(path), planned.at(path));
        // A write-only value is null on both sides, so only the plugin can tell.
        is_write_only(root, path)
            || (old != new && !(old.is_null() && new.is_null()))
            || has(prior, path) != has(planned, path)
    };
    named.into_iter().filter(differs).collect()
}

/// A null in a block that is added or removed is a change too, as in Terraform.
fn has(value: &Value, path: &[Step]) -> bool {
    match path {
        [] => true,
        [parent @ .., Step::Index(index)] => *index < value.at(parent).items().len(),
        [parent @ .., Step::Name(name)] => {
            (value.at(parent).members()).is_some_and(|members| members.contains_key(name))
        }
    }
}

fn is_write_only(shape: &Shape, path: &[Step]) -> bool {
    match path {
        [] => false,
        [Step::Name(name), ..] if shape.field(name).is_some_and(|field| field.write_only) => true,
        [step, rest @ ..] => is_write_only(shape.child(step), rest),
    }
}

/// Empty only if the plan changes nothing.
pub(crate) fn list(
    root: &Shape,
    prior: &Value,
    planned: &Value,
    forcing: &[Vec<Step>],
) -> Vec<Change> {
    let mut found = Vec::new();
    compare(root, prior, planned, "", Cause::User, &mut found);

    for steps in forcing {
        let forced = user::path::spell(root, steps);
        let overlaps = |(change, _): &&mut (Change, Cause)| path::overlap(&change.path, &forced);
        let mut inside: Vec<_> = found.iter_mut().filter(overlaps).collect();
        match inside.iter().map(|(_, cause)| *cause).min() {
            Some(nearest) => {
                inside.retain(|(_, cause)| *cause == nearest);
                for (change, _) in inside {
                    change.replace = true;
                }
            }
            None => found.push((Change::secret(forced).replacing(), Cause::User)),
        }
    }

    // What merely follows from another change may differ from one plan to the next.
    let is_telling = |(change, cause): &(Change, Cause)| change.replace || *cause == Cause::User;
    if found.iter().any(is_telling) {
        found.retain(is_telling);
    }
    found.sort_by_key(|(change, _)| !change.replace);
    let changes = found.into_iter().map(|(change, _)| change);
    changes.take(MAX_CHANGES).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    User,
    Plugin,
}

type Found = Vec<(Change, Cause)>;

fn compare(shape: &Shape, old: &Value, new: &Value, at: &str, cause: Cause, found: &mut Found) {
    if old == new {
        return;
    }
    let count = found.len();
    match (shape, old.bare(), new.bare()) {
        (Shape::Object(fields), Value::Object(_), Value::Object(_)) => {
            for field in fields {
                compare_field(field, old, new, at, cause, found);
            }
        }
        (_, Value::Map(a) | Value::Object(a), Value::Map(b) | Value::Object(b)) => {
            for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                let (item, at) = (shape.child(&Step::Name(key.clone())), path::key(at, key));
                compare(item, old.get(key), new.get(key), &at, cause, found);
            }
        }
        (_, Value::List(a) | Value::Tuple(a), Value::List(b) | Value::Tuple(b))
            if a.len() == b.len() =>
        {
            for (index, (old, new)) in a.iter().zip(b).enumerate() {
                let (item, at) = (shape.child(&Step::Index(index)), path::index(at, index));
                compare(item, old, new, &at, cause, found);
            }
        }
        _ => {}
    }
    if found.len() == count {
        let change = Change::new(at, shown(shape, old), shown(shape, new));
        found.push((change, cause.of(old, new)));
    }
}

fn compare_field(
    field: &Field,
    old: &Value,
    new: &Value,
    at: &str,
    cause: Cause,
    found: &mut Found,
) {
    if old.get(&field.name) == new.get(&field.name) {
        return;
    }
    let at = path::key(at, &field.key);
    let cause = if field.settable { cause } else { Cause::Plugin };
    let (old, new) = (field.user_value(old), field.user_value(new));
    if field.is_secret() || old == new {
        found.push((Change::secret(at), cause.of(old, new)));
    } else {
        compare(field.user_shape(), old, new, &at, cause, found);
    }
}

impl Cause {
    /// Older plugins swap null and empty freely once anything else changes.
    fn of(self, old: &Value, new: &Value) -> Self {
        let is_blank = |value: &Value| match value.bare() {
            Value::Bool(_) | Value::Number(_) => false,
            Value::String(text) => text.is_empty(),
            other => other.children().next().is_none(),
        };
        if *new.bare() == Value::Unknown || (is_blank(old) && is_blank(new)) {
            Self::Plugin
        } else {
            self
        }
    }
}

fn shown(shape: &Shape, value: &Value) -> Json {
    if *value.bare() == Value::Unknown {
        return "(known after apply)".into();
    }
    let json = outputs::public(shape, value, outputs::exact);
    match json.to_string().len() {
        ..=MAX_VALUE_BYTES => json,
        bytes => format!("[{bytes} bytes]").into(),
    }
}
