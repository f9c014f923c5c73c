//! References from one object to another: `resourceRef` and `dependsOn`.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Key, ValueFrom, lists, names},
    problem::{Problem, Reason},
    readiness::{Check, first_failure},
};

/// How many objects a message names.
pub const MAX_NAMED: usize = 8;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// That of the object which refers, unless set.
    #[serde(default, deserialize_with = "names::api_version")]
    pub api_version: Option<String>,
    pub kind: String,
    #[serde(deserialize_with = "names::object")]
    pub name: String,
    /// Read only for a cluster-scoped object, which has no namespace of its own.
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRef {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub field_path: Option<String>,
    pub secret_key: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    #[serde(flatten)]
    pub object: ObjectRef,
    #[serde(default)]
    #[serde(deserialize_with = "lists::at_most::<_, _, { lists::MAX_CHECKS }>")]
    pub readiness_checks: Vec<Check>,
}

impl ObjectRef {
    /// The object that `owner` means by this.
    pub fn key(&self, owner: &Key) -> Key {
        let group = match &self.api_version {
            Some(api_version) => api_version.split_once('/').map_or("", |(group, _)| group),
            None => &owner.group,
        };
        let namespace = match &*owner.namespace {
            "" => self.namespace.as_deref().unwrap_or_default(),
            own => own,
        };
        Key::new(group, &self.kind, namespace, &self.name)
    }
}

/// Every object that these fields name, in order.
pub fn named<'a>(
    values_from: &'a [ValueFrom],
    depends_on: &'a [Dependency],
) -> impl Iterator<Item = &'a ObjectRef> {
    let values = values_from
        .iter()
        .filter_map(|entry| entry.resource_ref.as_ref());
    (values.map(|value| &value.object)).chain(depends_on.iter().map(|entry| &entry.object))
}

/// An object that was looked up.
#[derive(Clone)]
pub struct Referent {
    /// All of it, as the API server gives it.
    pub object: Arc<Value>,
    /// It is of a managed kind, so its values count only once it is Ready.
    pub is_managed: bool,
}

/// What each reference led to: an object, its certain absence, or why that cannot be told.
#[derive(Default)]
pub struct Referents(pub BTreeMap<Key, Result<Option<Referent>, Problem>>);

impl Referent {
    /// The connection Secret that it has written. No CRD of ours has checked a foreign status.
    pub fn connection_secret(&self, key: &Key) -> Option<Key> {
        let name = self.object["status"]["connectionSecret"]["name"].as_str()?;
        names::is_segment(name).then(|| Key::secret(&key.namespace, name))
    }

    fn fault(&self, checks: &[Check]) -> Option<String> {
        if !self.object["metadata"]["deletionTimestamp"].is_null() {
            return Some("is being deleted".into());
        }
        if !checks.is_empty() {
            return first_failure(checks, &self.object).map(|why| format!("is not ready: {why}"));
        }
        first_failure(&[Check::ready()], &self.object)?;
        let mut conditions = self.object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        Some(
            if self.is_managed || conditions.any(|condition| condition["type"] == "Ready") {
                "is not Ready".into()
            } else {
                "has no Ready condition; if it never will, add readinessChecks (`type: None` waits \
             only for it to exist)"
                    .into()
            },
        )
    }
}

impl Referents {
    pub fn get(&self, key: &Key) -> Result<Option<&Referent>, Problem> {
        match self.0.get(key) {
            Some(found) => found.as_ref().map(Option::as_ref).map_err(Problem::clone),
            None => Err(Problem::waiting(format!("{key} has not been looked up"))),
        }
    }

    /// The first dependency that `owner` has to wait for. A value from a managed object is one too,
    /// unless `dependsOn` has checks of its own for that object.
    pub fn unmet(
        &self,
        owner: &Key,
        values_from: &[ValueFrom],
        depends_on: &[Dependency],
    ) -> Option<Problem> {
        let waits = |place: String, key: &Key, fault: String| {
            Problem::waiting(format!("{place}: {key} {fault}"))
        };
        let declared = depends_on
            .iter()
            .enumerate()
            .find_map(|(position, dependency)| {
                let (place, key) = (
                    format!("dependsOn[{position}]"),
                    dependency.object.key(owner),
                );
                match self.get(&key) {
                    Ok(Some(found)) => Some(waits(
                        place,
                        &key,
                        found.fault(&dependency.readiness_checks)?,
                    )),
                    Ok(None) => Some(waits(place, &key, "does not exist; create it".into())),
                    Err(problem) => Some(problem.within(&place)),
                }
            });
        let implied = |(position, entry): (usize, &ValueFrom)| {
            let key = entry.resource_ref.as_ref()?.object.key(owner);
            let is_declared = depends_on
                .iter()
                .any(|dependency| dependency.object.key(owner) == key);
            let found = self
                .get(&key)
                .ok()?
                .filter(|found| found.is_managed && !is_declared)?;
            Some(waits(
                format!("valuesFrom[{position}]"),
                &key,
                found.fault(&[])?,
            ))
        };
        declared.or_else(|| values_from.iter().enumerate().find_map(implied))
    }
}

/// `members` starts and ends with the same object.
pub fn cycle(members: &[Key]) -> Problem {
    let names: Vec<String> = members
        .iter()
        .map(|key| format!("{} {}", key.kind, key.name))
        .collect();
    let shown = match names.split_at_checked(MAX_NAMED) {
        Some((first, [_, .., last])) => [first, &["...".to_owned(), last.clone()]].concat(),
        _ => names,
    };
    Problem::invalid(format!(
        "these objects wait for each other: {}; remove one of those references",
        shown.join(" -> ")
    ))
}

/// Why a resource is not deleted yet. `None` if there are no `dependants`.
pub fn in_use(dependants: &[Key]) -> Option<Problem> {
    let mut names: Vec<String> = dependants
        .iter()
        .take(MAX_NAMED)
        .map(Key::to_string)
        .collect();
    names.extend((dependants.len() > MAX_NAMED).then(|| "others".to_owned()));
    let message = format!(
        "it stays while others refer to it; delete these, or remove their references: {}",
        names.join(", ")
    );
    (!names.is_empty()).then(|| Problem::new(Reason::InUse, message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::ManagedSpec, testing::key};

    fn unmet(spec: Value, referent: Option<(Value, bool)>) -> Option<String> {
        let spec: ManagedSpec = serde_json::from_value(spec).unwrap();
        let referent = referent.map(|(object, is_managed)| Referent {
            object: Arc::new(object),
            is_managed,
        });
        let named = named(&spec.values_from, &spec.depends_on);
        let referents = Referents(
            named
                .map(|found| (found.key(&key()), Ok(referent.clone())))
                .collect(),
        );
        Some(
            referents
                .unmet(&key(), &spec.values_from, &spec.depends_on)?
                .message,
        )
    }

    fn with(condition: &str, generation: i64) -> Value {
        json!({"metadata": {"generation": 2}, "status": {"conditions": [
            {"type": condition, "status": "True", "observedGeneration": generation},
        ]}})
    }

    #[test]
    fn a_dependency_must_exist_stay_and_be_ready_for_its_generation() {
        let spec = json!({"dependsOn": [{"kind": "Db", "name": "a"}]});
        let mut deleted = with("Ready", 2);
        deleted["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        for (referent, says) in [
            (None, "dependsOn[0]: Db ns/a does not exist"),
            (Some((with("Ready", 1), true)), "is not Ready"),
            (Some((with("Complete", 2), false)), "add readinessChecks"),
            (Some((deleted, true)), "is being deleted"),
        ] {
            let message = unmet(spec.clone(), referent).unwrap();
            assert!(message.contains(says), "{message}");
        }
        assert_eq!(unmet(spec, Some((with("Ready", 2), true))), None);
    }

    #[test]
    fn a_value_waits_for_a_managed_object_unless_other_checks_are_given() {
        let mut spec = json!({"valuesFrom": [
            {"to": "zone", "resourceRef": {"kind": "Db", "name": "a", "fieldPath": "spec.x"}},
        ]});
        let referent = |is_managed| Some((with("Complete", 2), is_managed));
        assert_eq!(
            unmet(spec.clone(), referent(true)).unwrap(),
            "valuesFrom[0]: Db ns/a is not Ready"
        );
        assert_eq!(unmet(spec.clone(), referent(false)), None);
        spec["dependsOn"] =
            json!([{"kind": "Db", "name": "a", "readinessChecks": [{"type": "None"}]}]);
        assert_eq!(unmet(spec, referent(true)), None);
    }

    #[test]
    fn a_namespaced_object_refers_only_to_its_own_namespace() {
        let reference =
            json!({"apiVersion": "v1", "kind": "Service", "name": "a", "namespace": "other"});
        let reference: ObjectRef = serde_json::from_value(reference).unwrap();
        assert_eq!(reference.key(&key()), Key::new("", "Service", "ns", "a"));
    }

    #[test]
    fn a_status_names_a_connection_secret_only_by_a_plain_name() {
        let secret = |name: &str| {
            let referent = Referent {
                object: Arc::new(json!({"status": {"connectionSecret": {"name": name}}})),
                is_managed: false,
            };
            referent.connection_secret(&key())
        };
        assert_eq!(secret("db-1.a"), Some(Key::secret("ns", "db-1.a")));
        for name in ["", "db?x", "../../other/secrets/db"] {
            assert_eq!(secret(name), None, "{name}");
        }
    }

    #[test]
    fn what_could_leave_its_place_in_a_url_is_refused() {
        for reference in [
            json!({"kind": "Db", "name": "../a"}),
            json!({"kind": "Db", "name": ".."}),
            json!({"kind": "Db", "name": "a", "apiVersion": "v1/secrets/x"}),
            json!({"kind": "Db", "name": "a", "apiVersion": "../v1"}),
            json!({"kind": "Db", "name": "a", "apiVersion": "v1?watch"}),
        ] {
            assert!(
                serde_json::from_value::<ObjectRef>(reference.clone()).is_err(),
                "{reference}"
            );
        }
    }
}
