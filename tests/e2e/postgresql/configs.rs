//! Configs that are missing, broken, deleted or pointed elsewhere.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use windlass_devkit::{Port, Postgres};

use super::tenant::{API, Tenant};
use crate::support::{MARKER, Object, World, tests};

tests![
    an_object_waits_for_its_config_and_then_for_the_key_that_it_lacks,
    repairing_the_admin_secret_unblocks_the_config_and_its_objects,
    a_host_that_ends_in_a_newline_is_reported_by_its_key_and_shows_no_secret,
    a_cluster_config_serves_the_object_that_names_it,
    a_deleted_config_and_its_secret_stay_until_the_last_user_has_gone,
    a_config_pointed_at_another_server_stalls_and_touches_neither,
    a_new_address_stalls_until_the_server_id_names_the_old_one,
];

async fn an_object_waits_for_its_config_and_then_for_the_key_that_it_lacks(world: &World) {
    let tenant = Tenant::unconfigured(world).await;
    let waiting = "Synced=False/WaitingForInput";
    let user = tenant.apply("User", json!({})).await;
    user.condition_saying(waiting, "there is no ProviderConfig")
        .await;

    let secret = tenant.put_admin_secret(&[]).await;
    secret.patch(json!({"data": {"db-password": null}})).await;
    let config = tenant.put_config().await;
    config
        .condition_saying("Ready=False/WaitingForInput", "db-password")
        .await;
    user.condition_saying(waiting, "db-password").await;

    tenant.put_admin_secret(&[]).await;
    config.ready().await;
    user.ready().await;
    assert!(tenant.has(&user.name).await);
}

async fn repairing_the_admin_secret_unblocks_the_config_and_its_objects(world: &World) {
    let tenant = Tenant::start(world).await;
    let (wrong, closed) = (format!("{MARKER}-wrong"), Port::reserve().unwrap());
    let closed_port = closed.number().to_string();
    tenant.put_admin_secret(&[("db-password", &wrong)]).await;
    let (config, user) = (tenant.config(), tenant.apply("User", json!({})).await);

    // After eight failures in a row, a retry is further off than a test waits. So only the change
    // to the Secret can be what brings the last of these passes.
    let faults = [
        (("db-password", &*wrong), "password authentication failed"),
        (("db-port", &*closed_port), "refused"),
    ];
    for (fault, complaint) in faults.repeat(5) {
        tenant.put_admin_secret(&[fault]).await;
        for object in [&config, &user] {
            let complains = |object: &Value| {
                object["status"]["conditions"]
                    .to_string()
                    .contains(complaint)
            };
            object.until(complaint, complains).await;
        }
    }
    tenant.put_admin_secret(&[]).await;
    config.ready().await;
    user.ready().await;
    assert!(tenant.has(&user.name).await);
}

async fn a_host_that_ends_in_a_newline_is_reported_by_its_key_and_shows_no_secret(world: &World) {
    let tenant = Tenant::unconfigured(world).await;
    tenant.put_admin_secret(&[("db-host", "localhost\n")]).await;
    let (config, user) = (
        tenant.put_config().await,
        tenant.apply("User", json!({})).await,
    );

    let mut shown = Vec::new();
    for object in [&config, &user] {
        let explains = |object: &Value| {
            let conditions = object["status"]["conditions"].to_string();
            conditions.contains("db-host") && conditions.contains("newline")
        };
        shown.push(object.until("naming the key", explains).await);
    }
    shown.extend(tenant.namespace.list("v1", "Event").await);
    let shown = json!(shown).to_string();
    for secret in ["localhost", &tenant.admin.password] {
        assert!(
            !shown.contains(secret) && !shown.contains(&STANDARD.encode(secret)),
            "{shown}"
        );
    }

    tenant.put_admin_secret(&[("db-host", "localhost")]).await;
    user.ready().await;
}

async fn a_cluster_config_serves_the_object_that_names_it(world: &World) {
    let tenant = Tenant::unconfigured(world).await;
    tenant.put_admin_secret(&[]).await;
    let mut spec = tenant.config_spec();
    for entry in spec["valuesFrom"].as_array_mut().unwrap() {
        entry["secretKeyRef"]["namespace"] = json!(tenant.namespace.name);
    }
    let (kind, name) = ("ClusterProviderConfig", world.unique("shared"));
    let manifest =
        json!({"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let config = Object::apply(&world.client, &manifest).await;
    config.ready().await;

    let (elsewhere, role) = (world.namespace().await, world.unique("user"));
    let spec = json!({"providerConfigRef": {"kind": kind, "name": name}});
    let user = elsewhere.apply(API, "User", &role, spec).await;
    user.ready().await;
    assert!(tenant.has(&role).await);

    for object in [user, config] {
        object.delete().await;
        object.gone().await;
    }
    assert!(!tenant.has(&role).await);
}

async fn a_deleted_config_and_its_secret_stay_until_the_last_user_has_gone(world: &World) {
    let tenant = Tenant::start(world).await;
    let users = [
        tenant.ready("User", json!({})).await,
        tenant.ready("User", json!({})).await,
    ];
    let held = [tenant.config(), tenant.namespace.secret("admin")];
    for object in &held {
        object.delete().await;
    }
    tenant.config().condition("Ready=False/InUse").await;

    for user in users {
        // An update shows that the config still works, and gives a wrong release time to happen.
        user.set(json!({"connectionLimit": 1})).await;
        user.ready().await;
        for object in &held {
            assert_eq!(
                object.get().await["metadata"]["finalizers"],
                json!(["windlass.io/in-use"])
            );
        }
        user.delete().await;
        user.gone().await;
        assert!(!tenant.has(&user.name).await);
    }
    for object in &held {
        object.gone().await;
    }
}

async fn a_new_address_stalls_until_the_server_id_names_the_old_one(world: &World) {
    let tenant = Tenant::start(world).await;
    let database = tenant.ready("Database", json!({})).await;
    tenant.put_admin_secret(&[("db-host", "localhost")]).await;
    database.condition("Stalled=True/TargetChanged").await;

    let old = format!("{}:{}", Postgres::HOST, tenant.server.port());
    tenant.config().set(json!({"serverId": old})).await;
    database.ready().await;
}

async fn a_config_pointed_at_another_server_stalls_and_touches_neither(world: &World) {
    let tenant = Tenant::start(world).await;
    let dir = world.scratch();
    let second = Postgres::start(&dir).await.unwrap();
    tenant.create_admin(&second).await;
    let roots = format!("{}{}", tenant.server.ca_pem(), second.ca_pem());
    tenant.config().set(json!({"sslRootCert": roots})).await;
    tenant.config().ready().await;
    let database = tenant.ready("Database", json!({})).await;
    let user = tenant.ready("User", json!({})).await;
    // A stranger's, with the same name, which the admin could drop.
    let create = format!(
        "CREATE DATABASE {} OWNER {}",
        database.name, tenant.admin.username
    );
    second.sql(&create).await.unwrap();
    let changes = tenant.changes(tenant.server);

    tenant
        .put_admin_secret(&[("db-port", &second.port().to_string())])
        .await;
    let stalled = "Stalled=True/TargetChanged";
    user.condition(stalled).await;
    database.condition(stalled).await;
    database.delete().await;
    database.condition(stalled).await;
    assert_eq!(tenant.changes(tenant.server), changes);

    tenant.put_admin_secret(&[]).await;
    user.ready().await;
    database.gone().await;
    assert!(!tenant.has(&database.name).await);
    assert!(!tenant.statements(&second).is_empty());
    assert_eq!(tenant.changes(&second), [""; 0]);
    second.stop().await;
    Postgres::remove_data(&dir).unwrap();
}
