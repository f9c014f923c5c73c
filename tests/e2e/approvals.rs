//! Replacements that are edited, cut off or restored half way.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Object, Sandbox, World, tests};

tests![
    an_approval_lapses_when_its_plan_changes,
    a_backup_from_any_stage_of_a_replacement_destroys_and_duplicates_nothing,
    ; alone: a_replacement_survives_a_kill_in_either_half,
];

const AWAITING: &str = "Stalled=True/AwaitingApproval";
const READY: &str = "Ready=True/Available";

/// An object whose replacement waits, and the id of its plan.
async fn awaiting_replacement(sandbox: &Sandbox, kind: &str) -> (Object, String) {
    let spec = json!({"forProvider": {"zone": "a"}});
    let object = sandbox.apply(kind, "it", spec).await;
    object.ready().await;
    object.set(json!({"zone": "b"})).await;
    let id = awaited_plan(&object).await;
    (object, id)
}

async fn awaited_plan(object: &Object) -> String {
    object.condition(AWAITING).await;
    let waiting = object.get().await;
    waiting["status"]["plan"]["id"].as_str().unwrap().to_owned()
}

async fn an_approval_lapses_when_its_plan_changes(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let (bucket, first) = awaiting_replacement(&sandbox, "Bucket").await;
    let approval = json!({"annotations": {"windlass.io/approved-plan": first}});
    let edit = json!({"forProvider": {"size": 2}});
    bucket
        .patch(json!({"metadata": approval, "spec": edit}))
        .await;
    let second = awaited_plan(&bucket).await;
    assert_ne!(first, second);
    assert_eq!(sandbox.tap.delete.count() + sandbox.tap.update.count(), 0);

    bucket.annotate("approved-plan", Some(&second)).await;
    bucket.ready().await;
    assert_eq!(sandbox.only("Bucket")["zone"], "b");
}

async fn a_replacement_survives_a_kill_in_either_half(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let (ticket, id) = awaiting_replacement(&sandbox, "Ticket").await;
    let tap = &sandbox.tap;
    tap.delete.hold();
    tap.create.hold();
    ticket.annotate("approved-plan", Some(&id)).await;

    tap.delete.answered(1).await;
    world.reconciler.kill();
    tap.delete.restore();
    world.reconciler.start().unwrap();
    tap.create.answered(2).await;
    world.reconciler.kill();
    tap.create.restore();
    world.reconciler.start().unwrap();

    ticket.ready().await;
    assert_eq!(sandbox.only("Ticket")["zone"], "b");
    assert_eq!((tap.delete.count(), tap.create.count()), (1, 2));
}

/// The Secrets, and then the object.
async fn back_up(sandbox: &Sandbox, object: &Object) -> Vec<Value> {
    let mut backup = sandbox.namespace.list("v1", "Secret").await;
    backup.push(object.get().await);
    backup
}

async fn lose(sandbox: &Sandbox, object: &Object) {
    object.destroy().await;
    for secret in sandbox.namespace.list("v1", "Secret").await {
        let name = secret["metadata"]["name"].as_str().unwrap();
        let secret = sandbox.namespace.secret(name);
        secret.delete_if_there().await;
        secret.gone().await;
    }
}

/// Runs a replacement to its end. Returns a backup from when it was approved, when its delete was
/// open, when that was done, and when its create was open.
async fn back_up_each_stage(sandbox: &Sandbox, object: &Object, id: &str) -> [Vec<Value>; 4] {
    let tap = &sandbox.tap;
    tap.observe.hold();
    tap.delete.hold();
    tap.create.hold();
    object.annotate("approved-plan", Some(id)).await;
    let approved = back_up(sandbox, object).await;

    tap.observe.restore();
    tap.delete.answered(1).await;
    let deleting = back_up(sandbox, object).await;

    let looks = tap.observe.count();
    tap.observe.hold();
    tap.delete.restore();
    tap.observe.reaches(looks + 1).await;
    let deleted = back_up(sandbox, object).await;

    tap.observe.restore();
    tap.create.answered(2).await;
    let creating = back_up(sandbox, object).await;
    tap.create.restore();
    object.ready().await;
    [approved, deleting, deleted, creating]
}

async fn restore_each_stage(world: &World, kind: &str, outcomes: [&str; 4]) {
    let sandbox = Sandbox::start(world, &[kind]).await;
    let (object, id) = awaiting_replacement(&sandbox, kind).await;
    let (old_file, old) = (sandbox.only_file(kind), sandbox.only(kind));
    let backups = back_up_each_stage(&sandbox, &object, &id).await;
    let restore = async |backup: &[Value]| {
        lose(&sandbox, &object).await;
        for manifest in backup {
            Object::restore(&world.client, manifest.clone()).await;
        }
    };

    let successor = sandbox.only(kind);
    for (backup, outcome) in backups.iter().zip(outcomes) {
        restore(backup).await;
        object.condition(outcome).await;
        assert_eq!(sandbox.only(kind), successor);
    }

    // The old resource is back too, and the backups still carry the approval to delete it.
    object.annotate("paused", Some("true")).await;
    object.condition("Synced=False/ReconcilePaused").await;
    fs::remove_file(sandbox.only_file(kind)).unwrap();
    fs::write(old_file, old.to_string()).unwrap();
    for backup in &backups[..2] {
        restore(backup).await;
        object
            .condition_saying(AWAITING, "zone cannot change")
            .await;
        assert_eq!(sandbox.only(kind), old);
    }
    let tap = &sandbox.tap;
    assert_eq!((tap.delete.count(), tap.create.count()), (1, 2), "{kind}");
}

async fn a_backup_from_any_stage_of_a_replacement_destroys_and_duplicates_nothing(world: &World) {
    // Only a name that the inputs decide leads to a successor that the backup never knew.
    let named = [READY, READY, "Stalled=True/AlreadyExists", READY];
    let unnamed = [
        AWAITING,
        AWAITING,
        AWAITING,
        "Stalled=True/CreateUnconfirmed",
    ];
    tokio::join!(
        restore_each_stage(world, "Bucket", named),
        restore_each_stage(world, "Server", unnamed),
        restore_each_stage(world, "Ticket", unnamed),
    );
}
