//! Pinned programs, installed into the user's cache when first needed.

mod index;
mod install;
mod plugins;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use install::Environment;
pub use plugins::{TERRAFORM_PLUGINS, terraform_plugin};

const KUBERNETES: &[&str] = &["kubernetes-server==1.34.3", "kubernetes-client==1.34.3"];
const PYTHON: &[&str] = &[
    "python=3.12",
    "grpcio==1.78.1",
    "grpcio-tools==1.78.1",
    "protobuf==6.33.5",
];
const LINTERS: &[&str] = &[
    "types-protobuf==7.34.1.20260518",
    "mypy==1.20.0",
    "ruff==0.16.9",
];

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
    /// OpenTofu.
    Tofu,
    /// A mock of AWS. [`crate::Moto`] runs it.
    Moto,
}

impl Tool {
    pub const ALL: [Self; 14] = [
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
        Self::Tofu,
        Self::Moto,
    ];

    /// The name of the program's file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Postgres => "postgres",
            Self::Psql => "psql",
            Self::Grpcurl => "grpcurl",
            Self::Buf => "buf",
            Self::Python => "python",
            Self::Ruff => "ruff",
            Self::Mypy => "mypy",
            Self::Shellcheck => "shellcheck",
            Self::Tofu => "tofu",
            Self::Moto => "moto_server",
        }
    }

    fn environment(self) -> Environment {
        match self {
            Self::Etcd => Environment::new("etcd", &["etcd==3.4.16"]),
            Self::KubeApiserver | Self::KubeControllerManager | Self::Kubectl => {
                Environment::new("kubernetes", KUBERNETES)
            }
            Self::Postgres | Self::Psql => {
                Environment::new("postgresql", &["postgresql==18.6"]).run_unprivileged()
            }
            Self::Grpcurl => Environment::new("grpcurl", &["grpcurl==1.9.3"]),
            Self::Buf => Environment::new("buf", &["buf==1.66.0"]),
            Self::Python => Environment::new("python", PYTHON),
            // mypy sees the packages of its own environment, so this one has gRPC too.
            Self::Ruff | Self::Mypy => {
                Environment::new("python-linters", &[PYTHON, LINTERS].concat())
            }
            Self::Shellcheck => Environment::new("shellcheck", &["shellcheck==0.11.0"]),
            Self::Tofu => Environment::new("opentofu", &["opentofu==1.11.5"]),
            Self::Moto => Environment::new("moto", &["python=3.12", "moto==5.1.22"]),
        }
    }

    /// The environment variable that names a user's own copy, such as `WINDLASS_KUBE_APISERVER`.
    pub fn variable(self) -> String {
        variable(self.name())
    }

    /// The program's path, after installing it if need be.
    pub async fn path(self) -> Result<PathBuf> {
        let name = self.name();
        if let Some(own) = own_copy(name)? {
            return Ok(own);
        }
        let prefix = install(name, &self.environment()).await?;
        Ok(prefix.join("bin").join(name))
    }

    /// A command that runs the program, after installing it if need be.
    pub async fn command(self) -> Result<Command> {
        Ok(Command::new(self.path().await?))
    }

    /// Installs those of `tools` that are missing.
    pub async fn install(tools: &[Self]) -> Result<()> {
        for tool in tools {
            tool.path().await?;
        }
        Ok(())
    }
}

fn variable(program: &str) -> String {
    format!("WINDLASS_{}", program.to_uppercase().replace('-', "_"))
}

/// The user's own copy of a program, if its variable names one.
fn own_copy(program: &str) -> Result<Option<PathBuf>> {
    let variable = variable(program);
    let Some(own) = env::var_os(&variable).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    ensure!(
        Path::new(&own).is_file(),
        "{variable} is {}, which is not a file; set it to the path of {program}, or unset it",
        own.display()
    );
    Ok(Some(std::path::absolute(own)?))
}

async fn install(program: &str, environment: &Environment) -> Result<PathBuf> {
    environment.prefix().await.with_context(|| {
        let variable = variable(program);
        format!("cannot install {program} (to use your own, set {variable} to its path)")
    })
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
