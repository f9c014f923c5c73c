//! Looks up the objects that one refers to, and those that refer to it.

use std::{collections::btree_map::Entry, sync::Arc};

use serde_json::{Value, json};
use windlass_core::{
    api::{ConfigKind, GROUP, HOLD_FINALIZER, Key, PROVIDER_KIND},
    graph,
    problem::Problem,
    queue::Wake,
    references::{self, MAX_NAMED, ObjectRef, Referent, Referents},
    rotation::{self, is_rotation},
};

use super::{
    Pass, Stop,
    inputs::{self, unreadable},
};
use crate::{
    cluster::{Document, Interests, Object, Topic, not_namespaced},
    context::Context,
};

pub(super) async fn look_up(
    context: &Context,
    interests: &Interests<'_>,
    owner: &Object,
    references: Vec<&ObjectRef>,
) -> Referents {
    let mut found = Referents::default();
    for reference in references {
        let key = reference.key(&owner.key);
        if let Entry::Vacant(slot) = found.0.entry(key) {
            let api_version = reference
                .api_version
                .as_ref()
                .unwrap_or(&owner.resource.api_version);
            let referent = referent(context, interests, owner, api_version, slot.key()).await;
            slot.insert(referent);
        }
    }
    found
}

async fn referent(
    context: &Context,
    interests: &Interests<'_>,
    owner: &Object,
    api_version: &str,
    key: &Key,
) -> Result<Option<Referent>, Problem> {
    let ordinary = |object| Referent {
        object,
        is_managed: false,
    };
    if key.group.is_empty() && matches!(&*key.kind, "Secret" | "ConfigMap") {
        let source = inputs::read(context, interests, owner, key).await?;
        return Ok(source.map(|source| ordinary(Arc::new(public_view(&source)))));
    }

    interests.follow(Topic::Contents(key.clone()), Wake::Change);
    let listed = || context.kinds.of(key).map(|watched| watched.is_synced());
    if listed() != Some(true) {
        interests.follow(
            Topic::Listed(key.group.clone(), key.kind.clone()),
            Wake::Change,
        );
    }
    let is_cluster_wide = &*key.kind == ConfigKind::ClusterProviderConfig.name()
        || (&*key.group, &*key.kind) == (GROUP, PROVIDER_KIND);
    match listed() {
        None => Ok(context.foreign(api_version, key).await?.map(ordinary)),
        Some(_) if is_cluster_wide => Err(not_namespaced(key)),
        Some(false) => Err(Problem::waiting(format!(
            "the objects of {} are not listed yet",
            key.kind
        ))),
        Some(true) => {
            let found = context.whole(key).await;
            let found = found.map_err(|error| unreadable(key, &error))?;
            Ok(found.map(|object| Referent {
                is_managed: object.is_managed() || is_rotation(key),
                object: Arc::new(object.to_json()),
            }))
        }
    }
}

/// A Secret's annotations can hold its data too.
fn public_view(source: &Document) -> Value {
    let metadata = &source.metadata;
    let mut view = json!({"metadata": {
        "name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid,
        "labels": metadata.labels, "deletionTimestamp": metadata.deletion_timestamp,
    }});
    if !source.key.is_secret() {
        let data = source.source.data.iter();
        view["data"] = data
            .map(|(key, bytes)| (key, String::from_utf8_lossy(bytes)))
            .collect();
        view["metadata"]["annotations"] = json!(metadata.annotations);
    }
    view
}

impl Pass<'_> {
    /// What `key` waits for: the objects that it names, and its config if that names any.
    fn referents_of(&self, key: &Key) -> Vec<Key> {
        let kinds = &self.context.kinds;
        let own = (*key == self.object.key).then(|| self.object.clone());
        let Some(object) = own.or_else(|| kinds.get(key)) else {
            return Vec::new();
        };
        let config = object
            .is_managed()
            .then(|| kinds.config_of(&object))
            .flatten();
        let config = config.filter(|(_, config)| !config.referents.is_empty());
        let named = object.referents.iter().cloned();
        named
            .chain(config.map(|(_, config)| config.key.clone()))
            .collect()
    }

    pub(super) fn cycle(&self) -> Option<Problem> {
        let key = &self.facts.key;
        let members = graph::chain(key, key, |key| self.referents_of(key))?;
        // Any of them can end the cycle.
        for member in members.iter().filter(|member| *member != key) {
            self.interests
                .follow(Topic::Object(member.clone()), Wake::Change);
        }
        Some(references::cycle(&members))
    }

    pub(super) fn load_dependants(&mut self) -> Result<(), Stop> {
        self.facts.dependants = self.dependants(|_| true)?;
        if self.facts.dependants.is_some() {
            self.facts.outlasts =
                self.dependants(|dependant| dependant.deleting || !dependant.is_managed())?;
        }
        Ok(())
    }

    fn dependants(&self, matters: impl Fn(&Object) -> bool) -> Result<Option<Problem>, Stop> {
        let (context, key) = (self.context, &self.facts.key);
        // A cold cache never means that there are none.
        if context.kinds.await_warm_up(self.interests) {
            return Err(Stop::Early);
        }
        let mut all = Vec::new();
        for used in std::iter::once(key.clone()).chain(self.rotation_served()) {
            self.interests
                .follow(Topic::Dependants(used.clone()), Wake::Change);
            all.extend(context.dependants.of(&used));
        }
        let counts = |dependant: &Key| {
            context.kinds.get(dependant).is_some_and(|object| {
                let needs_us = object.is_managed() || object.has_finalizer(HOLD_FINALIZER);
                // In a cycle that is being deleted, someone has to go first.
                let waits_for_us =
                    || graph::chain(key, dependant, |key| self.referents_of(key)).is_some();
                needs_us && matters(&object) && !(object.deleting && waits_for_us())
            })
        };
        let named: Vec<Key> = all.into_iter().filter(counts).take(MAX_NAMED + 1).collect();
        Ok(references::in_use(&named))
    }

    /// The Rotation whose target holds this object's credential. What refers to that uses this.
    fn rotation_served(&self) -> Option<Key> {
        let key = self.object.rotation()?;
        self.interests
            .follow(Topic::Contents(key.clone()), Wake::Change);
        let status: rotation::Status = self.context.kinds.get(&key)?.status();
        (status.current.as_deref() == Some(&self.object.key.name)).then_some(key)
    }
}
