//! What an object reads and writes in the cluster, by its spec.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use windlass_core::api::{Key, ManagedSpec};
use windlass_core::path::Path;
use windlass_core::preview::Effect;

#[derive(Clone)]
pub struct Read {
    pub key: Key,
    /// The only fields that matter, when a manifest decides them. Empty if any may.
    pub fields: Vec<Path>,
}

impl Read {
    pub fn whole(key: Key) -> Self {
        Self {
            key,
            fields: Vec::new(),
        }
    }
}

/// A config's spec is a part of a managed object's, and any other object's reads nothing.
fn spec(object: &Value) -> ManagedSpec {
    ManagedSpec::deserialize(&object["spec"]).unwrap_or_default()
}

pub fn of(owner: &Key, object: &Value) -> Vec<Read> {
    let spec = spec(object);
    let mut reads = Vec::new();
    for entry in &spec.values_from {
        if let Some((key, reference)) = entry.source(owner) {
            // Any new version of a Secret sets its fields again.
            let sections: &[&str] = match &*key.kind {
                "ConfigMap" => &["data", "binaryData"],
                _ => &[],
            };
            let field = |section: &&str| Path::default().key(section).key(&reference.key);
            let fields = sections.iter().map(field).collect();
            reads.push(Read { key, fields });
        }
        if let Some(reference) = &entry.resource_ref {
            let path = reference.field_path.as_ref();
            let path = path.and_then(|text| text.parse::<Path>().ok());
            let declared = path.filter(|path| path.field() != Some("status"));
            reads.push(Read {
                key: reference.object.key(owner),
                fields: Vec::from_iter(declared),
            });
        }
    }
    let state = spec.adopt_state_from.iter();
    reads.extend(state.map(|from| Read::whole(Key::secret(&owner.namespace, &from.name))));
    reads
}

/// The Secrets and ConfigMaps that a managed object fills.
pub fn outputs(owner: &Key, object: &Value) -> Vec<Key> {
    let spec = spec(object);
    let connection = spec.write_connection_secret_to_ref.iter();
    let connection = connection.map(|to| Key::secret(&owner.namespace, &to.name));
    let exports = spec.exports.iter().map(|export| export.target.key(owner));
    connection.chain(exports).collect()
}

/// The outputs that an edit of the spec may change, even if the resource stays as it is.
pub fn edited_outputs(owner: &Key, live: &Value, next: &Value) -> BTreeMap<Key, Effect> {
    let differs = |field: &str| live["spec"][field] != next["spec"][field];
    let mut edited = BTreeMap::new();
    // Exports read the values that have an `as`.
    if differs("exports") || differs("valuesFrom") {
        let [before, after] = [live, next].map(|object| {
            let exports = spec(object).exports.into_iter();
            exports
                .map(|export| export.target.key(owner))
                .collect::<BTreeSet<_>>()
        });
        for target in before.union(&after) {
            let effect = match (before.contains(target), after.contains(target)) {
                (false, _) => Effect::Create,
                (_, false) => Effect::Delete,
                _ => Effect::Update,
            };
            edited.insert(target.clone(), effect);
        }
    }
    // An earlier connection Secret stays until its object goes, and so does a target that is one.
    let [before, after] = [live, next].map(|object| {
        let to = spec(object).write_connection_secret_to_ref?;
        Some(Key::secret(&owner.namespace, &to.name))
    });
    if let Some(secret) =
        after.filter(|secret| differs("writeConnectionSecretToRef") || edited.contains_key(secret))
    {
        let is_new = before.as_ref() != Some(&secret);
        edited.insert(
            secret,
            if is_new {
                Effect::Create
            } else {
                Effect::Update
            },
        );
    }
    edited
}
