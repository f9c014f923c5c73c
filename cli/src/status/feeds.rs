//! Fills a snapshot: a list of each collection that is needed, and then a watch if asked for.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
};
use windlass_core::api::{Key, MANAGED_BY, annotation};

use super::{
    graph::{Graph, Scope},
    snapshot::{Collection, Contents, Fault, Snapshot},
};
use crate::cluster::{Kind, Kinds, Role};

const LISTS_AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_mins(1);
/// Changes that come this close together are shown as one.
const BURST: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);

enum News {
    Kind(Kind),
    Of(Collection, Update),
}

enum Update {
    Listed(BTreeMap<Key, Arc<Value>>),
    Changed(Key, Arc<Value>),
    Deleted(Key),
    Failed(Fault),
}

pub struct Feeds {
    client: Client,
    is_watching: bool,
    snapshot: Snapshot,
    started: BTreeSet<Collection>,
    sender: mpsc::UnboundedSender<News>,
    news: mpsc::UnboundedReceiver<News>,
    turns: Arc<Semaphore>,
    tasks: JoinSet<()>,
}

impl Feeds {
    pub fn start(client: Client, kinds: Kinds, namespace: &str, is_watching: bool) -> Self {
        let (sender, news) = mpsc::unbounded_channel();
        let ours: Vec<Kind> = kinds.ours().cloned().collect();
        let mut feeds = Self {
            snapshot: Snapshot {
                kinds,
                namespace: namespace.into(),
                ..Snapshot::default()
            },
            started: BTreeSet::new(),
            turns: Arc::new(Semaphore::new(LISTS_AT_ONCE)),
            tasks: JoinSet::new(),
            client,
            is_watching,
            sender,
            news,
        };
        for kind in ours {
            feeds.add(kind);
        }
        if is_watching {
            let new_kinds = announce_kinds(feeds.client.clone(), feeds.sender.clone());
            feeds.tasks.spawn(new_kinds);
        }
        feeds
    }

    /// The graph, once all that it leads to has been read.
    pub async fn graph(&mut self, scope: &Scope) -> Result<Graph> {
        loop {
            while self.snapshot.collections.len() < self.started.len() {
                let news = tokio::time::timeout(PATIENCE, self.news.recv()).await;
                self.take((news.ok().flatten()).context("the API server does not answer")?);
            }
            self.check()?;
            let graph = Graph::of(&self.snapshot, scope);
            if graph.unread.is_empty() {
                return Ok(graph);
            }
            for collection in graph.unread {
                self.follow(&collection);
            }
        }
    }

    pub async fn changed(&mut self) {
        let first = self.news.recv().await;
        tokio::time::sleep(BURST).await;
        let mut next = first;
        while let Some(news) = next {
            self.take(news);
            next = self.news.try_recv().ok();
        }
    }

    /// Having seen nothing must not pass for all being well.
    fn check(&self) -> Result<()> {
        let (mut is_forbidden, mut is_allowed) = (false, false);
        for (Collection { kind, .. }, contents) in &self.snapshot.collections {
            match &contents.fault {
                Some(Fault::Failed(why)) if !self.is_watching && kind.role != Role::Other => {
                    bail!("cannot list {}.{}: {why}", kind.plural, kind.group);
                }
                _ if kind.role != Role::Managed => {}
                Some(Fault::Forbidden) => is_forbidden = true,
                _ => is_allowed = true,
            }
        }
        ensure!(
            is_allowed || !is_forbidden,
            "you may list no managed kind here; choose another namespace with -n, or ask for \
             the rights to list and watch them"
        );
        Ok(())
    }

    fn add(&mut self, kind: Kind) {
        if kind.role != Role::Other {
            self.follow(&self.snapshot.collection(&kind, &self.snapshot.namespace));
            self.snapshot.kinds.insert(kind);
        }
    }

    fn take(&mut self, news: News) {
        let (collection, update) = match news {
            News::Kind(kind) => return self.add(kind),
            News::Of(collection, update) => (collection, update),
        };
        let contents = self.snapshot.collections.entry(collection).or_default();
        match update {
            Update::Listed(objects) => {
                *contents = Contents {
                    objects,
                    fault: None,
                };
            }
            Update::Changed(key, object) => drop(contents.objects.insert(key, object)),
            Update::Deleted(key) => drop(contents.objects.remove(&key)),
            Update::Failed(fault) => contents.fault = Some(fault),
        }
    }

    fn follow(&mut self, collection: &Collection) {
        if !self.started.insert(collection.clone()) {
            return;
        }
        let Collection { kind, namespace } = collection;
        let feed = Feed {
            collection: collection.clone(),
            sender: self.sender.clone(),
            turns: self.turns.clone(),
            is_watching: self.is_watching,
        };
        if kind.holds_data() {
            // A Secret's annotations can hold its data too, so they are not kept.
            let bare = |object: PartialObjectMeta<DynamicObject>| json!({"metadata": {"deletionTimestamp": object.metadata.deletion_timestamp}});
            let api = kind.api(&self.client, namespace);
            self.tasks.spawn(feed.run(api, bare));
        } else {
            let whole = |mut object: DynamicObject| {
                object.metadata.managed_fields = None;
                json!(object)
            };
            let api = kind.api(&self.client, namespace);
            self.tasks.spawn(feed.run(api, whole));
        }
    }
}

struct Feed {
    collection: Collection,
    sender: mpsc::UnboundedSender<News>,
    turns: Arc<Semaphore>,
    is_watching: bool,
}

impl Feed {
    async fn run<K>(self, api: Api<K>, keep: fn(K) -> Value)
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let kind = &self.collection.kind;
        let key =
            |object: &K| kind.key(&object.namespace().unwrap_or_default(), &object.name_any());
        let mut turn = self.turns.acquire().await.ok();
        // After a failure it lists again, which tells that the failure is over.
        loop {
            let mut events = pin!(watcher(api.clone(), watcher::Config::default()));
            let (mut listed, mut has_failed) = (BTreeMap::new(), false);
            while !has_failed && let Some(event) = events.next().await {
                let is_forbidden = event.as_ref().err().and_then(code) == Some(403);
                let update = match event {
                    Ok(Event::Init) => continue,
                    Ok(Event::InitApply(object)) => {
                        listed.insert(key(&object), Arc::new(keep(object)));
                        continue;
                    }
                    Ok(Event::InitDone) => Update::Listed(std::mem::take(&mut listed)),
                    Ok(Event::Apply(object)) => Update::Changed(key(&object), keep(object).into()),
                    Ok(Event::Delete(object)) => Update::Deleted(key(&object)),
                    Err(error) => {
                        has_failed = true;
                        match (code(&error), &error) {
                            (Some(410), _) => continue,
                            // The kind has been removed, or is not served yet.
                            (Some(404), _) => Update::Listed(BTreeMap::new()),
                            (Some(403), watcher::Error::InitialListFailed(_)) => {
                                Update::Failed(Fault::Forbidden)
                            }
                            (Some(403), _) => {
                                Update::Failed(Fault::Failed("you may not watch it".into()))
                            }
                            _ => Update::Failed(Fault::Failed(error.to_string())),
                        }
                    }
                };
                turn.take();
                let sent = self.sender.send(News::Of(self.collection.clone(), update));
                if sent.is_err() || is_forbidden || !self.is_watching {
                    return;
                }
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}

fn code(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}

/// Tells of kinds that are switched on later, if the user may watch CRDs.
async fn announce_kinds(client: Client, sender: mpsc::UnboundedSender<News>) {
    let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client);
    let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
    let mut crds = pin!(watcher(api, ours).default_backoff().applied_objects());
    while let Some(crd) = crds.next().await {
        match crd {
            Ok(crd) => {
                let (name, notes) = (crd.name_any(), crd.annotations());
                if let Some((plural, group)) = name.split_once('.')
                    && let Some(kind) = notes.get(annotation::KIND)
                    && let Some(version) = notes.get(annotation::VERSION)
                {
                    let _ =
                        sender.send(News::Kind(Kind::of_windlass(group, version, kind, plural)));
                }
            }
            Err(error) if code(&error) == Some(403) => return,
            Err(_) => {}
        }
    }
}
