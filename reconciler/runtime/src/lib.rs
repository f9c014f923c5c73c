//! The windlass reconciler: Kubernetes on one side, gRPC providers on the other.
//!
//! Data flows one way. `cluster` watches and caches, and its index says whom a change concerns.
//! The `scheduler` queues those objects and runs a `pass` (or one of the `controllers`) for each.
//! A pass calls a `provider` and writes through `store`. What to do is decided in `windlass-core`.

mod cluster;
mod context;
mod controllers;
mod pass;
mod provider;
mod scheduler;
mod store;

use std::time::Duration;

use context::Context;
use tracing::info;
pub use windlass_core::api::parse_interval;

pub struct Options {
    /// Where a Provider's TLS Secret is looked for when it names no namespace.
    pub namespace: String,
    /// How often a resource at rest is observed, unless its object says otherwise.
    pub poll_interval: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the Kubernetes client cannot be set up")]
    Client(#[from] kube::Error),
    #[error("the Provider CRD cannot be installed: {0}")]
    Install(String),
}

/// Reconciles until `stop` resolves, and then lets the passes under way finish.
pub async fn run(
    config: kube::Config,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let context = Context::new(cluster::Api::connect(config)?, options);
    let work = async {
        store::crds::install(&context, &windlass_core::crd::provider())
            .await
            .map_err(Error::Install)?;
        cluster::watch::start(&context).await;
        info!("reconciling");
        tokio::join!(scheduler::run(&context), store::holds::run(&context));
        Ok(())
    };
    let result = tokio::select! {
        result = work => result,
        () = stop => Ok(()),
    };
    context.scheduler.drain().await;
    context.stopped.cancel();
    result
}
