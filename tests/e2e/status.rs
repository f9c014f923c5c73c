//! `windlass status` and `windlass approve`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::support::{MARKER, Object, Sandbox, World, ensure, eventually, tests, windlass};

tests![
    the_root_cause_leads_and_a_watch_follows_it_to_ready,
    a_plan_is_shown_and_only_that_plan_is_approved,
    cycles_and_held_deletions_are_explained,
    a_user_with_few_rights_sees_what_they_may,
];

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn command(kubeconfig: &Path, sandbox: &Sandbox, line: &str) -> std::process::Command {
    let mut command = windlass();
    command
        .args(line.split_whitespace())
        .env("KUBECONFIG", kubeconfig);
    if !line.contains(" -n ") && !line.ends_with(" -A") {
        command.args(["-n", &sandbox.namespace.name]);
    }
    command
}

/// Whether it succeeded, and all that it printed.
async fn run_as(kubeconfig: &Path, sandbox: &Sandbox, line: &str) -> (bool, String) {
    let mut command = tokio::process::Command::from(command(kubeconfig, sandbox, line));
    let output = command.output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!text.contains(MARKER) && !text.contains('\x1b'), "{text}");
    (output.status.success(), text)
}

async fn run(world: &World, sandbox: &Sandbox, line: &str) -> (bool, String) {
    run_as(&world.control_plane.kubeconfig(), sandbox, line).await
}

/// Waits for a status that fails and starts with `start`. Groups are left out of it, as whether
/// they are needed depends on other tests' kinds.
async fn status_starting(world: &World, sandbox: &Sandbox, start: &str) -> String {
    eventually(async || {
        let (is_ready, text) = run(world, sandbox, "status").await;
        let short = text.replace(&format!(".{}/", sandbox.group), "/");
        ensure(!is_ready && short.starts_with(start), &text).map(|()| text)
    })
    .await
}

fn reading_a_secret() -> Value {
    json!({"valuesFrom": [{"to": "password", "secretKeyRef": {"name": "login", "key": "password"}}]})
}

fn after(name: &str) -> Value {
    json!({"dependsOn": [{"kind": "Bucket", "name": name}]})
}

async fn the_root_cause_leads_and_a_watch_follows_it_to_ready(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    sandbox
        .apply("Bucket", "fine", json!({}))
        .await
        .ready()
        .await;
    sandbox.apply("Bucket", "data", reading_a_secret()).await;
    let last = sandbox.apply("Bucket", "logs", after("data")).await;
    let tree = "✗ Secret/login  NotFound  (holds up 2)
  it does not exist; create it, with a value for password
  └─ ● Bucket/data  WaitingForInput  (valuesFrom)
     └─ ● Bucket/logs  WaitingForInput  (dependsOn)

2 of 5 Ready: 1 Bucket, 1 Provider
";
    status_starting(world, &sandbox, tree).await;
    let named = |name: &str| format!("status buckets.{}/{name}", sandbox.group);
    assert!(run(world, &sandbox, &named("fine")).await.0);
    let (is_ready, text) = run(world, &sandbox, &named("absent")).await;
    assert!(!is_ready && text.contains("NotFound"), "{text}");
    let (_, text) = run(world, &sandbox, &(named("logs") + " -o json")).await;
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(report["causes"][0]["name"], "login");
    assert_eq!(report["objects"].as_array().unwrap().len(), 3);
    let (_, text) = run(world, &sandbox, "status --all -A").await;
    assert!(
        text.contains(&format!("Secret/login in {}", sandbox.namespace.name)),
        "{text}"
    );

    let watch = command(
        &world.control_plane.kubeconfig(),
        &sandbox,
        "status --watch",
    );
    let watch = world.spawn("status", watch);
    let shows = async |wanted: &str| {
        eventually(async || {
            let text = fs::read_to_string(watch.log_path()).unwrap();
            ensure(text.contains(wanted), text)
        })
        .await;
    };
    shows("Secret/login").await;
    sandbox
        .namespace
        .put_secret("login", &[("password", MARKER)])
        .await;
    last.ready().await;
    shows("4 of 4 Ready").await;
    assert!(run(world, &sandbox, "status").await.0);

    let provider = (sandbox.namespace).cluster_object("windlass.io/v1", "Provider", &sandbox.group);
    provider
        .patch(json!({"spec": {"kinds": ["Bucket", "Server"]}}))
        .await;
    sandbox.apply("Server", "new", json!({})).await;
    shows("5 of 5 Ready").await;
}

async fn a_plan_is_shown_and_only_that_plan_is_approved(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let twin = Sandbox::start(world, &["Bucket"]).await;
    twin.apply("Bucket", "b", json!({})).await;
    let bucket = sandbox
        .apply("Bucket", "b", json!({"forProvider": {"zone": "a"}}))
        .await;
    bucket.ready().await;
    let approve = format!("approve bucket.{}/b", sandbox.group);
    let refuses = async |line: &str, says: &str| {
        let (is_done, text) = run(world, &sandbox, line).await;
        assert!(!is_done && text.contains(says), "{text}");
        let annotations = &bucket.get().await["metadata"]["annotations"];
        assert!(annotations["windlass.io/approved-plan"].is_null());
    };
    refuses(&format!("{approve} --yes"), "no plan waits").await;

    let offered = async |zone: &str| {
        bucket.set(json!({"zone": zone})).await;
        let text = status_starting(world, &sandbox, "✗ Bucket/b  AwaitingApproval").await;
        let change = format!(r#"~ zone: "a" → "{zone}" (forces replacement)"#);
        assert!(text.contains(&change), "{text}");
        let mut lines = text.lines();
        lines
            .find_map(|line| line.trim().strip_prefix("windlass "))
            .unwrap()
            .to_owned()
    };
    let (old, current) = (offered("b").await, offered("c").await);
    refuses(&old, "the plan that waits is").await;
    refuses(&approve, "no terminal").await;
    for group in [&sandbox.group, &twin.group] {
        refuses("approve bucket/b --yes", &format!("Bucket.{group}")).await;
    }
    assert_eq!(sandbox.only("Bucket")["zone"], "a");

    let (is_done, text) = run(world, &sandbox, &current).await;
    assert!(is_done && text.contains("~ zone"), "{text}");
    bucket.ready().await;
    assert_eq!(sandbox.only("Bucket")["zone"], "c");
}

async fn cycles_and_held_deletions_are_explained(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let first = sandbox.apply("Bucket", "a", after("b")).await;
    let second = sandbox.apply("Bucket", "b", after("a")).await;
    second.condition("Stalled=True/InvalidSpec").await;
    let text = status_starting(world, &sandbox, "✗ Bucket/a  InvalidSpec  (in a cycle").await;
    assert_eq!(text.matches("/b  ").count(), 1, "{text}");

    first.patch(json!({"spec": {"dependsOn": null}})).await;
    second.ready().await;
    first.delete().await;
    let text = status_starting(world, &sandbox, "● Bucket/a  Deleting, InUse").await;
    assert!(text.contains("still used by Bucket"), "{text}");
}

/// A kubeconfig that acts as `user`.
fn kubeconfig_of(world: &World, user: &str) -> PathBuf {
    let admin = fs::read_to_string(world.control_plane.kubeconfig()).unwrap();
    let mut config: Value = serde_saphyr::from_str(&admin).unwrap();
    config["users"][0]["user"]["as"] = user.into();
    let path = world.scratch().join("kubeconfig");
    fs::write(&path, config.to_string()).unwrap();
    path
}

async fn a_user_with_few_rights_sees_what_they_may(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket", "Server"]).await;
    let bucket = sandbox.apply("Bucket", "data", reading_a_secret()).await;
    bucket.condition("Synced=False/WaitingForInput").await;
    let user = world.unique("viewer");
    let kubeconfig = kubeconfig_of(world, &user);
    let (is_ready, text) = run_as(&kubeconfig, &sandbox, "status").await;
    assert!(
        !is_ready && text.contains("may list no managed kind"),
        "{text}"
    );

    let metadata = json!({"name": user, "namespace": sandbox.namespace.name});
    let rule = json!({"apiGroups": [sandbox.group], "resources": ["buckets"], "verbs": ["list"]});
    for manifest in [
        json!({"apiVersion": RBAC, "kind": "Role", "metadata": metadata, "rules": [rule]}),
        json!({
            "apiVersion": RBAC, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": user},
            "subjects": [{"kind": "User", "name": user}],
        }),
    ] {
        Object::apply(&world.client, &manifest).await;
    }
    let text = eventually(async || {
        let (is_ready, text) = run_as(&kubeconfig, &sandbox, "status --all").await;
        ensure(!is_ready && text.contains("/data  WaitingForInput"), &text).map(|()| text)
    })
    .await;
    assert!(
        text.contains("/login does not exist") && !text.contains("NotFound"),
        "{text}"
    );
    let left_out = text
        .lines()
        .find(|line| line.starts_with("Left out"))
        .unwrap();
    assert!(
        ["Provider", "Secret", "Server"]
            .iter()
            .all(|kind| left_out.contains(kind))
    );
}
