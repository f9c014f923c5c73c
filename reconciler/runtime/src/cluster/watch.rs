//! The watches. CRDs that carry our label say which kinds to watch, so objects are looked after
//! even while their provider is down.

use std::sync::{Arc, atomic::Ordering};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource,
    api::{ApiResource, GroupVersionKind, ObjectMeta},
    runtime::watcher::Event,
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use windlass_core::{
    api::{GROUP, annotation},
    queue::Wake,
};

use super::{
    Topic,
    feed::Feed,
    kinds::{CrdStamp, Watched, crd_key},
    raw::{RawMetadata, RawObject},
    sources,
    table::{Entry, version_of},
};
use crate::context::Context;

/// Returns once Secrets, ConfigMaps and CRDs have been listed.
pub async fn start(context: &Arc<Context>) {
    let listed = [
        watch_sources(context, metadata_of::<Secret>(context), "Secret"),
        watch_sources(context, metadata_of::<ConfigMap>(context), "ConfigMap"),
    ];
    futures::future::join_all(listed).await;
    super::namespaces::watch(context).await;
    let _ = watch_crds(context).await;
}

fn metadata_of<K: Resource<DynamicType = ()>>(context: &Context) -> Api<RawMetadata> {
    Api::all_with(context.api.client.clone(), &ApiResource::erase::<K>(&()))
}

fn watch_sources(
    context: &Arc<Context>,
    api: Api<RawMetadata>,
    kind: &'static str,
) -> oneshot::Receiver<()> {
    let (stop, context) = (context.stopped.clone(), context.clone());
    let feed = Feed::new(kind, api, stop).relisting(&context.relists);
    feed.start(move |event| {
        context.update_sources(kind, None, |table| {
            table.apply(event, |raw| sources::entry(kind, &raw.metadata))
        });
    })
}

fn watch_crds(context: &Arc<Context>) -> oneshot::Receiver<()> {
    let api = metadata_of::<CustomResourceDefinition>(context);
    let (stop, context) = (context.stopped.clone(), context.clone());
    let feed = Feed::new("CustomResourceDefinition", api, stop).only_ours();
    feed.start(move |event| {
        let changes = context
            .kinds
            .crds
            .lock()
            .apply(event, |raw| crd_entry(&raw.metadata));
        for change in changes {
            if let (Some(old), Some(new)) = (&change.old, &change.new)
                && old.digest != new.digest
            {
                let ApiResource { group, kind, .. } = &new.resource;
                if let Some(watched) = context.kinds.watched(group, kind) {
                    // Now, as a feed that waits to try again hears the signal late.
                    watched.table.lock().distrust();
                    watched.new_schema.notify_one();
                }
                context.providers.recheck(&context, group);
            }
            let [old, new] = [change.old, change.new].map(|stamp| Some(stamp?.resource.clone()));
            if old == new {
                continue;
            }
            let former = old.and_then(|old| context.kinds.watched(&old.group, &old.kind));
            // First, so that a kind with a new API version never seems to have no objects.
            let successor = new
                .filter(|new| !new.kind.is_empty())
                .map(|new| announce_kind(&context, new));
            if let Some(former) = former {
                stop_watching(&context, &former);
            }
            if let Some((watched, stop)) = successor {
                watch_kind(&context, watched, stop);
            }
        }
    })
}

fn crd_entry(metadata: &ObjectMeta) -> Entry<Arc<CrdStamp>> {
    let name = metadata.name.as_deref().unwrap_or_default();
    let (plural, group) = name.split_once('.').unwrap_or_default();
    let read = |name: &str| {
        metadata
            .annotations
            .as_ref()
            .and_then(|all| all.get(name))
            .map_or("", String::as_str)
    };
    let kind = GroupVersionKind::gvk(group, read(annotation::VERSION), read(annotation::KIND));
    let stamp = CrdStamp {
        resource: ApiResource::from_gvk_with_plural(&kind, plural),
        digest: read(annotation::DIGEST).to_owned(),
    };
    Entry {
        key: crd_key(name),
        version: version_of(metadata),
        value: Arc::new(stamp),
    }
}

/// Makes the kind known, as one that is not listed yet.
fn announce_kind(context: &Context, resource: ApiResource) -> (Arc<Watched>, CancellationToken) {
    let watched = Arc::new(Watched::new(resource));
    let stop = context.stopped.child_token();
    context
        .kinds
        .insert(watched.clone(), stop.clone().drop_guard());
    (watched, stop)
}

fn watch_kind(context: &Arc<Context>, watched: Arc<Watched>, stop: CancellationToken) {
    let resource = &watched.resource;
    let api = Api::<RawObject>::all_with(context.api.client.clone(), resource);
    let name = format!("{}.{}", resource.kind, resource.group);
    let refused = {
        let (context, watched) = (context.clone(), watched.clone());
        move || {
            watched.table.lock().distrust();
            watched.refused.store(true, Ordering::SeqCst);
            context.announce(&Topic::WarmedUp, None);
            context.holds.review();
        }
    };
    let outdated = {
        let watched = watched.clone();
        move || watched.table.lock().distrust()
    };
    let feed = Feed::new(&name, api, stop)
        .relisting(&context.relists)
        .on_new_schema(watched.new_schema.clone(), outdated);
    let context = context.clone();
    let handle = move |event| {
        let is_first_list = matches!(event, Event::InitDone) && !watched.is_synced();
        watched.apply(&context, event);
        if is_first_list {
            begin(&context, &watched);
        }
    };
    feed.on_refusal(refused).start(handle);
}

/// No object runs before its whole kind is listed, as only then are all claims known.
fn begin(context: &Context, watched: &Watched) {
    let ApiResource { group, kind, .. } = &*watched.resource;
    watched.refused.store(false, Ordering::SeqCst);
    let objects = watched.objects();
    let state_owners = context.sources.state_owners();
    let of_this_kind = state_owners
        .iter()
        .filter(|owner| *owner.group == **group && *owner.kind == **kind);
    for key in objects.iter().map(|object| &object.key).chain(of_this_kind) {
        context.wake(key, Wake::Routine);
    }
    context.announce(&Topic::Group(group.as_str().into()), None);
    context.announce(
        &Topic::Listed(group.as_str().into(), kind.as_str().into()),
        None,
    );
    context.announce(&Topic::WarmedUp, None);
    if group == GROUP {
        context.announce(&Topic::Providers, None);
    }
    context.providers.recheck(context, group);
    context.holds.review();
}

fn stop_watching(context: &Context, watched: &Arc<Watched>) {
    context.kinds.remove(watched);
    // An empty list, so that the objects' claims go with them.
    watched.apply(context, Event::Init);
    watched.apply(context, Event::InitDone);
    context.announce(&Topic::WarmedUp, None);
    context.providers.recheck(context, &watched.resource.group);
}
