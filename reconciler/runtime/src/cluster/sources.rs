//! Secrets and ConfigMaps. All are watched as metadata; only those in use are read.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::ByteString;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_core::{
    api::{HOLD_FINALIZER, Key, annotation},
    inputs::Source,
    queue::Wake,
};

use super::{
    ApiError, Interests, Topic,
    table::{Change, Entry, Table, version_of},
};
use crate::context::Context;

#[derive(Default)]
pub struct Sources {
    secrets: Mutex<Table<Known>>,
    config_maps: Mutex<Table<Known>>,
}

#[derive(Clone)]
pub(super) struct Known {
    held: bool,
    state_of: Option<Box<Key>>,
    /// Dropped by any newer version.
    document: Option<Arc<Document>>,
}

pub struct Document {
    pub key: Key,
    pub metadata: ObjectMeta,
    pub source: Source,
}

impl Document {
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata
            .annotations
            .as_ref()?
            .get(name)
            .map(String::as_str)
    }

    pub fn finalizers(&self) -> &[String] {
        self.metadata.finalizers.as_deref().unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

/// A Secret's `data` is base64 and a ConfigMap's is text.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
enum Raw {
    Secret {
        metadata: ObjectMeta,
        #[serde(default)]
        data: BTreeMap<String, ByteString>,
    },
    ConfigMap {
        metadata: ObjectMeta,
        #[serde(default)]
        data: BTreeMap<String, String>,
        #[serde(default)]
        binary_data: BTreeMap<String, ByteString>,
    },
}

pub(super) fn entry(kind: &str, metadata: &ObjectMeta) -> Entry<Known> {
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    let key = Key::new(
        "",
        kind,
        namespace,
        metadata.name.as_deref().unwrap_or_default(),
    );
    let state_of = metadata
        .annotations
        .as_ref()
        .and_then(|all| Key::decode(all.get(annotation::STATE_OF)?));
    let value = Known {
        held: metadata
            .finalizers
            .iter()
            .flatten()
            .any(|name| name == HOLD_FINALIZER),
        // The annotation counts only on the one Secret that the object would use.
        state_of: state_of
            .filter(|owner| owner.state_secret() == key)
            .map(Box::new),
        document: None,
    };
    Entry {
        key,
        version: version_of(metadata),
        value,
    }
}

fn collection(key: &Key) -> String {
    format!(
        "/api/v1/namespaces/{}/{}s",
        key.namespace,
        key.kind.to_lowercase()
    )
}

fn url(key: &Key) -> String {
    format!("{}/{}", collection(key), key.name)
}

impl Sources {
    fn table(&self, kind: &str) -> &Mutex<Table<Known>> {
        if kind == "Secret" {
            &self.secrets
        } else {
            &self.config_maps
        }
    }

    pub fn evict(&self, key: &Key) {
        if let Some(known) = self.table(&key.kind).lock().get_mut(key) {
            known.document = None;
        }
    }

    /// Those that carry our hold.
    pub fn held(&self) -> Vec<Key> {
        let held = |table: &Mutex<Table<Known>>| -> Vec<Key> {
            table
                .lock()
                .iter()
                .filter(|(_, known)| known.held)
                .map(|(key, _)| key.clone())
                .collect()
        };
        [held(&self.secrets), held(&self.config_maps)].concat()
    }

    /// The objects that state Secrets name.
    pub fn state_owners(&self) -> Vec<Key> {
        self.secrets
            .lock()
            .iter()
            .filter_map(|(_, known)| known.state_of.as_deref().cloned())
            .collect()
    }
}

impl Context {
    /// Reads a source, and has the pass's object woken when it changes.
    pub async fn follow_source(
        &self,
        interests: &Interests<'_>,
        key: &Key,
        wake: Wake,
    ) -> Result<Option<Arc<Document>>, ApiError> {
        interests.follow(Topic::Object(key.clone()), wake);
        self.source(key, Some(interests.key())).await
    }

    /// Costs a request only for a source that exists and has changed since it was last read.
    pub async fn source(
        &self,
        key: &Key,
        reader: Option<&Key>,
    ) -> Result<Option<Arc<Document>>, ApiError> {
        let cached = self
            .sources
            .table(&key.kind)
            .lock()
            .get(key)
            .map(|known| known.document.clone());
        match cached {
            Some(None) => self.refresh_source(key, reader).await,
            cached => Ok(cached.flatten()),
        }
    }

    pub async fn refresh_source(
        &self,
        key: &Key,
        reader: Option<&Key>,
    ) -> Result<Option<Arc<Document>>, ApiError> {
        let known = self.sources.table(&key.kind).lock().version(key);
        let raw = self.api.get(&url(key)).await?;
        if raw.is_none() {
            self.update_sources(&key.kind, reader, |table| table.forget(key, known));
        }
        Ok(raw.map(|raw| self.learn_source(key, raw, reader)))
    }

    /// Also for a ConfigMap.
    pub async fn create_secret(
        &self,
        key: &Key,
        body: &Value,
        writer: &Key,
    ) -> Result<Arc<Document>, ApiError> {
        let answer = self.api.create(&collection(key), body).await;
        self.wrote_source(key, answer, Some(writer)).await
    }

    /// Fails with a conflict unless `document` is still the latest version.
    pub async fn patch_source(
        &self,
        document: &Document,
        mut patch: Value,
        writer: Option<&Key>,
    ) -> Result<Arc<Document>, ApiError> {
        patch["metadata"]["resourceVersion"] = document.metadata.resource_version.clone().into();
        let answer = self.api.merge_patch(&url(&document.key), &patch).await;
        self.wrote_source(&document.key, answer, writer).await
    }

    pub async fn delete_source(&self, document: &Document, writer: &Key) -> Result<(), ApiError> {
        let preconditions = json!({"uid": document.metadata.uid});
        self.delete_source_if(document, preconditions, writer).await
    }

    /// Fails with a conflict unless `document` is still the latest version.
    pub async fn delete_unchanged_source(
        &self,
        document: &Document,
        writer: &Key,
    ) -> Result<(), ApiError> {
        let metadata = &document.metadata;
        let preconditions =
            json!({"uid": metadata.uid, "resourceVersion": metadata.resource_version});
        let deleted = self.delete_source_if(document, preconditions, writer).await;
        if deleted.as_ref().is_err_and(ApiError::is_stale) {
            self.refresh_source(&document.key, Some(writer)).await?;
        }
        deleted
    }

    async fn delete_source_if(
        &self,
        document: &Document,
        preconditions: Value,
        writer: &Key,
    ) -> Result<(), ApiError> {
        let options = Value::from_iter([("preconditions", preconditions)]);
        match self.api.delete(&url(&document.key), &options).await {
            Ok(()) | Err(ApiError::NotFound) => {
                let version = version_of(&document.metadata);
                self.update_sources(&document.key.kind, Some(writer), |table| {
                    table.forget(&document.key, version)
                });
                Ok(())
            }
            failed => failed,
        }
    }

    async fn wrote_source(
        &self,
        key: &Key,
        answer: Result<Raw, ApiError>,
        writer: Option<&Key>,
    ) -> Result<Arc<Document>, ApiError> {
        if answer.as_ref().is_err_and(ApiError::is_stale) {
            self.refresh_source(key, writer).await?;
        }
        Ok(self.learn_source(key, answer?, writer))
    }

    fn learn_source(&self, key: &Key, raw: Raw, cause: Option<&Key>) -> Arc<Document> {
        let bytes = |data: BTreeMap<String, ByteString>| {
            data.into_iter().map(|(name, value)| (name, value.0))
        };
        let (mut metadata, data) = match raw {
            Raw::Secret { metadata, data } => (metadata, bytes(data).collect()),
            Raw::ConfigMap {
                metadata,
                data,
                binary_data,
            } => {
                let text = data
                    .into_iter()
                    .map(|(name, value)| (name, value.into_bytes()));
                (metadata, text.chain(bytes(binary_data)).collect())
            }
        };
        metadata.managed_fields = None;
        let mut entry = entry(&key.kind, &metadata);
        let version = format!(
            "{}/{}",
            metadata.uid.as_deref().unwrap_or_default(),
            entry.version
        );
        let document = Arc::new(Document {
            key: key.clone(),
            metadata,
            source: Source { version, data },
        });
        if self.index.is_followed(&Topic::Object(key.clone())) {
            entry.value.document = Some(document.clone());
        }
        self.update_sources(&key.kind, cause, |table| table.learn(entry));
        document
    }

    /// Changes the table, and tells everyone whom that concerns but `cause`.
    pub(super) fn update_sources<C: IntoIterator<Item = Change<Known>>>(
        &self,
        kind: &str,
        cause: Option<&Key>,
        edit: impl FnOnce(&mut Table<Known>) -> C,
    ) {
        let changes = edit(&mut self.sources.table(kind).lock());
        for Change { key, old, new } in changes {
            let topic = Topic::Object(key);
            self.announce(&topic, cause);
            if self.index.is_followed(&topic) || old.iter().chain(&new).any(|known| known.held) {
                self.holds.review();
            }
            // State whose object is gone has no follower, and may have to be let go.
            if let Some(owner) = new.and_then(|known| known.state_of)
                && self.kinds.get(&owner).is_none()
            {
                self.wake(&owner, Wake::Routine);
            }
        }
    }
}
