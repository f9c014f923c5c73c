//! Many sandbox objects in a cluster of their own, with no tap between reconciler and provider.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    time::Duration,
};

use futures::{StreamExt, stream};
use kube::{
    Api,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_devkit::Process;

use super::{Namespace, OwnWorld, cluster::api, dwindles, eventually};

const API: &str = "sandbox.windlass.io/v1";
const KINDS: [&str; 3] = ["Bucket", "Server", "Ticket"];
const REQUESTS_AT_ONCE: usize = 16;

/// Its requests are retried, as an API server that has just started refuses some.
pub struct Fleet {
    pub provider: Process,
    pub namespace: Namespace,
    pub world: OwnWorld,
    files: PathBuf,
}

#[derive(Clone)]
pub struct Member {
    pub kind: &'static str,
    pub name: String,
    pub spec: Value,
}

impl Member {
    /// Its resource is labelled with its name, which tells whose a duplicate is.
    pub fn new(kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            spec: json!({"forProvider": {"size": 1, "labels": {"object": name}}}),
        }
    }

    /// The kinds take turns.
    pub fn numbered(number: usize) -> Self {
        Self::new(KINDS[number % KINDS.len()], &format!("o{number}"))
    }
}

impl Fleet {
    pub async fn start() -> Self {
        let world = OwnWorld::start().await;
        let dir = world.scratch();
        let (files, socket) = (dir.join("files"), dir.join("provider.sock"));
        let arguments = ["sandbox", "--dir", files.to_str().unwrap()];
        let provider = world.serve(&arguments, &socket).await;
        let endpoint = format!("unix://{}", socket.display());
        let spec = json!({"group": "sandbox.windlass.io", "endpoint": endpoint});
        world.provider("sandbox", spec).await.ready().await;
        Self {
            provider,
            namespace: world.namespace().await,
            world,
            files,
        }
    }

    fn api(&self, kind: &str) -> Api<DynamicObject> {
        api(&self.world.client, API, kind, Some(&self.namespace.name))
    }

    pub async fn apply(&self, members: &[Member]) {
        let options = PatchParams::apply("test");
        let apply = async |Member { kind, name, spec }: &Member| {
            let patch = Patch::Apply(self.namespace.manifest(API, kind, name, spec.clone()));
            eventually(async || self.api(kind).patch(name, &options, &patch).await).await;
        };
        let members = stream::iter(members);
        members.for_each_concurrent(REQUESTS_AT_ONCE, apply).await;
    }

    pub async fn delete(&self, members: &[Member]) {
        let options = DeleteParams::default();
        let delete = async |Member { kind, name, .. }: &Member| {
            eventually(async || self.api(kind).delete(name, &options).await).await;
        };
        let members = stream::iter(members);
        members.for_each_concurrent(REQUESTS_AT_ONCE, delete).await;
    }

    pub async fn objects(&self) -> Vec<Value> {
        let mut objects = Vec::new();
        for kind in KINDS {
            let list = eventually(async || self.api(kind).list(&ListParams::default()).await).await;
            objects.extend(list.into_iter().map(|mut object| {
                object.metadata.managed_fields = None;
                json!(object)
            }));
        }
        objects
    }

    /// The file of every resource.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let folder = |kind: &str| fs::read_dir(self.files.join(kind.to_lowercase())).unwrap();
        let entries = KINDS.into_iter().flat_map(folder);
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// The resources made for each object, by its name: their files and fields.
    pub fn resources(&self) -> BTreeMap<String, Vec<(PathBuf, Value)>> {
        let mut resources = BTreeMap::<_, Vec<_>>::new();
        for file in self.files() {
            let fields: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            let owner = fields["labels"]["object"].as_str().unwrap().to_owned();
            resources.entry(owner).or_default().push((file, fields));
        }
        resources
    }

    /// Waits until every object is Ready or waits for a person, and returns the latter.
    pub async fn settled(&self) -> Vec<Value> {
        let is_stalled = |object: &Value| is_true(object, "Stalled");
        let mut stalled = Vec::new();
        dwindles(Duration::from_secs(1), async || {
            let mut busy = self.objects().await;
            busy.retain(|object| !(is_true(object, "Ready") && is_true(object, "Synced")));
            stalled = busy.extract_if(.., |object| is_stalled(object)).collect();
            (busy.len(), format!("{:#}", json!(busy.first())))
        })
        .await;
        stalled
    }

    /// Each of `count` objects has one resource, which it knows and which is as it asks.
    pub async fn assert_one_resource_each(&self, count: usize) {
        let (objects, resources) = (self.objects().await, self.resources());
        assert_eq!((objects.len(), resources.len()), (count, count));
        for object in objects {
            let made = &resources[object["metadata"]["name"].as_str().unwrap()];
            let [(_, fields)] = &made[..] else {
                panic!("{made:#?} were all made for {object:#}");
            };
            assert_eq!(fields["id"], object["status"]["externalName"], "{object:#}");
            assert_eq!(
                fields["size"], object["spec"]["forProvider"]["size"],
                "{object:#}"
            );
        }
    }

    /// Waits until the objects have gone. They must leave no resource and no Secret.
    pub async fn assert_all_go(&self) {
        let pause = Duration::from_secs(1);
        dwindles(pause, async || {
            let objects = self.objects().await;
            (objects.len(), format!("{:#}", json!(objects.first())))
        })
        .await;
        assert_eq!(self.files(), BTreeSet::new());
        dwindles(pause, async || {
            let secrets = self.namespace.list("v1", "Secret").await;
            (secrets.len(), format!("{:#}", json!(secrets.first())))
        })
        .await;
        self.world.reconciler.check().unwrap();
    }
}

fn is_true(object: &Value, condition: &str) -> bool {
    let conditions = object["status"]["conditions"].as_array();
    conditions.into_iter().flatten().any(|found| {
        found["type"] == condition
            && found["status"] == "True"
            && found["observedGeneration"] == object["metadata"]["generation"]
    })
}
