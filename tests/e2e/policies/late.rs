//! `LateInitialize`.

use serde_json::json;
use tonic::Status;

use super::allow;
use crate::support::{MARKER, Sandbox, World, tests};

tests![
    unset_fields_are_filled_once_and_only_on_request,
    fields_that_exclude_each_other_are_not_both_filled_or_tried_again,
];

async fn unset_fields_are_filled_once_and_only_on_request(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    sandbox.namespace.put_secret("in", &[("key", MARKER)]).await;
    let spec = json!({
        "approval": "Never", "initProvider": {"size": 1},
        "valuesFrom": [{"to": "labels.key", "secretKeyRef": {"name": "in", "key": "key"}}],
    });
    let bucket = sandbox.apply("Bucket", "b", spec).await;
    bucket.ready().await;
    sandbox.tamper("Bucket", "zone", json!("chosen"));
    bucket.nudge().await;
    let shown = bucket
        .until("observed", |b| {
            b["status"]["atProvider"]["zone"] == "chosen"
        })
        .await;
    assert_eq!(shown["metadata"]["generation"], 1);

    allow(&bucket, &["*"]).await;
    let filled = bucket.ready().await;
    assert_eq!(filled["spec"]["forProvider"], json!({"zone": "chosen"}));
    assert_eq!(filled["metadata"]["generation"], 3);
    assert_eq!(sandbox.tap.update.count() + sandbox.tap.delete.count(), 0);
}

async fn fields_that_exclude_each_other_are_not_both_filled_or_tried_again(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    sandbox.tap.observe.replace(|request| {
        let inputs = &request.resource.as_ref()?.inputs_json;
        let clash = inputs.contains("labels") && inputs.contains("size");
        clash.then(|| Err(Status::invalid_argument("size conflicts with labels")))
    });
    let fields = json!({"labels": {"a": "b"}, "size": 3, "zone": "z"});
    std::fs::write(sandbox.file("Server", "old"), fields.to_string()).unwrap();
    let spec = json!({"managementPolicies": ["Observe", "LateInitialize"], "externalName": "old"});
    let server = sandbox.apply("Server", "s", spec).await;
    let filled = server.ready().await;
    assert_eq!(
        filled["spec"]["forProvider"],
        json!({"labels": {"a": "b"}, "zone": "z"})
    );

    let looks = sandbox.tap.observe.count();
    server.patch(json!({"spec": {"approval": "Always"}})).await;
    assert_eq!(server.ready().await["metadata"]["generation"], 3);
    let later = sandbox.tap.observe.requests().split_off(looks);
    assert!(
        later
            .into_iter()
            .all(|look| !look.resource.unwrap().inputs_json.contains("size"))
    );
}
