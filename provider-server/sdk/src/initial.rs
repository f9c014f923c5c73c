//! Initial inputs: they lie under the inputs in a create, and are never enforced after it.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Change, Result, parse, untyped::Request};

impl Request {
    /// The inputs, laid over the initial inputs object by object.
    pub fn creation_inputs(&self) -> Value {
        let mut merged = self.initial_inputs.clone();
        overlay(&mut merged, &self.inputs);
        merged
    }

    /// Whether the initial inputs alone set the field that these keys lead to.
    pub fn is_initial(&self, keys: &[&str]) -> bool {
        let (mut under, mut over) = (&self.initial_inputs, &self.inputs);
        for key in keys {
            if !over.is_null() && !over.is_object() {
                return false;
            }
            (under, over) = (&under[key], &over[key]);
        }
        over.is_null() && !under.is_null()
    }

    /// The inputs, with as few initial ones as `T` cannot do without.
    pub(crate) fn typed_inputs<T: DeserializeOwned>(&self) -> Result<T> {
        if let Ok(inputs) = parse::inputs(&self.inputs) {
            return Ok(inputs);
        }
        let mut document = self.creation_inputs();
        let mut inputs = parse::inputs(&document)?;
        for keys in self.initial_fields() {
            let mut fewer = document.clone();
            remove(&mut fewer, &keys);
            if let Ok(parsed) = parse::inputs(&fewer) {
                (document, inputs) = (fewer, parsed);
            }
        }
        Ok(inputs)
    }

    /// Tells the changes to report from those to fields that only the initial inputs set.
    pub(crate) fn enforces(&self) -> impl Fn(&Change) -> bool + use<> {
        let fields = self.initial_fields();
        let paths: Vec<String> = fields.iter().map(|keys| parse::path_of(keys)).collect();
        move |change| {
            !paths
                .iter()
                .any(|path| crate::path::is_inside(&change.path, path))
        }
    }

    /// The outermost fields that the initial inputs alone set.
    fn initial_fields(&self) -> Vec<Vec<&str>> {
        let mut found = Vec::new();
        let mut pending = vec![(Vec::new(), &self.initial_inputs, &self.inputs)];
        while let Some((keys, under, over)) = pending.pop() {
            for (key, under) in under.as_object().into_iter().flatten() {
                let keys = [&keys[..], &[key.as_str()]].concat();
                match &over[key] {
                    Value::Null if !under.is_null() => found.push(keys),
                    over @ Value::Object(_) => pending.push((keys, under, over)),
                    _ => {}
                }
            }
        }
        found
    }
}

fn overlay(under: &mut Value, over: &Value) {
    match (under, over) {
        (_, Value::Null) => {}
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                overlay(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (under, over) => over.clone_into(under),
    }
}

fn remove(document: &mut Value, keys: &[&str]) {
    match (document, keys) {
        (Value::Object(fields), [key]) => drop(fields.remove(*key)),
        (Value::Object(fields), [key, rest @ ..]) => {
            if let Some(field) = fields.get_mut(*key) {
                remove(field, rest);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize, Serialize)]
    struct Inputs {
        name: String,
        size: Option<u8>,
        disk: Disk,
    }

    #[derive(Debug, Deserialize, Serialize)]
    struct Disk {
        gb: u8,
        iops: Option<u8>,
        tier: Option<u8>,
    }

    fn request() -> Request {
        Request {
            inputs: json!({"disk": {"tier": 1}}),
            initial_inputs: json!({"name": "n", "size": 2, "disk": {"gb": 3, "iops": 4, "tier": 5}}),
            ..Request::default()
        }
    }

    #[test]
    fn typed_inputs_borrow_only_the_required_fields() {
        assert_eq!(
            json!(request().typed_inputs::<Inputs>().unwrap()),
            json!({"name": "n", "size": null, "disk": {"gb": 3, "iops": null, "tier": 1}})
        );
        let nameless = Request {
            initial_inputs: json!({"disk": {"gb": 3}}),
            ..request()
        };
        let error = nameless.typed_inputs::<Inputs>().unwrap_err();
        assert_eq!(error.to_string(), "name: is required");
    }

    #[test]
    fn a_field_is_enforced_unless_the_initial_inputs_alone_set_it() {
        let request = request();
        for (path, is_initial) in [
            ("name", true),
            ("disk.gb", true),
            ("disk", false),
            ("disk.tier", false),
            ("names", false),
            ("", false),
        ] {
            assert_eq!(
                request.is_initial(&path.split('.').collect::<Vec<_>>()),
                is_initial,
                "{path}"
            );
            assert_eq!(
                request.enforces()(&Change::new(path, 1, 2)),
                !is_initial,
                "{path}"
            );
        }
    }
}
