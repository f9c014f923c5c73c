//! `windlass run`: the reconciler.

use std::time::Duration;

use anyhow::Context;
use windlass_runtime::{Options, parse_interval};

use crate::signals;

#[derive(clap::Args)]
pub struct Args {
    /// The reconciler's own namespace, where it looks for a Provider's TLS Secret by default.
    #[arg(long, default_value = "windlass-system")]
    namespace: String,

    /// How often a resource at rest is observed, unless its object says otherwise.
    #[arg(long, default_value = "5m", value_parser = parse_interval)]
    poll_interval: Duration,

    /// Show plans, but change nothing outside and rewrite no state.
    #[arg(long)]
    observe_only: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let stop = signals::stop_requested()?;
    let config = kube::Config::infer()
        .await
        .context("no cluster was found; set KUBECONFIG, or run inside a Pod")?;
    let options = Options {
        namespace: args.namespace,
        poll_interval: args.poll_interval,
        observe_only: args.observe_only,
    };
    windlass_runtime::run(config, options, stop)
        .await
        .context("the kubeconfig cannot be used")
}
