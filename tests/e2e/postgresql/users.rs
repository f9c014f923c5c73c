//! Roles, their passwords and their connection Secrets.

use serde_json::json;
use windlass_devkit::Login;

use super::tenant::Tenant;
use crate::support::{MARKER, World, ensure, eventually, tests};

tests![
    a_changed_password_secret_changes_the_login,
    a_password_refused_as_too_long_is_retried_when_only_its_secret_changes,
    a_role_altered_by_hand_is_put_back_with_an_event_that_names_the_field,
    a_password_changes_and_is_published_while_a_group_is_missing,
    a_role_made_a_superuser_by_hand_is_not_ready_until_that_is_undone,
    a_user_is_dropped_after_its_password_secret_has_gone,
    a_name_full_of_quotes_just_works,
    a_user_costs_the_promised_writes_and_its_config_is_held_once,
    ; alone: a_generated_password_logs_in_and_outlives_a_restart,
];

async fn a_changed_password_secret_changes_the_login(world: &World) {
    let tenant = Tenant::start(world).await;
    let (old, new) = (format!("{MARKER}-old"), format!("{MARKER}-'new\" \\ é"));
    let user = tenant.user_with_password(&old).await;
    user.ready().await;
    assert_eq!(tenant.log_in("postgres").await.password, old);

    tenant.put_password(&new).await;
    let written = tenant.namespace.secret("login");
    eventually(async || {
        ensure(
            written.values().await["password"] == new,
            "the old password",
        )
    })
    .await;
    assert_eq!(tenant.log_in("postgres").await.password, new);
    let stale = Login::new(&user.name, old);
    let refusal = tenant
        .server
        .psql(&stale, "postgres", "SELECT 1")
        .await
        .unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("password authentication failed"),
        "{refusal}"
    );
    user.ready().await;
    assert!(!tenant.statements(tenant.server).concat().contains(MARKER));
}

async fn a_password_refused_as_too_long_is_retried_when_only_its_secret_changes(world: &World) {
    let tenant = Tenant::start(world).await;
    let user = tenant.user_with_password(&MARKER.repeat(100)).await;
    let message = user.condition("Stalled=True/InvalidSpec").await;
    assert!(
        message.contains("password") && message.contains("bytes"),
        "{message}"
    );
    assert!(!tenant.has(&user.name).await);

    tenant.put_password(MARKER).await;
    assert_eq!(user.ready().await["metadata"]["generation"], 1);
    assert!(!user.has("Stalled=True/InvalidSpec").await);
    assert_eq!(tenant.log_in("postgres").await.password, MARKER);
}

async fn a_role_altered_by_hand_is_put_back_with_an_event_that_names_the_field(world: &World) {
    let tenant = Tenant::start(world).await;
    let user = tenant.ready("User", json!({"connectionLimit": 20})).await;
    user.annotate("poll-interval", Some("1s")).await;

    let name = &user.name;
    tenant
        .sql("postgres", &format!("ALTER ROLE {name} CONNECTION LIMIT 3"))
        .await;
    let message = tenant.namespace.event(&user, "Drifted").await;
    assert!(
        message.contains("connectionLimit") && !message.contains("password"),
        "{message}"
    );
    let limit = format!("SELECT rolconnlimit FROM pg_roles WHERE rolname = '{name}'");
    eventually(async || ensure(tenant.sql("postgres", &limit).await == "20", "not put back")).await;
    user.ready().await;
}

async fn a_password_changes_and_is_published_while_a_group_is_missing(world: &World) {
    let tenant = Tenant::start(world).await;
    let user = tenant.user_with_password(MARKER).await;
    user.ready().await;
    user.set(json!({"memberOf": [world.unique("absent")]}))
        .await;
    user.condition_saying("Synced=False/ReconcileError", "does not exist")
        .await;

    let new = format!("{MARKER}-new");
    tenant.put_password(&new).await;
    let written = tenant.namespace.secret("login");
    eventually(async || {
        ensure(
            written.values().await["password"] == new,
            "the old password",
        )
    })
    .await;
    assert_eq!(tenant.log_in("postgres").await.password, new);
    user.set(json!({"memberOf": []})).await;
    user.ready().await;
}

async fn a_role_made_a_superuser_by_hand_is_not_ready_until_that_is_undone(world: &World) {
    let tenant = Tenant::start(world).await;
    let user = tenant.ready("User", json!({})).await;
    let alter = format!("ALTER ROLE \"{}\"", user.name);
    tenant.sql("postgres", &format!("{alter} SUPERUSER")).await;
    user.annotate("reconcile-requested-at", Some("1")).await;
    let remedy = format!("{alter} NOSUPERUSER");
    user.condition_saying("Ready=False/Updating", &remedy).await;
    tenant.sql("postgres", &remedy).await;
    user.annotate("reconcile-requested-at", Some("2")).await;
    user.ready().await;
}

async fn a_user_is_dropped_after_its_password_secret_has_gone(world: &World) {
    let tenant = Tenant::start(world).await;
    let user = tenant.user_with_password(MARKER).await;
    user.ready().await;

    let password = tenant.namespace.secret("password");
    password.delete().await;
    password.gone().await;
    user.condition("Synced=False/WaitingForInput").await;
    assert_eq!(tenant.log_in("postgres").await.password, MARKER);

    user.delete().await;
    user.gone().await;
    assert!(!tenant.has(&user.name).await);
}

async fn a_name_full_of_quotes_just_works(world: &World) {
    let tenant = Tenant::start(world).await;
    let name = world.unique(r#"a"b'c`d\e/f%2F"; DROP ROLE admin; --é$1 "#);
    let spec =
        json!({"forProvider": {"name": name}, "writeConnectionSecretToRef": {"name": "login"}});
    let user = tenant.apply("User", spec).await;
    user.ready().await;
    let database = tenant.ready("Database", json!({"name": name})).await;
    let schema = tenant
        .ready("Schema", json!({"database": name, "name": name}))
        .await;
    let fields = json!({"role": name, "database": name, "objectType": "schema", "schema": name, "privileges": ["ALL"]});
    let grant = tenant.ready("Grant", fields).await;

    let login = tenant.log_in(&name).await;
    assert_eq!(login.username, name);
    let sql = "CREATE TABLE t (); SELECT current_schema; DROP TABLE t";
    assert_eq!(tenant.server.psql(&login, &name, sql).await.unwrap(), name);

    for object in [grant, schema, database, user] {
        object.delete().await;
        object.gone().await;
    }
    assert!(!tenant.has(&name).await && tenant.has("admin").await);
}

async fn a_user_costs_the_promised_writes_and_its_config_is_held_once(world: &World) {
    let tenant = Tenant::start(world).await;
    let mut expected = vec![
        "patch providerconfigs/status",
        "patch providerconfigs",
        "patch secrets",
    ];
    for secret in ["first", "second"] {
        let spec = json!({"writeConnectionSecretToRef": {"name": secret}});
        let user = tenant.apply("User", spec).await;
        user.ready().await;
        expected.extend(["create secrets", "patch users"]);
        // On a busy machine the create goes asynchronous, and the status says so meanwhile.
        if user.has("AsyncOperation=True/Finished").await {
            expected.push("patch users/status");
        }
        expected.extend([
            "create secrets",
            "patch secrets",
            "patch users",
            "patch users/status",
        ]);
        // The audit log can trail the answer.
        eventually(async || {
            let writes = world.writes(&tenant.namespace);
            ensure(writes == expected, format_args!("{writes:?}"))
        })
        .await;
    }
    for held in [tenant.config(), tenant.namespace.secret("admin")] {
        assert_eq!(
            held.get().await["metadata"]["finalizers"],
            json!(["windlass.io/in-use"])
        );
    }
}

async fn a_generated_password_logs_in_and_outlives_a_restart(world: &World) {
    let tenant = Tenant::start(world).await;
    let spec = json!({"writeConnectionSecretToRef": {"name": "login"}});
    let user = tenant.apply("User", spec).await;
    user.ready().await;
    let generated = tenant.log_in("postgres").await.password;
    assert!(generated.len() >= 24);
    let changes = tenant.changes(tenant.server);

    world.reconciler.kill();
    let provider = world.postgresql_provider().await;
    provider.restart().await.unwrap();
    // Only the state can bring the password back now.
    let written = tenant.namespace.secret("login");
    written.delete().await;
    world.reconciler.start().unwrap();

    written
        .until("written again", |secret| !secret.is_null())
        .await;
    user.ready().await;
    assert_eq!(tenant.log_in("postgres").await.password, generated);
    assert_eq!(tenant.changes(tenant.server), changes);
    for log in [world.reconciler.log_path(), provider.log_path()] {
        assert!(!std::fs::read_to_string(log).unwrap().contains(&generated));
    }
}
