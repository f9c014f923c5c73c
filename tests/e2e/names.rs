//! Kinds whose names would clash with those that the API server derives for another.

use serde_json::json;
use windlass_proto::v1::{GetSchemaResponse, KindSummary};

use crate::support::{Object, Sandbox, World, ensure, eventually, tests};

tests![
    kinds_whose_names_clash_are_all_served,
    an_upgrade_may_add_a_kind_that_clashes_with_an_old_one,
    an_upgrade_may_add_a_kind_that_an_old_one_clashes_with,
];

/// The second is the first's list kind, and the third in lower case is its plural.
static KINDS: [(&str, &str); 3] = [
    ("Bucket", "buckets"),
    ("BucketList", "bucketlists"),
    ("Buckets", "bucketses"),
];

async fn kinds_whose_names_clash_are_all_served(world: &World) {
    upgrade_from(world, &KINDS).await;
}

async fn an_upgrade_may_add_a_kind_that_clashes_with_an_old_one(world: &World) {
    upgrade_from(world, &KINDS[..1]).await;
}

async fn an_upgrade_may_add_a_kind_that_an_old_one_clashes_with(world: &World) {
    upgrade_from(world, &KINDS[1..]).await;
}

fn describe(sandbox: &Sandbox, kinds: &'static [(&str, &str)]) {
    sandbox.tap.describe.rewrite(move |_, described| {
        let summary = |&(kind, plural): &(&str, &str)| KindSummary {
            kind: kind.into(),
            plural: plural.into(),
            schema_digest: "1".into(),
        };
        described.kinds = kinds.iter().map(summary).collect();
    });
}

async fn upgrade_from(world: &World, first: &'static [(&str, &str)]) {
    let sandbox = Sandbox::unregistered(world, &["*"]).await;
    let schema = |_: &_| Some(Ok(GetSchemaResponse::default()));
    sandbox.tap.get_schema.replace(schema);
    describe(&sandbox, first);
    let provider = sandbox.register(world, json!({})).await;
    provider.ready().await;
    let mut objects = Vec::new();
    for (kind, _) in first {
        objects.push(paused(world, &sandbox, kind, "old").await);
    }

    describe(&sandbox, &KINDS);
    sandbox.process.kill();
    sandbox.process.start().unwrap();
    let all = json!(KINDS.map(|(kind, _)| kind));
    provider
        .until("serving all", |provider| provider["status"]["kinds"] == all)
        .await;

    for (kind, plural) in KINDS {
        let (api, name) = (
            "apiextensions.k8s.io/v1",
            format!("{plural}.{}", sandbox.group),
        );
        let crd = Object::named(&world.client, api, "CustomResourceDefinition", None, &name);
        let is_accepted =
            |crd: &serde_json::Value| crd["status"]["acceptedNames"] == crd["spec"]["names"];
        crd.until("accepted", is_accepted).await;

        objects.push(paused(world, &sandbox, kind, "new").await);
        let list = format!(
            "kubectl -n {} get {name} -o jsonpath='{{.items[0].kind}}' || true",
            sandbox.namespace.name
        );
        eventually(async || {
            let listed = world.shell(&list).await;
            ensure(listed == kind, listed)
        })
        .await;
    }

    // Namesakes of all kinds exist, and each one's message must lead to itself.
    for object in objects {
        let message = object.condition("Synced=False/ReconcilePaused").await;
        world.shell(message.rsplit_once("run: ").unwrap().1).await;
        let annotations = &object.get().await["metadata"]["annotations"];
        assert!(annotations["windlass.io/paused"].is_null(), "{message}");
    }
}

/// A new object, once the reconciler's watch has seen it.
async fn paused(world: &World, sandbox: &Sandbox, kind: &str, name: &str) -> Object {
    let api = sandbox.api_version();
    let mut manifest = sandbox.namespace.manifest(&api, kind, name, json!({}));
    manifest["metadata"]["annotations"] = json!({"windlass.io/paused": "true"});
    let object = Object::apply(&world.client, &manifest).await;
    object.condition("Synced=False/ReconcilePaused").await;
    object
}
