//! `valuesFrom`, and keeping secrets secret.

use std::{fs, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tonic::Status;
use windlass_proto::v1::{Done, Outcome, UpdateResponse, outcome};

use crate::support::{
    Lagging, MARKER, Object, OwnWorld, Sandbox, World, ensure, eventually, tests,
};

tests![
    a_missing_secret_or_key_blocks_only_until_it_is_there,
    a_changed_source_requeues_just_its_users,
    an_inline_secret_is_refused_when_applied,
    a_secret_in_an_unmarked_field_shows_nowhere,
    an_error_that_quotes_the_whole_request_shows_no_secret,
    ; alone: no_password_of_any_test_is_in_an_object_an_event_or_a_log,
    ; apart: a_secret_that_was_applied_first_is_found_though_its_watch_is_behind,
    a_secret_that_is_made_between_two_reads_of_one_pass_ends_the_wait,
];

const SECRET_WATCH: &str = "secrets?&watch=true";

fn from_secret(to: &str, name: &str, key: &str) -> Value {
    json!({"to": to, "secretKeyRef": {"name": name, "key": key}})
}

async fn a_missing_secret_or_key_blocks_only_until_it_is_there(world: &World) {
    const WAITING: &str = "Synced=False/WaitingForInput";
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let server = sandbox
        .apply(
            "Server",
            "s",
            json!({"valuesFrom": [from_secret("password", "in", "pw")]}),
        )
        .await;
    server
        .condition_saying(WAITING, "/in does not exist; create it with the key pw")
        .await;
    sandbox
        .namespace
        .put_secret("in", &[("other", "value")])
        .await;
    server
        .condition_saying(WAITING, "has no key pw; add it, or name one of [other]")
        .await;
    assert_eq!(sandbox.tap.observe.count(), 0);

    let secret = sandbox.namespace.put_secret("in", &[("pw", MARKER)]).await;
    server.ready().await;
    assert_eq!(sandbox.only("Server")["password"], MARKER);

    // A delete needs no input.
    secret.delete().await;
    server.condition(WAITING).await;
    server.delete().await;
    server.gone().await;
    assert!(sandbox.files("Server").is_empty());
}

async fn a_secret_that_was_applied_first_is_found_though_its_watch_is_behind(_: &World) {
    let world = OwnWorld::start().await;
    let _reconciler = Lagging::start(&world, &[(SECRET_WATCH, Duration::from_hours(1))]).await;
    let sandbox = Sandbox::start(&world, &["Server"]).await;
    let mut optional = from_secret("password", "optional", "pw");
    optional["optional"] = json!(true);
    let mut awaited = json!({"apiVersion": "v1", "kind": "Secret", "name": "awaited"});
    awaited["readinessChecks"] = json!([{"type": "None"}]);
    for (name, spec) in [
        ("optional", json!({"valuesFrom": [optional]})),
        (
            "required",
            json!({"valuesFrom": [from_secret("password", "required", "pw")]}),
        ),
        ("awaited", json!({"dependsOn": [awaited]})),
    ] {
        sandbox.namespace.put_secret(name, &[("pw", MARKER)]).await;
        sandbox.apply("Server", name, spec).await.ready().await;
    }
    let creates = sandbox.tap.create.requests().into_iter();
    let has_password = creates.map(|it| it.resource.unwrap().inputs_json.contains(MARKER));
    assert_eq!(has_password.collect::<Vec<_>>(), [true, true, false]);
}

async fn a_secret_that_is_made_between_two_reads_of_one_pass_ends_the_wait(_: &World) {
    const READ_BETWEEN: &str = "configmaps/between";
    let world = OwnWorld::start().await;
    let lags = [
        (SECRET_WATCH, Duration::from_secs(10)),
        (READ_BETWEEN, Duration::from_secs(3)),
    ];
    let reconciler = Lagging::start(&world, &lags).await;
    let sandbox = Sandbox::start(&world, &["Server"]).await;
    let exists = json!([{"type": "None"}]);
    let between = json!({"name": "between", "key": "a", "optional": true});
    let spec = json!({
        "dependsOn": [{"apiVersion": "v1", "kind": "Secret", "name": "db", "readinessChecks": exists}],
        "valuesFrom": [{"as": "unused", "configMapKeyRef": between}, from_secret("password", "db", "pw")],
    });
    let server = sandbox.apply("Server", "a", spec).await;
    eventually(async || ensure(reconciler.has_lagged(READ_BETWEEN), "not read yet")).await;
    sandbox.namespace.put_secret("db", &[("pw", MARKER)]).await;
    server.ready().await;
}

async fn a_changed_source_requeues_just_its_users(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket", "Server"]).await;
    let namespace = &sandbox.namespace;
    namespace.put_config_map("sizes", &[("small", "1\n")]).await;
    namespace.put_secret("in", &[("pw", MARKER)]).await;
    let sized = json!({"valuesFrom": [{"to": "size", "configMapKeyRef": {"name": "sizes", "key": "small"}}]});
    sandbox.apply("Bucket", "sized", sized).await.ready().await;
    let locked = json!({"valuesFrom": [from_secret("password", "in", "pw")]});
    sandbox
        .apply("Server", "locked", locked)
        .await
        .ready()
        .await;
    let observed = |kind: &str| {
        let requests = sandbox.tap.observe.requests();
        requests
            .iter()
            .filter(|request| request.resource.as_ref().unwrap().kind == kind)
            .count()
    };

    let (servers, changed) = (observed("Server"), format!("{MARKER}-2"));
    namespace.put_secret("unrelated", &[("pw", MARKER)]).await;
    namespace.put_config_map("sizes", &[("small", "2")]).await;
    eventually(async || ensure(sandbox.only("Bucket")["size"] == 2, "the size is old")).await;
    assert_eq!(observed("Server"), servers);

    namespace.put_secret("in", &[("pw", &changed)]).await;
    eventually(async || {
        ensure(
            sandbox.only("Server")["password"] == *changed,
            "the password is old",
        )
    })
    .await;
    let update = sandbox.tap.update.requests().pop().unwrap();
    assert_eq!(update.resource.unwrap().changed_secret_paths, ["password"]);
    assert!(
        world
            .requests(namespace)
            .iter()
            .all(|request| request.name != "unrelated")
    );
}

async fn an_inline_secret_is_refused_when_applied(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let spec = json!({"forProvider": {"password": "inline"}});
    let manifest = sandbox
        .namespace
        .manifest(&sandbox.api_version(), "Bucket", "b", spec);
    let refusal = Object::try_apply(&world.client, &manifest)
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        refusal.contains("spec.forProvider.password") && refusal.contains("valuesFrom"),
        "{refusal}"
    );
}

async fn a_secret_in_an_unmarked_field_shows_nowhere(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let put = async |zone: &str| {
        let zone = format!("{MARKER}-{zone}");
        sandbox
            .namespace
            .put_secret(
                "in",
                &[("zone", &zone), ("label", MARKER), ("size", "424242")],
            )
            .await
    };
    put("a").await;
    let entries = [
        ("zone", "zone"),
        ("labels.hidden", "label"),
        ("size", "size"),
    ];
    let values_from = entries.map(|(to, key)| from_secret(to, "in", key));
    let spec = json!({"forProvider": {"labels": {"shown": "yes"}}, "valuesFrom": values_from});
    let server = sandbox.apply("Server", "s", spec).await;
    let shown = &server.ready().await["status"]["atProvider"];
    assert_eq!(
        (&shown["labels"], &shown["zone"], &shown["size"]),
        (&json!({"shown": "yes"}), &Value::Null, &Value::Null)
    );

    // Now the resource holds a value that the Secret no longer does.
    put("b").await;
    server.condition("Stalled=True/AwaitingApproval").await;
    let stalled = server.get().await;
    assert_eq!(
        stalled["status"]["plan"]["changes"],
        json!([{"path": "zone", "replace": true, "sensitive": true}])
    );
    assert!(!stalled.to_string().contains(MARKER), "{stalled:#}");

    // And now one that the object no longer mentions.
    sandbox.tap.update.replace(|_| {
        let result = Some(outcome::Result::Done(Done::default()));
        Some(Ok(UpdateResponse {
            outcome: Some(Outcome { result }),
        }))
    });
    sandbox
        .apply("Server", "s", json!({"approval": "Replace"}))
        .await
        .ready()
        .await;
    server.set(json!({"size": 424_242})).await;
    let shown = &server.ready().await["status"]["atProvider"];
    assert_eq!(
        (&shown["zone"], &shown["size"]),
        (&Value::Null, &json!(424_242))
    );
    assert_eq!(leak_in(&shown.to_string()), None);
}

async fn an_error_that_quotes_the_whole_request_shows_no_secret(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    sandbox.tap.describe.rewrite(|_, described| {
        let fields = json!({"host": {"type": "string"}, "token": {"type": "string", "x-windlass-sensitive": true}});
        described.config_schema_json = json!({"properties": fields, "required": ["host"]}).to_string();
        described.capabilities.as_mut().unwrap().validate = false;
    });
    sandbox.tap.observe.replace(|request| {
        let config = &request.resource.as_ref().unwrap().config_json;
        Some(Err(Status::unavailable(format!(
            "bad config {config}, or {}",
            STANDARD.encode(config)
        ))))
    });
    sandbox.register(world, json!({})).await.ready().await;
    let (host, token) = (format!("{MARKER}.example\n"), format!("\"{MARKER}\\"));
    sandbox
        .namespace
        .put_secret("admin", &[("host", &host), ("token", &token)])
        .await;
    let values_from = ["host", "token"].map(|key| from_secret(key, "admin", key));
    sandbox
        .apply(
            "ProviderConfig",
            "default",
            json!({"valuesFrom": values_from}),
        )
        .await;

    let bucket = sandbox.apply("Bucket", "b", json!({})).await;
    let message = bucket
        .condition_saying("Synced=False/ReconcileError", "observe failed: bad config")
        .await;
    assert!(
        message.contains("/admin key host ends in a newline"),
        "{message}"
    );
    assert_eq!(leak_in(&message), None);
    bucket.delete().await;
}

/// The marker, plain or at any of its three places in base64.
fn leak_in(text: &str) -> Option<String> {
    let encoded = (0..3).map(|skip| STANDARD.encode(&MARKER[skip..skip + 12]));
    let position = encoded
        .chain([MARKER.to_owned()])
        .find_map(|spelling| text.find(&spelling))?;
    Some(
        text[text.floor_char_boundary(position.saturating_sub(300))..]
            .chars()
            .take(600)
            .collect(),
    )
}

/// Runs after the shared tests, so it searches what they all left behind.
async fn no_password_of_any_test_is_in_an_object_an_event_or_a_log(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    sandbox.namespace.put_secret("in", &[("pw", MARKER)]).await;
    let values_from = ["password", "failWith"].map(|to| from_secret(to, "in", "pw"));
    let ticket = sandbox
        .apply("Ticket", "t", json!({"valuesFrom": values_from}))
        .await;
    assert!(
        sandbox
            .namespace
            .event(&ticket, "ReconcileError")
            .await
            .ends_with("/in key pw]")
    );
    let spec =
        json!({"valuesFrom": values_from[..1], "writeConnectionSecretToRef": {"name": "out"}});
    sandbox.apply("Ticket", "t", spec).await.ready().await;
    let token = &sandbox.namespace.secret("out").values().await["token"];

    let mut texts = vec![
        world
            .shell("kubectl get windlass,windlass-config,events -A -o json --show-managed-fields")
            .await,
    ];
    texts.push(
        world
            .shell("kubectl get secrets -A -o jsonpath='{.items[*].metadata}'")
            .await,
    );
    assert!(texts[0].contains(&sandbox.group));
    for log in fs::read_dir(world.logs()).unwrap() {
        texts.push(String::from_utf8_lossy(&fs::read(log.unwrap().path()).unwrap()).into_owned());
    }
    assert!(texts.iter().filter(|text| text.contains(" TRACE ")).count() >= 2);
    for text in texts {
        assert_eq!(leak_in(&text), None);
        assert!(!text.contains(token));
    }
}
