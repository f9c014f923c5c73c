//! References from one object to another: `resourceRef` and `dependsOn`.

use serde::{Deserialize, Serialize};

use crate::{
    api::{Key, ValueFrom},
    readiness::Check,
};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// That of the object which refers, unless set.
    pub api_version: Option<String>,
    pub kind: String,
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
