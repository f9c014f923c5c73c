//! Bad manifests, few rights, and a reconciler or provider that does not answer.

use std::fs;

use serde_json::{Value, json};

use super::{
    bucket, documents, folder, manifest, plan, previews, ready, run, run_as, sandbox_of, source,
};
use crate::support::{MARKER, Object, World, ensure, eventually, tests};

tests![
    an_invalid_manifest_is_refused_with_its_file_and_line,
    the_documented_rights_are_enough,
    a_slow_provider_times_out_alone,
    a_preview_that_is_left_behind_is_answered_and_removed;
    alone: a_stopped_reconciler_gives_a_clear_timeout,
];

async fn an_invalid_manifest_is_refused_with_its_file_and_line(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket"]).await;
    let (version, ns) = (sandbox.api_version(), &sandbox.namespace.name);
    let applied = bucket(&sandbox, "client", json!({"size": 1}));
    world
        .shell(&format!("echo '{applied}' | kubectl apply -f -"))
        .await;
    let file = world.scratch().join("buckets.yaml");
    for (name, field) in [
        ("new", "sise"),
        ("client", "sise"),
        ("new", "password"),
        ("client", "password"),
    ] {
        let text = format!(
            "apiVersion: {version}\nkind: Bucket\nmetadata: {{name: {name}}}\nspec:\n  forProvider:\n    {field}: {MARKER}\n"
        );
        fs::write(&file, text).unwrap();
        let run = run(world, "", &["-f", file.to_str().unwrap(), "-n", ns]).await;
        run.says(1, &[&format!("buckets.yaml:6: spec.forProvider.{field}: ")]);
        assert!(run.out.is_empty() && !run.err.contains(MARKER), "{run:?}");
    }
}

async fn the_documented_rights_are_enough(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket"]).await;
    let (group, ns) = (&sandbox.group, &sandbox.namespace.name);
    let secret = source(ns, "Secret", "pw", "pw", MARKER);
    Object::apply(&world.client, &secret).await;
    let from = json!([{"to": "password", "secretKeyRef": {"name": "pw", "key": "pw"}}]);
    let reader = manifest(&sandbox, "Bucket", "b", json!({"valuesFrom": from}));
    ready(world, &reader).await;
    for (role, verbs, resource) in [
        (
            "previews",
            "create,get,delete",
            "previews.windlass.io".to_owned(),
        ),
        ("buckets", "get,patch,create", format!("buckets.{group}")),
    ] {
        let create = format!("kubectl -n {ns} create");
        let grant = format!(
            "{create} role {role} --verb={verbs} --resource={resource} && \
             {create} rolebinding {role} --role={role} --user=ci"
        );
        world.shell(&grant).await;
    }
    let view = world
        .shell("kubectl config view --minify --flatten -o json")
        .await;
    let mut config: Value = serde_json::from_str(&view).unwrap();
    config["users"][0]["user"]["as"] = json!("ci");
    let kubeconfig = world.scratch().join("kubeconfig");
    fs::write(&kubeconfig, config.to_string()).unwrap();

    let input = documents(&[secret, reader]);
    // The API server learns of a new role through a cache.
    let run = eventually(async || {
        let run = run_as(&kubeconfig, &input, &["-f", "-"]).await;
        ensure(run.code != 1, format_args!("{run:?}")).map(|()| run)
    })
    .await;
    run.says(
        0,
        &[
            "/pw could not be compared",
            "note: the live Secret",
            "No changes",
        ],
    );
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}});
    let crd = sandbox.namespace.cluster_object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("buckets.{group}"),
    );
    for container in [namespace, crd.get().await] {
        let base = folder(world, &[container]);
        let args = [
            "-f",
            "-",
            "--fail-on-destroy",
            "--base",
            base.to_str().unwrap(),
        ];
        run_as(&kubeconfig, "", &args)
            .await
            .says(3, &["is DELETED"]);
        super::run(world, "", &args).await.says(3, &["is DELETED"]);
    }
    let new = documents(&[bucket(&sandbox, "new", json!({}))]);
    run_as(&kubeconfig, &new, &["-f", "-"])
        .await
        .says(2, &["/new: create"]);
    assert!(previews(&sandbox).await.is_empty());
}

async fn a_slow_provider_times_out_alone(world: &World) {
    let (slow, quick) = tokio::join!(
        sandbox_of(world, &["Bucket"]),
        sandbox_of(world, &["Bucket"])
    );
    slow.tap.observe.hold();
    let manifests = [
        bucket(&slow, "slow", json!({})),
        bucket(&quick, "quick", json!({})),
    ];
    let edit_provider = async {
        slow.tap.observe.reaches(1).await;
        let provider = slow
            .register(world, json!({"protectedKinds": ["Bucket"]}))
            .await;
        provider.ready().await;
    };
    let (run, ()) = tokio::join!(plan(world, &manifests, &["--timeout=30s"]), edit_provider);
    run.says(1, &["/slow: Timeout", "/quick: create"]);
    assert!(previews(&slow).await.is_empty());
    slow.tap.observe.restore();
}

async fn a_preview_that_is_left_behind_is_answered_and_removed(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket"]).await;
    let preview = |name, group: &str, kind: &str, object: &str| {
        let spec = json!({"group": group, "kind": kind, "name": object, "object": {"spec": {}}});
        sandbox
            .namespace
            .manifest("windlass.io/v1", "Preview", name, spec)
    };
    let odd_name = preview("odd", &sandbox.group, "Bucket", "a/b");
    assert!(Object::try_apply(&world.client, &odd_name).await.is_err());

    let unmanaged = preview("p", "windlass.io", "Provider", &sandbox.group);
    let unmanaged = Object::apply(&world.client, &unmanaged).await;
    let is_refused = |it: &Value| it["status"]["answer"]["problem"]["reason"] == "InvalidSpec";
    unmanaged.until("refused", is_refused).await;
    unmanaged
        .patch(json!({"spec": {"lifetimeSeconds": 3}}))
        .await;
    unmanaged.gone().await;
}

async fn a_stopped_reconciler_gives_a_clear_timeout(world: &World) {
    let sandbox = sandbox_of(world, &["Bucket"]).await;
    world.reconciler.stop().await;
    let run = plan(
        world,
        &[bucket(&sandbox, "b", json!({}))],
        &["--timeout=10s"],
    )
    .await;
    let left = previews(&sandbox).await;
    world.reconciler.start().unwrap();
    run.says(
        1,
        &["the reconciler did not answer in 10s", "`windlass run`"],
    );
    assert!(left.is_empty());
}
