//! `initProvider`: set at the create, and left alone after it.

use serde_json::json;

use crate::support::{MARKER, Object, Sandbox, World, tests};

tests![
    initial_values_are_planned_and_created_and_then_survive_an_update,
    an_edit_of_an_initial_value_retries_a_failed_create_at_once,
    the_crd_refuses_an_initial_secret_or_a_wrong_type,
];

async fn initial_values_are_planned_and_created_and_then_survive_an_update(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let spec = json!({
        "forProvider": {"labels": {"team": "a"}},
        "initProvider": {"size": 1, "zone": "a", "labels": {"team": "b", "tier": "gold"}},
        "approval": "Always",
    });
    let bucket = sandbox.apply("Bucket", "b", spec).await;
    bucket.condition("Stalled=True/AwaitingApproval").await;
    assert_eq!(
        bucket.get().await["status"]["plan"]["changes"],
        json!([
            {"path": "labels", "after": {"team": "a", "tier": "gold"}},
            {"path": "size", "after": 1},
            {"path": "zone", "after": "a"},
        ])
    );
    bucket.patch(json!({"spec": {"approval": "Never"}})).await;
    assert_eq!(bucket.ready().await["status"]["atProvider"]["size"], 1);

    sandbox.tamper("Bucket", "size", json!(9));
    sandbox.tamper("Bucket", "labels", json!({"team": "a", "tier": "tin"}));
    let edit = json!({"spec": {"initProvider": {"size": 2, "zone": "b"}}});
    bucket.patch(edit).await;
    assert_eq!(bucket.ready().await["status"]["atProvider"]["size"], 9);
    assert_eq!(sandbox.tap.update.count() + sandbox.tap.delete.count(), 0);

    bucket.set(json!({"labels": {"team": "c"}})).await;
    bucket.ready().await;
    let file = sandbox.only("Bucket");
    assert_eq!(
        json!([file["size"], file["zone"], file["labels"]]),
        json!([9, "a", {"team": "c", "tier": "tin"}])
    );
    assert_eq!(sandbox.tap.update.count(), 1);
}

async fn an_edit_of_an_initial_value_retries_a_failed_create_at_once(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    sandbox.tap.create.rewrite(|_, answer| {
        use windlass_proto::v1::outcome::Result::Failed;
        if let Some(Failed(failed)) = &mut answer.outcome.as_mut().unwrap().result {
            // No retry comes by itself while the test runs.
            failed.retry_after.get_or_insert_default().seconds = 280;
        }
    });
    let spec = json!({"initProvider": {"failWith": "no room"}});
    let bucket = sandbox.apply("Bucket", "b", spec).await;
    bucket
        .condition_saying("Synced=False/ReconcileError", "no room")
        .await;
    let edit = json!({"spec": {"initProvider": {"failWith": ""}}});
    bucket.patch(edit).await;
    bucket.ready().await;
}

async fn the_crd_refuses_an_initial_secret_or_a_wrong_type(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    for (fields, says) in [
        (json!({"password": MARKER}), "valuesFrom"),
        (json!({"size": "big"}), "initProvider.size"),
    ] {
        let (api, spec) = (sandbox.api_version(), json!({"initProvider": fields}));
        let manifest = sandbox.namespace.manifest(&api, "Bucket", "b", spec);
        let refusal = Object::try_apply(&world.client, &manifest).await.err();
        let refusal = refusal.unwrap().to_string();
        assert!(refusal.contains(says), "{refusal}");
    }
}
