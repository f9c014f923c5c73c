//! A cluster is lost, and its backup is applied to empty ones whose reconciler is running.

use std::{collections::BTreeMap, sync::Arc};

use rand::seq::SliceRandom;
use serde_json::{Value, json};
use windlass_devkit::{Login, Process, terraform_plugin};

use crate::{
    postgresql::tenant::{API, Tenant},
    support::{MARKER, Namespace, Object, OwnWorld, Tap, World, ensure, eventually, seeded, tests},
};

tests![; apart: a_backup_reattaches_in_an_empty_cluster_in_any_order];

const NAMESPACE: &str = "shop";
const SANDBOX: &str = "sandbox.windlass.io/v1";
const RANDOM: &str = "random.tf.windlass.io/v1";
const KINDS: [(&str, &str); 7] = [
    (API, "ProviderConfig"),
    (API, "User"),
    (API, "Database"),
    (API, "Grant"),
    (RANDOM, "Password"),
    (SANDBOX, "Ticket"),
    (SANDBOX, "Server"),
];
/// The connection Secrets. The first two are logins.
const OUTPUTS: [&str; 4] = ["generated", "given", "random", "ticket"];

/// A provider that outlives the clusters, behind a tap that counts its calls.
struct Provider {
    group: &'static str,
    spec: Value,
    tap: Arc<Tap>,
    _process: Process,
}

impl Provider {
    async fn start(world: &World, api_version: &'static str, arguments: &[&str]) -> Self {
        let (group, dir) = (api_version.trim_end_matches("/v1"), world.scratch());
        let (socket, tapped) = (dir.join("provider.sock"), dir.join("tap.sock"));
        let kinds = KINDS
            .iter()
            .filter(|(api, kind)| *api == api_version && *kind != "ProviderConfig");
        let kinds: Vec<_> = kinds.map(|(_, kind)| kind).collect();
        let endpoint = format!("unix://{}", tapped.display());
        Self {
            group,
            spec: json!({"group": group, "endpoint": endpoint, "kinds": kinds}),
            _process: world.serve(arguments, &socket).await,
            tap: Tap::start(group, &tapped, &socket),
        }
    }
}

struct Backup {
    /// These go first, as the API server takes no object without its kind.
    crds: Vec<Value>,
    objects: Vec<Value>,
    secrets: Vec<Value>,
    outputs: Vec<BTreeMap<String, String>>,
}

/// Backup tools differ in these.
#[derive(Clone, Copy, Debug)]
struct Tool {
    keeps_finalizers: bool,
    /// They name UIDs that no longer exist.
    keeps_owners: bool,
    /// Otherwise it skips what exists, such as a Secret that the reconciler has made again.
    overwrites: bool,
}

async fn a_backup_reattaches_in_an_empty_cluster_in_any_order(world: &World) {
    let (files, plugin) = (world.scratch(), terraform_plugin("random").await.unwrap());
    let bridge = [
        "terraform",
        "--name",
        "random",
        "--plugin",
        plugin.to_str().unwrap(),
    ];
    let providers = [
        Provider::start(world, API, &["postgresql"]).await,
        Provider::start(world, RANDOM, &bridge).await,
        Provider::start(
            world,
            SANDBOX,
            &["sandbox", "--dir", files.to_str().unwrap()],
        )
        .await,
    ];
    // For its admin and its SQL. Its own namespace stays empty.
    let tenant = Tenant::unconfigured(world).await;
    let backup = populate_and_back_up(&tenant, &providers).await;
    let calls = || {
        let count = |Provider { tap, .. }: &Provider| (tap.create.count(), tap.delete.count());
        providers.each_ref().map(count)
    };
    let before = calls();
    // It is salted, so setting even the same password again would change it.
    let query = "SELECT rolpassword FROM pg_authid WHERE rolname = 'restored_generated'";
    let verifier = tenant.sql("postgres", query).await;
    assert!(verifier.starts_with("SCRAM"));
    assert_eq!(before, [(4, 0), (1, 0), (2, 0)]);

    let objects_first = [&backup.objects[..], &backup.secrets].concat();
    let secrets_first: Vec<_> = objects_first.iter().rev().cloned().collect();
    let mut shuffled = objects_first.clone();
    shuffled.shuffle(&mut seeded());
    let tool = |keeps_finalizers, keeps_owners, overwrites| Tool {
        keeps_finalizers,
        keeps_owners,
        overwrites,
    };
    let mut last = None;
    for (order, tool) in [
        (objects_first, tool(true, false, false)),
        (secrets_first, tool(true, true, true)),
        (shuffled, tool(false, false, true)),
    ] {
        drop(last.take());
        let cluster = OwnWorld::start().await;
        let namespace = Namespace::create(cluster.client.clone(), NAMESPACE.into()).await;
        restore(&cluster, &backup.crds, order, tool).await;
        for object in &backup.objects {
            let restored = locate(&cluster, object).ready().await;
            let name = |object: &Value| object["status"]["externalName"].clone();
            assert_eq!(name(&restored), name(object), "{tool:?}");
        }
        for (name, values) in OUTPUTS.iter().zip(&backup.outputs) {
            let secret = namespace.secret(name);
            secret.until("there", Value::is_object).await;
            assert_eq!(secret.values().await, *values, "{tool:?}");
        }
        for values in &backup.outputs[..2] {
            let login = Login::new(&values["username"], &values["password"]);
            tenant
                .server
                .psql(&login, "postgres", "SELECT")
                .await
                .unwrap();
        }
        assert_eq!(calls(), before, "{tool:?}");
        assert_eq!(tenant.sql("postgres", query).await, verifier, "{tool:?}");
        last = Some((cluster, namespace));
    }
    let updates = providers
        .each_ref()
        .map(|provider| provider.tap.update.count());
    let (objects, secrets) = (backup.objects.len(), backup.secrets.len());
    eprintln!("{objects} objects and {secrets} Secrets were restored; updates: {updates:?}");

    // The last restore brought no finalizers, and its objects must own their resources all the same.
    let (_cluster, namespace) = last.unwrap();
    namespace.itself().delete().await;
    namespace.itself().gone().await;
    assert_eq!(calls(), before.map(|(creates, _)| (creates, creates)));
    for name in ["restored_generated", "restored_given", "restored_shop"] {
        assert!(!tenant.has(name).await, "{name} is left");
    }
}

async fn populate_and_back_up(outside: &Tenant<'_>, providers: &[Provider]) -> Backup {
    let world = OwnWorld::start().await;
    let mut objects = Vec::new();
    for Provider { group, spec, .. } in providers {
        objects.push(world.provider(group, spec.clone()).await.ready().await);
    }
    let tenant = Tenant {
        world: &world,
        server: outside.server,
        namespace: Namespace::create(world.client.clone(), NAMESPACE.into()).await,
        admin: Login::new(&outside.admin.username, &outside.admin.password),
    };
    tenant.put_admin_secret(&[]).await;
    tenant.put_config().await;
    let namespace = &tenant.namespace;
    populate(namespace).await;
    for (api_version, kind) in KINDS {
        for object in namespace.list(api_version, kind).await {
            objects.push(locate(&world, &object).ready().await);
        }
    }

    let mut secrets = namespace.list("v1", "Secret").await;
    // What a person wrote comes first, so that objects can run for a while without their state.
    secrets.sort_by_key(|secret| {
        let name = secret["metadata"]["name"].as_str().unwrap();
        (name.contains("-state-"), OUTPUTS.contains(&name))
    });
    let crds = world.shell("kubectl get crds -o json").await;
    let crds: Value = serde_json::from_str(&crds).unwrap();
    let crds = crds["items"].as_array().unwrap().clone();
    let mut outputs = Vec::new();
    for name in OUTPUTS {
        outputs.push(namespace.secret(name).values().await);
    }
    assert_eq!(outputs[1]["password"], outputs[2]["result"]);
    assert!(outputs[3].contains_key("token"));
    Backup {
        crds,
        objects,
        secrets,
        outputs,
    }
}

async fn populate(namespace: &Namespace) {
    let from = |to: &str,
                api_version: &str,
                kind: &str,
                name: &str,
                (field, what): (&str, &str)| {
        json!({"to": to, "resourceRef": {"apiVersion": api_version, "kind": kind, "name": name, field: what}})
    };
    let its_name = ("fieldPath", "status.externalName");
    namespace.put_secret("pin", &[("pin", MARKER)]).await;
    let manifests = [
        (
            RANDOM,
            "Password",
            "random",
            json!({"forProvider": {"length": 20}}),
        ),
        (
            API,
            "User",
            "generated",
            json!({"forProvider": {"name": "restored_generated"}}),
        ),
        (
            API,
            "User",
            "given",
            json!({
                "forProvider": {"name": "restored_given"},
                "valuesFrom": [from("password", RANDOM, "Password", "random", ("secretKey", "result"))],
            }),
        ),
        (
            API,
            "Database",
            "shop",
            json!({
                "forProvider": {"name": "restored_shop"},
                "valuesFrom": [from("owner", API, "User", "generated", its_name)],
            }),
        ),
        (
            API,
            "Grant",
            "create",
            json!({
                "forProvider": {"objectType": "database", "database": "restored_shop", "privileges": ["CREATE"]},
                "valuesFrom": [from("role", API, "User", "given", its_name)],
                "dependsOn": [{"kind": "Database", "name": "shop"}],
            }),
        ),
        (
            SANDBOX,
            "Ticket",
            "ticket",
            json!({
                "valuesFrom": [{"to": "password", "secretKeyRef": {"name": "pin", "key": "pin"}}],
            }),
        ),
        // `zone` is immutable, so a value that came back otherwise would plan a replacement.
        (
            SANDBOX,
            "Server",
            "server",
            json!({
                "valuesFrom": [from("zone", SANDBOX, "Ticket", "ticket", its_name)],
            }),
        ),
    ];
    for (api_version, kind, name, mut spec) in manifests {
        if OUTPUTS.contains(&name) {
            spec["writeConnectionSecretToRef"] = json!({"name": name});
        }
        namespace.apply(api_version, kind, name, spec).await;
    }
}

fn locate(world: &World, manifest: &Value) -> Object {
    let text = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str);
    let [api_version, kind, name] =
        ["/apiVersion", "/kind", "/metadata/name"].map(|field| text(field).unwrap());
    Object::named(
        &world.client,
        api_version,
        kind,
        text("/metadata/namespace"),
        name,
    )
}

impl Tool {
    async fn put(self, world: &World, mut manifest: Value) -> Object {
        manifest.as_object_mut().unwrap().remove("status");
        let metadata = manifest["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| match field.as_str() {
            "name" | "namespace" | "labels" | "annotations" => true,
            "finalizers" => self.keeps_finalizers,
            "ownerReferences" => self.keeps_owners,
            _ => false,
        });
        let object = locate(world, &manifest);
        if self.overwrites || object.get().await.is_null() {
            Object::apply(&world.client, &manifest).await;
        }
        object
    }
}

/// Lets the reconciler and the garbage collector do their worst with each part of the backup.
async fn restore(world: &World, crds: &[Value], order: Vec<Value>, tool: Tool) {
    for manifest in crds {
        tool.put(world, manifest.clone()).await;
    }
    let (mut objects, mut orphans) = (Vec::new(), Vec::new());
    for manifest in order {
        let has_owner = manifest["metadata"]["ownerReferences"].is_array();
        if manifest["kind"] != "Secret" {
            for orphan in orphans.drain(..) {
                Object::gone(&orphan).await;
            }
            objects.push(tool.put(world, manifest).await);
        } else if has_owner && tool.keeps_owners {
            orphans.push(tool.put(world, manifest).await);
        } else {
            tool.put(world, manifest).await;
        }
        come_to_rest(&objects).await;
    }
}

/// Waits until each has been reconciled, and two looks in a row find them all the same.
async fn come_to_rest(objects: &[Object]) {
    let mut earlier = None;
    eventually(async || {
        let now = futures::future::join_all(objects.iter().map(Object::get)).await;
        let unseen = now
            .iter()
            .find(|object| object["status"]["conditions"].is_null());
        ensure(unseen.is_none(), format_args!("no pass for {unseen:#?}"))?;
        ensure(
            earlier.replace(now.clone()) == Some(now),
            "objects keep changing",
        )
    })
    .await;
}
