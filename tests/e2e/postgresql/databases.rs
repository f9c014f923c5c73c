//! Databases are dropped only when that is meant, and rest costs nothing.

use std::process::Stdio;

use serde_json::json;

use super::tenant::Tenant;
use crate::support::{World, ensure, eventually, tests};

tests![
    a_database_made_by_hand_is_neither_taken_nor_dropped,
    a_second_object_for_a_database_reports_the_first_and_leaves_it_alone,
    an_open_connection_holds_up_a_delete_until_force_is_asked_for,
    at_rest_no_kind_changes_the_server_or_writes_to_the_api,
    ; alone: a_delete_waits_for_a_stopped_server,
];

async fn a_database_made_by_hand_is_neither_taken_nor_dropped(world: &World) {
    let tenant = Tenant::start(world).await;
    let name = world.unique("by_hand");
    // The admin could drop it.
    let create = format!("CREATE DATABASE {name} OWNER {}", tenant.admin.username);
    tenant.sql("postgres", &create).await;
    tenant.sql(&name, "CREATE TABLE kept AS SELECT 42").await;

    let spec = json!({"forProvider": {"name": name, "connectionLimit": 5}});
    let database = tenant.apply("Database", spec).await;
    database
        .condition_saying("Stalled=True/AlreadyExists", "adoptionPolicy")
        .await;
    database.delete().await;
    database.gone().await;
    assert_eq!(tenant.sql(&name, "TABLE kept").await, "42");
    assert_eq!(tenant.changes(tenant.server), [""; 0]);
}

async fn a_second_object_for_a_database_reports_the_first_and_leaves_it_alone(world: &World) {
    let tenant = Tenant::start(world).await;
    let first = tenant
        .ready("Database", json!({"connectionLimit": 5}))
        .await;
    let changes = tenant.changes(tenant.server);
    for policy in ["Fail", "Adopt"] {
        let fields = json!({"name": first.name, "connectionLimit": 9});
        let spec = json!({"forProvider": fields, "adoptionPolicy": policy});
        let second = tenant.apply("Database", spec).await;
        let owner = format!("{}/{}", tenant.namespace.name, first.name);
        second
            .condition_saying("Stalled=True/AlreadyExists", &owner)
            .await;
        second.delete().await;
        second.gone().await;
    }
    assert!(tenant.has(&first.name).await);
    assert_eq!(tenant.changes(tenant.server), changes);
    first.ready().await;
}

async fn an_open_connection_holds_up_a_delete_until_force_is_asked_for(world: &World) {
    let tenant = Tenant::start(world).await;
    let database = tenant.ready("Database", json!({})).await;
    let spec = json!({"writeConnectionSecretToRef": {"name": "login"}});
    tenant.apply("User", spec).await.ready().await;
    let login = tenant.log_in("postgres").await;

    let psql = tenant.server.psql_command(&login, &database.name);
    let _session = tokio::process::Command::from(psql)
        .stdin(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let count = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = '{}' AND usename = '{}'",
        database.name, login.username
    );
    eventually(async || ensure(tenant.sql("postgres", &count).await == "1", "no session")).await;

    database.delete().await;
    let message = database.condition("Synced=False/InUse").await;
    assert!(
        message.contains("1 open session") && message.contains("forceDelete"),
        "{message}"
    );
    assert_eq!(tenant.sql("postgres", &count).await, "1");

    database.set(json!({"forceDelete": true})).await;
    database.gone().await;
    assert!(!tenant.has(&database.name).await);
}

async fn at_rest_no_kind_changes_the_server_or_writes_to_the_api(world: &World) {
    let tenant = Tenant::start(world).await;
    let fields = json!({"connectionLimit": 20, "validUntil": "2099-01-31T01:00:00+01:00"});
    let spec = json!({"forProvider": fields, "writeConnectionSecretToRef": {"name": "login"}});
    let user = tenant.apply("User", spec).await;
    user.ready().await;
    let database = tenant.ready("Database", json!({"encoding": "utf8"})).await;
    let (role, name) = (&user.name, &database.name);
    let schema = tenant
        .ready("Schema", json!({"database": name, "owner": role}))
        .await;
    let extension = tenant
        .ready("Extension", json!({"database": name, "name": "citext"}))
        .await;
    let fields =
        json!({"role": role, "database": name, "objectType": "database", "privileges": ["ALL"]});
    let grant = tenant.ready("Grant", fields).await;
    let changes = tenant.changes(tenant.server);
    assert!(
        changes.iter().any(|sql| sql.starts_with("GRANT")),
        "{changes:?}"
    );

    let polled = [
        (&user, "rolconnlimit"),
        (&database, "datconnlimit"),
        (&schema, "nspowner"),
        (&extension, "pg_extension"),
        (&grant, "aclexplode(o.acl)"),
    ];
    for (object, _) in polled {
        object.annotate("poll-interval", Some("1s")).await;
    }
    let writes = world.writes(&tenant.namespace);
    futures::future::join_all(polled.map(|(_, text)| tenant.reads(text, 4))).await;
    assert_eq!(tenant.changes(tenant.server), changes);
    assert_eq!(world.writes(&tenant.namespace), writes);
    for (object, _) in polled {
        object.annotate("poll-interval", None).await;
    }
}

async fn a_delete_waits_for_a_stopped_server(world: &World) {
    let tenant = Tenant::start(world).await;
    let database = tenant.ready("Database", json!({})).await;

    tenant.server.stop().await;
    database.delete().await;
    database
        .condition_saying("Synced=False/ReconcileError", "refused")
        .await;
    assert_eq!(
        database.get().await["metadata"]["finalizers"],
        json!(["windlass.io/finalizer"])
    );

    tenant.server.start_again().await.unwrap();
    database.gone().await;
    assert!(!tenant.has(&database.name).await);
}
