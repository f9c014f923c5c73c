//! Policies on kinds of a real Terraform plugin.

use serde_json::{Value, json};

use crate::{
    support::{World, tests},
    terraform::bridge::{Bridge, Trail},
};

tests![
    a_resource_is_observed_by_its_id_with_no_state_kept,
    late_initialization_neither_updates_nor_replaces,
];

async fn a_resource_is_observed_by_its_id_with_no_state_kept(world: &World) {
    let bridge = Bridge::start(world, "random", &["Integer"]).await;
    let namespace = world.namespace().await;
    let spec = json!({
        "managementPolicies": ["Observe"], "externalName": "7,1,9", "forProvider": {"min": 1, "max": 9},
    });
    let integer = bridge.apply(&namespace, "Integer", "i", spec).await;
    assert_eq!(integer.ready().await["status"]["atProvider"]["result"], 7);
    integer
        .patch(json!({"spec": {"externalName": "8,1,9"}}))
        .await;
    assert_eq!(integer.ready().await["status"]["atProvider"]["result"], 8);
    assert_eq!(namespace.list("v1", "Secret").await, [Value::Null; 0]);
}

async fn late_initialization_neither_updates_nor_replaces(world: &World) {
    let bridge = Bridge::start(world, "random", &["Password"]).await;
    let namespace = world.namespace().await;
    let mut trail = Trail::follow(world, &namespace);
    let spec =
        json!({"managementPolicies": ["*"], "approval": "Never", "forProvider": {"length": 12}});
    let password = bridge.apply(&namespace, "Password", "p", spec).await;
    let filled = password.ready().await;
    let fields = &filled["spec"]["forProvider"];
    assert_eq!(
        (&fields["special"], &fields["minLower"]),
        (&json!(true), &json!(0))
    );

    trail.observe_again(&password).await;
    assert_eq!(password.get().await["metadata"]["generation"], 2);
    let sent = ["create", "update", "delete"].map(|verb| trail.count(&format!("sending {verb}")));
    assert_eq!(sent, [1, 0, 0]);
}
