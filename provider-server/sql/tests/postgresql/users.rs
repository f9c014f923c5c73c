use serde_json::json;
use windlass_proto::v1::Code;

use crate::harness::{Object, World, assert_partly_done, assert_refused};

async fn published_password(user: &Object) -> Option<String> {
    let mut snapshot = user.observe().await.unwrap().snapshot.unwrap();
    snapshot.secret_outputs.remove("password")
}

fn state_holds(user: &Object, text: &str) -> bool {
    String::from_utf8_lossy(&user.resource.state.as_ref().unwrap().data).contains(text)
}

#[tokio::test]
async fn a_password_is_published_only_once_it_works_and_never_reaches_the_log() {
    let world = World::start().await;
    let mut user = world.ready("User", "app", json!({})).await;
    let generated = user.secrets["password"].clone();
    assert_eq!(user.secrets["host"], "127.0.0.1");
    assert_eq!(user.secrets["port"], world.postgres.port().to_string());
    assert!(
        world
            .can_log_in(&user.secrets["username"], &generated)
            .await
    );
    assert_eq!(published_password(&user).await.as_ref(), Some(&generated));

    for given in [
        "marker 'it\\s' \u{ad}é\u{a0}".to_owned(),
        "marker".repeat(170) + "1024",
    ] {
        user.inputs["password"] = json!(given);
        assert_eq!(published_password(&user).await, None);
        user.repair(&["password"]).await;
        assert_eq!(user.secrets["password"], given);
        assert!(world.can_log_in("app", &given).await);
        assert!(!state_holds(&user, "marker") && !state_holds(&user, &generated));
    }
    assert!(!world.can_log_in("app", &generated).await);
    user.resource.changed_secret_paths = vec!["password".into()];
    user.repair(&["password"]).await;

    user.inputs = json!({});
    user.repair(&["password"]).await;
    assert!(!user.secrets["password"].contains("marker"));
    assert!(world.can_log_in("app", &user.secrets["password"]).await);
    let log = world.log();
    assert!(log.contains("PASSWORD 'SCRAM-SHA-256$"));
    assert!(!log.contains("marker") && !log.contains(&generated));
}

#[tokio::test]
async fn a_password_is_set_again_when_state_is_lost_or_the_role_is_new() {
    let world = World::start().await;
    let mut user = world.ready("User", "app", json!({})).await;
    user.resource.state = None;
    assert_eq!(published_password(&user).await, None);
    user.repair(&["password"]).await;
    let password = user.secrets["password"].clone();

    let admin = world.postgres.admin();
    let by_hand = "DROP ROLE app; CREATE ROLE app LOGIN";
    world
        .postgres
        .psql(admin, "postgres", by_hand)
        .await
        .unwrap();
    user.repair(&["password"]).await;
    assert!(world.can_log_in("app", &password).await);
}

#[tokio::test]
async fn a_superuser_puts_back_a_password_that_was_changed_by_hand() {
    let mut world = World::start().await;
    world.use_superuser();
    let mut user = world.ready("User", "app", json!({})).await;
    let password = user.secrets["password"].clone();
    world
        .sql("postgres", "ALTER ROLE app PASSWORD 'other'")
        .await;
    user.repair(&["password"]).await;
    assert!(world.can_log_in("app", &password).await);
}

#[tokio::test]
async fn only_the_attributes_that_differ_are_sent() {
    let world = World::start().await;
    let mut user = world.ready("User", "app", json!({})).await;
    for (by_hand, path, repair) in [
        ("NOLOGIN", "login", "LOGIN"),
        (
            "CONNECTION LIMIT 1",
            "connectionLimit",
            "CONNECTION LIMIT -1",
        ),
        ("CREATEDB", "createDatabase", "NOCREATEDB"),
        ("CREATEROLE", "createRole", "NOCREATEROLE"),
        ("NOINHERIT", "inherit", "INHERIT"),
        (
            "VALID UNTIL '-infinity'",
            "validUntil",
            "VALID UNTIL 'infinity'",
        ),
    ] {
        world
            .sql("postgres", &format!("ALTER ROLE app {by_hand}"))
            .await;
        let sent = world.statements(user.repair(&[path])).await;
        assert_eq!(sent, [format!(r#"ALTER ROLE "app" {repair}"#)]);
    }
    user.inputs["validUntil"] = json!("2040-01-01T02:00:00.5+02:00");
    user.repair(&["validUntil"]).await;
    assert_eq!(user.outputs["validUntil"], "2040-01-01T00:00:00Z");
}

#[tokio::test]
async fn an_initial_value_is_set_once_and_then_left_alone() {
    let world = World::start().await;
    let mut user = world.object("User", "app", json!({}));
    user.resource.initial_inputs_json = json!({"connectionLimit": 3}).to_string();
    user.create().await.unwrap();
    assert_eq!(user.outputs["connectionLimit"], 3);
    world
        .sql("postgres", "ALTER ROLE app CONNECTION LIMIT 9")
        .await;
    assert_eq!(user.drift().await, [""; 0]);
}

#[tokio::test]
async fn memberships_change_by_their_difference() {
    let world = World::start().await;
    let inputs = json!({"memberOf": ["b", "a", "b"], "createRole": true});
    let mut early = world.object("User", "app", inputs.clone());
    assert_refused(
        early.create().await,
        Code::FailedPrecondition,
        r#"role "a""#,
    );
    for name in ["a", "b", "c"] {
        let group = world.ready("User", name, json!({"login": false})).await;
        assert!(!group.secrets.contains_key("password"));
    }
    let mut user = world.ready("User", "app", inputs).await;
    let own_role = "SET ROLE app; SET createrole_self_grant = 'set, inherit'; CREATE ROLE child";
    world.sql("postgres", own_role).await;

    user.inputs["memberOf"] = json!(["b", "c"]);
    let sent = world.statements(user.repair(&["memberOf"])).await;
    assert_eq!(
        sent,
        [
            r#"GRANT "c" TO "app""#,
            r#"REVOKE "a" FROM "app" GRANTED BY "admin""#
        ]
    );
    user.inputs["inherit"] = json!(false);
    user.repair(&["inherit"]).await;
    assert_eq!(
        world
            .sql("postgres", "SELECT pg_has_role('app', 'b', 'USAGE')")
            .await,
        "f"
    );

    world.sql("postgres", "GRANT a TO app").await;
    assert_partly_done(user.update().await, &["granted by"]);
    user.config["username"] = json!("postgres");
    user.config["password"] = json!(world.postgres.superuser().password);
    user.repair(&["memberOf"]).await;
}

#[tokio::test]
async fn neither_the_admin_nor_a_role_in_use_is_dropped() {
    let world = World::start().await;
    let mut admin = world.object("User", "admin", json!({}));
    assert!(
        admin
            .observe()
            .await
            .unwrap_err()
            .message()
            .contains("own admin")
    );
    admin.resource.external_name = "admin".into();
    assert_refused(
        admin.try_delete(false).await,
        Code::FailedPrecondition,
        "own admin",
    );

    let mut user = world.ready("User", "app", json!({})).await;
    let mut database = world
        .ready("Database", "shop", json!({"owner": "app"}))
        .await;
    assert_refused(
        user.try_delete(false).await,
        Code::FailedPrecondition,
        "owner of database shop",
    );
    database.delete().await;
    user.delete().await;
}

#[tokio::test]
async fn what_cannot_be_changed_keeps_no_password_login_or_other_membership_alive() {
    let world = World::start().await;
    for name in ["kept", "left"] {
        world.ready("User", name, json!({"login": false})).await;
    }
    let inputs = json!({"password": "old", "memberOf": ["left"]});
    let mut user = world.ready("User", "app", inputs).await;
    let by_hand = "GRANT kept TO app; ALTER ROLE admin NOCREATEDB";
    world.sql("postgres", by_hand).await;

    user.inputs = json!({"password": "new", "memberOf": ["absent"], "createDatabase": true});
    let texts = ["CREATEDB", r#"role "absent""#, "granted by"];
    assert_partly_done(user.update().await, &texts);
    assert_eq!(user.secrets["password"], "new");
    assert!(world.can_log_in("app", "new").await && !world.can_log_in("app", "old").await);
    let member = "SELECT pg_has_role('app', 'left', 'MEMBER')";
    assert_eq!(world.sql("postgres", member).await, "f");

    // The reconciler reports the password as changed until an update succeeds.
    user.inputs = json!({});
    user.resource.changed_secret_paths = vec!["password".into()];
    assert_partly_done(user.update().await, &["granted by"]);
    let generated = user.secrets["password"].clone();
    assert_partly_done(user.update().await, &["granted by"]);
    assert!(generated != "new" && user.secrets["password"] == generated);
    assert!(world.can_log_in("app", &generated).await);

    user.inputs = json!({"login": false});
    assert_partly_done(user.update().await, &["granted by"]);
    assert!(!world.can_log_in("app", &generated).await);
    assert_eq!(user.drift().await, ["memberOf"]);
}

#[tokio::test]
async fn powers_given_by_hand_are_drift_that_may_take_a_superuser() {
    let mut world = World::start().await;
    let user = world.ready("User", "app", json!({})).await;
    world.use_superuser();
    for (keyword, path) in [
        ("SUPERUSER", "superuser"),
        ("REPLICATION", "replication"),
        ("BYPASSRLS", "bypassRls"),
    ] {
        let mut user = user.clone();
        let by_hand = format!("ALTER ROLE app {keyword}");
        world.sql("postgres", &by_hand).await;
        let remedy = format!(r#"have a superuser run `ALTER ROLE "app" NO{keyword}`"#);
        let observed = user.observe().await.unwrap();
        assert!(observed.not_ready_reason.contains(&remedy));
        assert!(user.update().await.unwrap_err().message.contains(&remedy));
        user.config = world.config.clone();
        user.repair(&[path]).await;
    }
}

#[tokio::test]
async fn a_role_with_powers_is_not_adopted_changed_or_dropped() {
    let mut world = World::start().await;
    world.use_superuser();
    let mut replaced = world.ready("User", "root", json!({})).await;
    let by_hand = "DROP ROLE root; CREATE ROLE root SUPERUSER LOGIN PASSWORD 'own';
        CREATE ROLE standby REPLICATION; CREATE ROLE team";
    world.sql("postgres", by_hand).await;
    let mut adopter = world.object("User", "x", json!({}));
    adopter.resource.external_name = "standby".into();
    for user in [&mut replaced, &mut adopter] {
        let text = "leaves it alone";
        assert!(user.observe().await.unwrap_err().message().contains(text));
        assert_refused(
            user.send_update(vec![]).await,
            Code::FailedPrecondition,
            text,
        );
        assert_refused(user.try_delete(false).await, Code::FailedPrecondition, text);
    }
    assert!(world.can_log_in("root", "own").await);
    assert!(
        world
            .list("User")
            .await
            .iter()
            .all(|(name, _)| name != "standby")
    );

    // A role that was adopted without powers is ours, even if it never needed an update.
    let mut group = world.object("User", "team", json!({"login": false}));
    group.resource.state = group.observe().await.unwrap().snapshot.unwrap().state;
    world.sql("postgres", "ALTER ROLE team SUPERUSER").await;
    group.repair(&["superuser"]).await;
}

#[tokio::test]
async fn no_password_is_generated_for_a_user_that_becomes_a_group() {
    let world = World::start().await;
    let mut user = world
        .ready("User", "app", json!({"password": "given"}))
        .await;
    user.inputs = json!({"login": false});
    user.resource.changed_secret_paths = vec!["password".into()];
    let sent = world.statements(user.repair(&["login"])).await;
    assert_eq!(sent, [r#"ALTER ROLE "app" NOLOGIN"#]);
    assert_eq!(user.secrets["password"], "given");

    user.inputs = json!({});
    user.repair(&["login", "password"]).await;
    assert!(!world.can_log_in("app", "given").await);
}
