//! `exports`: values that an object writes to Secrets and ConfigMaps.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{ConnectionSecretRef, Key, ManagedSpec, lists::MAX_EXPORTS},
    expression::{self, MAX_SOURCE_BYTES, Scope},
    redact,
};

/// On a target: the keys in it that exports wrote, with commas between.
pub const KEYS_ANNOTATION: &str = "windlass.io/exported-keys";

#[derive(Clone, Debug, Deserialize)]
pub struct Export {
    #[serde(flatten)]
    pub target: Target,
    pub key: String,
    pub expression: String,
}

/// A Secret or ConfigMap in the object's namespace, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    Secret(#[serde(deserialize_with = "crate::api::names::object")] String),
    ConfigMap(#[serde(deserialize_with = "crate::api::names::object")] String),
}

impl Target {
    pub fn key(&self, owner: &Key) -> Key {
        match self {
            Self::Secret(name) => Key::secret(&owner.namespace, name),
            Self::ConfigMap(name) => Key::new("", "ConfigMap", &owner.namespace, name),
        }
    }
}

/// What one target should hold. It holds secrets.
#[derive(Default)]
pub struct Contents {
    /// The first export that names the target.
    pub position: usize,
    /// A key whose expression failed has no value, and keeps the one that it has.
    pub keys: BTreeMap<String, Option<String>>,
}

#[derive(Default)]
pub struct Rendered {
    pub targets: BTreeMap<Target, Contents>,
    /// The first export that has no value, and why.
    pub fault: Option<String>,
}

/// What exports can name.
pub struct Scopes {
    all: Scope,
    /// The same without what is masked in `self`, if anything is.
    unmasked: Option<Scope>,
}

impl Scopes {
    /// Adds `object` as `self`.
    pub fn new(mut all: Scope, object: Option<Value>) -> Self {
        let mut unmasked = None;
        if let Some(object) = object {
            if redact::has_label(&object["status"]) {
                let mut bare = object.clone();
                bare["status"] = redact::without_labels(&object["status"]);
                unmasked.insert(all.clone()).bind("self", bare, false);
            }
            all.bind("self", object, false);
        }
        Self { all, unmasked }
    }
}

/// The Secret that keeps an object's secret outputs. A provider may give one only once, so an object
/// that exports them has such a Secret even if it asks for none. If that is the one `last_written`,
/// it stays current, or a later export could take a former resource's values from it.
pub fn connection_secret<'a>(
    spec: &'a ManagedSpec,
    owner: &Key,
    last_written: Option<&str>,
) -> Option<Cow<'a, ConnectionSecretRef>> {
    if let Some(asked_for) = &spec.write_connection_secret_to_ref {
        return Some(Cow::Borrowed(asked_for));
    }
    // By the text, so that an expression with a typo in it loses no output.
    let reads_outputs = |export: &Export| export.expression.contains("outputs");
    let is_needed = spec.exports.iter().any(reads_outputs);
    if !is_needed && last_written.is_none() {
        return None;
    }
    let name = owner.outputs_secret().name.to_string();
    (is_needed || last_written == Some(&name)).then(|| {
        Cow::Owned(ConnectionSecretRef {
            name,
            ..ConnectionSecretRef::default()
        })
    })
}

/// `output_keys` are those that the provider writes to the Secret named `connection`.
pub fn render(
    spec: &ManagedSpec,
    owner: &Key,
    connection: Option<&str>,
    output_keys: &BTreeSet<&String>,
    scopes: &Scopes,
) -> Rendered {
    let connection = connection.map(|name| Target::Secret(name.to_owned()));
    let mut rendered = Rendered::default();
    for (position, export) in spec.exports.iter().enumerate() {
        let (target, key) = (export.target.key(owner), &export.key);
        let outcome = if target == owner.state_secret() {
            Err(format!("{target} is for state; choose another name"))
        } else if connection.as_ref() == Some(&export.target) && output_keys.contains(key) {
            Err(format!(
                "the key {key} of {target} is an output; choose another key"
            ))
        } else {
            let contents = rendered.targets.entry(export.target.clone());
            let contents = contents.or_insert(Contents {
                position,
                keys: BTreeMap::new(),
            });
            export.put_in(contents, scopes)
        };
        if let Err(why) = outcome {
            rendered
                .fault
                .get_or_insert(format!("exports[{position}]: {why}"));
        }
    }
    rendered
}

impl Export {
    fn put_in(&self, contents: &mut Contents, scopes: &Scopes) -> Result<(), String> {
        if self.key.is_empty() || self.key.contains(',') {
            return Err("a key is made of letters, digits, `-`, `_` and `.`".into());
        }
        if contents.keys.contains_key(&self.key) {
            return Err(format!(
                "an earlier export writes the key {}; remove one",
                self.key
            ));
        }
        let text = self.text(scopes);
        contents.keys.insert(self.key.clone(), text.clone().ok());
        text.map(drop)
    }

    fn text(&self, scopes: &Scopes) -> Result<String, String> {
        let (text, is_secret) = evaluate(&self.expression, scopes)?;
        if is_secret && matches!(self.target, Target::ConfigMap(_)) {
            return Err(
                "the expression mentions a secret, so it cannot go to a ConfigMap; \
                        export it to a Secret"
                    .into(),
            );
        }
        Ok(text)
    }
}

/// The text that an export writes, and whether it depends on a secret.
pub(crate) fn evaluate(source: &str, scopes: &Scopes) -> Result<(String, bool), String> {
    let result = expression::evaluate(source, &scopes.all).map_err(|why| why.to_string())?;
    // Looking for a label in the result would miss one that is encoded or cut.
    if let Some(unmasked) = scopes
        .unmasked
        .as_ref()
        .filter(|_| result.reads.contains("self"))
        && !expression::evaluate(source, unmasked).is_ok_and(|other| other.value == result.value)
    {
        return Err("the expression uses a part of self.status that is masked because it holds \
                    a secret; take the value from outputs, or from its Secret with valuesFrom and `as`"
            .into());
    }
    match result.value {
        Value::Null => Err("the expression gives null; give '' for an empty value".into()),
        Value::String(text) => Ok((text, result.secret)),
        other => Ok((other.to_string(), result.secret)),
    }
}

fn target_properties() -> Value {
    let name = |kind: &str| {
        json!({
            "type": "string", "maxLength": 253,
            "description": format!("The name of a {kind} in this namespace."),
            "pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
        })
    };
    json!({"secret": name("Secret"), "configMap": name("ConfigMap")})
}

/// The schemas of an export's `key` and `expression`.
pub(crate) fn entry_properties(expression: &str) -> Value {
    json!({
        "key": {
            "type": "string", "maxLength": 253, "pattern": r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$",
            "description": "The key to write.",
        },
        "expression": {
            "type": "string", "minLength": 1, "maxLength": MAX_SOURCE_BYTES, "description": expression,
        },
    })
}

/// The CRD's schema of `spec.exports`.
pub fn schema() -> Value {
    let mut properties = entry_properties(
        "CEL over `self`, `outputs` and the `as` names of valuesFrom. What is not a string is \
         written as JSON.",
    );
    for target in ["secret", "configMap"] {
        properties[target] = target_properties()[target].take();
    }
    json!({
        "type": "array", "maxItems": MAX_EXPORTS,
        "description": "Values to write to Secrets and ConfigMaps, which then belong to this object.",
        "items": {
            "type": "object", "description": "One key.",
            "required": ["key", "expression"], "properties": properties,
            "x-kubernetes-validations": [{
                "rule": "has(self.secret) != has(self.configMap)",
                "message": "set exactly one of secret and configMap",
            }],
        },
    })
}

/// The CRD's schema of `status.exports`.
pub fn status_schema() -> Value {
    json!({
        "type": "array", "description": "The Secrets and ConfigMaps that exports have written.",
        "items": {"type": "object", "description": "One of them.", "properties": target_properties()},
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::key;

    fn spec(exports: &Value) -> ManagedSpec {
        let spec = json!({"exports": exports, "writeConnectionSecretToRef": {"name": "login"}});
        serde_json::from_str(&spec.to_string()).unwrap()
    }

    /// Each target's keys, and the fault.
    fn rendered(exports: &Value) -> (Value, String) {
        let mut scope = Scope::default();
        let outputs = json!({"host": "db", "token": "hunter2"});
        scope.bind_secret_but("outputs", outputs, ["host".to_owned()].into());
        let object = json!({"status": {"url": "[Secret ns/a key k].example", "port": 1}});
        let token = "token".to_owned();
        let found = render(
            &spec(exports),
            &key(),
            Some("login"),
            &[&token].into(),
            &Scopes::new(scope, Some(object)),
        );
        let targets = found.targets.iter();
        let targets =
            targets.map(|(target, found)| (target.key(&key()).to_string(), json!(found.keys)));
        (targets.collect(), found.fault.unwrap_or_default())
    }

    #[test]
    fn exports_are_gathered_by_target_as_text() {
        let (targets, fault) = rendered(&json!([
            {"secret": "a", "key": "dsn", "expression": "outputs.token + '@' + outputs.host"},
            {"configMap": "a", "key": "host", "expression": "outputs.host"},
            {"secret": "a", "key": "json", "expression": "{'b': self.status.port, 'a': [true]}"},
        ]));
        let expected = json!({
            "Secret ns/a": {"dsn": "hunter2@db", "json": r#"{"a":[true],"b":1}"#},
            "ConfigMap ns/a": {"host": "db"},
        });
        assert_eq!((targets, &*fault), (expected, ""));
    }

    #[test]
    fn a_faulty_export_is_named_has_no_value_and_stops_no_other() {
        let state = key().state_secret().name.clone();
        for (export, expected) in [
            (
                json!({"secret": "b", "key": "k", "expression": "self.status.url"}),
                "is masked",
            ),
            (
                json!({"secret": "b", "key": "k", "expression": "urlEncode(self.status.url)"}),
                "is masked",
            ),
            (
                json!({"configMap": "b", "key": "k", "expression": "outputs.token"}),
                "cannot go to a ConfigMap",
            ),
            (
                json!({"configMap": "b", "key": "k", "expression": "toJson(outputs)"}),
                "cannot go to a ConfigMap",
            ),
            (
                json!({"secret": "b", "key": "k", "expression": "outputs.nope"}),
                "lacks the key",
            ),
            (
                json!({"secret": "b", "key": "k", "expression": "null"}),
                "gives null",
            ),
            (
                json!({"secret": "a", "key": "k", "expression": "'other'"}),
                "an earlier export",
            ),
            (
                json!({"secret": "login", "key": "token", "expression": "'other'"}),
                "is an output",
            ),
            (
                json!({"secret": state, "key": "k", "expression": "'other'"}),
                "is for state",
            ),
        ] {
            let good = |key| json!({"secret": "a", "key": key, "expression": "'good'"});
            let (targets, fault) = rendered(&json!([good("k"), export, good("l")]));
            assert!(
                fault.starts_with("exports[1]: ") && fault.contains(expected),
                "{fault}"
            );
            assert_eq!(targets["Secret ns/a"], json!({"k": "good", "l": "good"}));
            let all = format!("{targets} {fault}");
            assert!(
                !all.contains("hunter2") && !all.contains("\"other\""),
                "{all}"
            );
        }
    }

    #[test]
    fn outputs_have_a_secret_of_their_own_only_if_an_export_needs_one() {
        let name = |expression: &str, last_written| {
            let mut spec = spec(&json!([{"secret": "a", "key": "k", "expression": expression}]));
            let asked_for = connection_secret(&spec, &key(), last_written);
            assert_eq!(asked_for.unwrap().name, "login");
            spec.write_connection_secret_to_ref = None;
            connection_secret(&spec, &key(), last_written).map(|found| found.name.clone())
        };
        let own = name("outputs.token +", None).unwrap();
        assert!(own.starts_with("a-outputs-"));
        assert_eq!(name("self.kind", None), None);
        assert_eq!(name("self.kind", Some("login")), None);
        assert_eq!(name("self.kind", Some(&own)).as_ref(), Some(&own));
    }
}
