//! Starts the providers that the manifests need, and checks the manifests against them.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::json;
use windlass_devkit::Process;
use windlass_proto::v1::provider_service_client::ProviderServiceClient;
use windlass_proto::v1::{DescribeRequest, DescribeResponse};

use super::stack::this_program;
use super::workspace::Workspace;
use super::{Args, Database, WINDLASS_GROUP, terminal};
use crate::manifests::{Manifest, Problems};

pub const POSTGRESQL_GROUP: &str = "postgresql.windlass.io";
/// The name for `windlass serve`, and the group.
const FIRST_PARTY: [(&str, &str); 2] = [
    ("postgresql", POSTGRESQL_GROUP),
    ("sandbox", "sandbox.windlass.io"),
];
const CONFIG_KINDS: [&str; 2] = ["ProviderConfig", "ClusterProviderConfig"];

/// A provider that is a child of this process and has answered.
pub struct Provider {
    pub process: Process,
    address: String,
    description: DescribeResponse,
}

impl Provider {
    async fn connect(process: Process, address: String) -> Result<Self> {
        let describe = || async {
            let mut client = ProviderServiceClient::connect(address.clone()).await?;
            Ok(client.describe(DescribeRequest {}).await)
        };
        let description = match process.wait_until(describe).await? {
            Ok(answer) => answer.into_inner(),
            Err(status) => bail!(
                "{} answered Describe with {:?}: {}\n{}",
                process.name(),
                status.code(),
                status.message(),
                process.log_tail()
            ),
        };
        Ok(Self {
            process,
            address,
            description,
        })
    }

    fn group(&self) -> &str {
        &self.description.group
    }

    fn kinds(&self) -> impl Iterator<Item = &str> {
        let has_config = !self.description.config_schema_json.is_empty();
        let managed = self.description.kinds.iter().map(|kind| kind.kind.as_str());
        managed.chain(CONFIG_KINDS.into_iter().filter(move |_| has_config))
    }
}

/// Starts each `--provider`, then the first-party providers of the groups that nothing else serves.
pub async fn start(
    args: &Args,
    log: &str,
    manifests: &[Manifest],
    workspace: &Workspace,
) -> Result<Vec<Provider>> {
    let mut providers: Vec<Provider> = Vec::new();
    for (index, script) in args.providers.iter().enumerate() {
        let file = format!("provider-{}", index + 1);
        let address = workspace.address(&file)?;
        terminal::note(&format!(
            "Starting `{script}`, and waiting for it at {address}"
        ));
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", script])
            .env("WINDLASS_LISTEN", &address)
            .env("RUST_LOG", log);
        let process = Process::spawn(
            &format!("the provider `{script}`"),
            command,
            workspace.log(&file),
        )?;
        let provider = Provider::connect(process, address).await?;
        if providers
            .iter()
            .any(|other| other.group() == provider.group())
        {
            bail!(
                "two --provider commands serve {}; remove one",
                provider.group()
            );
        }
        providers.push(provider);
    }

    for (name, group) in FIRST_PARTY {
        let registered = declared(manifests).find(|provider| provider.text("/spec/group") == group);
        let is_wanted = registered.is_some()
            || manifests.iter().any(|manifest| manifest.group() == group)
            || (group == POSTGRESQL_GROUP && args.with.contains(&Database::Postgresql));
        let is_served = providers.iter().any(|provider| provider.group() == group)
            || registered.is_some_and(|provider| !provider.text("/spec/endpoint").is_empty());
        if is_wanted && !is_served {
            providers.push(start_first_party(name, log, workspace).await?);
        }
    }
    Ok(providers)
}

async fn start_first_party(name: &str, log: &str, workspace: &Workspace) -> Result<Provider> {
    terminal::note(&format!("Starting the {name} provider"));
    let address = workspace.address(name)?;
    let mut command = this_program(log)?;
    command.args(["serve", name, "--listen", &address]);
    if name == "sandbox" {
        command.arg("--dir").arg(
            workspace
                .sandbox()
                .context("the sandbox needs a directory")?,
        );
    }
    let log = workspace.log(&format!("provider-{name}"));
    Provider::connect(
        Process::spawn(&format!("the {name} provider"), command, log)?,
        address,
    )
    .await
}

/// Adds a `Provider` object for each child. One in the manifests is used instead, and gets the
/// child's address if it has no endpoint.
pub fn register(manifests: &mut Vec<Manifest>, providers: &[Provider]) {
    for provider in providers {
        let group = provider.group();
        let own = manifests.iter_mut().find(|manifest| {
            manifest.is(WINDLASS_GROUP, "Provider") && manifest.text("/spec/group") == group
        });
        if let Some(own) = own {
            if let Some(spec) = own
                .object
                .get_mut("spec")
                .and_then(|spec| spec.as_object_mut())
            {
                spec.entry("endpoint")
                    .or_insert_with(|| provider.address.clone().into());
            }
            continue;
        }
        let name = FIRST_PARTY.iter().find(|(_, known)| *known == group);
        let object = json!({
            "apiVersion": "windlass.io/v1",
            "kind": "Provider",
            "metadata": {"name": name.map_or(group, |(name, _)| name)},
            "spec": {"group": group, "endpoint": provider.address, "kinds": ["*"]},
        });
        manifests.push(Manifest::generated(provider.process.name(), object));
    }
}

fn declared(manifests: &[Manifest]) -> impl Iterator<Item = &Manifest> {
    manifests
        .iter()
        .filter(|manifest| manifest.is(WINDLASS_GROUP, "Provider"))
}

/// The groups of the `Provider` objects.
pub fn groups(manifests: &[Manifest]) -> BTreeSet<&str> {
    declared(manifests)
        .map(|provider| provider.text("/spec/group"))
        .collect()
}

/// Fails for each object in a group that nothing will serve.
pub fn check_groups(manifests: &[Manifest], providers: &[Provider]) -> Result<(), Problems> {
    let mut known = groups(manifests);
    known.extend(FIRST_PARTY.map(|(_, group)| group));
    known.extend(providers.iter().map(Provider::group));
    known.insert(WINDLASS_GROUP);
    let definitions = manifests
        .iter()
        .filter(|manifest| manifest.kind() == "CustomResourceDefinition");
    known.extend(definitions.map(|definition| definition.text("/spec/group")));

    let choices = known.iter().copied().collect::<Vec<_>>().join(", ");
    Problems::check(manifests.iter().filter_map(|manifest| {
        let group = manifest.group();
        // The API server has the last word on Kubernetes' own groups.
        let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
        (!is_built_in && !known.contains(group)).then(|| {
            let message = format!(
                "nothing serves the group {group}; use one of {choices}, or add --provider"
            );
            manifest.problem("apiVersion", message)
        })
    }))
}

/// Fails for each object whose provider has no such version or kind.
pub fn check_kinds(manifests: &[Manifest], providers: &[Provider]) -> Result<(), Problems> {
    Problems::check(manifests.iter().filter_map(|manifest| {
        let (group, kind) = (manifest.group(), manifest.kind());
        let provider = providers
            .iter()
            .find(|provider| provider.group() == group)?;
        let served = format!("{group}/{}", provider.description.version);
        if manifest.api_version() != served {
            return Some(manifest.problem("apiVersion", format!("no such version; use {served}")));
        }
        provider.kinds().all(|known| known != kind).then(|| {
            let kinds = provider.kinds().collect::<Vec<_>>().join(", ");
            manifest.problem(
                "kind",
                format!("{group} has no kind {kind}; use one of {kinds}"),
            )
        })
    }))
}
