//! Installs one of the kit's tools and runs it: `cargo run --example tool -- buf lint proto`.
//! `tool plugin [NAME...]` installs Terraform plugins, by default the pinned ones, and prints their
//! paths.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use windlass_devkit::{TERRAFORM_PLUGINS, Tool, terraform_plugin};

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args_os().skip(1);
    let name = args.next().with_context(|| {
        let names = Tool::ALL.map(Tool::name).join("|");
        format!("usage: tool <{names}> [ARGUMENT...]\n       tool plugin [NAME...]")
    })?;
    if name == "plugin" {
        return print_plugins(args.map(|name| name.display().to_string()).collect()).await;
    }
    let tool: Tool = name.to_string_lossy().parse()?;
    let error = tool.command().await?.args(args).exec();
    Err(error).with_context(|| format!("cannot run {}", tool.name()))
}

async fn print_plugins(mut names: Vec<String>) -> Result<()> {
    if names.is_empty() {
        names.extend(TERRAFORM_PLUGINS.map(|(name, _)| name.to_owned()));
    }
    for name in names {
        println!("{}", terraform_plugin(&name).await?.display());
    }
    Ok(())
}
