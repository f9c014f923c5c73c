//! A Grant changes only what it declares.

use serde_json::json;

use super::tenant::Tenant;
use crate::support::{World, tests};

tests![
    grants_to_the_owner_and_to_another_role_settle_and_the_owner_keeps_its_rights,
    default_privileges_in_one_schema_leave_those_in_another_alone,
];

async fn grants_to_the_owner_and_to_another_role_settle_and_the_owner_keeps_its_rights(
    world: &World,
) {
    let tenant = Tenant::start(world).await;
    let owner = tenant.ready("User", json!({})).await.name;
    let other = tenant.ready("User", json!({})).await.name;
    let database = tenant.ready("Database", json!({"owner": owner})).await.name;
    let rights = async |role: &str| {
        let sql = format!(
            "SELECT string_agg(privilege_type, ' ' ORDER BY privilege_type)
             FROM pg_database, aclexplode(datacl)
             WHERE datname = '{database}' AND grantee = '{role}'::regrole"
        );
        tenant.sql("postgres", &sql).await
    };

    let mut grants = Vec::new();
    for (role, privilege) in [(&owner, "CONNECT"), (&other, "ALL")] {
        let fields = json!({"role": role, "database": database, "objectType": "database", "privileges": [privilege]});
        grants.push(tenant.ready("Grant", fields).await);
    }
    let changes = tenant.changes(tenant.server);
    for grant in &grants {
        grant.annotate("poll-interval", Some("1s")).await;
    }
    tenant.reads("aclexplode(o.acl)", 8).await;
    assert_eq!(tenant.changes(tenant.server), changes);
    assert_eq!(rights(&other).await, "CONNECT CREATE TEMPORARY");

    for grant in &grants {
        grant.ready().await;
        grant.delete().await;
        grant.gone().await;
        assert_eq!(rights(&owner).await, "CONNECT CREATE TEMPORARY");
    }
    assert_eq!(rights(&other).await, "");
}

async fn default_privileges_in_one_schema_leave_those_in_another_alone(world: &World) {
    let tenant = Tenant::start(world).await;
    let writer = tenant.ready("User", json!({})).await.name;
    let spec = json!({"writeConnectionSecretToRef": {"name": "login"}});
    tenant.apply("User", spec).await.ready().await;
    let database = tenant.ready("Database", json!({})).await.name;
    let login = tenant.log_in(&database).await;
    let reader = &login.username;
    let by_hand = format!(
        "CREATE SCHEMA a AUTHORIZATION {writer}; CREATE SCHEMA b AUTHORIZATION {writer};
         GRANT USAGE ON SCHEMA a, b TO {reader};
         ALTER DEFAULT PRIVILEGES FOR ROLE {writer} IN SCHEMA a GRANT SELECT, INSERT ON TABLES TO {reader}"
    );
    tenant.sql(&database, &by_hand).await;
    let defaults =
        "SELECT defaclnamespace::regnamespace, defaclacl FROM pg_default_acl ORDER BY oid";
    let in_a = tenant.sql(&database, defaults).await;

    let fields = json!({
        "role": reader, "database": database, "objectType": "table", "schema": "b",
        "privileges": ["SELECT"], "defaultPrivilegesFor": writer,
    });
    let grant = tenant.ready("Grant", fields).await;
    let create = format!("SET ROLE {writer}; CREATE TABLE b.new AS SELECT 42");
    tenant.sql(&database, &create).await;
    assert_eq!(
        tenant
            .server
            .psql(&login, &database, "TABLE b.new")
            .await
            .unwrap(),
        "42"
    );
    assert_eq!(
        tenant.sql(&database, defaults).await,
        format!("{in_a}\nb|{{{reader}=r/{writer}}}")
    );

    grant.delete().await;
    grant.gone().await;
    assert_eq!(tenant.sql(&database, defaults).await, in_a);
}
