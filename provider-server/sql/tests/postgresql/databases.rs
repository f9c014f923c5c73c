use serde_json::json;
use windlass_devkit::Login;
use windlass_proto::v1::Code;

use crate::harness::{AWKWARD, World, assert_refused};

#[tokio::test]
async fn a_database_waits_for_its_owner_and_is_put_back_when_altered() {
    let world = World::start().await;
    let inputs = json!({"owner": "app", "connectionLimit": 5});
    let mut early = world.object("Database", "shop", inputs.clone());
    assert_refused(
        early.create().await,
        Code::FailedPrecondition,
        r#"role "app" does not exist"#,
    );

    world.ready("User", "app", json!({})).await;
    world.ready("User", "other", json!({})).await;
    let mut database = world.ready("Database", "shop", inputs).await;
    let by_hand = "ALTER DATABASE shop OWNER TO other; ALTER DATABASE shop CONNECTION LIMIT 9";
    world.sql("postgres", by_hand).await;
    database.repair(&["owner", "connectionLimit"]).await;

    database.inputs = json!({});
    let sent = world
        .statements(database.repair(&["connectionLimit"]))
        .await;
    assert_eq!(sent, [r#"ALTER DATABASE "shop" CONNECTION LIMIT -1"#]);
    assert_eq!(database.outputs["owner"], "app");
    database.delete().await;
}

#[tokio::test]
async fn only_a_real_difference_plans_a_replacement() {
    let world = World::start().await;
    let inputs = json!({"encoding": "utf-8", "lcCollate": "POSIX", "lcCtype": "C"});
    let mut database = world.ready("Database", "shop", inputs).await;
    for spelling in ["UTF8", "utf8", "Unicode"] {
        database.inputs = json!({"encoding": spelling, "lcCollate": "C", "template": "other"});
        assert_eq!(database.drift().await, [""; 0]);
    }
    database.inputs = json!({"name": "store", "encoding": "latin1", "lcCtype": "C.UTF-8"});
    assert_eq!(database.drift().await, ["name!", "encoding!", "lcCtype!"]);
    database.inputs = json!({"encoding": "utf9"});
    assert_eq!(
        database.observe().await.unwrap_err().code(),
        tonic::Code::InvalidArgument
    );

    let latin = world
        .ready("Database", "latin", json!({"encoding": "iso-8859-1"}))
        .await;
    assert_eq!(latin.outputs["encoding"], "LATIN1");
    let mut unknown = world.object("Database", "unknown", json!({"lcCollate": "xx_YY"}));
    assert_refused(unknown.create().await, Code::InvalidArgument, "xx_YY");
}

#[tokio::test]
async fn what_exists_is_not_taken_over_and_can_be_listed() {
    let world = World::start().await;
    let by_hand = "CREATE ROLE team; CREATE DATABASE legacy OWNER team CONNECTION LIMIT 3;
        CREATE ROLE app LOGIN CREATEDB IN ROLE team VALID UNTIL '2040-01-01 00:00+02'";
    world.sql("postgres", by_hand).await;
    for (kind, name, inputs) in [
        ("Database", "legacy", json!({})),
        ("User", "app", json!({})),
        ("Schema", "public", json!({"database": "legacy"})),
        ("Extension", "plpgsql", json!({"database": "legacy"})),
    ] {
        let mut object = world.object(kind, name, inputs);
        assert!(object.observe().await.unwrap().exists);
        assert_refused(object.create().await, Code::AlreadyExists, name);
    }

    let mut adoptions = Vec::new();
    for kind in ["Database", "User"] {
        for (name, inputs) in world.list(kind).await {
            let mut adopted = world.object(kind, "imported", inputs);
            adopted.resource.external_name.clone_from(&name);
            adoptions.push(format!("{name}: {:?}", adopted.drift().await));
        }
    }
    assert_eq!(adoptions, ["legacy: []", "app: []", "team: []"]);
}

#[tokio::test]
async fn open_sessions_hold_a_database_until_the_delete_is_forced() {
    let world = World::start().await;
    let user = world.ready("User", "app", json!({})).await;
    let mut database = world.ready("Database", "shop", json!({})).await;
    let session = world
        .connect(&Login::new("app", &user.secrets["password"]), "shop")
        .await;
    let text = "1 open session; close every connection to it, or set forceDelete";
    assert_refused(
        database.try_delete(true).await,
        Code::FailedPrecondition,
        text,
    );
    session.batch_execute("SELECT 1").await.unwrap();

    database.inputs["forceDelete"] = json!(true);
    database.try_delete(true).await.unwrap();
    assert!(!database.remains().await);

    let mut own = world.object("Database", "postgres", json!({"forceDelete": true}));
    own.resource.external_name = "postgres".into();
    assert_refused(
        own.try_delete(true).await,
        Code::FailedPrecondition,
        "signs in",
    );
}

#[tokio::test]
async fn our_own_connections_block_no_copy_and_no_drop() {
    let world = World::start().await;
    let mut source = world.ready("Database", "source", json!({})).await;
    let schema = world
        .ready("Schema", "s", json!({"database": "source"}))
        .await;
    world
        .ready("Database", "copy", json!({"template": "source"}))
        .await;
    schema.observe().await.unwrap();
    source.delete().await;

    let copied = world.object("Schema", "s", json!({"database": "copy"}));
    assert!(copied.observe().await.unwrap().exists);
    world.sql("postgres", "DROP DATABASE copy").await;
    assert!(!copied.observe().await.unwrap().exists);
}

#[tokio::test]
async fn awkward_names_work_in_every_kind_for_both_sorts_of_admin() {
    let mut world = World::start().await;
    for _ in 0..2 {
        let reader = format!("reader {AWKWARD}");
        let mut objects = Vec::new();
        for (kind, inputs) in [
            ("User", json!({"name": AWKWARD})),
            ("User", json!({"name": reader, "memberOf": [AWKWARD]})),
            ("Database", json!({"name": AWKWARD, "owner": AWKWARD})),
            (
                "Schema",
                json!({"name": AWKWARD, "database": AWKWARD, "owner": AWKWARD}),
            ),
            (
                "Extension",
                json!({"name": "citext", "database": AWKWARD, "schema": AWKWARD}),
            ),
        ] {
            objects.push(world.ready(kind, "x", inputs).await);
        }
        let quoted = format!("\"{}\"", AWKWARD.replace('"', "\"\""));
        world
            .sql(
                AWKWARD,
                &format!("SET ROLE {quoted}; CREATE TABLE {quoted}.{quoted} ()"),
            )
            .await;
        for (field, value) in [
            ("objects", json!([AWKWARD])),
            ("defaultPrivilegesFor", json!(AWKWARD)),
        ] {
            let inputs = json!({
                "role": reader, "database": AWKWARD, "objectType": "table", "schema": AWKWARD,
                "privileges": ["SELECT"], field: value,
            });
            world.ready("Grant", "x", inputs).await.delete().await;
        }
        world
            .sql(AWKWARD, &format!("DROP TABLE {quoted}.{quoted}"))
            .await;
        let shells = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'psql'";
        world.wait_for(shells, "1").await;
        for object in objects.iter_mut().rev() {
            assert!(object.remains().await);
            object.delete().await;
        }
        world.use_superuser();
    }
}

#[tokio::test]
async fn bad_inputs_are_refused_by_field() {
    let world = World::start().await;
    let grant = |extra: serde_json::Value| {
        let mut inputs = json!({
            "role": "admin", "database": "postgres", "objectType": "database",
            "privileges": ["CONNECT"],
        });
        inputs
            .as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        inputs
    };
    for (kind, inputs, path) in [
        ("Database", json!({"name": "é".repeat(32)}), "name"),
        ("Database", json!({"owner": "a\u{0}b"}), "owner"),
        (
            "Database",
            json!({"connectionLimit": -2}),
            "connectionLimit",
        ),
        ("User", json!({"name": "public"}), "name"),
        ("User", json!({"password": ""}), "password"),
        ("User", json!({"password": "x".repeat(1025)}), "password"),
        ("User", json!({"validUntil": "tomorrow"}), "validUntil"),
        ("User", json!({"memberOf": ["a", ""]}), "memberOf[1]"),
        ("Schema", json!({"database": "x".repeat(64)}), "database"),
        ("Grant", grant(json!({"privileges": []})), "privileges"),
        (
            "Grant",
            grant(json!({"privileges": ["SELECT"]})),
            "privileges[0]",
        ),
        ("Grant", grant(json!({"objects": ["t"]})), "objects"),
        (
            "Grant",
            grant(
                json!({"objectType": "table", "schema": "public", "privileges": ["ALL"], "objects": []}),
            ),
            "objects",
        ),
        (
            "Grant",
            grant(json!({"objectType": "table", "privileges": ["ALL"]})),
            "schema",
        ),
    ] {
        let mut object = world.object(kind, "x", inputs);
        assert_eq!(
            object.observe().await.unwrap_err().code(),
            tonic::Code::InvalidArgument
        );
        assert_refused(
            object.create().await,
            Code::InvalidArgument,
            &format!("{path}: "),
        );
    }
}
