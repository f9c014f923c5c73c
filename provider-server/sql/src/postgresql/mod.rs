//! The `postgresql` provider: databases, users, schemas, extensions and grants.

mod config;
mod database;
mod extension;
mod grant;
mod inputs;
mod listing;
mod mark;
mod names;
mod roles;
mod schema;
mod servers;
mod session;
mod tls;
mod user;

use windlass_sdk::{Kinds, Provider, Result};

pub use inputs::{Config, SslMode};
use servers::Servers;

/// Manages any number of PostgreSQL servers, one for each config.
#[derive(Default)]
pub struct PostgreSql {
    servers: Servers,
}

impl Provider for PostgreSql {
    const GROUP: &'static str = "postgresql.windlass.io";
    const RELEASE: &'static str = env!("CARGO_PKG_VERSION");

    type Config = Config;

    fn kinds(&self) -> Kinds<Config> {
        Kinds::new()
            .with(database::Database(self.servers.clone()))
            .with(user::User(self.servers.clone()))
            .with(schema::Schema(self.servers.clone()))
            .with(extension::Extension(self.servers.clone()))
            .with(grant::Grant(self.servers.clone()))
    }

    async fn check_config(&self, config: &Config) -> Result<()> {
        let mut session = self.servers.open(config).await?;
        session.scope(config).await.map(drop)
    }
}
