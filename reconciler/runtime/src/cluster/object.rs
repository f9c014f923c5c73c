//! An object of one of our kinds, as it is cached.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kube::api::ApiResource;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use windlass_core::{
    api::{ConfigKind, ConfigRef, FINALIZER, GROUP, Key, ValueFrom, annotation},
    record::Record,
    references::{self, Dependency},
    rotation,
    status::Published,
};

use super::{Stake, packed::PackedStatus, raw::RawObject, table::version_of};
use crate::telemetry::Summary;

pub struct Object {
    pub key: Key,
    /// Only what [`Self::outline`] keeps is set.
    pub(super) is_outline: bool,
    pub resource: Arc<ApiResource>,
    pub uid: String,
    pub version: u64,
    pub generation: i64,
    pub created: i64,
    pub deleting: bool,
    pub finalizers: Box<[String]>,
    /// The annotations under `windlass.io/`, but for the record.
    pub controls: BTreeMap<String, String>,
    record: Option<Box<str>>,
    /// JSON text, which takes a tenth of the room of a parsed tree.
    pub spec: Box<str>,
    status: PackedStatus,
    /// The config that the spec names, or else the one that made the resource.
    pub config: Option<ConfigRef>,
    pub stake: Stake,
    /// The objects that the spec names.
    pub referents: Box<[Key]>,
    pub deadline: Option<Timestamp>,
    pub summary: Summary,
}

/// The little that is needed of `spec` and `status` before a pass.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Excerpt {
    provider_config_ref: Option<ConfigRef>,
    values_from: Vec<ValueFrom>,
    depends_on: Vec<Dependency>,
    garbage_collection_deadline: Option<String>,
    connection_secret: Option<Published>,
    record: Option<String>,
    observed_generation: i64,
}

impl Object {
    pub fn new(key: Key, resource: &Arc<ApiResource>, raw: RawObject) -> Self {
        let version = version_of(&raw.metadata);
        let metadata = raw.metadata;
        let [spec, status] =
            [raw.spec, raw.status].map(|json| json.map_or_else(|| "{}".into(), Box::<str>::from));
        let [in_spec, in_status] =
            [&spec, &status].map(|json| serde_json::from_str::<Excerpt>(json).unwrap_or_default());
        let mut annotations = metadata.annotations.unwrap_or_default();
        let record_text = annotations.remove(annotation::RECORD);
        // A map that has been emptied keeps half a kilobyte.
        let controls = (annotations.into_iter())
            .filter(|(name, _)| name.starts_with(annotation::PREFIX))
            .collect();
        let copy =
            (in_status.record.as_deref()).filter(|copy| Some(*copy) != record_text.as_deref());
        let record = [record_text.as_deref(), copy]
            .into_iter()
            .filter_map(|text| Record::decode(text?).ok())
            .filter(|record| record.owner == key.encode())
            .max_by_key(|record| record.sequence);
        let pinned = record.as_ref().and_then(Record::pinned_config).cloned();
        Self {
            is_outline: false,
            resource: resource.clone(),
            uid: metadata.uid.unwrap_or_default(),
            version,
            generation: metadata.generation.unwrap_or_default(),
            created: metadata
                .creation_timestamp
                .map_or(0, |time| time.0.as_second()),
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default().into(),
            controls,
            referents: references::named(&in_spec.values_from, &in_spec.depends_on)
                .map(|referent| referent.key(&key))
                .collect(),
            deadline: in_spec
                .garbage_collection_deadline
                .and_then(|text| text.parse().ok()),
            summary: Summary::of(&status, record.as_ref()),
            status: PackedStatus::new(&status, record_text.as_deref()),
            record: record_text.map(Into::into),
            spec,
            config: in_spec.provider_config_ref.or(pinned),
            stake: record
                .map(|record| Stake::of(&key, &record))
                .unwrap_or_default(),
            key,
        }
    }

    /// What is kept of another replica's object: that it exists, and what it lays claim to.
    pub(super) fn outline(&self) -> Self {
        Self {
            key: self.key.clone(),
            is_outline: true,
            version: self.version,
            generation: self.generation,
            deleting: self.deleting,
            stake: self.stake.clone(),
            resource: self.resource.clone(),
            uid: String::new(),
            created: 0,
            finalizers: Box::default(),
            controls: BTreeMap::new(),
            record: None,
            spec: Box::default(),
            status: PackedStatus::new("", None),
            config: None,
            referents: Box::default(),
            deadline: None,
            summary: Summary::default(),
        }
    }

    /// Whether `raw` is this very version, as when the watch brings back our own write.
    pub(super) fn is_echoed_by(&self, raw: &RawObject) -> bool {
        let [spec, status] =
            [&raw.spec, &raw.status].map(|json| json.as_deref().map_or("{}", RawValue::get));
        let record =
            (raw.metadata.annotations.as_ref()).and_then(|all| all.get(annotation::RECORD));
        // Another CRD prunes a version otherwise, and a restored etcd gives its number out again.
        self.version == version_of(&raw.metadata)
            && Some(&self.uid) == raw.metadata.uid.as_ref()
            && (&*self.spec, self.record()) == (spec, record.map(String::as_str))
            && self.status_json() == status
    }

    /// The annotation's text.
    pub fn record(&self) -> Option<&str> {
        self.record.as_deref()
    }

    pub fn status_json(&self) -> String {
        self.status.unpack(self.record())
    }

    /// Whether the status is about the current spec.
    pub fn is_reported(&self) -> bool {
        self.status::<Excerpt>().observed_generation == self.generation
    }

    pub fn is_at_rest(&self) -> bool {
        self.summary.is_ready() && self.is_reported() && !self.deleting
    }

    pub fn is_managed(&self) -> bool {
        &*self.key.group != GROUP && !ConfigKind::is_config(&self.key.kind)
    }

    /// The Rotation that made it.
    pub fn rotation(&self) -> Option<Key> {
        let (rotation, _) = rotation::parent(&self.key, &self.controls)?;
        self.is_managed().then_some(rotation)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// A status that cannot be read is as good as none: it is about to be replaced.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(&self.status_json()).unwrap_or_default()
    }

    /// The connection Secret that it has written.
    pub fn connection_secret(&self) -> Option<Key> {
        let published = self.status::<Excerpt>().connection_secret?;
        Some(Key::secret(&self.key.namespace, &published.name))
    }

    /// As others may refer to it. Labels and annotations are not cached.
    pub fn to_json(&self) -> Value {
        let mut object = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.key.kind,
            "metadata": {
                "name": self.key.name, "namespace": self.key.namespace,
                "uid": self.uid, "generation": self.generation,
            },
        });
        if self.deleting {
            object["metadata"]["deletionTimestamp"] = "set".into();
        }
        object["spec"] = serde_json::from_str(&self.spec).unwrap_or_default();
        object["status"] = self.status();
        object
    }

    /// Whether those who refer to it could see a difference.
    pub fn differs_from(&self, old: &Self) -> bool {
        (&self.uid, self.generation, self.deleting) != (&old.uid, old.generation, old.deleting)
            || self.status_json() != old.status_json()
    }

    /// Whether someone else did something to it that needs a pass. Our own writes never do.
    pub fn was_edited_since(&self, old: &Self) -> bool {
        let sequence = |object: &Self| {
            let record = Record::decode(object.record()?).ok()?;
            (record.owner == self.key.encode()).then_some(record.sequence)
        };
        let lost_finalizer = old.has_finalizer(FINALIZER) && !self.has_finalizer(FINALIZER);
        (&self.uid, self.generation, self.deleting, &self.controls)
            != (&old.uid, old.generation, old.deleting, &old.controls)
            || self.is_reread(old)
            || (lost_finalizer && !self.deleting)
            || (self.record != old.record && sequence(self) <= sequence(old))
    }

    /// Whether an unchanged spec reads otherwise than in `old`, as another CRD has pruned it.
    pub fn is_reread(&self, old: &Self) -> bool {
        let tree = |object: &Self| serde_json::from_str::<Value>(&object.spec).ok();
        self.generation == old.generation && self.spec != old.spec && tree(self) != tree(old)
    }
}
