//! Secrets, and what rests on other objects of the same manifests.

use std::slice;

use serde_json::{Value, json};

use super::{bucket, manifest, plan, previews, ready, sandbox_of, source};
use crate::support::{MARKER, Object, World, ensure, eventually, tests};

tests![
    secrets_are_masked_and_never_put_in_a_preview,
    what_waits_for_the_same_manifests_is_known_after_them,
    a_changed_config_puts_its_users_in_doubt,
    an_edit_that_changes_only_an_export_is_a_change,
    a_new_namespace_or_provider_is_waited_for,
];

async fn secrets_are_masked_and_never_put_in_a_preview(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket"]).await;
    let secret = |value: &str| source(&sandbox.namespace.name, "Secret", "pw", "pw", value);
    Object::apply(&world.client, &secret(MARKER)).await;
    ready(world, &bucket(&sandbox, "b", json!({"labels": {"a": "1"}}))).await;
    let from = ["password", "labels.a"]
        .map(|to| json!({"to": to, "secretKeyRef": {"name": "pw", "key": "pw"}}));
    let wanted = manifest(&sandbox, "Bucket", "b", json!({"valuesFrom": from}));

    let masked = plan(world, &[secret(MARKER), wanted.clone()], &[]).await;
    masked.says(2, &["password: (secret)", "labels.a: (secret)"]);
    assert!(!masked.out.contains("known after"), "{masked:?}");

    let manifests = [secret(&format!("new-{MARKER}")), wanted];
    sandbox.tap.observe.hold();
    let peek = async {
        let seen = eventually(async || {
            let seen = previews(&sandbox).await;
            ensure(!seen.is_empty(), "no Preview").map(|()| seen)
        })
        .await;
        sandbox.tap.observe.restore();
        seen
    };
    let (changed, seen) = tokio::join!(plan(world, &manifests, &["-o", "json"]), peek);
    assert_eq!(changed.object("b")["knownAfter"][0]["kind"], "Secret");
    assert_eq!(changed.json()["others"][0]["action"], "Update");
    assert!(!format!("{masked:?}{changed:?}{seen:?}").contains(MARKER));
}

async fn what_waits_for_the_same_manifests_is_known_after_them(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket", "Ticket"]).await;
    let ns = &sandbox.namespace.name;
    let reader = |name, to: &str, mut from: Value| {
        from["to"] = json!(to);
        manifest(&sandbox, "Bucket", name, json!({"valuesFrom": [from]}))
    };
    let setting = |name, key| {
        reader(
            name,
            "size",
            json!({"configMapKeyRef": {"name": "settings", "key": key}}),
        )
    };
    let secret = |name, secret| {
        reader(
            name,
            "password",
            json!({"secretKeyRef": {"name": secret, "key": "token"}}),
        )
    };
    let id_of = |name, other| {
        reader(
            name,
            "labels.id",
            json!({"resourceRef": {"kind": "Bucket", "name": other, "fieldPath": "status.atProvider.id"}}),
        )
    };
    sandbox
        .namespace
        .put_config_map("settings", &[("a", "1"), ("b", "1")])
        .await;
    let live = [
        setting("moved", "a"),
        setting("steady", "b"),
        id_of("downstream", "moved"),
    ];
    for manifest in &live {
        ready(world, manifest).await;
    }

    let mut settings = source(ns, "ConfigMap", "settings", "a", "2");
    settings["data"]["b"] = json!("1");
    let new = [
        settings,
        source(ns, "Secret", "fresh", "token", MARKER),
        secret("fresh-reader", "fresh"),
        manifest(
            &sandbox,
            "Ticket",
            "t",
            json!({"writeConnectionSecretToRef": {"name": "out"}}),
        ),
        secret("output-reader", "out"),
        id_of("referrer", "follower"),
        manifest(
            &sandbox,
            "Bucket",
            "follower",
            json!({"dependsOn": [{"kind": "Ticket", "name": "t"}]}),
        ),
    ];
    let all = [&live[..], &new].concat();
    let run = plan(world, &all, &["-o", "json"]).await;
    for (name, after) in [
        ("moved", "settings"),
        ("downstream", "moved"),
        ("fresh-reader", "fresh"),
        ("output-reader", "t"),
        ("referrer", "follower"),
    ] {
        let object = run.object(name);
        let found = (
            &object["action"],
            &object["knownAfter"][0]["name"],
            &object["problem"],
        );
        assert_eq!(
            found,
            (&json!("Unknown"), &json!(after), &Value::Null),
            "{object:#}"
        );
    }
    assert_eq!(run.object("steady")["action"], "None");
    let follower = run.object("follower");
    assert_eq!(follower["action"], "Create", "{follower:#}");
    assert!(follower["notes"].to_string().contains("dependsOn[0]"));
    assert_eq!(run.code, 2);

    let with_typo = [&all[..], &[secret("typo", "frehs")]].concat();
    plan(world, &with_typo, &[]).await.says(
        1,
        &[
            &format!("known after applying Secret {ns}/fresh"),
            &format!("ConfigMap {ns}/settings changes"),
            "/typo: WaitingForInput",
        ],
    );
}

async fn a_changed_config_puts_its_users_in_doubt(world: &World) {
    world.postgresql().await;
    eventually(async || {
        let listed = world
            .client
            .list_api_group_resources("postgresql.windlass.io/v1")
            .await;
        let kinds = listed.map_err(|error| error.to_string())?.resources;
        let has = |kind| kinds.iter().any(|one| one.kind == kind);
        ensure(has("Database") && has("ProviderConfig"), "not in discovery")
    })
    .await;
    let namespace = world.namespace().await;
    let object =
        |kind, name, spec| namespace.manifest("postgresql.windlass.io/v1", kind, name, spec);
    let spec = json!({
        "forProvider": {"host": "127.0.0.1", "username": "admin"},
        "valuesFrom": [{"to": "password", "secretKeyRef": {"name": "admin", "key": "pw"}}],
    });
    let config = object("ProviderConfig", "default", spec);
    let database = object("Database", "orders", json!({}));
    plan(world, slice::from_ref(&database), &[])
        .await
        .says(1, &["WaitingForInput"]);

    let after = |kind, name| format!("known after applying {kind} {}/{name}", namespace.name);
    let with_config = plan(world, &[config.clone(), database.clone()], &[]).await;
    with_config.says(2, &[&after("ProviderConfig", "default")]);

    Object::apply(&world.client, &config).await;
    let secret = source(&namespace.name, "Secret", "admin", "pw", MARKER);
    plan(world, &[secret, database], &[])
        .await
        .says(2, &[&after("Secret", "admin")]);
}

async fn a_new_namespace_or_provider_is_waited_for(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket"]).await;
    let name = world.unique("unborn-");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let mut inside = bucket(&sandbox, "b", json!({"size": 1}));
    inside["metadata"]["namespace"] = json!(name);
    plan(world, &[inside.clone()], &[])
        .await
        .says(1, &["metadata.namespace", "does not exist"]);
    let run = plan(world, &[namespace.clone(), inside.clone()], &[]).await;
    run.says(2, &[&format!("known after applying Namespace {name}")]);
    inside["spec"]["forProvider"]["size"] = json!("big");
    plan(world, &[namespace, inside], &[])
        .await
        .says(1, &["spec.forProvider.size"]);

    let group = format!("{name}.test.windlass.io");
    let spec = json!({"group": group, "endpoint": "unix:///nowhere", "kinds": ["*"]});
    let provider = json!({"apiVersion": "windlass.io/v1", "kind": "Provider", "metadata": {"name": name}, "spec": spec});
    let unserved = (sandbox.namespace).manifest(&format!("{group}/v1"), "Bucket", "b", json!({}));
    plan(world, slice::from_ref(&unserved), &[])
        .await
        .says(1, &["-:1: kind: the cluster has no Bucket"]);
    let run = plan(world, &[provider, unserved], &[]).await;
    run.says(2, &[&format!("known after applying Provider {name}")]);
}

async fn an_edit_that_changes_only_an_export_is_a_change(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket"]).await;
    let ns = &sandbox.namespace.name;
    let spec = json!({
        "valuesFrom": [{"as": "word", "expression": "'one'"}],
        "exports": [{"secret": "out", "key": "k", "expression": "word"}],
    });
    let mut writer = manifest(&sandbox, "Bucket", "writer", spec);
    let from = json!([{"to": "password", "secretKeyRef": {"name": "out", "key": "k"}}]);
    let reader = manifest(&sandbox, "Bucket", "reader", json!({"valuesFrom": from}));
    ready(world, &writer).await;
    ready(world, &reader).await;
    plan(world, &[writer.clone(), reader.clone()], &[])
        .await
        .says(0, &["No changes"]);

    let after = format!("known after applying Bucket {ns}/writer");
    writer["spec"]["valuesFrom"][0]["expression"] = json!("'two'");
    let run = plan(world, &[writer.clone(), reader.clone()], &[]).await;
    run.says(2, &[&format!("Secret {ns}/out changes"), &after]);
    writer["spec"]["exports"] = json!([]);
    let run = plan(world, &[writer, reader], &[]).await;
    run.says(2, &[&format!("Secret {ns}/out is deleted"), &after]);
}
