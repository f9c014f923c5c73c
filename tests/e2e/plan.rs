//! `windlass plan`, against the real reconciler.

use std::{fs, path::PathBuf, process::Stdio, slice};

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::{MARKER, Object, Sandbox, World, ensure, eventually, tests, windlass};

tests![
    a_plan_shows_each_action_and_changes_nothing,
    the_printed_id_approves_the_real_replacement,
    the_printed_id_approves_the_real_create_and_delete,
    a_field_that_leaves_the_manifest_is_removed_whoever_applied_it,
    a_base_shows_deletions_and_orphans,
    an_existing_resource_is_a_problem_unless_it_is_adopted,
    secrets_are_masked_and_never_put_in_a_preview,
    what_waits_for_the_same_manifests_is_known_after_them,
    a_changed_config_puts_its_users_in_doubt,
    a_new_namespace_or_provider_is_waited_for,
    observe_only_mode_does_not_hide_the_action,
    an_invalid_manifest_is_refused_with_its_file_and_line,
    a_slow_provider_times_out_alone,
    a_preview_that_is_left_behind_is_answered_and_removed;
    alone: a_stopped_reconciler_gives_a_clear_timeout,
];

const APPROVED: &str = "windlass.io/approved-plan";
const AWAITING: &str = "Stalled=True/AwaitingApproval";

#[derive(Debug)]
struct Run {
    code: i32,
    out: String,
    err: String,
}

impl Run {
    #[track_caller]
    fn says(&self, code: i32, texts: &[&str]) {
        let all = format!("{}{}", self.out, self.err);
        assert_eq!(self.code, code, "{all}");
        for text in texts {
            assert!(all.contains(text), "no {text:?} in:\n{all}");
        }
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    /// The JSON entry of the object with this name.
    #[track_caller]
    fn object(&self, name: &str) -> Value {
        let plan = self.json();
        let mut objects = plan["objects"].as_array().unwrap().iter();
        let found = objects.find(|object| object["name"] == name);
        found.unwrap_or_else(|| panic!("{plan:#}")).clone()
    }
}

async fn run(world: &World, input: &str, args: &[&str]) -> Run {
    let mut command = tokio::process::Command::from(windlass());
    command.arg("plan").args(args);
    command.env("KUBECONFIG", world.control_plane.kubeconfig());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).await.unwrap();
    drop(stdin);
    let output = child.wait_with_output().await.unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

fn documents(manifests: &[Value]) -> String {
    let documents: Vec<_> = manifests.iter().map(Value::to_string).collect();
    documents.join("\n---\n")
}

/// Plans manifests from standard input.
async fn plan(world: &World, manifests: &[Value], args: &[&str]) -> Run {
    run(world, &documents(manifests), &[&["-f", "-"], args].concat()).await
}

fn folder(world: &World, manifests: &[Value]) -> PathBuf {
    let dir = world.scratch();
    fs::write(dir.join("all.yaml"), documents(manifests)).unwrap();
    dir
}

fn manifest(sandbox: &Sandbox, kind: &str, name: &str, spec: Value) -> Value {
    (sandbox.namespace).manifest(&sandbox.api_version(), kind, name, spec)
}

fn bucket(sandbox: &Sandbox, name: &str, fields: Value) -> Value {
    let spec = Value::from_iter([("forProvider", fields)]);
    manifest(sandbox, "Bucket", name, spec)
}

fn source(namespace: &str, kind: &str, name: &str, key: &str, value: &str) -> Value {
    let section = if kind == "Secret" {
        "stringData"
    } else {
        "data"
    };
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, section: {key: value}})
}

async fn ready(world: &World, manifest: &Value) -> Object {
    let object = Object::apply(&world.client, manifest).await;
    object.ready().await;
    object
}

async fn previews(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.namespace.list("windlass.io/v1", "Preview").await
}

async fn a_plan_shows_each_action_and_changes_nothing(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket", "Ticket"]).await;
    let ns = &sandbox.namespace.name;
    let ticket = |zone| {
        manifest(
            &sandbox,
            "Ticket",
            "t",
            json!({"forProvider": {"zone": zone}}),
        )
    };
    let same = bucket(&sandbox, "same", json!({"size": 1}));
    let grown = ready(world, &bucket(&sandbox, "grown", json!({"size": 1}))).await;
    let live = [
        grown,
        ready(world, &same).await,
        ready(world, &ticket("a")).await,
    ];
    let world_now = async || {
        let files = [sandbox.files("Bucket"), sandbox.files("Ticket")].concat();
        let files: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
        let objects = futures::future::join_all(live.iter().map(Object::get)).await;
        let mut writes = world.writes(&sandbox.namespace);
        writes.retain(|write| write != "patch previews/status");
        let tap = &sandbox.tap;
        let calls = [tap.create.count(), tap.update.count(), tap.delete.count()];
        (files, objects, writes, calls)
    };

    let unchanged = plan(world, &[same.clone(), ticket("a")], &[]).await;
    assert_eq!(
        (unchanged.code, &*unchanged.out),
        (0, "No changes: 2 unchanged.\n"),
        "{unchanged:?}"
    );
    let before = world_now().await;

    let mut new = bucket(&sandbox, "new", json!({"size": 3}));
    new["metadata"] = json!({"name": "new"});
    let all = [
        new,
        bucket(&sandbox, "grown", json!({"size": 2})),
        same,
        ticket("b"),
    ];
    let machine = plan(world, &all, &["-n", ns, "-o", "json"]).await;
    assert_eq!(
        machine.object("grown"),
        json!({
            "group": sandbox.group, "kind": "Bucket", "namespace": ns, "name": "grown",
            "file": "-", "line": 3, "action": "Update", "adopts": false,
            "changes": [{"path": "size", "before": 1, "after": 2}],
            "approval": "None", "planId": null, "knownAfter": [], "problem": null, "notes": [],
        })
    );
    assert_eq!(
        machine.json()["summary"],
        json!({
            "create": 1, "update": 1, "replace": 1, "delete": 0, "adopt": 0, "orphan": 0, "unknown": 0,
            "unchanged": 1, "problems": 0, "awaitingApproval": 1, "changes": true, "destroys": true,
        })
    );
    assert_eq!(machine.code, 2);

    let (id, dir) = (&machine.object("t")["planId"], folder(world, &all));
    let args = ["-f", dir.to_str().unwrap(), "-n", ns, "--fail-on-destroy"];
    let text = run(world, "", &args).await;
    let expected = format!(
        "+ Bucket {ns}/new: create
    size: 3

~ Bucket {ns}/grown: update
    size: 1 -> 2

-/+ Ticket {ns}/t: DELETE with its data, and create anew
    zone: \"a\" -> \"b\"  (forces replacement)
    note: zone cannot change in place
    waits for approval; annotate it with {APPROVED}: {id}

Plan: 1 to create, 1 to update, 1 to replace, 1 unchanged. 1 will wait for approval.
"
    );
    assert_eq!((text.code, text.out), (3, expected));
    assert_eq!(world_now().await, before);
    assert!(previews(&sandbox).await.is_empty());
    run(world, "", &["--no-such-flag"])
        .await
        .says(1, &["--no-such-flag"]);
}

async fn the_printed_id_approves_the_real_replacement(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    sandbox.namespace.put_secret("pw", &[("pw", MARKER)]).await;
    let spec = json!({"forProvider": {"zone": "a"}});
    let mut wanted = manifest(&sandbox, "Ticket", "t", spec);
    let ticket = ready(world, &wanted).await;
    let first = sandbox.only_file("Ticket");

    wanted["spec"] = json!({
        "forProvider": {"zone": "b", "size": 2},
        "valuesFrom": [{"to": "password", "secretKeyRef": {"name": "pw", "key": "pw"}}],
    });
    let planned = plan(world, &[wanted.clone()], &["-o", "json"])
        .await
        .object("t");
    Object::apply(&world.client, &wanted).await;
    ticket.condition(AWAITING).await;
    assert_eq!(
        ticket.get().await["status"]["plan"],
        json!({"id": planned["planId"], "action": "Replace", "changes": planned["changes"]})
    );

    wanted["metadata"]["annotations"] = json!({APPROVED: planned["planId"]});
    let approved = plan(world, &[wanted.clone()], &["-o", "json"])
        .await
        .object("t");
    assert_eq!(
        (&approved["action"], &approved["approval"]),
        (&json!("Replace"), &json!("Given"))
    );
    assert_eq!(sandbox.only_file("Ticket"), first);
    Object::apply(&world.client, &wanted).await;
    ticket.ready().await;
    assert_ne!(sandbox.only_file("Ticket"), first);
    plan(world, &[wanted], &[]).await.says(0, &["No changes"]);
}

async fn the_printed_id_approves_the_real_create_and_delete(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let spec =
        json!({"forProvider": {"size": 1}, "initProvider": {"zone": "a"}, "approval": "Always"});
    let mut wanted = manifest(&sandbox, "Server", "s", spec);
    let create = plan(world, &[wanted.clone()], &["-o", "json"])
        .await
        .object("s");
    assert_eq!(create["action"], "Create");
    wanted["metadata"]["annotations"] = json!({APPROVED: create["planId"]});
    let server = ready(world, &wanted).await;

    let base = folder(world, &[wanted]);
    let delete = plan(
        world,
        &[],
        &["-o", "json", "--base", base.to_str().unwrap()],
    )
    .await;
    let delete = delete.object("s");
    assert_eq!(
        (&delete["action"], &delete["approval"]),
        (&json!("Delete"), &json!("Required"))
    );
    server
        .annotate("approved-plan", delete["planId"].as_str())
        .await;
    server.delete().await;
    server.gone().await;
    assert!(sandbox.files("Server").is_empty());
}

async fn a_field_that_leaves_the_manifest_is_removed_whoever_applied_it(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let labelled = |name, labels| bucket(&sandbox, name, json!({"labels": labels}));
    let tools = [
        ("client", "apply"),
        ("server", "apply --server-side --field-manager=gitops"),
        ("created", "create"),
    ];
    let before = tools.map(|(name, _)| labelled(name, json!({"a": "1", "b": "2"})));
    for ((name, verb), manifest) in tools.iter().zip(&before) {
        world
            .shell(&format!("echo '{manifest}' | kubectl {verb} -f -"))
            .await;
        let object = sandbox
            .namespace
            .object(&sandbox.api_version(), "Bucket", name);
        object.set(json!({"size": 7})).await;
        object.ready().await;
    }

    let after = tools.map(|(name, _)| labelled(name, json!({"a": "1"})));
    let base = folder(world, &before);
    let without_base = plan(world, &after, &["-o", "json"]).await;
    let with_base = plan(
        world,
        &after,
        &["-o", "json", "--base", base.to_str().unwrap()],
    )
    .await;
    for planned in [
        without_base.object("client"),
        without_base.object("server"),
        with_base.object("created"),
    ] {
        assert_eq!(
            planned["changes"],
            json!([{"path": "labels.b", "before": "2"}]),
            "{planned:#}"
        );
        assert!(
            planned["notes"].to_string().contains("lacks [size]"),
            "{planned:#}"
        );
    }
    assert_eq!(without_base.object("created")["action"], "None");
}

async fn a_base_shows_deletions_and_orphans(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let ns = &sandbox.namespace.name;
    let [kept, dropped, unborn] =
        ["kept", "dropped", "unborn"].map(|name| bucket(&sandbox, name, json!({})));
    let spec = json!({"managementPolicies": ["Observe", "Create"], "dependsOn": [{"kind": "Bucket", "name": "dropped"}]});
    let left = manifest(&sandbox, "Bucket", "left", spec);
    for manifest in [&kept, &dropped, &left] {
        ready(world, manifest).await;
    }
    let itself = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}});
    let base = folder(world, &[kept.clone(), dropped, unborn, left, itself]);

    let run = plan(world, &[kept], &["--base", base.to_str().unwrap()]).await;
    run.says(
        2,
        &[
            &format!("- Bucket {ns}/dropped: DELETE with its data\n    note: as things stand"),
            &format!("-> Bucket {ns}/left: leave the resource"),
            &format!("Namespace {ns} is DELETED, with every object in it"),
            "Plan: 1 to delete, 1 to orphan, 1 unchanged.",
        ],
    );
    assert_eq!(sandbox.files("Bucket").len(), 3);
}

async fn an_existing_resource_is_a_problem_unless_it_is_adopted(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let mut wanted = bucket(&sandbox, "b", json!({"size": 1}));
    ready(world, &wanted).await.destroy().await;

    plan(world, &[wanted.clone()], &[])
        .await
        .says(1, &["/b: AlreadyExists (-:1)", "adoptionPolicy"]);
    wanted["spec"]["adoptionPolicy"] = json!("Adopt");
    plan(world, &[wanted.clone()], &[])
        .await
        .says(2, &["/b: adopt"]);
    wanted["spec"]["forProvider"]["size"] = json!(2);
    plan(world, &[wanted], &[])
        .await
        .says(2, &["/b: adopt, then update", "size: 1 -> 2"]);

    // The previews have left no claim on it.
    let name = format!("{}.b", sandbox.namespace.name);
    let other = json!({"externalName": name, "adoptionPolicy": "Adopt"});
    sandbox.apply("Bucket", "other", other).await.ready().await;
}

async fn secrets_are_masked_and_never_put_in_a_preview(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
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
    let sandbox = Sandbox::start(world, &["Bucket", "Ticket"]).await;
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
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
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

async fn observe_only_mode_does_not_hide_the_action(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    sandbox
        .register(world, json!({"observeOnly": true}))
        .await
        .ready()
        .await;
    let mut wanted = bucket(&sandbox, "b", json!({}));
    plan(world, &[wanted.clone()], &[])
        .await
        .says(2, &["/b: create", "observe-only mode is on"]);

    let observed = sandbox.tap.observe.count();
    wanted["metadata"]["annotations"] = json!({"windlass.io/paused": "true"});
    plan(world, &[wanted], &[])
        .await
        .says(2, &["/b: not known yet", "it is paused"]);
    assert_eq!(sandbox.tap.observe.count(), observed);
}

async fn an_invalid_manifest_is_refused_with_its_file_and_line(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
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

async fn a_slow_provider_times_out_alone(world: &World) {
    let (slow, quick) = tokio::join!(
        Sandbox::start(world, &["Bucket"]),
        Sandbox::start(world, &["Bucket"])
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
    let (run, ()) = tokio::join!(plan(world, &manifests, &["--timeout=15s"]), edit_provider);
    run.says(1, &["/slow: Timeout", "/quick: create"]);
    assert!(previews(&slow).await.is_empty());
    slow.tap.observe.restore();
}

async fn a_preview_that_is_left_behind_is_answered_and_removed(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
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
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    world.reconciler.stop().await;
    let run = plan(
        world,
        &[bucket(&sandbox, "b", json!({}))],
        &["--timeout=5s"],
    )
    .await;
    let left = previews(&sandbox).await;
    world.reconciler.start().unwrap();
    run.says(
        1,
        &["the reconciler did not answer in 5s", "`windlass run`"],
    );
    assert!(left.is_empty());
}
