//! `adoptStateFrom`: taking over a resource together with its state.

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use serde_json::{Value, json};

use crate::support::{MARKER, Object, Sandbox, World, tests};

tests![
    supplied_state_is_awaited_checked_adopted_and_then_not_needed,
    the_state_of_another_object_is_taken_only_once_that_object_has_gone,
];

fn adopting(name: &Value, secret: &str) -> Value {
    json!({
        "externalName": name, "adoptionPolicy": "Adopt", "adoptStateFrom": {"name": secret},
        "approval": "Always", "writeConnectionSecretToRef": {"name": "adopted"},
    })
}

async fn put_state(sandbox: &Sandbox, name: &str, token: &str) -> Object {
    let (state, mut packed) = (json!({"token": token}).to_string(), Vec::new());
    let mut encoder = GzEncoder::new(state.as_bytes(), Compression::fast());
    encoder.read_to_end(&mut packed).unwrap();
    let values = [("version", "1"), ("record", "ignored")];
    let secret = sandbox.namespace.put_secret(name, &values).await;
    let data = json!({"data": {"state": STANDARD.encode(packed)}});
    secret.patch(data).await;
    secret
}

async fn supplied_state_is_awaited_checked_adopted_and_then_not_needed(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    std::fs::write(sandbox.file("Ticket", "old"), r#"{"size": 1}"#).unwrap();
    let spec = json!({"forProvider": {"size": 1}, "adoptStateFrom": {"name": "import"}});
    let ticket = sandbox.apply("Ticket", "t", spec).await;
    ticket
        .condition_saying("Stalled=True/InvalidSpec", "needs spec.externalName")
        .await;
    let spec = json!({"spec": adopting(&json!("old"), "import")});
    ticket.patch(spec).await;
    ticket
        .condition_saying("Synced=False/WaitingForInput", "/import does not exist")
        .await;
    let unpacked = [("state", MARKER), ("version", "1")];
    sandbox.namespace.put_secret("import", &unpacked).await;
    ticket
        .condition_saying("Stalled=True/InvalidSpec", "must be gzipped")
        .await;
    assert_eq!(sandbox.tap.observe.count(), 0);

    let secret = put_state(&sandbox, "import", MARKER).await;
    ticket.ready().await;
    let published = sandbox.namespace.secret("adopted");
    assert_eq!(published.values().await["token"], MARKER);

    // From here on only the object's own copy counts.
    put_state(&sandbox, "import", "another").await;
    ticket.patch(json!({"spec": {"approval": "Destroy"}})).await;
    ticket.ready().await;
    secret.delete().await;
    ticket.patch(json!({"spec": {"approval": "Always"}})).await;
    ticket.ready().await;
    assert_eq!(published.values().await["token"], MARKER);
    assert_eq!(sandbox.tap.create.count() + sandbox.tap.update.count(), 0);
}

async fn the_state_of_another_object_is_taken_only_once_that_object_has_gone(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({"writeConnectionSecretToRef": {"name": "first"}});
    let first = sandbox.apply("Ticket", "first", spec).await;
    let name = first.ready().await["status"]["externalName"].clone();
    let token = sandbox.namespace.secret("first").values().await;
    let secrets = sandbox.namespace.list("v1", "Secret").await;
    let state = secrets.iter().find(|s| s["type"] == "windlass.io/state");
    let state = state.unwrap()["metadata"]["name"].as_str().unwrap();

    put_state(&sandbox, "made-up", MARKER).await;
    let spec = adopting(&name, "made-up");
    let second = sandbox.apply("Ticket", "second", spec).await;
    second
        .condition_saying("Stalled=True/AlreadyExists", "/first")
        .await;
    second.patch(json!({"spec": adopting(&name, state)})).await;
    second
        .condition_saying("Stalled=True/InvalidSpec", "/first, which still exists")
        .await;
    let published = sandbox.namespace.secret("adopted");
    assert_eq!(published.get().await, Value::Null);

    first.destroy().await;
    second.ready().await;
    assert_eq!(published.values().await, token);
    assert_eq!(sandbox.files("Ticket").len(), 1);
}
