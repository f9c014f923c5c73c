//! Compiles the contract with protox, so that no `protoc` is needed.

use std::{env, error::Error, fs, path::PathBuf};

const CONTRACT: &str = "windlass/provider/v1/provider.proto";

/// Messages that hold secrets. `lib.rs` gives them a `Debug` that shows none.
const SECRET_MESSAGES: [&str; 4] = ["Resource", "State", "Snapshot", "ListRequest"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={CONTRACT}");

    let mut compiler = protox::Compiler::new(["."])?;
    compiler
        .include_imports(true)
        .include_source_info(true)
        .open_file(CONTRACT)?;

    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(
        out_dir.join("descriptors.bin"),
        compiler.encode_file_descriptor_set(),
    )?;

    tonic_prost_build::configure()
        .btree_map(".")
        .skip_debug(SECRET_MESSAGES.map(|name| format!(".windlass.provider.v1.{name}")))
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
