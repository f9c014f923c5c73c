//! Real `tofu`, with all cases of a suite in one workspace.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_devkit::{Process, Tool};

use crate::{
    case::{Action, Suite, merge},
    play::{Instance, Outcome, Side, Turn},
    shape::Shapes,
    target::Target,
};

const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

pub struct Tofu<'a> {
    suite: &'a Suite,
    shapes: &'a Shapes,
    provider: Value,
    workspace: Workspace,
}

/// A folder to run `tofu` in, and a plugin that it attaches to. Left to itself, `tofu` starts the
/// plugin several times in each run.
pub struct Workspace {
    dir: PathBuf,
    requirements: Value,
    reattach: Value,
    _plugin: Process,
    _sockets: TempDir,
}

impl Workspace {
    pub async fn start(suite: &Suite, program: &Path, target: &Target, dir: &Path) -> Result<Self> {
        fs::create_dir(dir)?;
        let (sockets, log) = (tempfile::tempdir()?, dir.join("plugin.log"));
        let mut command = Command::new(program);
        command
            .envs(target.plugin_environment())
            .env("TF_PLUGIN_MAGIC_COOKIE", COOKIE)
            .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
            .env("PLUGIN_UNIX_SOCKET_DIR", sockets.path())
            .env("TF_LOG_SDK", "WARN")
            .env("TF_LOG_PROVIDER_AWS", "WARN");
        let plugin = Process::spawn(&suite.plugin, command, &log)?;
        let handshake = plugin.wait_until(|| async {
            let log = fs::read_to_string(&log)?;
            let line = log.lines().find(|line| line.contains("|grpc|"));
            Ok(line.context("no handshake")?.to_owned())
        });
        let handshake = handshake.await?;
        let fields: Vec<_> = handshake.split('|').collect();
        ensure!(
            fields[1] == suite.protocol.to_string(),
            "the plugin speaks protocol {}; correct the suite",
            fields[1]
        );

        let source = format!("hashicorp/{}", suite.plugin);
        fs::write(dir.join("empty.tfrc"), "")?;
        Ok(Self {
            dir: dir.to_owned(),
            requirements: json!({"required_providers": {&suite.plugin: {"source": source}}}),
            reattach: json!({source: {
                "Protocol": "grpc",
                "ProtocolVersion": suite.protocol,
                "Pid": plugin.pid(),
                "Test": true,
                "Addr": {"Network": "unix", "String": fields[3]},
            }}),
            _plugin: plugin,
            _sockets: sockets,
        })
    }

    pub async fn shapes(&self, suite: &Suite) -> Result<Shapes> {
        let output = self.run(json!({}), &["providers", "schema"]).await?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "tofu gave no schema: {errors}");
        Shapes::parse(str::from_utf8(&output.stdout)?, suite)
    }

    async fn run(&self, mut config: Value, arguments: &[&str]) -> Result<Output> {
        config["terraform"] = self.requirements.clone();
        fs::write(self.dir.join("main.tf.json"), format!("{config:#}"))?;
        let output = tokio::process::Command::new(Tool::Tofu.path().await?)
            .args(arguments)
            .arg("-json")
            .current_dir(&self.dir)
            .env_clear()
            .env("HOME", &self.dir)
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_CLI_CONFIG_FILE", self.dir.join("empty.tfrc"))
            .env("TF_REATTACH_PROVIDERS", self.reattach.to_string())
            .kill_on_drop(true)
            .output();
        Ok(output.await?)
    }

    fn state_path(&self) -> PathBuf {
        self.dir.join("terraform.tfstate")
    }

    fn state(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.state_path())?)?)
    }

    /// Does what `tofu state push` or `tofu state rm` does, without a run.
    fn store(&self, address: &str, instance: Option<&Instance>) -> Result<()> {
        let mut state = self.state()?;
        let resources = state["resources"].as_array_mut().unwrap();
        let at = resources.iter().position(|r| address_of(r) == address);
        let mut resource = resources.remove(at.with_context(|| format!("{address} has no state"))?);
        if let Some(instance) = instance {
            resource["instances"] = json!([{
                "schema_version": instance.schema_version,
                "attributes": instance.attributes,
                "private": instance.private,
                "status": instance.tainted.then_some("tainted"),
            }]);
            resources.push(resource);
        }
        Ok(fs::write(self.state_path(), state.to_string())?)
    }
}

impl<'a> Tofu<'a> {
    pub fn new(
        workspace: Workspace,
        suite: &'a Suite,
        shapes: &'a Shapes,
        target: &Target,
    ) -> Self {
        let provider = target.variables().fill(&suite.provider);
        Self {
            suite,
            shapes,
            provider: shapes.provider.spelled_out(&provider),
            workspace,
        }
    }

    fn config(&self, turns: &[Turn]) -> Value {
        let mut root = json!({"provider": {&self.suite.plugin: self.provider}});
        let mut imports = Vec::new();
        for turn in turns {
            let (case, Some(config)) = (turn.case, &turn.config) else {
                continue;
            };
            let mut body = case.initial.clone();
            merge(&mut body, config);
            let mut body = self.shapes.of(case).spelled_out(&body);
            if !case.ignore_changes.is_empty() {
                body["lifecycle"] = json!({"ignore_changes": case.ignore_changes});
            }
            let mode = if case.is_data_source() {
                "data"
            } else {
                "resource"
            };
            root[mode][&case.type_name][&case.name] = body;
            if let Some(id) = &turn.import {
                imports.push(json!({"to": case.address(), "id": id}));
            }
        }
        if !imports.is_empty() {
            root["import"] = imports.into();
        }
        root
    }
}

impl Side for Tofu<'_> {
    const IS_BRIDGE: bool = false;

    async fn apply(&mut self, turns: &[Turn<'_>]) -> Result<Vec<Outcome>> {
        for turn in turns {
            if turn.import.is_some() || turn.stored.is_some() {
                self.workspace.store(&turn.case.address(), turn.stored)?;
            }
        }
        let parallelism = format!("-parallelism={}", self.suite.parallelism());
        let arguments = ["apply", "-auto-approve", &parallelism];
        let output = self.workspace.run(self.config(turns), &arguments).await?;
        let messages: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .collect::<Result<_, _>>()?;

        // A plan that failed would look like one with no changes.
        if !output.status.success() && !messages.iter().any(|m| m["type"] == "apply_errored") {
            let errors: Vec<_> = errors(&messages)
                .map(|(at, e)| format!("{at}: {e}"))
                .collect();
            let stderr = String::from_utf8_lossy(&output.stderr);
            bail!("tofu could not plan:\n{}{stderr}", errors.join("\n"));
        }
        let state = self.workspace.state()?;
        let outcomes = turns.iter().map(|turn| {
            let address = turn.case.address();
            let action = if turn.case.is_data_source() {
                Action::Read
            } else {
                planned(&messages, &address)
            };
            // An error in a delete has no address, as it has no config.
            let failed = (messages.iter())
                .any(|m| m["type"] == "apply_errored" && m["hook"]["resource"]["addr"] == *address);
            let error =
                errors(&messages).find(|(at, _)| *at == address || (failed && at.is_empty()));
            Outcome {
                action: Some(action),
                error: error.map(|(_, error)| error),
                instance: instance(&state, &address),
                snapshot: None,
            }
        });
        Ok(outcomes.collect())
    }
}

/// Each error's address and text.
fn errors(messages: &[Value]) -> impl Iterator<Item = (&str, String)> {
    let diagnostics = messages.iter().map(|message| &message["diagnostic"]);
    diagnostics.filter(|d| d["severity"] == "error").map(|d| {
        let text = |name: &str| d[name].as_str().unwrap_or_default();
        let error = format!("{}: {}", text("summary"), text("detail"));
        (text("address"), error)
    })
}

fn planned(messages: &[Value], address: &str) -> Action {
    let change = (messages.iter())
        .find(|m| m["type"] == "planned_change" && m["change"]["resource"]["addr"] == address);
    match change.map(|message| &message["change"]["action"]) {
        None => Action::NoOp,
        Some(action) if action == "import" || action == "noop" => Action::NoOp,
        Some(action) => serde_json::from_value(action.clone()).unwrap(),
    }
}

fn address_of(resource: &Value) -> String {
    let text = |name: &str| resource[name].as_str().unwrap();
    let prefix = if text("mode") == "data" { "data." } else { "" };
    format!("{prefix}{}.{}", text("type"), text("name"))
}

fn instance(state: &Value, address: &str) -> Option<Instance> {
    let resources = state["resources"].as_array()?;
    let resource = resources.iter().find(|r| address_of(r) == address)?;
    let instance = resource["instances"].get(0)?;
    Some(Instance {
        schema_version: instance["schema_version"].as_u64().unwrap(),
        attributes: instance["attributes"].clone(),
        private: instance["private"].as_str().map(str::to_owned),
        tainted: instance["status"] == "tainted",
    })
}
