//! `windlass status`: what is not Ready, and why.
//!
//! `feeds` keeps a `snapshot` of the cluster. The rest is pure: `graph` finds who waits for whom,
//! `tree` arranges that under the root causes, and `text` or `json` shows it.

mod feeds;
mod graph;
mod json;
mod needs;
mod object;
mod snapshot;
#[cfg(test)]
mod tests;
mod text;
mod tree;

use std::{
    io::{ErrorKind, Write, stdout},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use console::Term;

use crate::{
    cluster::{self, Kinds, Named},
    terminal,
};
use feeds::Feeds;
use graph::{Graph, Scope};
pub use object::Report;
use text::Screen;
pub use text::plan_lines;

/// Rows to fill when the output is no terminal.
const PIPE_HEIGHT: usize = 60;
const HOME_AND_CLEAR: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    /// The objects to explain. Without any, all in the namespace.
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<Named>,

    /// The namespace. Default: that of the kubeconfig's context.
    #[arg(long, short, value_parser = cluster::namespace)]
    namespace: Option<String>,

    /// Every namespace.
    #[arg(long, short = 'A', conflicts_with_all = ["namespace", "objects"])]
    all_namespaces: bool,

    /// Show each change, until Ctrl-C.
    #[arg(long, short)]
    watch: bool,

    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,

    /// Fold nothing, and show what is Ready too.
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let is_ready = status(&args)
        .await
        .map_err(|error| terminal::error(&error))?;
    Ok(ExitCode::from(u8::from(!is_ready)))
}

async fn status(args: &Args) -> Result<bool> {
    let client = cluster::connect().await?;
    let kinds = Kinds::discover(&client).await?;
    ensure!(
        kinds.ours().next().is_some(),
        "this cluster has no windlass kinds; start `windlass run` there, or choose another context"
    );
    let namespace = match &args.namespace {
        _ if args.all_namespaces => "",
        Some(namespace) => namespace,
        None => client.default_namespace(),
    };
    let key = |named: &Named| Ok(kinds.find(&named.kind)?.key(namespace, &named.name));
    let scope = Scope {
        named: args.objects.iter().map(key).collect::<Result<_>>()?,
        namespace: namespace.into(),
        with_ready: args.all,
    };
    let mut feeds = Feeds::start(client, kinds, &scope.namespace, args.watch);
    if !args.watch {
        let graph = feeds.graph(&scope).await?;
        show(&frame(args, &scope, &graph))?;
        return Ok(graph.is_ready());
    }

    let mut is_ready = false;
    let watch = async {
        let redraws = args.output == Format::Text && Term::stdout().is_term();
        let mut shown = String::new();
        loop {
            let graph = feeds.graph(&scope).await?;
            is_ready = graph.is_ready();
            let next = frame(args, &scope, &graph);
            if next != shown {
                let before = match args.output {
                    _ if redraws => HOME_AND_CLEAR,
                    Format::Text if !shown.is_empty() => "---\n",
                    _ => "",
                };
                if !show(&format!("{before}{next}"))? {
                    return anyhow::Ok(());
                }
                shown = next;
            }
            feeds.changed().await;
        }
    };
    tokio::select! {
        () = crate::signals::stop_requested()? => {}
        ended = watch => ended?,
    }
    Ok(is_ready)
}

fn frame(args: &Args, scope: &Scope, graph: &Graph) -> String {
    let size = Term::stdout().size_checked();
    let screen = Screen {
        width: size.map(|(_, columns)| columns.into()),
        height: size.map_or(PIPE_HEIGHT, |(rows, _)| rows.into()),
        has_colour: console::colors_enabled(),
    };
    match args.output {
        Format::Text => text::render(graph, scope, screen),
        Format::Json => json::render(graph, !args.watch),
    }
}

/// False once the reader has gone, as `head` does.
fn show(text: &str) -> Result<bool> {
    match stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}
