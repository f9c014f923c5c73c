//! The connection Secret. Keys are added and changed but never removed: a provider may be able to
//! return a value only once.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value, json};
use windlass_core::api::{ConnectionSecretRef, Key, annotation};

use super::{base64, new_secret};
use crate::{
    cluster::{ApiError, Document, Object},
    context::Context,
};

pub fn is_owned_by(secret: &Document, owner: &Key) -> bool {
    secret.annotation(annotation::OWNER) == Some(&owner.encode())
}

/// Writes only a change. `existing` must belong to `object`.
pub async fn write(
    context: &Context,
    object: &Object,
    wanted: &ConnectionSecretRef,
    existing: Option<&Arc<Document>>,
    values: &BTreeMap<String, Vec<u8>>,
) -> Result<Arc<Document>, ApiError> {
    let mut annotations = wanted.annotations.clone();
    annotations.insert(annotation::OWNER.to_owned(), object.key.encode());
    let owner = json!([{
        "apiVersion": object.api_version,
        "kind": object.key.kind,
        "name": object.key.name,
        "uid": object.uid,
        "controller": true,
    }]);
    let data: Map<String, Value> = values
        .iter()
        .map(|(key, value)| (key.clone(), base64(value.clone())))
        .collect();

    let Some(existing) = existing else {
        let key = Key::secret(&object.key.namespace, &wanted.name);
        let mut secret = new_secret(&key);
        for (name, value) in &wanted.labels {
            secret["metadata"]["labels"][name] = value.clone().into();
        }
        secret["metadata"]["annotations"] = json!(annotations);
        secret["metadata"]["ownerReferences"] = owner;
        (secret["type"], secret["data"]) = (json!(wanted.secret_type), data.into());
        return context.create_secret(&key, &secret, &object.key).await;
    };

    let metadata = &existing.metadata;
    let is_current = includes(Some(&existing.source.data), values)
        && includes(metadata.labels.as_ref(), &wanted.labels)
        && includes(metadata.annotations.as_ref(), &annotations)
        && metadata
            .owner_references
            .iter()
            .flatten()
            .any(|owner| owner.uid == object.uid);
    if is_current {
        return Ok(existing.clone());
    }
    let patch = json!({
        "metadata": {"labels": wanted.labels, "annotations": annotations, "ownerReferences": owner},
        "data": data,
    });
    context
        .patch_source(existing, patch, Some(&object.key))
        .await
}

fn includes<V: PartialEq>(all: Option<&BTreeMap<String, V>>, some: &BTreeMap<String, V>) -> bool {
    some.iter()
        .all(|(key, value)| all.and_then(|all| all.get(key)) == Some(value))
}
