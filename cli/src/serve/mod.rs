//! `windlass serve`: one first-party provider.

mod azure;
mod download;
mod generators;
mod terraform;

use std::path::PathBuf;
use std::pin::pin;

use anyhow::Context;
use windlass_sandbox::Sandbox;
use windlass_sdk::{Address, MutualTls, Server};
use windlass_sql::mysql::MySql;
use windlass_sql::postgresql::PostgreSql;
use windlass_sql::sqlserver::SqlServer;

pub use download::Download;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    provider: Provider,
}

impl Args {
    pub fn name(&self) -> &'static str {
        match self.provider {
            Provider::Postgresql { .. } => "postgresql",
            Provider::Mysql { .. } => "mysql",
            Provider::Sqlserver { .. } => "sqlserver",
            Provider::Generators { .. } => "generators",
            Provider::Azure { .. } => "azure",
            Provider::Sandbox { .. } => "sandbox",
            Provider::Terraform { .. } => "terraform",
        }
    }
}

#[derive(clap::Subcommand)]
enum Provider {
    /// Databases, users, schemas, extensions and grants on PostgreSQL servers.
    Postgresql {
        #[command(flatten)]
        endpoint: Endpoint,
    },
    /// Databases, users, roles and grants on MySQL and MariaDB servers.
    Mysql {
        #[command(flatten)]
        endpoint: Endpoint,
    },
    /// Users and their roles on SQL Server and Azure SQL.
    Sqlserver {
        #[command(flatten)]
        endpoint: Endpoint,
    },
    /// Passwords, UUIDs, SSH keys, certificates, and tokens from a webhook.
    Generators {
        #[command(flatten)]
        options: generators::Args,
        #[command(flatten)]
        endpoint: Endpoint,
    },
    /// Resource groups, and resources of any Azure Resource Manager type.
    Azure {
        #[command(flatten)]
        options: azure::Args,
        #[command(flatten)]
        endpoint: Endpoint,
    },
    /// A fake cloud that keeps each resource in a file.
    Sandbox {
        /// Where to keep the files.
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        endpoint: Endpoint,
    },
    /// The resources and data sources of any Terraform provider.
    Terraform {
        #[command(flatten)]
        bridge: Box<terraform::Args>,
        #[command(flatten)]
        endpoint: Endpoint,
    },
}

#[derive(clap::Args)]
struct Endpoint {
    /// `unix:///path` or `host:port`. A host other than loopback needs the three TLS flags.
    #[arg(long, env = "WINDLASS_LISTEN", value_name = "ADDR")]
    listen: Address,
    /// The server's certificate chain, as PEM.
    #[arg(long, env = "WINDLASS_TLS_CERT", value_name = "FILE", requires_all = ["tls_key", "tls_client_ca"])]
    tls_cert: Option<PathBuf>,
    /// The server's private key, as PEM.
    #[arg(
        long,
        env = "WINDLASS_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// The authority that clients' certificates must come from, as PEM.
    #[arg(
        long,
        env = "WINDLASS_TLS_CLIENT_CA",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_client_ca: Option<PathBuf>,
}

impl Endpoint {
    fn tls(&self) -> anyhow::Result<Option<MutualTls>> {
        let (Some(cert), Some(key), Some(client_ca)) =
            (&self.tls_cert, &self.tls_key, &self.tls_client_ca)
        else {
            return Ok(None);
        };
        Ok(Some(MutualTls::from_files(cert, key, client_ca)?))
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut stop = pin!(crate::signals::stop_requested()?);
    let (mut server, endpoint) = match args.provider {
        Provider::Postgresql { endpoint } => (Server::new(PostgreSql::default()), endpoint),
        Provider::Mysql { endpoint } => (Server::new(MySql::default()), endpoint),
        Provider::Sqlserver { endpoint } => (Server::new(SqlServer::default()), endpoint),
        Provider::Generators { options, endpoint } => (generators::server(options)?, endpoint),
        Provider::Azure { options, endpoint } => (azure::server(options)?, endpoint),
        Provider::Sandbox { dir, endpoint } => {
            let sandbox = Sandbox::open(&dir)
                .with_context(|| format!("cannot use {} as --dir", dir.display()))?;
            (Server::new(sandbox), endpoint)
        }
        Provider::Terraform { bridge, endpoint } => tokio::select! {
            server = Box::pin(terraform::server(*bridge)) => (server?, endpoint),
            () = &mut stop => return Ok(()),
        },
    };
    if let Some(tls) = endpoint.tls()? {
        server = server.tls(tls);
    }
    Ok(server.bind(&endpoint.listen).await?.serve(stop).await?)
}
