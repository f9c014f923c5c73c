//! Parts of the contract that the sandbox does not use, played by the tap.

use serde_json::{Value, json};
use windlass_proto::v1::{Change, Diff};

use crate::support::{MARKER, Object, Sandbox, World, ensure, eventually, tests};

tests![
    a_replacement_for_the_providers_own_reason_shows_it_without_secrets,
    with_a_partial_scope_an_absence_after_new_credentials_waits,
    a_long_number_reaches_a_decimal_field_exactly_and_no_other,
];

const AWAITING: &str = "Stalled=True/AwaitingApproval";

fn edit_schema(json: &mut String, edit: impl FnOnce(&mut Value)) {
    let mut schema = serde_json::from_str(json).unwrap();
    edit(&mut schema);
    *json = schema.to_string();
}

async fn a_replacement_for_the_providers_own_reason_shows_it_without_secrets(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    sandbox.namespace.put_secret("s", &[("k", MARKER)]).await;
    let spec = json!({
        "approval": "Never",
        "valuesFrom": [{"to": "password", "secretKeyRef": {"name": "s", "key": "k"}}],
    });
    let server = sandbox.apply("Server", "s", spec).await;
    let first = server.ready().await["status"]["externalName"].clone();

    let broken = first.clone();
    sandbox.tap.observe.rewrite(move |request, answer| {
        let changes = vec![Change {
            replace: true,
            reason: format!("{MARKER} was never set"),
            ..Change::default()
        }];
        let is_broken = broken == request.resource.as_ref().unwrap().external_name;
        answer.diff = is_broken.then_some(Diff { changes });
    });
    server.nudge().await;
    let message = server.condition(AWAITING).await;
    let reason = format!("[Secret {}/s key k] was never set", sandbox.namespace.name);
    assert!(
        message.starts_with(&format!("{reason}; to DELETE")),
        "{message}"
    );
    assert_eq!(
        server.get().await["status"]["plan"]["changes"],
        json!([{"reason": reason, "replace": true}])
    );

    world.shell(message.rsplit_once("run: ").unwrap().1).await;
    server.ready().await;
    assert_ne!(sandbox.only("Server")["id"], first);
}

async fn with_a_partial_scope_an_absence_after_new_credentials_waits(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    sandbox.tap.describe.rewrite(|_, described| {
        let schema = json!({"properties": {"key": {"type": "string"}}});
        described.config_schema_json = schema.to_string();
    });
    let observe = &sandbox.tap.observe;
    observe.rewrite(|_, answer| answer.scope_is_partial = true);
    sandbox.register(world, json!({})).await.ready().await;
    let namespace = &sandbox.namespace;
    namespace.put_secret("login", &[("key", MARKER)]).await;
    let key = json!({"to": "key", "secretKeyRef": {"name": "login", "key": "key"}});
    let config = json!({"valuesFrom": [key]});
    sandbox.apply("ProviderConfig", "default", config).await;
    let bucket = sandbox.apply("Bucket", "b", json!({})).await;
    bucket.ready().await;

    bucket.annotate("paused", Some("true")).await;
    bucket.condition("Synced=False/ReconcilePaused").await;
    std::fs::remove_file(sandbox.only_file("Bucket")).unwrap();
    let (other, earlier) = (format!("{MARKER}-2"), world.requests(namespace).len());
    namespace.put_secret("login", &[("key", &other)]).await;
    // The config's own pass reads the Secret, so the reconciler then knows the new one.
    eventually(async || {
        let mut later = world.requests(namespace).into_iter().skip(earlier);
        let is_read = later.any(|event| event.verb == "get" && event.resource == "secrets");
        ensure(is_read, "the Secret was not read")
    })
    .await;
    bucket.annotate("paused", None).await;
    bucket
        .condition_saying(AWAITING, "absent since its config changed")
        .await;
    assert_eq!(sandbox.tap.create.count(), 1);
}

async fn a_long_number_reaches_a_decimal_field_exactly_and_no_other(world: &World) {
    const LONG: &str = "3.14159265358979323846264338327950288";
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    sandbox.tap.get_schema.rewrite(|_, answer| {
        edit_schema(&mut answer.input_schema_json, |schema| {
            // The sandbox takes text here.
            schema["properties"]["zone"] =
                json!({"type": ["number", "string"], "format": "decimal"});
        });
    });
    sandbox.register(world, json!({})).await.ready().await;
    sandbox.namespace.put_config_map("c", &[("pi", LONG)]).await;
    let to = |field| json!({"valuesFrom": [{"to": field, "configMapKeyRef": {"name": "c", "key": "pi"}}]});

    let exact = sandbox.apply("Bucket", "exact", to("zone")).await;
    exact.ready().await;
    let rounded = sandbox.apply("Bucket", "rounded", to("size")).await;
    rounded
        .condition_saying("Stalled=True/InvalidSpec", "more digits than 64 bits hold")
        .await;
    assert_eq!(sandbox.only("Bucket")["zone"], LONG);

    let (api, spec) = (
        sandbox.api_version(),
        json!({"forProvider": {"zone": "text"}}),
    );
    let manifest = sandbox.namespace.manifest(&api, "Bucket", "text", spec);
    let refusal = Object::try_apply(&world.client, &manifest).await.err();
    assert!(refusal.unwrap().to_string().contains("forProvider.zone"));
}
