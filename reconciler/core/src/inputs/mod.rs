//! Resolves `forProvider`, `initProvider` and `valuesFrom` into the documents that a provider gets.

mod initial;
mod text;

use std::{collections::BTreeMap, fmt};

use serde_json::{Map, Value};

use crate::{
    api::{Key, KeyRef, ValueFrom},
    expression::Scope,
    json,
    path::Path,
    problem::Problem,
    record::Applied,
    redact::Redactor,
    schema::{Schema, Shape},
};

/// The contents of a Secret or ConfigMap.
#[derive(Clone, Default)]
pub struct Source {
    /// Changes whenever the contents may have.
    pub version: String,
    pub data: BTreeMap<String, Vec<u8>>,
}

/// As much of the inputs as could be resolved.
#[derive(Clone, Default)]
pub struct Inputs {
    /// Holds secrets.
    pub value: Value,
    /// `initProvider`, which holds none.
    pub initial: Map<String, Value>,
    /// The values that have an `as`. It holds secrets.
    pub named: Scope,
    pub fingerprint: Applied,
    pub redactor: Redactor,
    /// Secret values in fields that are not marked sensitive, which a provider may put in a name.
    pub unmarked: Redactor,
    /// Likely causes, to add to a provider's error.
    pub hints: Vec<String>,
    /// Why `value` is not fit to apply.
    pub problem: Option<Problem>,
}

impl ValueFrom {
    /// The Secret or ConfigMap that this entry of `owner` reads.
    pub fn source(&self, owner: &Key) -> Option<(Key, &KeyRef)> {
        let (kind, reference) = match (&self.secret_key_ref, &self.config_map_key_ref) {
            (Some(reference), None) => ("Secret", reference),
            (None, Some(reference)) => ("ConfigMap", reference),
            _ => return None,
        };
        let namespace = match &*owner.namespace {
            "" => reference.namespace.as_deref()?,
            own => own,
        };
        Some((Key::new("", kind, namespace, &reference.name), reference))
    }
}

impl Inputs {
    pub fn resolve<'a>(
        owner: &Key,
        schema: &Schema,
        inline: &Map<String, Value>,
        initial: &Map<String, Value>,
        values_from: &[ValueFrom],
        lookup: impl Fn(&Key) -> Option<&'a Source>,
    ) -> Self {
        let mut inputs = Self {
            value: inline.clone().into(),
            initial: initial.clone(),
            ..Self::default()
        };
        let mut public = inputs.value.clone();

        // The CRD refuses these too, except where it had to be cut short.
        let written = [
            ("forProvider", &inputs.value),
            ("initProvider", &initial.clone().into()),
        ];
        for (section, fields) in written {
            if let Some((path, _)) = schema.shape.sensitive_in(fields).first() {
                return Self {
                    problem: Some(Problem::invalid(format!(
                        "{section}.{path} is sensitive; set it from a Secret with valuesFrom"
                    ))),
                    value: Map::new().into(),
                    ..Self::default()
                };
            }
        }

        for (position, entry) in values_from.iter().enumerate() {
            if let Err(mut problem) = inputs.fill(owner, &schema.shape, entry, &lookup, &mut public)
            {
                problem.message = format!("valuesFrom[{position}]: {}", problem.message);
                inputs.problem.get_or_insert(problem);
            }
        }
        let section = |path: &Path| {
            if inputs.is_initial(path) {
                "initProvider"
            } else {
                "forProvider"
            }
        };
        if inputs.problem.is_none()
            && let Err(faults) = schema.check(&inputs.for_creation(), section)
        {
            inputs.problem = Some(Problem::invalid(inputs.explain(&faults)));
        }
        let mut sourced: BTreeMap<String, Vec<&ValueFrom>> = BTreeMap::new();
        for entry in values_from {
            if let Some(field) = entry.to.parse::<Path>().ok().as_ref().and_then(Path::field) {
                sourced.entry(field.to_owned()).or_default().push(entry);
            }
        }
        for (field, entries) in sourced {
            let digest = json::digest(&(inline.get(&field), entries));
            inputs.fingerprint.sourced.insert(field, digest);
        }
        let fields = public.as_object().into_iter().flatten();
        inputs.fingerprint.fields = fields
            .map(|(name, value)| (name.clone(), json::digest(value)))
            .collect();
        inputs.fingerprint.initial = (!initial.is_empty()).then(|| json::digest(initial));
        inputs
    }

    /// Redacts a message about these inputs and adds the hints.
    pub fn explain(&self, message: &str) -> String {
        let hints = self.hints.iter().map(|hint| format!(" ({hint})"));
        std::iter::once(self.redactor.message(message))
            .chain(hints)
            .collect()
    }

    /// Sets one entry's value. `public` gets it too, unless it is secret.
    fn fill<'a>(
        &mut self,
        owner: &Key,
        root: &Shape,
        entry: &ValueFrom,
        lookup: impl Fn(&Key) -> Option<&'a Source>,
        public: &mut Value,
    ) -> Result<(), Problem> {
        let bad_target =
            |why: &dyn fmt::Display| Problem::invalid(format!("to {:?}: {why}", entry.to));
        let path: Path = entry.to.parse().map_err(|error| bad_target(&error))?;
        let shape = root
            .at(&path)
            .ok_or_else(|| bad_target(&"forProvider has no such field; see kubectl explain"))?;
        let (key, reference) = entry.source(owner).ok_or_else(|| {
            Problem::invalid("set exactly one of secretKeyRef and configMapKeyRef")
        })?;

        let found = lookup(&key);
        let (source, bytes) = match found.map(|source| (source, source.data.get(&reference.key))) {
            Some((source, Some(bytes))) => (source, bytes),
            _ if entry.optional || reference.optional => return Ok(()),
            _ => return Err(missing(&key, &reference.key, found)),
        };
        let label = format!("{key} key {}", reference.key);
        let text = str::from_utf8(bytes).map_err(|_| {
            Problem::invalid(format!(
                "{label} is not UTF-8 text; store it as UTF-8 or base64 text"
            ))
        })?;
        let typed = text::typed(text, shape).ok_or_else(|| {
            Problem::invalid(format!(
                "{label} must hold {} for {path}",
                text::expected(&shape.form)
            ))
        })?;
        let value = typed.value;
        let is_text = value.is_string() && !typed.has_long_number;
        if typed.has_long_number {
            self.hints.push(format!(
                "{label} has a number with more digits than 64 bits hold, which is passed as text"
            ));
        }
        if is_text && text.ends_with('\n') && text.lines().count() == 1 {
            self.hints.push(format!(
                "{label} ends in a newline; remove it if it is not meant"
            ));
        }
        if is_text && text.starts_with('\u{feff}') {
            self.hints.push(format!(
                "{label} starts with a byte-order mark; save it without one"
            ));
        }

        let sensitive = root.touches_sensitive(&path.0);
        let shown = if sensitive || &*key.kind == "Secret" {
            self.redactor.add(&label, text);
            self.redactor.add_strings(&label, &value);
            if !sensitive {
                self.unmarked.add_strings(&label, &value);
            }
            let version = json::digest(&(&source.version, &reference.key));
            self.fingerprint.secrets.insert(path.to_string(), version);
            Value::Null
        } else {
            value.clone()
        };
        path.set(&mut self.value, value)
            .map_err(|error| bad_target(&error))?;
        // It can fail only inside an earlier secret value, of which `public` shows nothing.
        let _ = path.set(public, shown);
        Ok(())
    }
}

fn missing(source: &Key, key: &str, found: Option<&Source>) -> Problem {
    Problem::waiting(match found {
        None => format!("{source} does not exist; create it with the key {key}"),
        Some(found) => {
            let keys: Vec<&str> = found.data.keys().take(10).map(String::as_str).collect();
            format!(
                "{source} has no key {key}; add it, or name one of [{}]",
                keys.join(", ")
            )
        }
    })
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inputs")
            .field("fingerprint", &self.fingerprint)
            .field("problem", &self.problem)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        problem::Reason,
        testing::{key, kind},
    };

    fn resolve(inline: &Value, entry: Value, value: &[u8]) -> Inputs {
        let source = Source {
            version: "1".into(),
            data: [("k".into(), value.to_vec())].into(),
        };
        let entries = [serde_json::from_value(entry).unwrap()];
        Inputs::resolve(
            &key(),
            &kind().inputs,
            inline.as_object().unwrap(),
            &Map::new(),
            &entries,
            |key| (&*key.name == "s" && &*key.namespace == "ns").then_some(&source),
        )
    }

    fn from_secret(to: &str, name: &str, key: &str) -> Value {
        json!({"to": to, "secretKeyRef": {"name": name, "key": key}})
    }

    #[test]
    fn text_takes_the_type_of_its_field() {
        let inputs = resolve(
            &json!({"zone": "a"}),
            from_secret("size", "s", "k"),
            b"42\r\n",
        );
        assert_eq!(
            (inputs.value, inputs.problem),
            (json!({"zone": "a", "size": 42}), None)
        );
    }

    #[test]
    fn the_fingerprint_owes_nothing_to_a_secrets_value() {
        let with =
            |value| resolve(&json!({}), from_secret("labels.a", "s", "k"), value).fingerprint;
        assert_eq!(with(b"one"), with(b"two"));
        assert!(with(b"one").secrets.contains_key("labels.a"));
    }

    #[test]
    fn a_namespaced_object_reads_only_its_own_namespace() {
        let entry =
            json!({"to": "zone", "secretKeyRef": {"namespace": "other", "name": "s", "key": "k"}});
        assert_eq!(
            resolve(&json!({}), entry, b"own").value,
            json!({"zone": "own"})
        );
    }

    #[test]
    fn an_optional_source_may_be_missing() {
        let mut entry = from_secret("zone", "gone", "k");
        entry["optional"] = true.into();
        let inputs = resolve(&json!({"zone": "inline"}), entry, b"");
        assert_eq!(
            (inputs.value, inputs.problem),
            (json!({"zone": "inline"}), None)
        );
    }

    #[test]
    fn each_fault_names_its_place_and_not_the_value() {
        let (waiting, invalid) = (Reason::WaitingForInput, Reason::InvalidSpec);
        let none = json!({});
        for (inline, entry, value, reason, says) in [
            (
                &none,
                from_secret("zone", "gone", "k"),
                &b"hunter2"[..],
                waiting,
                "Secret ns/gone does not exist",
            ),
            (
                &none,
                from_secret("zone", "s", "x"),
                b"hunter2",
                waiting,
                "no key x; add it, or name one of [k]",
            ),
            (
                &none,
                from_secret("size", "s", "k"),
                b"hunter2",
                invalid,
                "must hold an integer for size",
            ),
            (
                &none,
                from_secret("size", "s", "k"),
                b"18446744073709551617",
                invalid,
                "more digits than 64 bits hold",
            ),
            (
                &none,
                from_secret("zone", "s", "k"),
                b"hunter2\xff",
                invalid,
                "is not UTF-8",
            ),
            (
                &none,
                from_secret("zoen", "s", "k"),
                b"hunter2",
                invalid,
                "no such field",
            ),
            (
                &none,
                from_secret("password", "s", "k"),
                b"hunter2hunter2hunter2\n",
                invalid,
                "ends in a newline",
            ),
            (
                &json!({"password": "hunter2"}),
                from_secret("zone", "s", "k"),
                b"a",
                invalid,
                "forProvider.password is sensitive",
            ),
        ] {
            let problem = resolve(inline, entry, value).problem.unwrap();
            assert_eq!(problem.reason, reason, "{}", problem.message);
            assert!(problem.message.contains(says), "{}", problem.message);
            assert!(!problem.message.contains("hunter2"), "{}", problem.message);
        }
    }
}
