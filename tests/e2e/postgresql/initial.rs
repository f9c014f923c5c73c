//! Fields that only `initProvider` sets.

use serde_json::json;

use super::tenant::Tenant;
use crate::support::{World, tests};

tests![names_and_required_fields_may_be_initial_and_editing_them_changes_nothing];

async fn names_and_required_fields_may_be_initial_and_editing_them_changes_nothing(world: &World) {
    let tenant = Tenant::start(world).await;
    let [role, database] = ["role", "db"].map(|prefix| world.unique(prefix));
    let grant = json!({"role": role, "database": database, "objectType": "database"});
    let mut objects = Vec::new();
    for (kind, initial, enforced) in [
        ("User", json!({"name": role}), json!({})),
        (
            "Database",
            json!({"name": database, "connectionLimit": 7}),
            json!({}),
        ),
        (
            "Schema",
            json!({"database": database, "name": "app"}),
            json!({}),
        ),
        (
            "Extension",
            json!({"database": database, "name": "pg_trgm"}),
            json!({}),
        ),
        ("Grant", grant, json!({"privileges": ["CREATE"]})),
    ] {
        let spec = json!({"initProvider": initial, "forProvider": enforced});
        let object = tenant.apply(kind, spec).await;
        let seen = object.ready().await["status"]["atProvider"].clone();
        objects.push((object, initial, seen));
    }
    let made = format!(
        "SELECT datconnlimit, has_database_privilege('{role}', datname, 'CREATE'),
           to_regnamespace('app'), similarity('a', 'a')
         FROM pg_database WHERE datname = current_database()"
    );
    assert_eq!(tenant.sql(&database, &made).await, "7|t|app|1");

    let changes = tenant.changes(tenant.server);
    for (object, initial, seen) in &mut objects {
        for field in ["name", "database", "role"] {
            if let Some(value) = initial.get_mut(field) {
                *value = "other".into();
            }
        }
        object
            .patch(json!({"spec": {"initProvider": initial}}))
            .await;
        assert_eq!(object.ready().await["status"]["atProvider"], *seen);
    }
    assert_eq!(tenant.changes(tenant.server), changes);

    let (grant, ..) = objects.last().unwrap();
    grant.set(json!({"privileges": ["CONNECT"]})).await;
    grant.ready().await;
    assert_eq!(tenant.sql(&database, &made).await, "7|f|app|1");
    let once =
        json!({"forProvider": {"privileges": null}, "initProvider": {"privileges": ["CREATE"]}});
    grant.patch(json!({"spec": once})).await;
    grant
        .condition_saying("Stalled=True/InvalidSpec", "move it from initProvider")
        .await;

    for (object, ..) in objects.iter().rev() {
        object.delete().await;
        object.gone().await;
    }
    assert!(!tenant.has(&role).await && !tenant.has(&database).await);
}
