//! The cached objects of every kind whose CRD is ours.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use kube::{api::ApiResource, runtime::watcher::Event};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tokio_util::sync::DropGuard;
use windlass_core::{
    api::{ConfigKind, ConfigRef, GROUP, Key},
    queue::Wake,
};

use super::{
    ApiError, Interests, Object, Topic,
    raw::{RawObject, place},
    table::{Change, Entry, Table},
};
use crate::context::Context;

type KindId = (Arc<str>, Arc<str>);

#[derive(Default)]
pub struct Kinds {
    watched: RwLock<HashMap<KindId, (Arc<Watched>, DropGuard)>>,
    /// Our CRDs, by name.
    pub(super) crds: Mutex<Table<Arc<CrdStamp>>>,
}

pub struct CrdStamp {
    pub resource: ApiResource,
    pub digest: String,
}

pub struct Watched {
    pub resource: Arc<ApiResource>,
    /// Names no object. It is the lane of those that have no config.
    pub lane: Key,
    /// Names no object either, and lends its text to every key.
    kind: Key,
    pub(super) table: Mutex<Table<Arc<Object>>>,
    /// The API server has refused to list it, so none of its objects is being managed.
    pub(super) refused: AtomicBool,
    /// Its CRD has changed.
    pub(super) new_schema: Arc<Notify>,
    position: watch::Sender<u64>,
}

impl Watched {
    pub(super) fn new(resource: ApiResource) -> Self {
        Self {
            lane: Key::new(&resource.group, "", "", ""),
            kind: Key::new(&resource.group, &resource.kind, "", ""),
            resource: Arc::new(resource),
            table: Mutex::new(Table::new(|old, new| {
                old.is_outline != new.is_outline || new.is_reread(old)
            })),
            new_schema: Arc::default(),
            refused: AtomicBool::default(),
            position: watch::Sender::default(),
        }
    }

    /// Takes the table's lock, to share what is cached already.
    fn parse(&self, raw: RawObject) -> Arc<Object> {
        let [namespace, name] = place(&raw.metadata);
        let key = self.kind.sibling(namespace, name);
        let known = self.table.lock().get(&key).cloned();
        let key = match known {
            Some(known) if known.is_echoed_by(&raw) => return known,
            Some(known) => known.key.clone(),
            None => key,
        };
        Arc::new(Object::new(key, &self.resource, raw))
    }

    /// Takes in a watch event.
    pub(super) fn apply(&self, context: &Context, event: Event<RawObject>) {
        let event = match event {
            Event::Init => Event::Init,
            Event::InitApply(raw) => Event::InitApply(self.parse(raw)),
            Event::InitDone => Event::InitDone,
            Event::Apply(raw) => Event::Apply(self.parse(raw)),
            Event::Delete(raw) => Event::Delete(self.parse(raw)),
        };
        self.update(context, |table| {
            table.apply(event, |object| context.entry(object))
        });
    }

    pub fn collection(&self, namespace: &str) -> String {
        let ApiResource {
            api_version,
            plural,
            ..
        } = &*self.resource;
        match namespace {
            "" => format!("/apis/{api_version}/{plural}"),
            _ => format!("/apis/{api_version}/namespaces/{namespace}/{plural}"),
        }
    }

    pub fn url(&self, key: &Key) -> String {
        format!("{}/{}", self.collection(&key.namespace), key.name)
    }

    /// Those that are cached whole.
    pub fn objects(&self) -> Vec<Arc<Object>> {
        let table = self.table.lock();
        let whole = table.iter().filter(|(_, object)| !object.is_outline);
        whole.map(|(_, object)| object.clone()).collect()
    }

    /// Of all its objects, in whichever replica's share.
    pub fn keys(&self) -> Vec<Key> {
        let table = self.table.lock();
        table.iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn is_synced(&self) -> bool {
        self.table.lock().is_synced()
    }

    /// Returns when the claims of all objects written up to `version` are known.
    pub async fn catch_up(&self, version: u64) {
        let mut position = self.position.subscribe();
        let _ = position.wait_for(|position| *position >= version).await;
    }

    /// Keeps only outlines of what is no longer in the share.
    pub(super) fn shrink(&self, context: &Context) {
        let outline = |object: &Arc<Object>| {
            let is_kept = object.is_outline || context.keeps_whole(&object.key);
            (!is_kept).then(|| Arc::new(object.outline()))
        };
        self.update(context, |table| table.rewrite(outline));
    }

    /// Changes the table, and tells everyone whom that concerns.
    fn update<C: IntoIterator<Item = Change<Arc<Object>>>>(
        &self,
        context: &Context,
        edit: impl FnOnce(&mut Table<Arc<Object>>) -> C,
    ) {
        let mut table = self.table.lock();
        let was_empty = table.is_empty();
        let changes = Vec::from_iter(edit(&mut table));
        // Under the lock, so that claims move in the order of the versions.
        let freed: Vec<_> = changes
            .iter()
            .inspect(|change| {
                context
                    .dependants
                    .exchange(change, |object| object.referents.to_vec());
                context
                    .children
                    .exchange(change, |object| Vec::from_iter(object.rotation()));
            })
            .map(|change| context.claims.exchange(change))
            .collect();
        // The first list is no news: its end wakes everything.
        let (is_news, is_empty) = (table.was_synced(), table.is_empty());
        self.position.send_replace(table.position());
        drop(table);
        if is_news && is_empty != was_empty {
            // A Provider has its finalizer only while it has objects.
            context.providers.recheck(context, &self.resource.group);
        }

        for (Change { key, old, new }, freed) in changes.into_iter().zip(freed).filter(|_| is_news)
        {
            let edited = old
                .as_ref()
                .zip(new.as_ref())
                .is_none_or(|(old, new)| new.was_edited_since(old));
            if edited {
                context.wake(&key, Wake::Change);
                context.announce(&Topic::Object(key.clone()), None);
            }
            let both = old.as_ref().zip(new.as_ref());
            if both.is_none_or(|(old, new)| new.differs_from(old)) {
                context.announce(&Topic::Contents(key.clone()), Some(&key));
            }
            if edited || both.is_some_and(|(old, new)| old.finalizers != new.finalizers) {
                for referent in old.iter().flat_map(|old| &old.referents) {
                    context.announce(&Topic::Dependants(referent.clone()), None);
                }
            }
            for rotation in old.iter().chain(&new).filter_map(|child| child.rotation()) {
                context.wake(&rotation, Wake::Callback);
            }
            if let Some(resource) = freed {
                context.announce(&Topic::Resource(resource), Some(&key));
            }
            // A config may read the connection Secret of what it refers to.
            let serves_config = context.dependants.include_config(&key);
            let config = |object: Option<Arc<Object>>| object?.stake.config.clone();
            if ConfigKind::is_config(&key.kind) || serves_config || config(old) != config(new) {
                context.holds.review();
            }
        }
    }

    /// Takes in the answer to a write.
    pub fn learn(&self, context: &Context, raw: RawObject) -> Arc<Object> {
        let object = self.parse(raw);
        self.update(context, |table| table.learn(context.entry(object.clone())));
        object
    }

    /// Takes in that the object is gone.
    pub fn forget(&self, context: &Context, object: &Object) {
        self.update(context, |table| table.forget(&object.key, object.version));
    }

    /// Reads the object from the API server.
    pub async fn refresh(
        &self,
        context: &Context,
        key: &Key,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let known = self.table.lock().version(key);
        let raw = context.api.get(&self.url(key)).await?;
        if raw.is_none() {
            self.update(context, |table| table.forget(key, known));
        }
        Ok(raw.map(|raw| self.learn(context, raw)))
    }
}

impl Context {
    /// Configs serve objects of any share, and so does what they refer to.
    fn keeps_whole(&self, key: &Key) -> bool {
        key.namespace.is_empty()
            || self.share.caches(&key.namespace)
            || ConfigKind::is_config(&key.kind)
            || self.dependants.include_config(key)
    }

    /// Call it under the table's lock, or an outline could replace what a handover has listed.
    fn entry(&self, object: Arc<Object>) -> Entry<Arc<Object>> {
        Entry {
            key: object.key.clone(),
            version: object.version,
            value: if self.keeps_whole(&object.key) {
                object
            } else {
                Arc::new(object.outline())
            },
        }
    }

    /// The cached object, or the live one if it is in another replica's share.
    pub async fn whole(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        match self.kinds.row(key) {
            Some(object) if object.is_outline => self.refresh(key).await,
            cached => Ok(cached),
        }
    }

    /// Reads an object of one of our kinds from the API server.
    pub async fn refresh(&self, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        match self.kinds.of(key) {
            Some(watched) => watched.refresh(self, key).await,
            None => Ok(None),
        }
    }
}

impl Kinds {
    pub fn watched(&self, group: &str, kind: &str) -> Option<Arc<Watched>> {
        Some(
            self.watched
                .read()
                .get(&(group.into(), kind.into()))?
                .0
                .clone(),
        )
    }

    pub fn of(&self, key: &Key) -> Option<Arc<Watched>> {
        Some(
            self.watched
                .read()
                .get(&(key.group.clone(), key.kind.clone()))?
                .0
                .clone(),
        )
    }

    pub fn all(&self) -> Vec<Arc<Watched>> {
        self.watched
            .read()
            .values()
            .map(|(watched, _)| watched.clone())
            .collect()
    }

    /// `None` also for most objects of other replicas: see [`Context::whole`].
    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.row(key).filter(|object| !object.is_outline)
    }

    fn row(&self, key: &Key) -> Option<Arc<Object>> {
        self.of(key)?.table.lock().get(key).cloned()
    }

    pub fn is_synced(&self, group: &str, kind: &str) -> bool {
        self.watched(group, kind)
            .is_some_and(|watched| watched.is_synced())
    }

    /// Grows while a list of the kind is getting on.
    pub fn arrivals(&self, group: &str, kind: &str) -> u64 {
        self.watched(group, kind)
            .map_or(0, |watched| watched.table.lock().arrivals())
    }

    /// Whether any kind has objects that are not known yet, and soon will be.
    pub fn is_warming_up(&self) -> bool {
        let is_due = |kind: &Arc<Watched>| {
            kind.resource.group != GROUP
                && !kind.is_synced()
                && !kind.refused.load(Ordering::SeqCst)
        };
        self.all().iter().any(is_due)
    }

    /// [`Self::is_warming_up`], for a pass that is to be woken when that may have ended.
    pub fn await_warm_up(&self, interests: &Interests<'_>) -> bool {
        self.is_warming_up() && {
            interests.follow(Topic::WarmedUp, Wake::Change);
            self.is_warming_up()
        }
    }

    pub fn crd_digest(&self, name: &str) -> Option<String> {
        Some(self.crds.lock().get(&crd_key(name))?.digest.clone())
    }

    /// The configs that `object` would use, best first.
    pub fn config_choices(object: &Object) -> Vec<ConfigRef> {
        match &object.config {
            Some(chosen) => vec![chosen.clone()],
            None => ConfigKind::ALL
                .map(|kind| ConfigRef {
                    kind,
                    name: "default".into(),
                })
                .into(),
        }
    }

    pub fn config_of(&self, object: &Object) -> Option<(ConfigRef, Arc<Object>)> {
        Self::config_choices(object).into_iter().find_map(|choice| {
            let config = self.get(&choice.key(&object.key))?;
            Some((choice, config))
        })
    }

    /// The watch ends when `guard` is dropped, which [`Self::remove`] does.
    pub(super) fn insert(&self, watched: Arc<Watched>, guard: DropGuard) {
        let id = id_of(&watched.resource);
        self.watched.write().insert(id, (watched, guard));
    }

    /// Leaves a successor in its place.
    pub(super) fn remove(&self, watched: &Arc<Watched>) {
        let mut all = self.watched.write();
        all.retain(|_, (known, _)| !Arc::ptr_eq(known, watched));
    }
}

fn id_of(resource: &ApiResource) -> KindId {
    (
        resource.group.as_str().into(),
        resource.kind.as_str().into(),
    )
}

pub(super) fn crd_key(name: &str) -> Key {
    Key::new("apiextensions.k8s.io", "CustomResourceDefinition", "", name)
}
