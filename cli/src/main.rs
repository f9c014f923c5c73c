//! The `windlass` command: the reconciler, the first-party providers and the tools around them.

mod approve;
mod call;
mod check;
mod cluster;
mod crds;
#[cfg(feature = "dev")]
mod dev;
mod endpoint;
mod import;
mod logging;
mod manifests;
mod new;
mod plan;
mod run;
mod serve;
mod signals;
mod status;
mod terminal;
mod traces;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const LOGS: &str = "Logs and traces";

/// Manage external resources from Kubernetes, through gRPC providers.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// What to log: a level, or directives such as `info,windlass_runtime=debug`.
    #[arg(long, global = true, help_heading = LOGS, env = "RUST_LOG", default_value = "info")]
    log: String,

    /// How `run` and `serve` write their log.
    #[arg(long, global = true, help_heading = LOGS, value_name = "FORMAT", default_value = "text")]
    log_format: logging::Format,

    /// The OTLP/gRPC collector for the traces of `run` and `serve`, such as http://collector:4317.
    #[arg(
        long,
        global = true,
        help_heading = LOGS,
        value_name = "URL",
        env = "OTEL_EXPORTER_OTLP_ENDPOINT",
        hide_env_values = true
    )]
    otlp_endpoint: Option<String>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try manifests on a private control plane, with no cluster or Docker.
    #[cfg(feature = "dev")]
    Dev(dev::Args),
    /// Show what is not Ready, and what it waits for.
    Status(status::Args),
    /// Preview what applying manifests would do to the live resources.
    Plan(plan::Args),
    /// Approve the plan that an object waits on.
    Approve(approve::Args),
    /// Write manifests that adopt existing resources.
    Import(import::Args),
    /// Run the reconciler.
    Run(run::Args),
    /// Serve one first-party provider.
    Serve(serve::Args),
    /// Write a working provider to start from.
    New(new::Args),
    /// Check a running provider against every rule of the protocol.
    Check(check::Args),
    /// Make one call to a provider from a manifest, or print its grpcurl line.
    Call(call::Args),
    /// Write a provider's CRDs, or its reference page.
    Crds(crds::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    // It fails only when a provider is already installed, which is as good.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    // clap would exit with 2, which `plan` keeps for "there are changes".
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let format = match cli.command {
        Command::Run(_) | Command::Serve(_) => cli.log_format,
        _ => logging::Format::Text,
    };
    match execute(cli).await {
        Ok(code) => code,
        Err(error) => {
            logging::fatal(&error, format);
            ExitCode::FAILURE
        }
    }
}

async fn execute(cli: Cli) -> anyhow::Result<ExitCode> {
    let observe = |service: &str| {
        logging::init(&cli.log, cli.log_format)?;
        traces::Traces::start(cli.otlp_endpoint.as_deref(), service)
    };
    match cli.command {
        #[cfg(feature = "dev")]
        Command::Dev(args) => return dev::run(args, &cli.log).await,
        Command::Status(args) => return status::run(args).await,
        Command::Plan(args) => return plan::run(args).await,
        Command::Approve(args) => return approve::run(args).await,
        Command::Import(args) => return import::run(args).await,
        Command::New(args) => new::run(&args)?,
        Command::Check(args) => return check::run(args).await,
        Command::Call(args) => return call::run(args).await,
        Command::Crds(args) => crds::run(args).await?,
        Command::Run(args) => {
            observe("windlass")?
                .around(Box::pin(run::run(args)))
                .await?;
        }
        Command::Serve(args) => {
            let traces = observe(&format!("windlass-{}", args.name()))?;
            traces.around(Box::pin(serve::run(args))).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
