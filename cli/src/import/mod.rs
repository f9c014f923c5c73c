//! `windlass import`: manifests that adopt what already exists.

mod objects;
mod output;
mod plugins;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, stdin},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, ensure};
use windlass_terraform::{
    Bridge, Options,
    import::{Resource, StateFile},
};

use crate::terminal;
use objects::{Names, Objects};
use output::Destination;

const MAX_STATE_BYTES: u64 = 512 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A Terraform or OpenTofu state file, or `-` for standard input. It is only read.
    #[arg(long, value_name = "FILE")]
    from_state: PathBuf,

    /// A plugin's program. Repeatable. Any other is taken from `.terraform`, where `init` put it.
    #[arg(long = "plugin", value_name = "PATH")]
    plugins: Vec<PathBuf>,

    /// The namespace of the objects.
    #[arg(long, short, default_value = "default", value_parser = objects::namespace)]
    namespace: String,

    /// Write resources.yaml and secrets.yaml here, instead of both to standard output.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    // Errors quote the state file's names and a plugin's words.
    import(&args)
        .await
        .map_err(|error| anyhow!(terminal::lines(&format!("{error:#}"))))
}

async fn import(args: &Args) -> Result<ExitCode> {
    let file = &args.from_state;
    let state = read(file).with_context(|| format!("cannot import {}", file.display()))?;
    let destination = Destination::choose(args.out.as_deref())?;
    for (address, why) in &state.skipped {
        terminal::note(&format!("skipped {address}: {why}"));
    }
    ensure!(
        !state.resources.is_empty(),
        "{} has no resource to adopt",
        file.display()
    );

    let mut by_plugin: BTreeMap<&str, Vec<&Resource>> = BTreeMap::new();
    for resource in &state.resources {
        by_plugin
            .entry(&resource.plugin)
            .or_default()
            .push(resource);
    }
    let (mut names, mut adopted) = (Names::default(), Vec::new());
    for (source, resources) in by_plugin {
        let program = plugins::find(source, &args.plugins, file)?;
        let bridge = Bridge::start(Options::new(program)).await?;
        for resource in resources {
            match Objects::adopting(&bridge, resource, &args.namespace, &mut names).await {
                Ok(objects) => adopted.push(objects),
                Err(error) => terminal::note(&format!("error: {}: {error:#}", resource.address)),
            }
        }
    }

    if !adopted.is_empty() {
        destination.write(&adopted)?;
    }
    output::summarize(&adopted, state.resources.len());
    Ok(if adopted.len() == state.resources.len() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn read(path: &Path) -> Result<StateFile> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    let size = source.take(MAX_STATE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        size as u64 <= MAX_STATE_BYTES,
        "it is larger than {} MiB",
        MAX_STATE_BYTES >> 20
    );
    // A byte-order mark is removed, and selects UTF-16 if it says so.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !malformed,
        "it is not UTF-8 text; use the file as Terraform wrote it"
    );
    Ok(StateFile::parse(&text)?)
}
