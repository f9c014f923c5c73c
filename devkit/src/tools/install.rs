//! Installs conda-forge packages.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use nix::unistd::geteuid;
use rattler::install::{IndicatifReporter, Installer};
use rattler::package_cache::PackageCache;
use rattler_conda_types::{
    Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};
use sha2::{Digest, Sha256};

use crate::files::{self, PASSABLE};

const CHANNEL: &str = "conda-forge";
/// Written last: an environment without it is the remains of an interrupted install.
const COMPLETE: &str = ".complete";
/// Where root keeps what another user must run. Only root can make this path.
const SYSTEM_CACHE: &str = "/var/cache/windlass";

/// Packages that are installed together, into a directory of their own.
#[derive(Clone, Copy)]
pub(super) struct Environment {
    name: &'static str,
    specs: &'static [&'static str],
    unprivileged: bool,
}

impl Environment {
    pub(super) const fn new(name: &'static str, specs: &'static [&'static str]) -> Self {
        Self {
            name,
            specs,
            unprivileged: false,
        }
    }

    /// Marks programs that root must run as another user.
    pub(super) const fn run_unprivileged(mut self) -> Self {
        self.unprivileged = true;
        self
    }

    /// Changes with the pins, so that two releases of windlass can share a cache.
    fn directory_name(self) -> String {
        let digest = Sha256::digest(self.specs.join(" "));
        format!("{}-{}", self.name, hex::encode(&digest[..4]))
    }
}

/// A series of installs, which share what was read of the package index.
#[derive(Default)]
pub(super) struct Installation {
    gateway: OnceLock<Gateway>,
}

impl Installation {
    /// The directory of a complete environment.
    pub(super) async fn prefix(&self, environment: Environment) -> Result<PathBuf> {
        let cache = cache_directory()?;
        let shared = environment.unprivileged && geteuid().is_root();
        let mut tools = files::make_directory(&cache.join("tools"), PASSABLE)?;
        if shared && !files::anyone_can_enter(&tools) {
            tools = files::own_directory(Path::new(SYSTEM_CACHE), PASSABLE)?;
        }
        let prefix = tools.join(environment.directory_name());
        let complete = prefix.join(COMPLETE);
        if complete.exists() {
            return Ok(prefix);
        }

        let _lock = wait_for_lock(&prefix.with_extension("lock"), environment.name).await?;
        if !complete.exists() {
            files::remove_directory(&prefix)?;
            Box::pin(self.install(environment, &cache, &prefix)).await?;
            if shared {
                let_anyone_read(&prefix)?;
            }
            fs::write(&complete, environment.specs.join("\n"))?;
        }
        Ok(prefix)
    }

    async fn install(&self, environment: Environment, cache: &Path, prefix: &Path) -> Result<()> {
        crate::install_tls_backend();
        let specs = environment.specs.join(", ");
        eprintln!("Installing {specs} into {}", prefix.display());
        let spinner = ProgressBar::new_spinner().with_message("reading the package index");
        spinner.enable_steady_tick(Duration::from_millis(100));
        let records = self.solve(environment, cache).await;
        spinner.finish_and_clear();

        Installer::new()
            .with_package_cache(PackageCache::new(cache.join("packages")))
            .with_reporter(IndicatifReporter::builder().clear_when_done(true).finish())
            .install(prefix, records?)
            .await?;
        Ok(())
    }

    async fn solve(&self, environment: Environment, cache: &Path) -> Result<Vec<RepoDataRecord>> {
        let specs = environment
            .specs
            .iter()
            .map(|spec| MatchSpec::from_str(spec, ParseStrictness::Lenient))
            .collect::<Result<Vec<_>, _>>()?;
        let config = ChannelConfig::default_with_root_dir(cache.to_owned());
        let channel = Channel::from_str(CHANNEL, &config)?;
        let platform = Subdir::current().context("conda-forge has nothing for this platform")?;
        let available = self
            .gateway
            .get_or_init(|| {
                Gateway::builder()
                    .with_cache_dir(cache.join("index"))
                    .finish()
            })
            .query([channel], [platform, Subdir::NoArch], specs.clone())
            .recursive(true)
            .await?;

        tokio::task::spawn_blocking(move || {
            let system = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
            let task = SolverTask {
                specs,
                virtual_packages: system.into_generic_virtual_packages().collect(),
                ..SolverTask::from_iter(&available)
            };
            Ok(resolvo::Solver.solve(task)?.records)
        })
        .await?
    }
}

fn cache_directory() -> Result<PathBuf> {
    let path = std::env::var_os("WINDLASS_CACHE_DIR")
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("windlass")))
        .context("this user has no cache directory; set WINDLASS_CACHE_DIR")?;
    files::make_directory(&path, PASSABLE)
}

async fn wait_for_lock(path: &Path, name: &str) -> Result<File> {
    let mut announced = false;
    loop {
        if let Some(lock) = files::try_lock(path)? {
            return Ok(lock);
        }
        if !std::mem::replace(&mut announced, true) {
            eprintln!("Waiting for another install of {name}");
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Undoes a strict umask, like `chmod -R a+rX`.
fn let_anyone_read(prefix: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(prefix) {
        let entry = entry?;
        if !entry.path_is_symlink() {
            let mode = entry.metadata()?.permissions().mode();
            let added = if mode & 0o100 == 0 { 0o044 } else { 0o055 };
            fs::set_permissions(entry.path(), Permissions::from_mode(mode | added))?;
        }
    }
    Ok(())
}
