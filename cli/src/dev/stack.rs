//! The processes of a session.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use serde_json::json;
use windlass_devkit::{ControlPlane, ControlPlaneOptions, Postgres, Process, Tool, files};

use super::providers::Provider;
use super::workspace::Workspace;
use super::{Args, Database, terminal};
use crate::manifests::Manifest;

pub const SYSTEM_NAMESPACE: &str = "windlass-system";
pub const ADMIN_SECRET: &str = "postgresql-admin";

/// Whatever has started so far. Dropping it kills them all.
#[derive(Default)]
pub struct Stack {
    reconciler: Option<Process>,
    pub providers: Vec<Provider>,
    pub postgres: Option<Postgres>,
    control_plane: Option<ControlPlane>,
}

impl Stack {
    /// Starts the control plane, any database, and then the reconciler.
    pub async fn start_servers(
        &mut self,
        args: &Args,
        log: &str,
        workspace: &Workspace,
    ) -> Result<()> {
        let with_postgres = args.with.contains(&Database::Postgresql);
        let mut tools = ControlPlane::TOOLS.to_vec();
        tools.extend((!args.once).then_some(Tool::Kubectl));
        tools.extend(with_postgres.then_some(Tool::Postgres));
        Tool::install(&tools).await?;

        let control_plane = async {
            terminal::note("Starting the control plane");
            let options = ControlPlaneOptions {
                audit: false,
                logs: Some(workspace.logs()),
            };
            ControlPlane::start(&workspace.control_plane(), options).await
        };
        let postgres = async {
            if with_postgres {
                terminal::note("Starting PostgreSQL");
                let (dir, log) = (workspace.postgresql(), workspace.log("postgresql"));
                self.postgres = Some(Postgres::start_with_log(&dir, &log).await?);
            }
            Ok(())
        };
        let (control_plane, ()) = tokio::try_join!(control_plane, postgres)?;
        let control_plane = self.control_plane.insert(control_plane);
        files::write_private(
            &workspace.kubeconfig(),
            std::fs::read(control_plane.kubeconfig())?,
        )?;
        super::apply::create_namespace(&control_plane.client().await?, SYSTEM_NAMESPACE).await?;

        let mut command = this_program(log)?;
        command.args(["run", "--namespace", SYSTEM_NAMESPACE]);
        command.env("KUBECONFIG", control_plane.reconciler_kubeconfig());
        // The API server is on loopback, where no proxy can reach it.
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        let log = workspace.log("reconciler");
        self.reconciler = Some(Process::spawn("the reconciler", command, log)?);
        Ok(())
    }

    pub async fn client(&self) -> Result<kube::Client> {
        self.control_plane
            .as_ref()
            .context("the control plane is not up")?
            .client()
            .await
    }

    /// The admin's Secret and the `default` config of the database, if one runs.
    pub fn database_manifests(&self) -> Vec<Manifest> {
        let Some(postgres) = &self.postgres else {
            return Vec::new();
        };
        let admin = postgres.admin();
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": SYSTEM_NAMESPACE, "name": ADMIN_SECRET},
            "stringData": {
                "host": Postgres::HOST,
                "port": postgres.port().to_string(),
                "username": admin.username,
                "password": admin.password,
            },
        });
        let config = json!({
            "apiVersion": "postgresql.windlass.io/v1",
            "kind": "ClusterProviderConfig",
            "metadata": {"name": "default"},
            "spec": {
                "forProvider": {
                    "host": Postgres::HOST,
                    "port": postgres.port(),
                    "username": admin.username,
                    "database": "postgres",
                    "sslMode": "verify-full",
                    "sslRootCert": postgres.ca_pem(),
                },
                "valuesFrom": [{
                    "to": "password",
                    "secretKeyRef": {"namespace": SYSTEM_NAMESPACE, "name": ADMIN_SECRET, "key": "password"},
                }],
            },
        });
        [secret, config]
            .map(|object| Manifest::generated("--with postgresql", object))
            .into()
    }

    /// Resolves when a process has ended, with the end of its log.
    pub async fn failure(&self) -> anyhow::Error {
        loop {
            // Servers first: when one dies, its clients may follow.
            if let Err(error) = self
                .processes()
                .into_iter()
                .rev()
                .try_for_each(Process::check)
            {
                return error;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn stop(&self) {
        // Their last results need the reconciler to store them.
        join_all(self.providers.iter().map(Provider::stop)).await;
        for process in self.processes() {
            process.stop().await;
        }
    }

    /// Each comes before those that it needs.
    fn processes(&self) -> Vec<&Process> {
        self.reconciler
            .iter()
            .chain(self.providers.iter().map(|provider| &provider.process))
            .chain(self.postgres.iter().map(Postgres::process))
            .chain(self.control_plane.iter().flat_map(ControlPlane::processes))
            .collect()
    }
}

pub fn this_program(log: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    command.env("RUST_LOG", log);
    Ok(command)
}
