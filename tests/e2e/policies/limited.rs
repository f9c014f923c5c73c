//! Objects that only observe, or may not create or update.

use std::fs;

use serde_json::{Value, json};

use super::allow;
use crate::support::{Object, Sandbox, World, tests};

tests![
    a_list_that_makes_no_sense_is_refused_by_the_api_server,
    an_observer_reports_on_a_resource_and_never_stands_in_its_owners_way,
    a_change_without_its_policy_is_shown_until_the_policy_is_added,
];

const DRIFTED: &str = "Synced=False/Drifted";

async fn a_list_that_makes_no_sense_is_refused_by_the_api_server(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    for (policies, says) in [
        (json!([]), "windlass.io/paused"),
        (json!(["Create", "Delete"]), "must include Observe"),
        (json!(["Observe", "Orphan"]), "supported values"),
    ] {
        let spec = json!({"managementPolicies": policies});
        let manifest = sandbox
            .namespace
            .manifest(&sandbox.api_version(), "Bucket", "b", spec);
        let refusal = Object::try_apply(&world.client, &manifest).await.err();
        let refusal = refusal.unwrap().to_string();
        assert!(refusal.contains(says), "{refusal}");
    }
}

async fn an_observer_reports_on_a_resource_and_never_stands_in_its_owners_way(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let spec = json!({"managementPolicies": ["Observe"], "externalName": "old"});
    let observer = sandbox.apply("Server", "observer", spec).await;
    observer
        .condition_saying("Ready=False/Unavailable", "does not exist")
        .await;
    fs::write(sandbox.file("Server", "old"), r#"{"size": 1}"#).unwrap();
    observer.nudge().await;
    let seen = observer.ready().await;
    assert_eq!(seen["status"]["atProvider"]["size"], 1);
    assert_eq!(seen["status"]["externalName"], "old");
    assert_eq!(seen["metadata"]["finalizers"], Value::Null);

    allow(&observer, &["Observe", "Delete"]).await;
    observer
        .condition_saying("Stalled=True/AlreadyExists", "adoptionPolicy")
        .await;
    allow(&observer, &["Observe"]).await;

    let spec =
        json!({"externalName": "old", "adoptionPolicy": "Adopt", "forProvider": {"size": 2}});
    sandbox.apply("Server", "owner", spec).await.ready().await;
    observer.set(json!({"size": 1})).await;
    observer.condition_saying(DRIFTED, "differs at: size").await;
    observer.delete().await;
    observer.gone().await;
    assert_eq!(sandbox.only("Server")["size"], 2);
    assert_eq!(sandbox.tap.create.count() + sandbox.tap.delete.count(), 0);
}

async fn a_change_without_its_policy_is_shown_until_the_policy_is_added(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let spec = json!({"managementPolicies": ["Observe", "Update"], "forProvider": {"size": 1}});
    let bucket = sandbox.apply("Bucket", "b", spec).await;
    bucket.condition_saying(DRIFTED, "lacks Create").await;
    assert!(bucket.has("Ready=False/Unavailable").await);
    assert_eq!(sandbox.tap.create.count(), 0);

    allow(&bucket, &["Observe", "Create"]).await;
    bucket.ready().await;
    sandbox.tamper("Bucket", "size", json!(5));
    bucket.nudge().await;
    bucket.conditions(&[DRIFTED, "Ready=True/Available"]).await;
    assert_eq!(
        bucket.get().await["status"]["plan"]["changes"],
        json!([{"path": "size", "before": 5, "after": 1}])
    );
    assert_eq!(sandbox.only("Bucket")["size"], 5);

    allow(&bucket, &["Observe", "Update", "Delete"]).await;
    assert_eq!(bucket.ready().await["status"]["plan"], Value::Null);
    assert_eq!(sandbox.only("Bucket")["size"], 1);
    let edit = json!({"approval": "Never", "forProvider": {"zone": "b"}});
    bucket.patch(json!({"spec": edit})).await;
    bucket
        .condition_saying(DRIFTED, "takes a replacement")
        .await;
    assert_eq!(sandbox.tap.delete.count(), 0);
}
