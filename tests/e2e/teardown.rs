//! Deleting many things at once: a namespace, an owner's children, and thousands of objects.

use std::time::{Duration, Instant};

use kube::api::DeleteParams;
use serde_json::{Value, json};

use crate::{
    postgresql::tenant::Tenant,
    support::{Fleet, Member, Object, World, dwindles, tests},
};

tests![
    a_deleted_namespace_drops_dependants_first_and_ends,
    a_parent_deleted_in_the_foreground_loses_its_database_before_its_config,
    ; alone:
    a_deleted_namespace_keeps_its_order_through_restarts,
    ; large_apart:
    thousands_of_objects_deleted_on_a_cold_cache_leave_nothing,
];

const IN_USE: &str = "Synced=False/InUse";

/// A database of one user's, with a schema that holds an extension and that another may use.
struct Chain {
    owner: Object,
    reader: Object,
    database: Object,
    schema: Object,
    leaves: [Object; 3],
}

fn name_of(to: &str, kind: &str, object: &Object) -> Value {
    let source = json!({"kind": kind, "name": object.name, "fieldPath": "status.atProvider.name"});
    json!({"to": to, "resourceRef": source})
}

impl Chain {
    async fn ready(tenant: &Tenant<'_>) -> Self {
        let login = json!({"writeConnectionSecretToRef": {"name": "login"}});
        let owner = tenant.apply("User", login).await;
        let reader = tenant.apply("User", json!({})).await;
        let spec = json!({"valuesFrom": [name_of("owner", "User", &owner)]});
        let database = tenant.apply("Database", spec).await;
        let in_database = name_of("database", "Database", &database);
        let schema = tenant
            .apply("Schema", json!({"valuesFrom": [in_database]}))
            .await;

        let for_reader = name_of("role", "User", &reader);
        let extension = json!({
            "forProvider": {"name": "citext", "database": database.name, "schema": schema.name},
            "dependsOn": [{"kind": "Schema", "name": schema.name}],
        });
        let usage = json!({
            "forProvider": {"objectType": "schema", "privileges": ["USAGE"]},
            "valuesFrom": [for_reader, in_database, name_of("schema", "Schema", &schema)],
        });
        let create = json!({
            "forProvider": {"objectType": "database", "database": database.name, "privileges": ["CREATE"]},
            "valuesFrom": [for_reader],
            "dependsOn": [{"kind": "Database", "name": database.name}],
        });
        let leaves = [
            tenant.apply("Extension", extension).await,
            tenant.apply("Grant", usage).await,
            tenant.apply("Grant", create).await,
        ];
        for leaf in &leaves {
            leaf.ready().await;
        }
        Self {
            owner,
            reader,
            database,
            schema,
            leaves,
        }
    }

    /// Dropping the database would take the rest with it, so the server's log has to show each step.
    async fn assert_dropped_in_order(&self, tenant: &Tenant<'_>) {
        for object in [&self.owner, &self.reader, &self.database] {
            assert!(!tenant.has(&object.name).await, "{} is left", object.name);
        }
        let changes = tenant.changes(tenant.server);
        let first = |start: &str, name: &str| {
            let is_it = |sql: &String| sql.contains(start) && sql.contains(&format!("\"{name}\""));
            let position = changes.iter().position(is_it);
            position.unwrap_or_else(|| panic!("no {start} {name} in {changes:#?}"))
        };
        let extension = first("DROP EXTENSION", "citext");
        let usage = first("REVOKE USAGE", &self.reader.name);
        let create = first("REVOKE CREATE", &self.reader.name);
        let schema = first("DROP SCHEMA", &self.schema.name);
        let database = first("DROP DATABASE", &self.database.name);
        let [owner, reader] =
            [&self.owner, &self.reader].map(|user| first("DROP ROLE", &user.name));
        assert!(extension.max(usage) < schema, "{changes:#?}");
        assert!(schema.max(create) < database, "{changes:#?}");
        assert!(
            database < owner && usage.max(create) < reader,
            "{changes:#?}"
        );
    }
}

async fn a_deleted_namespace_drops_dependants_first_and_ends(world: &World) {
    let tenant = Tenant::start(world).await;
    let chain = Chain::ready(&tenant).await;
    tenant.namespace.itself().delete().await;
    tenant.namespace.itself().gone().await;
    chain.assert_dropped_in_order(&tenant).await;
}

async fn a_deleted_namespace_keeps_its_order_through_restarts(world: &World) {
    let tenant = Tenant::start(world).await;
    let chain = Chain::ready(&tenant).await;
    let (database, table) = (&chain.database.name, format!("{}.kept", chain.schema.name));
    // A schema that is not empty stops the teardown half way.
    tenant
        .sql(database, &format!("CREATE TABLE {table} ()"))
        .await;
    tenant.namespace.itself().delete().await;
    for leaf in &chain.leaves {
        leaf.gone().await;
    }
    chain
        .database
        .condition_saying(IN_USE, &chain.schema.name)
        .await;
    chain.owner.condition_saying(IN_USE, database).await;
    for held in [tenant.config(), tenant.namespace.secret("admin")] {
        held.until("being deleted", is_being_deleted).await;
    }

    // The new reconciler has to find the order, and the credentials, among deleted objects.
    let provider = world.postgresql_provider().await;
    for process in [&world.reconciler, provider] {
        process.kill();
        process.start().unwrap();
    }
    tenant.reads("DROP SCHEMA", 2).await;
    world.reconciler.kill();
    tenant.sql(database, &format!("DROP TABLE {table}")).await;
    world.reconciler.start().unwrap();

    tenant.namespace.itself().gone().await;
    chain.assert_dropped_in_order(&tenant).await;
}

fn is_being_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

async fn give_to(parent: &Object, children: &[&Object]) {
    let uid = &parent.get().await["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": parent.name, "uid": uid, "blockOwnerDeletion": true});
    for child in children {
        child
            .patch(json!({"metadata": {"ownerReferences": [owner]}}))
            .await;
    }
}

/// The garbage collector learns of new kinds only every 30 s, and until then waits for none of them.
async fn collector_knows_the_kinds(tenant: &Tenant<'_>) {
    let parent = tenant.namespace.put_config_map("probe", &[]).await;
    let config = tenant.apply("ProviderConfig", tenant.config_spec()).await;
    let unconfigured = json!({"providerConfigRef": {"name": "none"}});
    let database = tenant.apply("Database", unconfigured).await;
    give_to(&parent, &[&config, &database]).await;
    parent.delete().await;
    config.gone().await;
    database.gone().await;
}

async fn a_parent_deleted_in_the_foreground_loses_its_database_before_its_config(world: &World) {
    let tenant = Tenant::start(world).await;
    let database = tenant.ready("Database", json!({})).await;
    let parent = tenant.namespace.put_config_map("parent", &[]).await;
    let (config, secret) = (tenant.config(), tenant.namespace.secret("admin"));
    give_to(&parent, &[&config, &secret, &database]).await;
    collector_knows_the_kinds(&tenant).await;

    // The pause lets the collector reach the config well before the database can go.
    database.annotate("paused", Some("true")).await;
    database.condition("Synced=False/ReconcilePaused").await;
    parent.delete_with(&DeleteParams::foreground()).await;
    let all = [&database, &config, &secret, &parent];
    for object in all {
        object.until("being deleted", is_being_deleted).await;
    }
    assert!(tenant.has(&database.name).await);

    database.annotate("paused", None).await;
    config.gone().await;
    assert!(!tenant.has(&database.name).await);
    for object in all {
        object.gone().await;
    }
}

async fn thousands_of_objects_deleted_on_a_cold_cache_leave_nothing(_: &World) {
    const OBJECTS: usize = 4000;
    let fleet = Fleet::start().await;
    let (world, start) = (&fleet.world, Instant::now());
    // Counting files costs the API server nothing.
    let resources_reach = async |count: usize| {
        let left = async || (fleet.files().len().abs_diff(count), "resources".into());
        dwindles(Duration::from_millis(500), left).await;
    };
    let members: Vec<_> = (0..OBJECTS).map(Member::numbered).collect();
    fleet.apply(&members).await;
    resources_reach(OBJECTS).await;
    assert_eq!(fleet.settled().await, [Value::Null; 0]);
    fleet.assert_one_resource_each(OBJECTS).await;
    let ready = start.elapsed();

    let [manager, api_server, etcd] = world.control_plane.processes();
    for process in [
        &world.reconciler,
        &fleet.provider,
        manager,
        api_server,
        etcd,
    ] {
        process.kill();
    }
    etcd.start().unwrap();
    api_server.start().unwrap();
    world.control_plane.wait_until_ready().await.unwrap();
    // The reconciler finds some objects deleted already, and the rest go while it lists.
    let (early, late) = members.split_at(OBJECTS / 4);
    fleet.delete(early).await;
    for process in [manager, &world.reconciler, &fleet.provider] {
        process.start().unwrap();
    }
    fleet.delete(late).await;
    resources_reach(0).await;
    fleet.assert_all_go().await;
    let gone = start.elapsed();
    eprintln!("{OBJECTS} objects were Ready after {ready:.0?}, and gone after {gone:.0?}");
}
