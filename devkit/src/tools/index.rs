//! conda-forge's package index, which a process reads at most once.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rattler_conda_types::{
    Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};
use tokio::runtime::{self, Runtime};

const CHANNEL: &str = "conda-forge";

static INDEX: Mutex<Option<Arc<Index>>> = Mutex::new(None);

struct Index {
    gateway: Gateway,
    /// The gateway's connections and shared requests must outlive any one caller's runtime.
    runtime: Runtime,
}

impl Index {
    fn shared(cache: &Path) -> Result<Arc<Self>> {
        let mut shared = INDEX.lock();
        if let Some(index) = shared.as_ref() {
            return Ok(Arc::clone(index));
        }
        let gateway = Gateway::builder().with_cache_dir(cache.join("index"));
        let index = Self {
            gateway: gateway.finish(),
            runtime: runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .enable_all()
                .build()?,
        };
        Ok(Arc::clone(shared.insert(Arc::new(index))))
    }
}

/// The packages that satisfy `specs` on this machine.
pub(super) async fn solve(specs: &[String], cache: &Path) -> Result<Vec<RepoDataRecord>> {
    let specs = specs
        .iter()
        .map(|spec| MatchSpec::from_str(spec, ParseStrictness::Lenient))
        .collect::<Result<Vec<_>, _>>()?;
    let config = ChannelConfig::default_with_root_dir(cache.to_owned());
    let channel = Channel::from_str(CHANNEL, &config)?;
    let platform = Subdir::current().context("conda-forge has nothing for this platform")?;
    let index = Index::shared(cache)?;
    let query = (index.gateway)
        .query([channel], [platform, Subdir::NoArch], specs.clone())
        .recursive(true);
    let available = index.runtime.spawn(query.into_future()).await??;

    let solving = index.runtime.spawn_blocking(move || {
        let system = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
        let task = SolverTask {
            specs,
            virtual_packages: system.into_generic_virtual_packages().collect(),
            ..SolverTask::from_iter(&available)
        };
        Ok(resolvo::Solver.solve(task)?.records)
    });
    solving.await?
}
