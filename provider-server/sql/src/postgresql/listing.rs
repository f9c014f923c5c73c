//! What `List` leaves out, and how it pages through a server's databases.

use serde_json::json;
use windlass_sdk::{Listed, Page, Result};

use super::inputs::Config;
use super::names::{self, InDatabase};
use super::servers::Servers;

/// One that a hosted service keeps for itself.
pub fn is_service_database(name: &str) -> bool {
    [
        "rdsadmin",
        "cloudsqladmin",
        "azure_maintenance",
        "azure_sys",
    ]
    .contains(&name)
}

/// One that a hosted service keeps for itself.
pub fn is_service_role(name: &str) -> bool {
    [
        "rdsadmin",
        "rdsrepladmin",
        "rdstopmgr",
        "azure_pg_admin",
        "azuresu",
    ]
    .contains(&name)
        || ["rds_", "cloudsql"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The page of the first database after `after` that the admin may enter. The columns of `sql` are
/// text, and named as the inputs that they give.
pub async fn next_database(
    servers: &Servers,
    config: &Config,
    after: Option<&str>,
    sql: &str,
) -> Result<Page> {
    let next = "SELECT datname::text FROM pg_database
        WHERE datname > $1::name AND datallowconn AND NOT datistemplate AND datconnlimit <> -2
        AND has_database_privilege(oid, 'CONNECT') ORDER BY pg_database.datname LIMIT 1";
    let found = servers
        .open(config)
        .await?
        .find(next, &[after.unwrap_or_default()])
        .await?;
    let Some(database) = found.map(|row| row.get::<_, String>(0)) else {
        return Ok(Page::default());
    };
    let mut resources = Vec::new();
    if names::check(&database).is_ok()
        && !is_service_database(&database)
        && let Some(mut session) = servers.enter(config, &database).await?
    {
        for row in session.query(sql, &[]).await? {
            let id = InDatabase {
                database: database.clone(),
                name: row.get("name"),
            };
            let mut inputs = json!({"database": database});
            for column in row.columns() {
                inputs[column.name()] = row.get::<_, &str>(column.name()).into();
            }
            resources.extend(names::check(&id.name).is_ok().then(|| Listed {
                external_name: id.external_name(),
                inputs,
            }));
        }
    }
    Ok(Page {
        resources,
        next_page_token: Some(database),
    })
}
