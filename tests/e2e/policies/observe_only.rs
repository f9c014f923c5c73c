//! A Provider's `observeOnly`, and `run --observe-only`.

use serde_json::{Value, json};

use crate::support::{Object, Sandbox, World, tests, windlass};

tests![
    every_change_is_only_shown_until_the_provider_is_switched_back,
    a_replacement_stops_between_its_halves_when_the_switch_is_set,
    ; alone: the_flag_holds_a_delete_until_the_reconciler_runs_without_it,
];

async fn switch(world: &World, sandbox: &Sandbox, on: bool) {
    let provider = sandbox.register(world, json!({"observeOnly": on})).await;
    provider.ready().await;
}

async fn withheld(object: &Object) -> Value {
    object
        .condition_saying("Synced=False/ReconcilePaused", "observe-only is on")
        .await;
    object.get().await["status"]["plan"]["action"].clone()
}

async fn every_change_is_only_shown_until_the_provider_is_switched_back(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({"approval": "Never", "forProvider": {"size": 1, "zone": "a"}});
    let apply = async |name| sandbox.apply("Ticket", name, spec.clone()).await;
    let [updated, replaced, deleted] = [apply("u").await, apply("r").await, apply("d").await];
    for object in [&updated, &replaced, &deleted] {
        object.ready().await;
    }
    let secrets = sandbox.namespace.list("v1", "Secret").await;

    switch(world, &sandbox, true).await;
    let created = apply("c").await;
    updated.set(json!({"size": 2})).await;
    replaced.set(json!({"zone": "b"})).await;
    deleted.delete().await;
    for (object, action) in [
        (&created, "Create"),
        (&updated, "Update"),
        (&replaced, "Replace"),
        (&deleted, "Delete"),
    ] {
        assert_eq!(withheld(object).await, action);
    }
    let tap = &sandbox.tap;
    let sent = || [tap.create.count(), tap.update.count(), tap.delete.count()];
    assert_eq!(sent(), [3, 0, 0]);
    assert_eq!(sandbox.namespace.list("v1", "Secret").await, secrets);

    switch(world, &sandbox, false).await;
    for object in [created, updated, replaced] {
        assert_eq!(object.ready().await["status"]["plan"], Value::Null);
    }
    deleted.gone().await;
    assert_eq!(sent(), [5, 1, 2]);
}

async fn a_replacement_stops_between_its_halves_when_the_switch_is_set(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let spec = json!({"approval": "Never", "forProvider": {"zone": "a"}});
    let bucket = sandbox.apply("Bucket", "b", spec).await;
    bucket.ready().await;
    sandbox.tap.delete.hold();
    bucket.set(json!({"zone": "b"})).await;
    sandbox.tap.delete.answered(1).await;
    switch(world, &sandbox, true).await;
    sandbox.tap.delete.restore();
    assert_eq!(withheld(&bucket).await, "Create");
    assert!(sandbox.files("Bucket").is_empty());

    switch(world, &sandbox, false).await;
    bucket.ready().await;
}

async fn the_flag_holds_a_delete_until_the_reconciler_runs_without_it(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let bucket = sandbox.apply("Bucket", "b", json!({})).await;
    bucket.ready().await;
    world.reconciler.stop().await;
    let mut run = windlass();
    run.args(["run", "--observe-only"]);
    run.env("KUBECONFIG", world.control_plane.reconciler_kubeconfig());
    let observing = world.spawn("observing", run);

    bucket.delete().await;
    assert_eq!(withheld(&bucket).await, "Delete");
    observing.stop().await;
    assert_eq!(sandbox.tap.delete.count(), 0);
    world.reconciler.start().unwrap();
    bucket.gone().await;
    assert!(sandbox.files("Bucket").is_empty());
}
