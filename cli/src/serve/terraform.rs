//! `windlass serve terraform`: the bridge to one Terraform plugin.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use windlass_sdk::Server;
use windlass_terraform::registry::{Checksum, Source, Version};
use windlass_terraform::{Bridge, Options};

use super::Download;

/// The result of a stopped apply may be the only record of a resource, so there is time for a
/// reconciler that is itself restarting. Results that were collected cost no wait.
const COLLECT_GRACE: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("origin").args(["plugin", "source"]).required(true))]
pub struct Args {
    /// The plugin's program, such as ./terraform-provider-random.
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,

    /// The plugin to download, as `[HOST/]NAMESPACE/NAME`.
    #[arg(long, requires = "version")]
    source: Option<Source>,

    /// The exact version of --source.
    #[arg(long, conflicts_with = "plugin")]
    version: Option<Version>,

    /// An `h1:` or `zh:` hash from .terraform.lock.hcl. The plugin must match one. Repeatable.
    #[arg(
        long = "checksum",
        value_name = "HASH",
        value_delimiter = ',',
        conflicts_with = "plugin"
    )]
    checksums: Vec<Checksum>,

    #[command(flatten)]
    download: Download,

    /// Serve the group NAME.tf.windlass.io. The default is the plugin's name.
    #[arg(long)]
    name: Option<String>,

    /// More resource types whose create has no effect outside. A final `*` stands for any text.
    /// Repeatable.
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    repeatable: Vec<String>,

    /// More attributes that hold secrets, by Terraform's names. Repeatable.
    #[arg(long, value_name = "TYPE.ATTRIBUTE", value_delimiter = ',')]
    sensitive: Vec<String>,

    /// The most plugin processes at once. Each config in use needs one.
    #[arg(long, value_name = "N", default_value_t = defaults().max_processes)]
    max_processes: NonZeroUsize,

    /// Replace a plugin process after this many requests.
    #[arg(
        long,
        value_name = "N",
        default_value_t = defaults().recycle_after,
        value_parser = clap::value_parser!(u64).range(1..)
    )]
    recycle_after: u64,

    /// Replace a plugin process at this age.
    #[arg(long, value_name = "DURATION", default_value_t = Span(defaults().max_age))]
    max_age: Span,

    /// Stop a plugin process that has been idle this long.
    #[arg(long, value_name = "DURATION", default_value_t = Span(defaults().idle_timeout))]
    idle_timeout: Span,

    /// On SIGTERM, how long applies may run before the plugin is asked to wind them up.
    #[arg(long, value_name = "DURATION", default_value_t = Span(defaults().drain_timeout))]
    drain_timeout: Span,

    /// Append the plugin's own log to this file. It may hold secrets.
    #[arg(long, value_name = "FILE")]
    plugin_log: Option<PathBuf>,
}

fn defaults() -> Options {
    Options::new("")
}

/// A duration that `--help` can show.
#[derive(Clone, Copy)]
struct Span(Duration);

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        windlass_runtime::parse_interval(text).map(Self)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = jiff::SignedDuration::try_from(self.0).map_err(|_| fmt::Error)?;
        write!(f, "{span:#}")
    }
}

/// Gets the plugin and starts it.
pub async fn server(args: Args) -> Result<Server> {
    let plugin = match (args.plugin, &args.source, &args.version) {
        (Some(plugin), ..) => plugin,
        (None, Some(source), Some(version)) => {
            let download = args.download;
            download.install(source, version, &args.checksums).await?
        }
        _ => bail!("pass --plugin, or --source and --version"),
    };
    let mut options = Options::new(plugin);
    options.name = args.name;
    options.repeatable = args.repeatable;
    options.sensitive = args.sensitive;
    options.max_age = args.max_age.0;
    options.max_processes = args.max_processes;
    options.recycle_after = args.recycle_after;
    options.idle_timeout = args.idle_timeout.0;
    options.drain_timeout = args.drain_timeout.0;
    options.plugin_log = args.plugin_log;
    Ok(Server::untyped(Bridge::start(options).await?).collect_grace(COLLECT_GRACE))
}
