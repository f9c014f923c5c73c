//! Installs one of the kit's tools and runs it: `cargo run --example tool -- buf lint proto`.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use windlass_devkit::Tool;

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args_os().skip(1);
    let name = args.next().with_context(|| {
        let names = Tool::ALL.map(Tool::name).join("|");
        format!("usage: tool <{names}> [ARGUMENT...]")
    })?;
    let tool: Tool = name.to_string_lossy().parse()?;
    let error = tool.command().await?.args(args).exec();
    Err(error).with_context(|| format!("cannot run {}", tool.name()))
}
