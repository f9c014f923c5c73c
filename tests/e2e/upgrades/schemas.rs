//! What a new version of a provider does to its CRDs.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api,
    api::{WatchEvent, WatchParams},
};
use serde_json::{Value, json};

use super::{crd, has_size, pose_as_lacking, pose_as_smaller};
use crate::support::{Object, Sandbox, World, ensure, eventually, tests};

tests![
    kinds_and_fields_come_at_once_and_go_only_when_no_object_has_them,
    nothing_is_sent_for_a_spec_that_an_open_watch_has_pruned,
    no_field_is_late_initialized_that_the_crd_would_prune,
    a_new_api_version_keeps_the_objects_and_the_earlier_version,
    a_config_keeps_its_fields_and_its_objects_wait,
    a_field_that_a_config_has_just_gained_reaches_its_objects,
];

const REFUSED: &str = "Ready=False/ReconcileError";
const WAITS: &str = "Synced=False/ProviderUnavailable";

fn upgrade(sandbox: &Sandbox) {
    sandbox.process.kill();
    sandbox.tap.describe.restore();
    sandbox.tap.get_schema.restore();
    sandbox.process.start().unwrap();
}

fn downgrade(sandbox: &Sandbox) {
    sandbox.process.kill();
    pose_as_smaller(&sandbox.tap);
    sandbox.process.start().unwrap();
}

/// The API server and the webhook take a new schema a moment after it is written.
async fn apply_when_taken(world: &World, manifest: &Value) -> Object {
    eventually(async || Object::try_apply(&world.client, manifest).await).await
}

async fn kinds_and_fields_come_at_once_and_go_only_when_no_object_has_them(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["B*", "S*"]).await;
    let (api, namespace) = (sandbox.api_version(), &sandbox.namespace);
    pose_as_smaller(&sandbox.tap);
    let provider = sandbox.register(world, json!({})).await;
    assert_eq!(provider.ready().await["status"]["kinds"], json!(["Bucket"]));
    let plain = sandbox.apply("Bucket", "plain", json!({})).await;
    plain.ready().await;
    let with_size = json!({"forProvider": {"size": 5}});
    let sized = namespace.manifest(&api, "Bucket", "sized", with_size.clone());
    assert!(Object::try_apply(&world.client, &sized).await.is_err());

    upgrade(&sandbox);
    let sized = apply_when_taken(world, &sized).await;
    assert_eq!(sized.ready().await["status"]["atProvider"]["size"], 5);
    let server = sandbox.apply("Server", "s", json!({})).await;
    server.ready().await;
    let template = json!({"apiVersion": api, "kind": "Bucket", "spec": with_size});
    let spec =
        json!({"interval": "30d", "overlap": "1h", "template": template, "target": {"name": "t"}});
    let mut rotation = namespace.manifest("windlass.io/v1", "Rotation", "r", spec);
    rotation["metadata"]["annotations"] = json!({"windlass.io/paused": "true"});
    let rotation = Object::apply(&world.client, &rotation).await;

    downgrade(&sandbox);
    let why = provider.condition_saying(REFUSED, "is refused").await;
    let here = &namespace.name;
    for part in [
        format!("Bucket {here}/sized sets forProvider.size"),
        format!("Rotation {here}/r sets forProvider.size"),
        "Server: the provider no longer has this kind".into(),
        format!("Server {here}/s"),
    ] {
        assert!(why.contains(&part) && !why.contains("/plain"), "{why}");
    }
    server.condition(WAITS).await;
    sized.set(json!({"labels": {"a": "b"}})).await;
    sized
        .condition_saying(WAITS, "has no place for forProvider.size")
        .await;
    assert_eq!(sized.get().await["spec"]["forProvider"]["size"], 5);
    assert_eq!(sandbox.tap.update.count(), 0);
    plain.set(json!({"labels": {"a": "b"}})).await;
    plain.ready().await;
    assert_eq!(sandbox.tap.update.count(), 1);

    // Going back heals it all.
    upgrade(&sandbox);
    for object in [&provider, &server, &sized] {
        object.ready().await;
    }
    let tap = &sandbox.tap;
    let calls = || (tap.create.count(), tap.update.count(), tap.delete.count());
    assert_eq!(calls(), (3, 2, 0));

    // So does removing the field.
    server.delete().await;
    server.gone().await;
    downgrade(&sandbox);
    provider.condition_saying(REFUSED, "is refused").await;
    let buckets = crd(world, "buckets", &sandbox.group);
    let held = buckets.get().await;
    rotation.delete().await;
    sized.set(json!({"size": null})).await;
    buckets.until("smaller", |crd| !has_size(crd)).await;
    provider.ready().await;
    sized.ready().await;
    assert_eq!(sandbox.files("Bucket").len(), 2);
    assert!(
        crd(world, "servers", &sandbox.group)
            .get()
            .await
            .is_object()
    );

    assert_fence_refuses_size(world, &sandbox, next_spec(world, &held).await).await;
}

/// What a CRD's `spec` was changed to next.
async fn next_spec(world: &World, crd: &Value) -> Value {
    let text = |field: &str| crd["metadata"][field].as_str().unwrap();
    let only = WatchParams::default().fields(&format!("metadata.name={}", text("name")));
    let crds = Api::<CustomResourceDefinition>::all(world.client.clone());
    let events = crds.watch(&only, text("resourceVersion")).await;
    let mut events = events.unwrap().boxed();
    loop {
        if let WatchEvent::Modified(next) = events.try_next().await.unwrap().unwrap()
            && next.metadata.generation > crd["metadata"]["generation"].as_i64()
        {
            return json!(next.spec);
        }
    }
}

/// The fence stands only for a moment, so a copy of it is tried.
async fn assert_fence_refuses_size(world: &World, sandbox: &Sandbox, mut spec: Value) {
    let group = format!("fenced.{}", sandbox.group);
    spec["group"] = json!(group);
    let copy = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("buckets.{group}")},
        "spec": spec,
    });
    assert!(has_size(&copy));
    let copy = Object::apply(&world.client, &copy).await;
    let (api, namespace) = (format!("{group}/v1"), &sandbox.namespace);
    let other = json!({"forProvider": {"zone": "a"}});
    namespace.apply(&api, "Bucket", "b", other).await;
    let sized = namespace.manifest(&api, "Bucket", "b", json!({"forProvider": {"size": 1}}));
    let refusal = Object::try_apply(&world.client, &sized)
        .await
        .err()
        .unwrap();
    assert!(
        refusal.to_string().contains("spec.forProvider.size"),
        "{refusal}"
    );
    copy.delete().await;
}

/// The digest stays, so it is as if the reconciler had yet to hear of the new CRD.
async fn nothing_is_sent_for_a_spec_that_an_open_watch_has_pruned(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    let namespace = &sandbox.namespace;
    pose_as_smaller(&sandbox.tap);
    sandbox.register(world, json!({})).await.ready().await;
    namespace.skip_admission().await;
    let buckets = crd(world, "buckets", &sandbox.group);
    let mut versions = buckets.get().await["spec"]["versions"].take();
    let spec = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"]["forProvider"]["properties"]["size"] = json!({"type": "integer"});
    buckets.patch(json!({"spec": {"versions": versions}})).await;

    let spec = json!({"forProvider": {"size": 5}});
    let sized = namespace.manifest(&sandbox.api_version(), "Bucket", "b", spec);
    let sized = apply_when_taken(world, &sized).await;
    (sized.condition_saying("Stalled=True/InvalidSpec", "size")).await;
    assert_eq!(sandbox.tap.create.count(), 0);
}

async fn no_field_is_late_initialized_that_the_crd_would_prune(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    pose_as_smaller(&sandbox.tap);
    let provider = sandbox.register(world, json!({})).await;
    provider.ready().await;
    let late = json!({"managementPolicies": ["*"]});
    let late = sandbox.apply("Bucket", "late", late).await;
    late.ready().await;
    let zoned = json!({"forProvider": {"zone": "a"}});
    sandbox.apply("Bucket", "zoned", zoned).await.ready().await;

    // The next version gains `size` and lacks `zone`, so it is refused.
    sandbox.process.kill();
    // Both poses have the same digest, and only after an outage is a schema read again regardless.
    provider.condition("Ready=False/ProviderUnavailable").await;
    pose_as_lacking(&sandbox.tap, "zone");
    let file = sandbox.file("Bucket", &format!("{}.late", sandbox.namespace.name));
    std::fs::write(file, r#"{"size": 5}"#).unwrap();
    sandbox.process.start().unwrap();
    provider.condition_saying(REFUSED, "is refused").await;
    late.patch(json!({"spec": {"approval": "Destroy"}})).await;
    late.ready().await;
    assert_eq!(sandbox.tap.update.count(), 0);

    upgrade(&sandbox);
    let is_filled = |it: &Value| it["spec"]["forProvider"]["size"] == 5;
    late.until("late-initialized", is_filled).await;
}

async fn a_new_api_version_keeps_the_objects_and_the_earlier_version(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({"forProvider": {"size": 1}, "writeConnectionSecretToRef": {"name": "t"}});
    let old = sandbox.apply("Ticket", "t", spec).await;
    old.ready().await;
    let outputs = sandbox.namespace.secret("t").values().await;

    sandbox.process.kill();
    sandbox.tap.describe.rewrite(|_, described| {
        described.version = "v2".into();
        for kind in &mut described.kinds {
            kind.plural.push('x');
        }
    });
    sandbox.process.start().unwrap();
    let v2 = format!("{}/v2", sandbox.group);
    let new = sandbox.namespace.object(&v2, "Ticket", "t");
    new.until("served", Value::is_object).await;
    for (object, size) in [(&new, 2), (&old, 3)] {
        object.set(json!({"size": size})).await;
        object.ready().await;
        assert_eq!(sandbox.only("Ticket")["size"], size);
    }
    assert_eq!(sandbox.namespace.secret("t").values().await, outputs);
    assert!(crd(world, "ticketsx", &sandbox.group).get().await.is_null());
    new.delete().await;
    new.gone().await;
    assert_eq!(
        (sandbox.tap.create.count(), sandbox.files("Ticket").len()),
        (1, 0)
    );
}

/// With no fields, it takes none.
fn takes_config(sandbox: &Sandbox, fields: &[&str]) {
    let properties = fields.iter().map(|name| (*name, json!({"type": "string"})));
    let schema = json!({"type": "object", "properties": properties.collect::<Value>()});
    let text = if fields.is_empty() {
        String::new()
    } else {
        schema.to_string()
    };
    (sandbox.tap.describe)
        .rewrite(move |_, described| described.config_schema_json.clone_from(&text));
}

async fn a_field_that_a_config_has_just_gained_reaches_its_objects(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    takes_config(&sandbox, &["region"]);
    sandbox.register(world, json!({})).await.ready().await;
    let with = |fields: Value| {
        let spec = json!({"forProvider": fields});
        (sandbox.namespace).manifest(&sandbox.api_version(), "ProviderConfig", "default", spec)
    };
    Object::apply(&world.client, &with(json!({}))).await;
    sandbox.apply("Bucket", "b", json!({})).await.ready().await;

    takes_config(&sandbox, &["region", "site"]);
    sandbox.process.restart().await.unwrap();
    apply_when_taken(world, &with(json!({"site": "north"}))).await;
    eventually(async || {
        let mut asked = sandbox
            .tap
            .observe
            .requests()
            .into_iter()
            .filter_map(|it| it.resource);
        ensure(
            asked.any(|it| it.config_json.contains("north")),
            "no call has it",
        )
    })
    .await;
}

async fn a_config_keeps_its_fields_and_its_objects_wait(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    takes_config(&sandbox, &["region"]);
    let provider = sandbox.register(world, json!({})).await;
    provider.ready().await;
    // The real provider would refuse a config.
    sandbox.namespace.skip_admission().await;
    let spec = json!({"forProvider": {"region": "north"}});
    let config = sandbox.apply("ProviderConfig", "default", spec).await;

    takes_config(&sandbox, &["location"]);
    sandbox.process.restart().await.unwrap();
    let named = "/default sets forProvider.region";
    provider.condition_saying(REFUSED, named).await;
    let bucket = sandbox.apply("Bucket", "b", json!({})).await;
    let lacks = "has no place for forProvider.region";
    bucket.condition_saying(WAITS, lacks).await;
    config
        .condition_saying("Ready=False/ProviderUnavailable", lacks)
        .await;

    // With no config at all, it could act on another target.
    takes_config(&sandbox, &[]);
    sandbox.process.restart().await.unwrap();
    bucket.condition_saying(WAITS, "takes no config").await;
    assert_eq!(sandbox.tap.observe.count(), 0);
    config.delete().await;
    bucket.ready().await;
}
