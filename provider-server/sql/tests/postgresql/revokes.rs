//! A privilege that is no longer declared has to go, whatever else has changed.

use serde_json::json;

use crate::grants::{as_boss, in_schema, reader_may, shop};
use crate::harness::assert_partly_done;

#[tokio::test]
async fn a_missing_or_foreign_table_keeps_no_privilege_alive_on_the_others() {
    let world = shop().await;
    as_boss(&world, "CREATE TABLE a.t (); CREATE TABLE a.u ()").await;
    let mut inputs = in_schema("table", "a", &["SELECT", "DELETE"]);
    inputs["objects"] = json!(["t", "u"]);
    let mut grant = world.ready("Grant", "g", inputs).await;
    as_boss(&world, "DROP TABLE a.u").await;
    grant.inputs["privileges"] = json!(["SELECT", "INSERT"]);
    assert_partly_done(grant.update().await, &[r#"table "u" does not exist"#]);
    assert!(!reader_may(&world, "DELETE", "a.t").await);
    assert!(reader_may(&world, "INSERT", "a.t").await);

    world.sql("shop", "CREATE TABLE a.u ()").await;
    grant.inputs["privileges"] = json!(["INSERT"]);
    assert_partly_done(grant.update().await, &["permission denied for table u"]);
    assert!(!reader_may(&world, "SELECT", "a.t").await);
    grant.delete().await;
    world.sql("shop", "DROP ROLE reader").await;
}

#[tokio::test]
async fn an_owner_that_lost_its_way_into_the_schema_holds_nothing_up() {
    let world = shop().await;
    world.ready("User", "app", json!({})).await;
    let mut entry = in_schema("schema", "a", &["ALL"]);
    entry["role"] = json!("app");
    let mut entry = world.ready("Grant", "entry", entry).await;
    world.sql("shop", "SET ROLE app; CREATE TABLE a.t ()").await;
    let inputs = in_schema("table", "a", &["SELECT"]);
    let mut grant = world.ready("Grant", "g", inputs).await;
    entry.delete().await;
    // With this, what the admin sends in its own name would miss the owner's grants.
    let option = "GRANT ALL ON a.t TO admin WITH GRANT OPTION";
    world.sql("shop", option).await;

    grant.inputs["privileges"] = json!(["SELECT", "INSERT"]);
    grant.repair(&["privileges"]).await;
    grant.delete().await;
    world.sql("shop", "DROP ROLE reader").await;
    let acl = "SELECT nspacl FROM pg_namespace WHERE nspname = 'a'";
    assert_eq!(world.sql("shop", acl).await, "{boss=UC/boss}");
}

#[tokio::test]
async fn a_privilege_is_revoked_as_whoever_granted_it() {
    let world = shop().await;
    let by_hand = "CREATE ROLE outsider; CREATE TABLE a.t (); ALTER TABLE a.t OWNER TO outsider;
        GRANT USAGE ON SCHEMA a TO outsider; GRANT SELECT ON a.t TO admin WITH GRANT OPTION";
    world.sql("shop", by_hand).await;
    let inputs = in_schema("table", "a", &["SELECT"]);
    let mut grant = world.ready("Grant", "g", inputs).await;
    let acl = "SELECT relacl FROM pg_class WHERE relname = 't'";
    assert!(world.sql("shop", acl).await.contains("reader=r/admin"));

    world.sql("shop", "GRANT outsider TO admin").await;
    grant.inputs["privileges"] = json!(["SELECT", "INSERT"]);
    grant.repair(&["privileges"]).await;
    assert!(world.sql("shop", acl).await.contains("reader=a/outsider"));
    grant.delete().await;
    world.sql("shop", "DROP ROLE reader").await;
}

#[tokio::test]
async fn a_grant_on_all_tables_claims_what_default_privileges_gave_on_newer_ones() {
    let world = shop().await;
    as_boss(
        &world,
        "CREATE TABLE a.old (); GRANT SELECT ON a.old TO reader",
    )
    .await;
    let mut inputs = in_schema("table", "a", &["SELECT", "INSERT"]);
    let mut all = world.ready("Grant", "all", inputs.clone()).await;
    inputs["defaultPrivilegesFor"] = json!("boss");
    let mut future = world.ready("Grant", "future", inputs).await;

    as_boss(&world, "CREATE TABLE a.first ()").await;
    assert_eq!(all.drift().await, [""; 0]);
    all.inputs["privileges"] = json!(["SELECT"]);
    all.repair(&["privileges"]).await;
    assert!(!reader_may(&world, "INSERT", "a.first").await);

    // No update sees these before the delete.
    as_boss(
        &world,
        "CREATE TABLE a.second (); ALTER TABLE a.old RENAME TO older",
    )
    .await;
    all.delete().await;
    future.delete().await;
    assert!(!reader_may(&world, "SELECT", "a.first").await);
    assert!(!reader_may(&world, "SELECT", "a.second").await);
    assert!(reader_may(&world, "INSERT", "a.second").await);
    assert!(reader_may(&world, "SELECT", "a.older").await);
}

#[tokio::test]
async fn a_privilege_that_was_passed_on_holds_up_only_its_own_table() {
    let world = shop().await;
    let tables = "CREATE TABLE a.t (); CREATE TABLE a.u (); GRANT USAGE ON SCHEMA a TO reader";
    as_boss(&world, tables).await;
    let mut inputs = in_schema("table", "a", &["SELECT", "DELETE"]);
    inputs["withGrantOption"] = json!(true);
    let mut grant = world.ready("Grant", "g", inputs).await;
    let pass_on = "CREATE ROLE guest; SET ROLE reader; GRANT DELETE ON a.t TO guest";
    world.sql("shop", pass_on).await;

    grant.inputs["privileges"] = json!(["SELECT"]);
    assert_partly_done(grant.update().await, &["dependent privileges"]);
    assert!(!reader_may(&world, "DELETE", "a.u").await);
    world
        .sql("shop", "SET ROLE reader; REVOKE DELETE ON a.t FROM guest")
        .await;
    grant.repair(&["privileges"]).await;
    assert!(!reader_may(&world, "DELETE", "a.t").await);
}
