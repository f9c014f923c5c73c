//! Finds where the two histories of a case differ from each other, or from what the case expects.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use libtest_mimic::Trial;
use serde_json::{Map, Value, json};
use windlass_sdk::untyped::Snapshot;

use crate::{
    case::{Action, Case, Step},
    play::{Instance, Outcome, Record},
    shape::Shape,
};

/// The faults of the first step that has any; those of later steps would follow from them.
pub fn faults(case: &Case, shape: &Shape, tofu: &[Record], bridge: &[Record]) -> Vec<String> {
    let (mut tofu_mask, mut bridge_mask) = (Mask::new(case, shape), Mask::new(case, shape));
    for round in 0..case.rounds() {
        let (step, tofu, bridge) = (case.steps.get(round), &tofu[round], &bridge[round]);
        let mut faults = Vec::new();
        unexpected("tofu", step, &tofu.outcome, &mut faults);
        unexpected("the bridge", step, &bridge.outcome, &mut faults);
        if let Some(opinion) = &tofu.second_opinion
            && opinion.as_ref().ok() != tofu.outcome.action.as_ref()
        {
            faults.push(format!("from tofu's state the bridge plans {opinion:?}"));
        }
        let around = |record: &Record| {
            let lingers = record.lingers.as_ref().map(|found| found.as_ref().ok());
            json!({"probe": record.probed, "lingers": lingers.map(|found| format!("{found:?}"))})
        };
        differences("target", &around(tofu), &around(bridge), &mut faults);

        let (tofu, bridge) = (&tofu.outcome, &bridge.outcome);
        let source = if case.is_data_source() {
            &tofu.instance
        } else {
            let wanted = tofu_mask.apply(tofu.instance.as_ref());
            let found = bridge_mask.apply(bridge.instance.as_ref());
            differences("state", &wanted, &found, &mut faults);
            &bridge.instance
        };
        if let (Some(source), None) = (source, &bridge.error) {
            let snapshot = bridge.snapshot.as_ref().unwrap();
            published(shape, source, snapshot, &mut faults);
        }

        if !faults.is_empty() {
            let at = format!("{}, step {}", case.address(), round + 1);
            return faults.iter().map(|text| format!("{at}: {text}")).collect();
        }
    }
    let needless = (case.generated.iter().chain(&case.clocks))
        .filter(|path| !tofu_mask.used.contains(path.as_str()));
    needless
        .map(|path| format!("{}: {path} is never generated", case.address()))
        .collect()
}

fn unexpected(side: &str, step: Option<&Step>, outcome: &Outcome, faults: &mut Vec<String>) {
    let action = step.map_or(Action::Delete, |step| step.action);
    if outcome.action != Some(action) {
        faults.push(format!("{side} plans {:?}, not {action:?}", outcome.action));
    }
    match (step.and_then(|step| step.fails.as_ref()), &outcome.error) {
        (None, None) => {}
        (Some(text), Some(error)) if error.contains(text) => {}
        (Some(text), None) => faults.push(format!("{side} does not fail with {text:?}")),
        (_, Some(error)) => faults.push(format!("{side} fails: {error}")),
    }
    let tainted = outcome.instance.as_ref().is_some_and(|i| i.tainted);
    if tainted != step.is_some_and(|step| step.taints) {
        faults.push(format!("{side} has tainted = {tainted}"));
    }
    let is_gone = step.is_none_or(|step| step.remove && step.fails.is_none());
    if is_gone && outcome.instance.is_some() {
        faults.push(format!("{side} still has state"));
    }
}

/// The outputs are the state less its secrets, and the secret outputs are those.
fn published(shape: &Shape, source: &Instance, snapshot: &Snapshot, faults: &mut Vec<String>) {
    let mut secrets = Map::new();
    let mut wanted = shape.outputs(&source.attributes, "", &mut secrets);
    let mut found = snapshot.outputs.clone().unwrap_or_default();
    shape.sort_sets(&mut wanted);
    shape.sort_sets(&mut found);
    differences("outputs", &wanted, &found, faults);

    let found = snapshot.secret_outputs.iter().map(|(key, secret)| {
        let value = match secrets.get(key) {
            None | Some(Value::String(_)) => secret.expose().into(),
            Some(_) => serde_json::from_str(secret.expose()).unwrap_or_default(),
        };
        (key.clone(), value)
    });
    let found = Value::Object(found.collect());
    differences("secret outputs", &secrets.into(), &found, faults);
}

fn differences(path: &str, wanted: &Value, found: &Value, faults: &mut Vec<String>) {
    match (wanted, found) {
        (Value::Object(wanted), Value::Object(found)) => {
            for key in wanted.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
                let path = format!("{path}.{key}");
                match (wanted.get(key), found.get(key)) {
                    (Some(wanted), Some(found)) => differences(&path, wanted, found, faults),
                    (Some(wanted), None) => faults.push(format!("{path} ({wanted}) is missing")),
                    (None, _) => faults.push(format!("{path} ({}) is extra", found[key])),
                }
            }
        }
        (Value::Array(wanted), Value::Array(found)) if wanted.len() == found.len() => {
            for (index, (wanted, found)) in wanted.iter().zip(found).enumerate() {
                differences(&format!("{path}[{index}]"), wanted, found, faults);
            }
        }
        _ if wanted == found => {}
        _ => faults.push(format!("{path} should be {wanted}, but is {found}")),
    }
}

/// Numbers one side's generated values in the order that they first appear. Two histories are
/// then equal only if the same values are kept, shared and renewed in both.
struct Mask<'a> {
    case: &'a Case,
    shape: &'a Shape,
    seen: Vec<Value>,
    used: BTreeSet<String>,
}

impl<'a> Mask<'a> {
    fn new(case: &'a Case, shape: &'a Shape) -> Self {
        Self {
            case,
            shape,
            seen: Vec::new(),
            used: BTreeSet::new(),
        }
    }

    fn apply(&mut self, instance: Option<&Instance>) -> Value {
        let Some(instance) = instance else {
            return Value::Null;
        };
        let mut attributes = instance.attributes.clone();
        attributes.sort_all_objects();
        self.shape.sort_sets(&mut attributes);
        self.hide("", &mut attributes);
        let private = BASE64_STANDARD.decode(instance.private.as_deref().unwrap_or_default());
        json!({
            "attributes": attributes,
            "schema_version": instance.schema_version,
            "private": String::from_utf8(private.unwrap()).unwrap(),
        })
    }

    fn hide(&mut self, path: &str, value: &mut Value) {
        let is_in = |paths: &[String]| paths.iter().any(|listed| listed == path);
        let type_ = match value {
            Value::Array(items) => {
                return items.iter_mut().for_each(|item| self.hide(path, item));
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.hide(format!("{path}.{name}").trim_start_matches('.'), field);
                }
                return;
            }
            Value::String(text) if !text.is_empty() => "text",
            Value::Number(_) => "number",
            _ => return,
        };
        if is_in(&self.case.clocks) {
            *value = format!("<a time as {type_}>").into();
        } else if is_in(&self.case.generated) {
            if !self.seen.contains(value) {
                self.seen.push(value.clone());
            }
            let number = self.seen.iter().position(|seen| seen == value).unwrap();
            *value = format!("<generated {type_} {number}>").into();
        } else {
            return;
        }
        self.used.insert(path.to_owned());
    }
}

pub fn trial() -> Trial {
    Trial::test(
        "a_generated_value_may_differ_but_its_history_may_not",
        || {
            let case = json!({"type": "x_y", "name": "z", "generated": ["id"], "steps": []});
            let case: Case = serde_json::from_value(case)?;
            let masked = |ids: [Value; 2]| {
                let mut mask = Mask::new(&case, &Shape::Leaf);
                ids.map(|id| {
                    let instance = json!({"schema_version": 0, "attributes": {"id": id}});
                    mask.apply(Some(&serde_json::from_value(instance).unwrap()))
                })
            };
            let kept = masked([json!("a"), json!("a")]);
            assert_eq!(kept, masked([json!("b"), json!("b")]));
            for other in [json!("c"), json!(""), json!(1), Value::Null] {
                assert_ne!(kept, masked([json!("b"), other]));
            }
            Ok(())
        },
    )
}
