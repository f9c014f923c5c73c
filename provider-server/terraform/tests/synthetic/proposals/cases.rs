//! Generates a config, and a prior state that a slightly different config could have led to.
//!
//! Both are written as in a state file. Values come from a few, so that elements of a set often
//! differ only in what is computed.

use rand::{RngExt, seq::IndexedRandom, seq::SliceRandom};
use serde_json::{Map, Value, json};

use super::schemas::{Dice, pick};
use crate::plugin::{
    Field, Mode, Nesting, Shape,
    values::{constructor, entry_type, item_type},
};

const KEYS: [&str; 3] = ["snake_key", "camelKey", "a.b/c"];

#[derive(Clone)]
pub struct Case {
    pub label: String,
    pub type_name: String,
    pub fields: Vec<Field>,
    pub config: Value,
    /// Null for a create.
    pub prior: Value,
    /// What the plugin answers as `requires_replace`.
    pub replace: Vec<Value>,
    /// An attribute that the plugin plans as unknown.
    pub unknown: Option<String>,
}

/// A create, and a change of an existing resource to the same config.
pub fn pair(dice: &mut Dice, label: &str, type_name: &str, fields: &[Field]) -> [Case; 2] {
    let config = config(dice, fields);
    let drift = pick(dice, &[0.0, 0.03, 0.1, 0.1, 0.3]);
    let prior = Past { dice, drift }.object(fields, &config, true);

    let (of, mut paths) = (crate::plugin::object_type(fields), Vec::new());
    collect_paths(&config, &of, &[], &mut paths);
    collect_paths(&prior, &of, &[], &mut paths);
    let count = dice.random_range(0..=3);
    let replace: Vec<_> = paths.sample(dice, count).cloned().collect();

    let case = |label: String, mut prior: Value, unknown| {
        let mut config = config.clone();
        config["label"] = label.as_str().into();
        if !prior.is_null() {
            prior["label"] = label.as_str().into();
            prior["id"] = label.as_str().into();
        }
        Case {
            label,
            type_name: type_name.into(),
            fields: fields.into(),
            config,
            prior,
            replace: replace.clone(),
            unknown,
        }
    };
    let unknown = dice.random_ratio(1, 10).then(|| "id".into());
    [
        case(format!("new_{label}"), Value::Null, None),
        case(format!("old_{label}"), prior, unknown),
    ]
}

/// Every path in `value`. None leads into a set or a dynamic value.
fn collect_paths(value: &Value, of: &Value, here: &[Value], paths: &mut Vec<Value>) {
    let mut visit = |step: Value, value: &Value, of: &Value| {
        let path = [here, &[step]].concat();
        collect_paths(value, of, &path, paths);
        paths.push(path.into());
    };
    match (constructor(of), value) {
        ("list" | "tuple", Value::Array(items)) => {
            for (index, item) in items.iter().enumerate() {
                visit(index.into(), item, item_type(of, index));
            }
        }
        ("map", Value::Object(entries)) => {
            for (key, entry) in entries {
                visit(json!([key]), entry, &of[1]);
            }
        }
        ("object", Value::Object(entries)) => {
            for (name, entry) in entries {
                visit(json!(name), entry, entry_type(of, name));
            }
        }
        _ => {}
    }
}

fn config(dice: &mut Dice, fields: &[Field]) -> Value {
    let entries = fields.iter().map(|f| (f.name.clone(), setting(dice, f)));
    entries.collect()
}

fn setting(dice: &mut Dice, field: &Field) -> Value {
    let unset = match (&field.shape, field.mode) {
        (Shape::Block(nesting, _), _) => *nesting == Nesting::Single && dice.random_ratio(1, 4),
        (_, Mode::Required) => false,
        (_, Mode::Optional) => dice.random_ratio(1, 4),
        (_, Mode::OptionalComputed) => dice.random(),
        (_, Mode::Computed) => true,
    };
    match &field.shape {
        _ if unset => Value::Null,
        Shape::Block(Nesting::Group, inner) if dice.random_ratio(1, 3) => absent(inner),
        _ => some(dice, field),
    }
}

/// What a group block holds when it is left out.
pub fn absent(fields: &[Field]) -> Value {
    let value = |field: &Field| match &field.shape {
        Shape::Block(Nesting::List | Nesting::Set, _) => json!([]),
        Shape::Block(Nesting::Map, _) => json!({}),
        Shape::Block(Nesting::Group, inner) => absent(inner),
        _ => Value::Null,
    };
    fields.iter().map(|f| (f.name.clone(), value(f))).collect()
}

/// A value that is not null.
fn some(dice: &mut Dice, field: &Field) -> Value {
    let (nesting, inner) = match &field.shape {
        Shape::Plain(of) => return plain(dice, of),
        Shape::Nested(nesting, inner) | Shape::Block(nesting, inner) => (nesting, inner),
    };
    let count = pick(dice, &[0, 1, 2, 2, 3]).min(if field.at_most_one { 1 } else { 3 });
    match nesting {
        Nesting::List | Nesting::Set => {
            let mut items: Vec<Value> = Vec::new();
            for _ in 0..count {
                // A near copy fits the same prior elements as its original.
                let mut item = config(dice, inner);
                if let Some(earlier) = items.last().filter(|_| dice.random()) {
                    let varied = pick(dice, inner).name;
                    let kept = item[&varied].take();
                    item = earlier.clone();
                    item[varied] = kept;
                }
                items.push(item);
            }
            items.into()
        }
        Nesting::Map => keys(dice, count)
            .map(|key| (key, config(dice, inner)))
            .collect(),
        _ => config(dice, inner),
    }
}

fn keys(dice: &mut Dice, count: usize) -> std::vec::IntoIter<&'static str> {
    let keys: Vec<_> = KEYS.sample(dice, count).copied().collect();
    keys.into_iter()
}

fn plain(dice: &mut Dice, of: &Value) -> Value {
    let count = dice.random_range(0..=2);
    match constructor(of) {
        "string" => pick(dice, &["", "a", "a b", "B", "é\""]).into(),
        "number" => pick(
            dice,
            &[json!(0), json!(9), json!(10), json!(-1), json!(0.1)],
        ),
        "bool" => dice.random::<bool>().into(),
        "dynamic" => {
            let value = untyped(dice, 2);
            json!({"value": value, "type": inferred(&value)})
        }
        "map" => keys(dice, count)
            .map(|k| (k, plain(dice, &of[1])))
            .collect(),
        "object" => (of[1].as_object().unwrap().iter())
            .map(|(name, of)| {
                let value = dice.random_ratio(3, 4).then(|| plain(dice, of));
                (name.clone(), value.unwrap_or_default())
            })
            .collect(),
        "tuple" => json!([plain(dice, &of[1][0]), plain(dice, &of[1][1])]),
        _ => (0..count).map(|_| plain(dice, &of[1])).collect(),
    }
}

fn untyped(dice: &mut Dice, levels: u32) -> Value {
    let count = dice.random_range(0..=2);
    let item = |dice: &mut Dice| {
        let value = dice.random_ratio(5, 6).then(|| untyped(dice, levels - 1));
        value.unwrap_or_default()
    };
    match dice.random_range(0..if levels == 0 { 1 } else { 3 }) {
        0 => pick(dice, &[json!("a"), json!("7"), json!(7), json!(true)]),
        1 => (0..count).map(|_| item(dice)).collect(),
        _ => keys(dice, count).map(|key| (key, item(dice))).collect(),
    }
}

/// The type of a literal.
fn inferred(value: &Value) -> Value {
    match value {
        Value::Null => "dynamic".into(),
        Value::Bool(_) => "bool".into(),
        Value::Number(_) => "number".into(),
        Value::String(_) => "string".into(),
        Value::Array(items) => json!(["tuple", items.iter().map(inferred).collect::<Value>()]),
        Value::Object(entries) => {
            let types = entries.iter().map(|(key, v)| (key.clone(), inferred(v)));
            json!(["object", types.collect::<Map<_, _>>()])
        }
    }
}

/// Whether the old SDK could have this field. Only its plugins may give null for repeated blocks.
fn is_legacy(field: &Field) -> bool {
    !matches!(field.shape, Shape::Block(Nesting::Map, _))
        && !field.value_type().to_string().contains("dynamic")
}

/// Fills in what is computed, and changes each part with the chance `drift`.
struct Past<'a> {
    dice: &'a mut Dice,
    drift: f64,
}

impl Past<'_> {
    fn object(&mut self, fields: &[Field], config: &Value, legacy: bool) -> Value {
        let entry = |field: &Field| {
            let value = self.field(field, &config[&field.name], legacy && is_legacy(field));
            (field.name.clone(), value)
        };
        fields.iter().map(entry).collect()
    }

    fn drifts(&mut self) -> bool {
        self.dice.random_bool(self.drift)
    }

    fn field(&mut self, field: &Field, config: &Value, legacy: bool) -> Value {
        let mut value = config.clone();
        if self.drifts() {
            let nullable = match field.shape {
                Shape::Block(nesting, _) => legacy || nesting == Nesting::Single,
                _ => true,
            };
            value = if nullable && self.dice.random_ratio(1, 3) {
                Value::Null
            } else {
                some(self.dice, field)
            };
        } else if field.is_computed() && value.is_null() && self.dice.random_ratio(5, 6) {
            value = some(self.dice, field);
        }
        let (Shape::Nested(nesting, inner) | Shape::Block(nesting, inner)) = &field.shape else {
            return value;
        };
        match value {
            Value::Null => Value::Null,
            Value::Array(mut items) => {
                if *nesting == Nesting::Set && !field.at_most_one {
                    if !items.is_empty() && self.dice.random_ratio(1, 4) {
                        items.push(pick(self.dice, &items));
                    }
                    items.shuffle(self.dice);
                }
                if self.drifts() {
                    items.pop();
                }
                items
                    .iter()
                    .map(|item| self.object(inner, item, legacy))
                    .collect()
            }
            Value::Object(entries) if *nesting == Nesting::Map => entries
                .iter()
                .map(|(key, entry)| (key.clone(), self.object(inner, entry, legacy)))
                .collect(),
            single => self.object(inner, &single, legacy),
        }
    }
}
