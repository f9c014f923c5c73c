//! Pinned programs, installed into the user's cache when first needed.

mod install;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use install::{Environment, Installation};

const ETCD: Environment = Environment::new("etcd", &["etcd==3.4.16"]);
const KUBERNETES: Environment = Environment::new(
    "kubernetes",
    &["kubernetes-server==1.34.3", "kubernetes-client==1.34.3"],
);
const POSTGRESQL: Environment =
    Environment::new("postgresql", &["postgresql==18.6"]).run_unprivileged();
const GRPCURL: Environment = Environment::new("grpcurl", &["grpcurl==1.9.3"]);
const BUF: Environment = Environment::new("buf", &["buf==1.66.0"]);
const PYTHON: Environment = Environment::new(
    "python",
    &[
        "python=3.12",
        "grpcio==1.78.1",
        "grpcio-tools==1.78.1",
        "protobuf==6.33.5",
    ],
);
/// mypy sees the packages of its own environment, so this one has gRPC too.
const PYTHON_LINTERS: Environment = Environment::new(
    "python-linters",
    &[
        "python=3.12",
        "grpcio==1.78.1",
        "grpcio-tools==1.78.1",
        "protobuf==6.33.5",
        "types-protobuf==7.34.1.20260518",
        "mypy==1.20.0",
        "ruff==0.16.9",
    ],
);
const SHELLCHECK: Environment = Environment::new("shellcheck", &["shellcheck==0.11.0"]);

/// A program that the kit can install.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    Kubectl,
    /// The server. `initdb` is beside it.
    Postgres,
    Psql,
    Grpcurl,
    Buf,
    /// With grpcio, grpcio-tools and protobuf.
    Python,
    Ruff,
    Mypy,
    Shellcheck,
}

impl Tool {
    pub const ALL: [Self; 12] = [
        Self::Etcd,
        Self::KubeApiserver,
        Self::KubeControllerManager,
        Self::Kubectl,
        Self::Postgres,
        Self::Psql,
        Self::Grpcurl,
        Self::Buf,
        Self::Python,
        Self::Ruff,
        Self::Mypy,
        Self::Shellcheck,
    ];

    fn source(self) -> (&'static str, Environment) {
        match self {
            Self::Etcd => ("etcd", ETCD),
            Self::KubeApiserver => ("kube-apiserver", KUBERNETES),
            Self::KubeControllerManager => ("kube-controller-manager", KUBERNETES),
            Self::Kubectl => ("kubectl", KUBERNETES),
            Self::Postgres => ("postgres", POSTGRESQL),
            Self::Psql => ("psql", POSTGRESQL),
            Self::Grpcurl => ("grpcurl", GRPCURL),
            Self::Buf => ("buf", BUF),
            Self::Python => ("python", PYTHON),
            Self::Ruff => ("ruff", PYTHON_LINTERS),
            Self::Mypy => ("mypy", PYTHON_LINTERS),
            Self::Shellcheck => ("shellcheck", SHELLCHECK),
        }
    }

    /// The name of the program's file.
    pub fn name(self) -> &'static str {
        self.source().0
    }

    /// The environment variable that names a user's own copy, such as `WINDLASS_KUBE_APISERVER`.
    pub fn variable(self) -> String {
        format!("WINDLASS_{}", self.name().to_uppercase().replace('-', "_"))
    }

    /// The program's path, after installing it if need be.
    pub async fn path(self) -> Result<PathBuf> {
        self.locate(&Installation::default()).await
    }

    /// A command that runs the program, after installing it if need be.
    pub async fn command(self) -> Result<Command> {
        Ok(Command::new(self.path().await?))
    }

    /// Installs those of `tools` that are missing. The package index is read once for them all.
    pub async fn install(tools: &[Self]) -> Result<()> {
        let installation = Installation::default();
        for tool in tools {
            tool.locate(&installation).await?;
        }
        Ok(())
    }

    async fn locate(self, installation: &Installation) -> Result<PathBuf> {
        let (name, environment) = self.source();
        let variable = self.variable();
        if let Some(own) = env::var_os(&variable).filter(|value| !value.is_empty()) {
            ensure!(
                Path::new(&own).is_file(),
                "{variable} is {}, which is not a file; set it to the path of {name}, or unset it",
                own.display()
            );
            return Ok(std::path::absolute(own)?);
        }
        let prefix = installation.prefix(environment).await.with_context(|| {
            format!("cannot install {name} (to use your own, set {variable} to its path)")
        })?;
        Ok(prefix.join("bin").join(name))
    }
}

impl FromStr for Tool {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|tool| tool.name() == name)
            .with_context(|| {
                let names = Self::ALL.map(Self::name).join(", ");
                format!("there is no tool {name:?}; choose one of {names}")
            })
    }
}
