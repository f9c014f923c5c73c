use serde_json::json;
use windlass_proto::v1::Code;

use crate::harness::{World, assert_refused};

#[tokio::test]
async fn a_schema_follows_its_database_and_is_dropped_only_when_empty() {
    let world = World::start().await;
    let inputs = json!({"database": "shop", "owner": "app"});
    let mut early = world.object("Schema", "sales", inputs.clone());
    assert!(!early.observe().await.unwrap().exists);
    assert_refused(
        early.create().await,
        Code::FailedPrecondition,
        r#"database "shop""#,
    );
    world.ready("User", "boss", json!({})).await;
    world
        .sql("postgres", "CREATE DATABASE shop OWNER boss")
        .await;
    assert_refused(
        early.create().await,
        Code::FailedPrecondition,
        r#"role "app""#,
    );

    world.ready("User", "app", json!({})).await;
    let mut schema = world.ready("Schema", "sales", inputs).await;
    assert_eq!(schema.resource.external_name, "shop/sales");
    world
        .sql(
            "shop",
            "ALTER SCHEMA sales OWNER TO boss; CREATE TABLE sales.orders ()",
        )
        .await;
    schema.repair(&["owner"]).await;
    schema.inputs = json!({"database": "postgres", "name": "other"});
    assert_eq!(schema.drift().await, ["database!", "name!"]);
    assert_refused(
        schema.try_delete(false).await,
        Code::FailedPrecondition,
        "sales.orders",
    );

    world.sql("postgres", "DROP DATABASE shop").await;
    assert!(!schema.remains().await);
    schema.delete().await;
}

#[tokio::test]
async fn an_extension_is_installed_updated_and_never_dropped_from_under_a_table() {
    let mut world = World::start().await;
    world.ready("User", "app", json!({})).await;
    world
        .ready("Database", "shop", json!({"owner": "app"}))
        .await;
    for (inputs, code, text) in [
        (
            json!({"name": "none"}),
            Code::FailedPrecondition,
            "no extension",
        ),
        (
            json!({"name": "citext", "schema": "x"}),
            Code::FailedPrecondition,
            r#"schema "x""#,
        ),
        (
            json!({"name": "pageinspect"}),
            Code::PermissionDenied,
            "pageinspect",
        ),
    ] {
        let mut object = world.object("Extension", "x", inputs);
        object.inputs["database"] = json!("shop");
        assert_refused(object.create().await, code, text);
    }

    let inputs = json!({"database": "shop", "version": "1.4"});
    let mut extension = world.ready("Extension", "citext", inputs).await;
    assert_eq!(extension.outputs["schema"], "public");
    extension.inputs["version"] = json!("1.6");
    extension.repair(&["version"]).await;
    world
        .sql(
            "shop",
            "CREATE TABLE people (name citext); CREATE SCHEMA extras",
        )
        .await;
    assert_refused(
        extension.try_delete(false).await,
        Code::FailedPrecondition,
        "people",
    );

    world.use_superuser();
    let mut moved = extension.clone();
    moved.config = world.config.clone();
    moved.inputs["schema"] = json!("extras");
    moved.repair(&["schema"]).await;
    world.sql("shop", "DROP TABLE people").await;
    extension.delete().await;
}

#[tokio::test]
async fn the_external_name_needs_no_owner_whose_name_would_do() {
    let world = World::start().await;
    world.sql("postgres", "CREATE ROLE app").await;
    for (kind, external_name, inputs) in [
        ("Database", "postgres", json!({})),
        ("User", "app", json!({})),
        ("Schema", "postgres/public", json!({"database": "postgres"})),
        (
            "Extension",
            "postgres/plpgsql",
            json!({"database": "postgres"}),
        ),
    ] {
        let mut object = world.object(kind, &"long".repeat(20), inputs);
        object.resource.external_name = external_name.into();
        assert!(object.observe().await.unwrap().exists, "{kind}");
        object.resource.owner = None;
        assert!(object.observe().await.unwrap().exists, "{kind}");

        // It would be the name of the replacement.
        object.inputs["name"] = json!("");
        let refusal = object.observe().await.unwrap_err();
        assert!(refusal.message().contains("name: is empty"), "{refusal}");
    }
}
