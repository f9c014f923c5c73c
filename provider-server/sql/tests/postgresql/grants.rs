use futures::future::join_all;
use serde_json::{Value, json};
use windlass_proto::v1::Code;

use crate::harness::{World, assert_refused};

/// The database `shop` and its schemas `a` and `b`, owned by `boss`, and the role `reader`.
pub async fn shop() -> World {
    let world = World::start().await;
    for name in ["boss", "reader"] {
        world.ready("User", name, json!({"login": false})).await;
    }
    world
        .ready("Database", "shop", json!({"owner": "boss"}))
        .await;
    as_boss(&world, "CREATE SCHEMA a; CREATE SCHEMA b").await;
    world
}

pub async fn as_boss(world: &World, sql: &str) {
    world.sql("shop", &format!("SET ROLE boss; {sql}")).await;
}

fn on_database(role: &str, privileges: &[&str]) -> Value {
    json!({"role": role, "database": "shop", "objectType": "database", "privileges": privileges})
}

pub fn in_schema(object_type: &str, schema: &str, privileges: &[&str]) -> Value {
    json!({
        "role": "reader", "database": "shop", "objectType": object_type, "schema": schema,
        "privileges": privileges,
    })
}

async fn database_acl(world: &World) -> String {
    world
        .sql(
            "shop",
            "SELECT datacl FROM pg_database WHERE datname = 'shop'",
        )
        .await
}

pub async fn reader_may(world: &World, privilege: &str, table: &str) -> bool {
    let sql = format!("SELECT has_table_privilege('reader', '{table}', '{privilege}')");
    world.sql("shop", &sql).await == "t"
}

#[tokio::test]
async fn an_owner_keeps_its_rights_and_nothing_repeats() {
    let world = shop().await;
    let sent = world
        .statements(async {
            let mut owner = world
                .ready("Grant", "o", on_database("boss", &["CONNECT"]))
                .await;
            let mut all = world
                .ready("Grant", "r", on_database("reader", &["ALL"]))
                .await;
            assert_eq!(owner.outputs["alreadyHeld"], json!(["CONNECT"]));
            assert_eq!(
                all.outputs["privileges"],
                json!(["CONNECT", "CREATE", "TEMPORARY"])
            );
            all.update().await.unwrap();
            owner.update().await.unwrap();
            owner.delete().await;
            assert!(all.remains().await);
            all.delete().await;
        })
        .await;
    assert_eq!(
        sent,
        [
            r#"GRANT CONNECT, CREATE, TEMPORARY ON DATABASE "shop" TO "reader""#,
            r#"REVOKE CONNECT, CREATE, TEMPORARY ON DATABASE "shop" FROM "reader""#,
        ]
    );
    assert_eq!(database_acl(&world).await, "{=Tc/boss,boss=CTc/boss}");
}

#[tokio::test]
async fn edits_send_the_difference_and_spare_what_the_role_had() {
    let world = shop().await;
    as_boss(
        &world,
        "CREATE TABLE a.t (); CREATE TABLE a.u (); GRANT SELECT, TRIGGER ON a.t TO reader",
    )
    .await;
    let mut inputs = in_schema("table", "a", &["SELECT", "INSERT"]);
    inputs["objects"] = json!(["t"]);
    let mut grant = world.ready("Grant", "g", inputs).await;
    for (field, value, expected) in [
        (
            "privileges",
            json!(["UPDATE", "SELECT"]),
            &[
                r#"GRANT UPDATE ON TABLE "a"."t" TO "reader""#,
                r#"REVOKE INSERT ON TABLE "a"."t" FROM "reader""#,
            ][..],
        ),
        (
            "withGrantOption",
            json!(true),
            &[r#"GRANT SELECT, UPDATE ON TABLE "a"."t" TO "reader" WITH GRANT OPTION"#],
        ),
        (
            "withGrantOption",
            json!(false),
            &[r#"REVOKE GRANT OPTION FOR SELECT, UPDATE ON TABLE "a"."t" FROM "reader""#],
        ),
    ] {
        grant.inputs[field] = value;
        assert_eq!(world.statements(grant.repair(&[field])).await, expected);
    }
    grant.inputs["objects"] = json!(["u"]);
    grant.repair(&["objects", "privileges"]).await;
    grant.delete().await;
    let acls = "SELECT relacl[2:] FROM pg_class WHERE relname IN ('t', 'u') ORDER BY relname";
    assert_eq!(world.sql("shop", acls).await, "{reader=rt/boss}\n{}");
}

#[tokio::test]
async fn all_tables_means_every_sort_and_later_ones_too() {
    let world = shop().await;
    let mut grant = world
        .ready("Grant", "g", in_schema("table", "public", &["ALL"]))
        .await;
    world
        .sql("shop", "CREATE EXTENSION pg_stat_statements")
        .await;
    let relations = "CREATE TABLE t (id serial) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF t DEFAULT; CREATE VIEW v AS SELECT;
        CREATE MATERIALIZED VIEW m AS SELECT";
    as_boss(&world, relations).await;
    grant.repair(&["privileges"]).await;
    assert_eq!(grant.outputs["objectCount"], 4);
    for table in ["t", "part", "v", "m"] {
        assert!(reader_may(&world, "DELETE", table).await);
    }
    as_boss(
        &world,
        "REVOKE SELECT ON v FROM reader; DROP MATERIALIZED VIEW m",
    )
    .await;
    let sent = world.statements(grant.repair(&["privileges"])).await;
    assert_eq!(sent, [r#"GRANT SELECT ON TABLE "public"."v" TO "reader""#]);

    let mut sequences = world
        .ready("Grant", "s", in_schema("sequence", "public", &["ALL"]))
        .await;
    let mut schema = world
        .ready("Grant", "u", in_schema("schema", "public", &["CREATE"]))
        .await;
    world
        .sql(
            "shop",
            "SET ROLE reader; INSERT INTO t DEFAULT VALUES; CREATE TABLE x (); DROP TABLE x",
        )
        .await;
    for object in [&mut grant, &mut sequences, &mut schema] {
        object.delete().await;
    }
    // The server refuses this while any privilege is left.
    world.sql("shop", "DROP ROLE reader").await;
}

#[tokio::test]
async fn default_privileges_touch_one_schema() {
    let world = shop().await;
    as_boss(
        &world,
        "ALTER DEFAULT PRIVILEGES IN SCHEMA a GRANT SELECT, INSERT ON TABLES TO reader",
    )
    .await;
    let mut grants = Vec::new();
    for object_type in ["table", "sequence"] {
        let mut inputs = in_schema(object_type, "b", &["SELECT"]);
        inputs["defaultPrivilegesFor"] = json!("boss");
        grants.push(world.ready("Grant", object_type, inputs).await);
    }
    as_boss(&world, "CREATE TABLE b.t (id serial)").await;
    assert!(reader_may(&world, "SELECT", "b.t").await);
    assert!(reader_may(&world, "SELECT", "b.t_id_seq").await);
    assert!(!reader_may(&world, "INSERT", "b.t").await);
    for grant in &mut grants {
        grant.delete().await;
    }
    let defaults = "SELECT defaclnamespace::regnamespace, defaclacl FROM pg_default_acl";
    assert_eq!(world.sql("shop", defaults).await, "a|{reader=ar/boss}");
}

#[tokio::test]
async fn a_grant_waits_for_what_it_needs_and_goes_with_it() {
    let world = shop().await;
    for (field, value, text) in [
        ("role", json!("x"), r#"role "x""#),
        ("database", json!("x"), r#"database "x""#),
        ("schema", json!("x"), r#"schema "x""#),
        ("objects", json!(["x"]), r#"table "x""#),
        ("defaultPrivilegesFor", json!("x"), r#"role "x""#),
    ] {
        let mut early = world.object("Grant", "g", in_schema("table", "a", &["SELECT"]));
        early.inputs[field] = value.clone();
        assert!(!early.observe().await.unwrap().exists);
        assert_refused(early.create().await, Code::FailedPrecondition, text);

        let mut edited = world
            .ready("Grant", "g", in_schema("table", "a", &["SELECT"]))
            .await;
        edited.inputs[field] = value;
        assert_eq!(edited.drift().await, [format!("{field}!")]);
    }
    let on_schema = world
        .ready("Grant", "s", in_schema("schema", "a", &["USAGE"]))
        .await;
    let on_shop = world
        .ready("Grant", "d", on_database("reader", &["CREATE"]))
        .await;
    as_boss(&world, "DROP SCHEMA a").await;
    assert!(!on_schema.observe().await.unwrap().exists);
    world.sql("postgres", "DROP DATABASE shop").await;
    for mut grant in [on_schema, on_shop] {
        assert!(!grant.observe().await.unwrap().exists);
        grant.delete().await;
    }
}

#[tokio::test]
async fn a_grant_that_only_draws_a_warning_fails_whole() {
    let world = shop().await;
    as_boss(&world, "CREATE TABLE a.mine ()").await;
    world
        .sql(
            "shop",
            "CREATE TABLE a.theirs (); GRANT SELECT ON a.theirs TO admin",
        )
        .await;
    let mut grant = world.object("Grant", "g", in_schema("table", "a", &["SELECT"]));
    assert_refused(
        grant.create().await,
        Code::PermissionDenied,
        r#"SELECT on table "theirs""#,
    );
    assert!(!reader_may(&world, "SELECT", "a.mine").await);

    world
        .sql(
            "shop",
            "GRANT SELECT ON a.theirs TO admin WITH GRANT OPTION",
        )
        .await;
    grant.create().await.unwrap();
    assert!(reader_may(&world, "SELECT", "a.theirs").await);
    grant.delete().await;
    assert!(!reader_may(&world, "SELECT", "a.theirs").await);
}

#[tokio::test]
async fn other_grantors_and_their_dependants_are_left_alone() {
    let world = shop().await;
    let by_hand = "CREATE ROLE deputy; CREATE ROLE guest;
        GRANT CREATE ON DATABASE shop TO deputy WITH GRANT OPTION;
        SET ROLE deputy; GRANT CREATE ON DATABASE shop TO reader";
    world.sql("shop", by_hand).await;
    let before = database_acl(&world).await;
    let mut inputs = on_database("reader", &["CREATE"]);
    inputs["withGrantOption"] = json!(true);
    let mut grant = world.ready("Grant", "g", inputs).await;
    world
        .sql(
            "shop",
            "SET ROLE reader; GRANT CREATE ON DATABASE shop TO guest",
        )
        .await;
    assert_refused(
        grant.try_delete(false).await,
        Code::FailedPrecondition,
        "dependent privileges",
    );
    let mut everyone = world
        .ready("Grant", "p", on_database("public", &["ALL"]))
        .await;
    everyone.delete().await;

    world
        .sql(
            "shop",
            "SET ROLE reader; REVOKE CREATE ON DATABASE shop FROM guest",
        )
        .await;
    grant.delete().await;
    assert_eq!(database_acl(&world).await, before);
}

#[tokio::test]
async fn a_create_whose_answer_was_lost_is_found_and_still_revoked_later() {
    let world = shop().await;
    for deleted_first in [false, true] {
        let mut grant = world.object("Grant", "g", on_database("reader", &["ALL"]));
        let planned = grant.observe().await.unwrap().snapshot.unwrap();
        grant.resource.external_name = planned.external_name;
        assert!(!grant.observe().await.unwrap().exists);
        grant.clone().create().await.unwrap();
        if deleted_first {
            grant.try_delete(true).await.unwrap();
        } else {
            assert_eq!(grant.drift().await, [""; 0]);
            grant.resource.state = grant.observe().await.unwrap().snapshot.unwrap().state;
            grant.delete().await;
        }
        assert_eq!(database_acl(&world).await, "{=Tc/boss,boss=CTc/boss}");
    }
}

#[tokio::test]
async fn an_update_whose_answer_was_lost_is_still_revoked_later() {
    let world = shop().await;
    as_boss(&world, "GRANT CONNECT ON DATABASE shop TO reader").await;
    let before = database_acl(&world).await;
    let mut grant = world
        .ready("Grant", "g", on_database("reader", &["CONNECT"]))
        .await;
    grant.inputs["privileges"] = json!(["ALL"]);
    grant.clone().update().await.unwrap();
    grant.repair(&[]).await;
    grant.delete().await;
    assert_eq!(database_acl(&world).await, before);
}

#[tokio::test]
async fn many_grants_on_one_catalog_row_all_succeed() {
    let world = shop().await;
    let world = &world;
    let grants = join_all((0..16).map(|n| async move {
        let (role, second) = (format!("role{n}"), format!("second{n}"));
        world
            .ready(
                "User",
                &role,
                json!({"login": false, "memberOf": ["reader"]}),
            )
            .await;
        let mut on_schema = in_schema("schema", "a", &["USAGE"]);
        on_schema["role"] = json!(role);
        tokio::join!(
            world.ready("Grant", &role, on_database(&role, &["CREATE"])),
            world.ready("Grant", &second, on_schema),
        )
    }))
    .await;
    assert_eq!(database_acl(world).await.matches("role").count(), 16);
    join_all(grants.into_iter().map(|(mut a, mut b)| async move {
        tokio::join!(a.delete(), b.delete());
    }))
    .await;
    assert_eq!(database_acl(world).await, "{=Tc/boss,boss=CTc/boss}");
}
