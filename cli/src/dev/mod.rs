//! `windlass dev`: a private control plane, the reconciler and providers, for trying manifests.

mod apply;
mod hints;
mod nearest;
mod plugins;
mod progress;
mod providers;
mod stack;
mod terminal;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::Instant;

use crate::manifests::{self, Manifest};
use crate::serve::Download;
use crate::signals::stop_requested;
use apply::Applier;
use plugins::Plugin;
use progress::Progress;
use stack::Stack;
use workspace::Workspace;

/// The group of the reconciler's own kinds.
const WINDLASS_GROUP: &str = "windlass.io";
/// How long the lines for kubectl wait for objects that are not Ready.
const HINTS_DELAY: Duration = Duration::from_secs(20);
/// How long a `Stalled` from an earlier run may stand before the new reconciler has looked.
const STALE_STATUS: Duration = Duration::from_secs(20);
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// Manifest files, or directories to search for .yaml, .yml and .json files.
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Exit when everything is Ready, or fail with the reasons.
    #[arg(long)]
    once: bool,

    /// How long to wait for Ready once the servers are up, such as `90s` or `5m`.
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration)]
    timeout: Duration,

    /// Keep state, logs and `kubeconfig` here. The default is a directory that is removed on exit.
    #[arg(long, value_name = "D")]
    dir: Option<PathBuf>,

    /// Also start this database, with a `default` config for it.
    #[arg(long, value_name = "DATABASE")]
    with: Vec<Database>,

    /// A shell command that serves your own provider at the address in WINDLASS_LISTEN. Repeatable.
    #[arg(long = "provider", value_name = "CMD")]
    providers: Vec<String>,

    /// A Terraform plugin to use instead of conda-forge's build: the path of its program, or
    /// `HOST/NAMESPACE/NAME@VERSION`. Repeatable.
    #[arg(long = "plugin", value_name = "PLUGIN")]
    plugins: Vec<Plugin>,

    #[command(flatten)]
    download: Download,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Database {
    Postgresql,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok();
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| parsed?.try_into().ok())
        .filter(|duration| !duration.is_zero() && *duration <= Duration::from_hours(24))
        .ok_or("expected a time of up to 24h, such as 90s or 5m")
}

pub async fn run(args: Args, log: &str) -> Result<ExitCode> {
    // Errors quote names, conditions and logs.
    supervise(&args, log)
        .await
        .map_err(|error| anyhow!(terminal::lines(&format!("{error:#}"))))
}

async fn supervise(args: &Args, log: &str) -> Result<ExitCode> {
    let manifests = manifests::read(&args.paths, args.dir.as_deref())?;
    if args.providers.is_empty() {
        providers::check_groups(&manifests, &[])?;
    }

    let (interrupted, hung_up) = (stop_requested()?, terminal::closed()?);
    let workspace = Workspace::open(args.dir.as_deref()).await?;
    let mut stack = Stack::default();
    let outcome = tokio::select! {
        outcome = Box::pin(serve(args, log, manifests, &workspace, &mut stack)) => {
            outcome.map(|()| ExitCode::SUCCESS)
        }
        () = interrupted => Ok(ExitCode::from(if args.once { INTERRUPTED } else { 0 })),
        () = hung_up => Ok(ExitCode::from(INTERRUPTED)),
    };

    let interrupted_again = stop_requested()?;
    terminal::note("Stopping");
    tokio::select! {
        () = stack.stop() => {}
        () = interrupted_again => {}
    }
    outcome
}

/// Starts everything and applies the manifests. It returns success only with `--once`.
async fn serve(
    args: &Args,
    log: &str,
    mut manifests: Vec<Manifest>,
    workspace: &Workspace,
    stack: &mut Stack,
) -> Result<()> {
    providers::start(args, log, &manifests, workspace, &mut stack.providers).await?;
    plugins::start(args, log, &manifests, workspace, &mut stack.providers).await?;
    providers::check_groups(&manifests, &stack.providers)?;
    providers::check_kinds(&manifests, &stack.providers)?;
    stack.start_servers(args, log, workspace).await?;
    providers::register(&stack.client().await?, &mut manifests, &stack.providers).await?;
    for generated in stack.database_manifests() {
        if manifests
            .iter()
            .all(|manifest| manifest.identity() != generated.identity())
        {
            manifests.push(generated);
        }
    }

    tokio::select! {
        biased;
        error = stack.failure() => Err(error),
        outcome = Box::pin(apply_and_follow(args, &manifests, workspace, stack)) => outcome,
    }
}

async fn apply_and_follow(
    args: &Args,
    manifests: &[Manifest],
    workspace: &Workspace,
    stack: &Stack,
) -> Result<()> {
    let client = stack.client().await?;
    let deadline = Instant::now() + args.timeout;
    let mut applier = Applier::new(client.clone(), deadline);
    let mut progress = Progress::new(client.clone());
    let patience = if workspace.is_reused {
        STALE_STATUS
    } else {
        Duration::ZERO
    };

    // Providers bring the kinds of everything else, and may need a Secret to be reached.
    let (first, rest): (Vec<_>, Vec<_>) = manifests.iter().partition(|manifest| {
        manifest.group().is_empty()
            || manifest.is(WINDLASS_GROUP, "Provider")
            || manifest.is("apiextensions.k8s.io", "CustomResourceDefinition")
    });
    let groups = providers::groups(manifests);
    let has_conditions = |manifest: &Manifest| {
        manifest.group() == WINDLASS_GROUP || groups.contains(manifest.group())
    };
    terminal::note(&format!("Applying {} objects", manifests.len()));
    applier.create_namespaces(manifests).await?;
    progress.track(applier.apply(&first).await?, has_conditions);
    if !progress.settle(deadline, patience).await {
        bail!("{}", progress.reasons());
    }
    progress.track(applier.apply(&rest).await?, has_conditions);

    let wait_until = if args.once {
        deadline
    } else {
        deadline.min(Instant::now() + HINTS_DELAY)
    };
    if progress.settle(wait_until, patience).await {
        terminal::print(progress::ALL_READY);
    } else if args.once {
        bail!("{}", progress.reasons());
    } else {
        terminal::print(&progress.reasons());
    }
    if !args.once {
        terminal::print(&hints::text(&client, manifests, workspace, stack).await?);
        progress.follow().await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_seconds_or_has_a_unit() {
        assert_eq!(duration("90"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("1m30s"), Ok(Duration::from_secs(90)));
        for bad in ["", "0", "-1s", "soon", "18446744073709551615"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
