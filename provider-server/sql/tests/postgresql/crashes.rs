use serde_json::json;
use tonic::Code;

use crate::harness::{Object, World, wait_until};

const STUCK: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

/// Sends a change through a provider that dies while the server still works on it. Until the change
/// has landed, another provider must give no answer.
async fn outlive_provider(world: &World, object: &Object, change: impl AsyncFnOnce(&mut Object)) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut doomed = object.clone();
    doomed.client = world.provider_on(runtime.handle()).await;
    let count = format!("SELECT count(*) {STUCK}");
    tokio::select! {
        () = change(&mut doomed) => panic!("the change did not wait"),
        () = world.wait_for(&count, "1") => runtime.shutdown_background(),
    }

    let mut elsewhere = object.clone();
    elsewhere.config["database"] = json!("shop");
    for observer in [object, &elsewhere] {
        let status = observer.observe().await.unwrap_err();
        assert_eq!(status.code(), Code::Unavailable);
        assert!(status.message().contains("still running"), "{status}");
    }
    let unrelated = world.object(&object.resource.kind, "x", object.inputs.clone());
    if object.resource.kind != "Grant" {
        assert!(!unrelated.observe().await.unwrap().exists);
    }

    let release = format!("SELECT pg_cancel_backend(pid) {STUCK}");
    world.sql("postgres", &release).await;
    wait_until(async || object.observe().await.is_ok()).await;
}

#[tokio::test]
async fn nothing_is_observed_while_a_dead_providers_change_may_still_land() {
    let world = World::start().await;
    // The admin's commits now wait for a standby that never comes.
    let setup = "CREATE DATABASE shop OWNER admin; CREATE ROLE reader;
        ALTER ROLE postgres SET synchronous_commit = local;
        ALTER ROLE admin SET synchronous_commit = on;
        ALTER SYSTEM SET synchronous_standby_names = 'absent'";
    world.sql("postgres", setup).await;
    world.postgres.stop().await;
    world.postgres.start_again().await.unwrap();

    let grant = json!({
        "role": "reader", "database": "shop", "objectType": "database", "privileges": ["CREATE"],
    });
    for (kind, inputs) in [
        ("User", json!({"login": false})),
        ("Schema", json!({"database": "shop"})),
        ("Extension", json!({"database": "shop"})),
        ("Grant", grant),
        ("Database", json!({})),
    ] {
        let mut object = world.object(kind, "citext", inputs);
        let planned = object.observe().await.unwrap().snapshot.unwrap();
        object.resource.external_name = planned.external_name;
        outlive_provider(&world, &object, async |o| o.create().await.unwrap()).await;
        assert!(object.observe().await.unwrap().exists, "{kind}");
        outlive_provider(&world, &object, async |o| o.try_delete(true).await.unwrap()).await;
        assert!(!object.observe().await.unwrap().exists, "{kind}");
    }
}
