//! What an object reads and writes in the cluster, by its spec.

use serde::Deserialize;
use serde_json::Value;
use windlass_core::api::{Key, ManagedSpec};
use windlass_core::path::Path;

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
