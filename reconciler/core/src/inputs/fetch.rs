//! Gets the value of one `valuesFrom` entry from its source.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Source;
use crate::{
    api::{Key, KeyRef, ValueFrom},
    expression::{self, Scope},
    json,
    path::Path,
    problem::Problem,
    redact,
    references::{Referents, ResourceRef},
};

pub(super) struct Fetched {
    /// Says where it came from.
    pub label: String,
    pub value: Value,
    pub secret: bool,
    /// Changes when the value may have, and tells nothing of a secret one.
    pub version: String,
}

pub(super) struct Fetcher<'a, 's> {
    pub owner: &'a Key,
    pub sources: &'a dyn Fn(&Key) -> Option<&'s Source>,
    pub referents: &'a Referents,
    /// The version of each value that has an `as`.
    pub versions: BTreeMap<String, String>,
}

/// Why there is no value.
enum Lack {
    /// An optional entry goes on without it.
    Missing(String),
    Fault(Problem),
}

impl From<Problem> for Lack {
    fn from(problem: Problem) -> Self {
        Self::Fault(problem)
    }
}

impl ValueFrom {
    /// The Secret or ConfigMap that this entry of `owner` names.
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

    /// The object whose connection Secret this entry of `owner` reads.
    pub fn secret_holder(&self, owner: &Key) -> Option<Key> {
        let reference = self.resource_ref.as_ref()?;
        reference
            .secret_key
            .as_ref()
            .map(|_| reference.object.key(owner))
    }
}

impl Fetcher<'_, '_> {
    /// `None` if the entry is optional and its value is missing.
    pub(super) fn fetch(
        &self,
        entry: &ValueFrom,
        scope: &Scope,
    ) -> Result<Option<Fetched>, Problem> {
        let source = entry.source(self.owner);
        let is_optional = entry.optional || source.as_ref().is_some_and(|(_, key)| key.optional);
        let fetched = match (source, &entry.resource_ref, &entry.expression) {
            (Some((key, reference)), None, None) => self.key_of(&key, &reference.key),
            (None, Some(reference), None) => self.part_of(reference),
            (None, None, Some(source)) => self.evaluated(source, scope),
            _ => Err(Problem::invalid(
                "set exactly one of secretKeyRef, configMapKeyRef, resourceRef and expression",
            )
            .into()),
        };
        match fetched {
            Ok(fetched) => Ok(Some(fetched)),
            Err(Lack::Missing(_)) if is_optional => Ok(None),
            Err(Lack::Missing(message)) => Err(Problem::waiting(message)),
            Err(Lack::Fault(problem)) => Err(problem),
        }
    }

    fn key_of(&self, source: &Key, key: &str) -> Result<Fetched, Lack> {
        let found = (self.sources)(source).ok_or_else(|| {
            Lack::Missing(format!(
                "{source} does not exist; create it with the key {key}"
            ))
        })?;
        let bytes = found.data.get(key).ok_or_else(|| {
            let keys: Vec<&str> = found.data.keys().take(10).map(String::as_str).collect();
            let keys = keys.join(", ");
            Lack::Missing(format!(
                "{source} has no key {key}; add it, or name one of [{keys}]"
            ))
        })?;
        let label = format!("{source} key {key}");
        let text = str::from_utf8(bytes).map_err(|_| {
            Problem::invalid(format!(
                "{label} is not UTF-8 text; store it as UTF-8 or base64 text"
            ))
        })?;
        Ok(Fetched {
            label,
            value: text.into(),
            secret: &*source.kind == "Secret",
            version: json::digest(&(&found.version, key)),
        })
    }

    fn part_of(&self, reference: &ResourceRef) -> Result<Fetched, Lack> {
        let key = reference.object.key(self.owner);
        if key.is_secret() {
            return Err(Problem::invalid("read a Secret with secretKeyRef").into());
        }
        let missing = || Lack::Missing(format!("{key} does not exist; create it"));
        let referent = self.referents.get(&key)?.ok_or_else(missing)?;
        let field_path = match (&reference.field_path, &reference.secret_key) {
            (Some(field_path), None) => field_path,
            (None, Some(secret_key)) => {
                let secret = referent.connection_secret(&key).ok_or_else(|| {
                    Lack::Missing(format!(
                        "{key} has written no connection Secret; it needs writeConnectionSecretToRef"
                    ))
                })?;
                return self.key_of(&secret, secret_key);
            }
            _ => return Err(Problem::invalid("set exactly one of fieldPath and secretKey").into()),
        };
        let path: Path = (field_path.parse())
            .map_err(|error| Problem::invalid(format!("fieldPath {field_path:?}: {error}")))?;
        let value = path.get(&referent.object).filter(|value| !value.is_null());
        let value = value.ok_or_else(|| {
            Lack::Missing(format!(
                "{key} has no value at {path}; if it never will, correct fieldPath"
            ))
        })?;
        if referent.is_managed && path.field() == Some("status") && redact::has_label(value) {
            return Err(Problem::invalid(format!(
                "{path} of {key} is masked there because it holds a secret; read it with secretKey \
                 or from its Secret"
            ))
            .into());
        }
        Ok(Fetched {
            label: format!("{key} field {path}"),
            version: json::digest(value),
            value: value.clone(),
            secret: false,
        })
    }

    fn evaluated(&self, source: &str, scope: &Scope) -> Result<Fetched, Lack> {
        let evaluated = expression::evaluate(source, scope)
            .map_err(|error| Problem::invalid(format!("expression: {error}")))?;
        if evaluated.value.is_null() {
            return Err(Lack::Missing(
                "the expression gives null; set `optional` to allow that".into(),
            ));
        }
        let versions: Vec<_> = evaluated
            .reads
            .iter()
            .map(|name| self.versions.get(name))
            .collect();
        Ok(Fetched {
            label: "the expression".into(),
            version: json::digest(&(source, versions)),
            value: evaluated.value,
            secret: evaluated.secret,
        })
    }
}
