//! Compiles the plugin protocol's messages with protox, so that no `protoc` is needed.

use std::{env, error::Error, fs, path::PathBuf};

const MESSAGES: &str = "plugin.proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={MESSAGES}");

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.open_file(MESSAGES)?;
    fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"),
        compiler.encode_file_descriptor_set(),
    )?;
    tonic_prost_build::configure()
        .btree_map(".")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
