//! Checks that the generated cases are hard enough to prove something, by what tofu made of them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::cases::Case;
use crate::plugin::{Call, Field, Nesting, Shape, object_type, values::ordered};

/// How many cases must show each feature.
const ENOUGH: usize = 3;

type Counts = BTreeMap<String, usize>;

pub fn check(
    protocol: u8,
    cases: &[Case],
    asked: &BTreeMap<String, Call>,
    actions: &BTreeMap<String, String>,
) {
    let mut counts = Counts::new();
    let existing: Vec<_> = cases.iter().filter(|case| !case.prior.is_null()).collect();
    for case in &existing {
        let (call, of) = (&asked[&case.label], object_type(&case.fields));
        let (config, mut proposed) = (ordered(&call.config, &of), ordered(&call.wanted, &of));
        proposed["id"] = Value::Null;
        let action = actions.get(&case.label).map_or("noop", String::as_str);

        let mut features = vec![action.to_owned()];
        if proposed != config {
            features.push("merged".into());
        }
        if action == "update" && !case.replace.is_empty() {
            features.push("update in spite of requires_replace".into());
        }
        if is_ambiguous(&case.fields, &config, &ordered(&call.prior, &of)) {
            features.push("ambiguous pairing".into());
        }
        find(&case.fields, &[&config], &[&proposed], 0, &mut features);
        features.sort();
        features.dedup();
        for feature in features {
            *counts.entry(feature).or_default() += 1;
        }
    }

    let blocks = ["Single", "Group", "List", "Set", "Map"].map(|n| format!("merged {n} block"));
    let nested = ["Single", "List", "Set", "Map"].map(|n| format!("merged {n} attribute"));
    let others = [
        "noop",
        "update",
        "replace",
        "update in spite of requires_replace",
        "merged List block of one",
        "merged Set block of one",
        "merged at level 3",
        "ambiguous pairing",
        "dynamic",
        "object",
        "null collection",
        "empty collection",
    ];
    let wanted = (blocks.iter().map(String::as_str))
        .chain(nested.iter().filter(|_| protocol == 6).map(String::as_str))
        .chain(others);
    for feature in wanted {
        let count = counts.get(feature).copied().unwrap_or_default();
        assert!(count >= ENOUGH, "too few with {feature}: {counts:#?}");
    }
    assert!(counts["merged"] * 2 > existing.len(), "{counts:#?}");
}

/// `configs` and `proposals` are all of the objects that have these fields.
fn find(
    fields: &[Field],
    configs: &[&Value],
    proposals: &[&Value],
    level: usize,
    features: &mut Vec<String>,
) {
    for field in fields {
        let (configs, proposals) = (values(field, configs), values(field, proposals));
        let (family, nesting, inner) = match &field.shape {
            Shape::Plain(of) => {
                let found = configs.iter().filter_map(|value| plain_feature(of, value));
                features.extend(found.map(String::from));
                if level == 3 && !configs.is_empty() && differ(&configs, &proposals) {
                    features.push("merged at level 3".into());
                }
                continue;
            }
            Shape::Nested(nesting, inner) => ("attribute", nesting, inner),
            Shape::Block(nesting, inner) if field.at_most_one => ("block of one", nesting, inner),
            Shape::Block(nesting, inner) => ("block", nesting, inner),
        };
        let (configs, proposals) = (objects(field, &configs), objects(field, &proposals));
        if !configs.is_empty() && differ(&configs, &proposals) {
            features.push(format!("merged {nesting:?} {family}"));
        }
        find(inner, &configs, &proposals, level + 1, features);
    }
}

/// Whether an element of a set at the top could have led to either of two prior ones.
fn is_ambiguous(fields: &[Field], config: &Value, prior: &Value) -> bool {
    fields.iter().any(|set| {
        let (Shape::Nested(Nesting::Set, inner) | Shape::Block(Nesting::Set, inner)) = &set.shape
        else {
            return false;
        };
        let priors = objects(set, &[&prior[&set.name]]);
        objects(set, &[&config[&set.name]]).iter().any(|config| {
            let fits = |prior: &&&Value| {
                inner.iter().all(|field| {
                    let wanted = &config[&field.name];
                    let is_filled_in =
                        field.is_computed() && matches!(field.shape, Shape::Plain(_));
                    *wanted == prior[&field.name] || (is_filled_in && wanted.is_null())
                })
            };
            priors.iter().filter(fits).count() > 1
        })
    })
}

fn plain_feature(of: &Value, value: &Value) -> Option<&'static str> {
    match (crate::plugin::values::constructor(of), value) {
        ("list" | "set" | "map", Value::Null) => Some("null collection"),
        ("list" | "set", Value::Array(items)) if items.is_empty() => Some("empty collection"),
        ("dynamic", Value::Array(_)) => Some("dynamic"),
        ("object", Value::Object(_)) => Some("object"),
        _ => None,
    }
}

fn differ(left: &[&Value], right: &[&Value]) -> bool {
    right.iter().any(|value| !left.contains(value))
}

fn values<'a>(field: &Field, objects: &[&'a Value]) -> Vec<&'a Value> {
    objects.iter().map(|object| &object[&field.name]).collect()
}

fn objects<'a>(field: &Field, values: &[&'a Value]) -> Vec<&'a Value> {
    let is_map = field.value_type()[0] == "map";
    let inside = |value: &&'a Value| match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().collect(),
        Value::Object(entries) if is_map => entries.values().collect(),
        single => vec![*single],
    };
    values.iter().flat_map(inside).collect()
}
