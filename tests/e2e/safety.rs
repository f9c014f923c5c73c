//! What stops for a person, and what each remedy does.

use serde_json::{Value, json};

use crate::support::{Object, Sandbox, World, ensure, eventually, tests};

tests![
    an_immutable_change_waits_and_is_cleared_by_an_undo_or_an_approval,
    a_protected_kind_is_deleted_only_when_approved,
    two_objects_never_own_one_resource,
    a_copied_object_leaves_the_original_resource_alone,
    a_restored_object_reattaches_in_any_order_and_waits_if_its_resource_is_gone,
    deleting_a_namespace_deletes_its_resources_and_their_state,
];

const AWAITING: &str = "Stalled=True/AwaitingApproval";

async fn run_remedy(world: &World, message: &str) {
    world.shell(message.rsplit_once("run: ").unwrap().1).await;
}

async fn an_immutable_change_waits_and_is_cleared_by_an_undo_or_an_approval(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({"forProvider": {"zone": "a"}, "writeConnectionSecretToRef": {"name": "out"}});
    let ticket = sandbox.apply("Ticket", "t", spec).await;
    ticket.ready().await;
    let (first, token) = (
        sandbox.only_file("Ticket"),
        sandbox.namespace.secret("out").values().await,
    );

    ticket.set(json!({"zone": "b"})).await;
    ticket
        .condition_saying(AWAITING, "zone cannot change in place")
        .await;
    let plan = &ticket.get().await["status"]["plan"];
    assert_eq!(
        plan["changes"],
        json!([{"path": "zone", "before": "a", "after": "b", "replace": true}])
    );
    ticket.set(json!({"zone": "a"})).await;
    assert_eq!(ticket.ready().await["status"]["plan"], Value::Null);
    assert_eq!(sandbox.tap.delete.count(), 0);

    ticket.set(json!({"zone": "b"})).await;
    run_remedy(world, &ticket.condition(AWAITING).await).await;
    ticket.ready().await;
    assert_ne!(sandbox.only_file("Ticket"), first);
    assert_ne!(sandbox.namespace.secret("out").values().await, token);
    sandbox.namespace.event(&ticket, "Replacing").await;
}

async fn a_protected_kind_is_deleted_only_when_approved(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    sandbox
        .register(world, json!({"protectedKinds": ["Bucket"]}))
        .await
        .ready()
        .await;
    let bucket = sandbox
        .apply("Bucket", "b", json!({"approval": "Never"}))
        .await;
    bucket.ready().await;
    bucket.delete().await;
    let message = bucket.condition(AWAITING).await;
    assert_eq!(sandbox.files("Bucket").len(), 1);
    run_remedy(world, &message).await;
    bucket.gone().await;
    assert!(sandbox.files("Bucket").is_empty());
}

async fn two_objects_never_own_one_resource(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let first = sandbox
        .apply("Server", "first", json!({"forProvider": {"size": 1}}))
        .await;
    let name = first.ready().await["status"]["externalName"].clone();
    let adopt =
        json!({"forProvider": {"size": 2}, "externalName": name, "adoptionPolicy": "Adopt"});
    let second = sandbox.apply("Server", "second", adopt.clone()).await;
    second
        .condition_saying("Stalled=True/AlreadyExists", "/first")
        .await;
    second.delete().await;
    second.gone().await;
    assert_eq!(sandbox.only("Server")["size"], 1);

    // Once the first has been orphaned, one of two rivals gets it.
    let rivals = [
        sandbox.apply("Server", "x", adopt.clone()).await,
        sandbox.apply("Server", "y", adopt).await,
    ];
    for rival in &rivals {
        rival.condition("Stalled=True/AlreadyExists").await;
    }
    first.destroy().await;
    eventually(async || {
        let ready = (
            rivals[0].has("Ready=True/Available").await,
            rivals[1].has("Ready=True/Available").await,
        );
        ensure(ready.0 != ready.1, format_args!("{ready:?}"))
    })
    .await;
    assert_eq!(
        (sandbox.tap.update.count(), &sandbox.only("Server")["size"]),
        (1, &json!(2))
    );
}

async fn a_copied_object_leaves_the_original_resource_alone(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let original = sandbox
        .apply("Server", "original", json!({}))
        .await
        .ready()
        .await;
    let copy = async |name: &str| {
        let mut manifest = original.clone();
        manifest["metadata"]["name"] = json!(name);
        let copy = Object::restore(&world.client, manifest).await;
        (
            copy.condition_saying("Stalled=True/RecordCopied", "/original")
                .await,
            copy,
        )
    };
    let (_, discarded) = copy("discarded").await;
    discarded.delete().await;
    discarded.gone().await;
    assert_eq!(sandbox.files("Server").len(), 1);

    let (message, kept) = copy("kept").await;
    run_remedy(world, &message).await;
    kept.ready().await;
    assert_eq!(sandbox.files("Server").len(), 2);

    // An object that has a resource keeps it when another's record is applied over its own.
    let record = original["metadata"]["annotations"]["windlass.io/record"].as_str();
    kept.annotate("record", record).await;
    kept.delete().await;
    kept.gone().await;
    assert_eq!(
        sandbox.only("Server")["id"],
        original["status"]["externalName"]
    );
}

async fn a_restored_object_reattaches_in_any_order_and_waits_if_its_resource_is_gone(
    world: &World,
) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let ticket = sandbox.apply("Ticket", "t", json!({})).await;
    let backup = ticket.ready().await;
    let state_backup = sandbox.namespace.list("v1", "Secret").await.remove(0);
    let state = sandbox
        .namespace
        .secret(state_backup["metadata"]["name"].as_str().unwrap());

    for object_first in [true, false] {
        ticket.destroy().await;
        // With its object gone, state that is deleted is let go.
        state.delete().await;
        state.gone().await;
        let mut backups = [backup.clone(), state_backup.clone()];
        backups.rotate_left(usize::from(!object_first));
        for backup in backups {
            Object::restore(&world.client, backup).await;
        }
        ticket.ready().await;
    }
    assert_eq!(sandbox.tap.create.count(), 1);

    ticket.destroy().await;
    std::fs::remove_file(sandbox.only_file("Ticket")).unwrap();
    Object::restore(&world.client, backup).await;
    let message = ticket.condition_saying(AWAITING, "restored").await;
    assert_eq!(sandbox.tap.create.count(), 1);
    run_remedy(world, &message).await;
    ticket.ready().await;
}

async fn deleting_a_namespace_deletes_its_resources_and_their_state(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let output = json!({"writeConnectionSecretToRef": {"name": "out"}});
    sandbox.apply("Ticket", "ready", output).await.ready().await;
    // This one is still being created when the namespace refuses new Secrets.
    sandbox.tap.create.hold();
    sandbox
        .apply(
            "Ticket",
            "late",
            json!({"writeConnectionSecretToRef": {"name": "late"}}),
        )
        .await;
    sandbox.tap.create.answered(2).await;
    let namespace = sandbox.namespace.itself();
    namespace.delete().await;
    sandbox.tap.create.restore();
    namespace.gone().await;
    assert!(sandbox.files("Ticket").is_empty());
}
