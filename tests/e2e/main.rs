//! End-to-end tests: the real binary, one shared control plane, and real servers.
//!
//! Tests run side by side, each in a namespace of its own. One that stops a shared process is
//! listed as `alone`, and runs with no other. One that needs a large Terraform plugin is listed as
//! `large`, and runs only with `--include-ignored`.

#![allow(clippy::unwrap_used, clippy::panic)]

mod callbacks;
mod dev;
mod faults;
mod grpcurl;
mod inputs;
mod kinds;
mod lifecycle;
mod postgresql;
mod providers;
mod python;
mod recovery;
mod safety;
mod support;
mod terraform;

use std::process::ExitCode;

fn main() -> ExitCode {
    let suites = [
        callbacks::tests(),
        dev::tests(),
        faults::tests(),
        grpcurl::tests(),
        inputs::tests(),
        kinds::tests(),
        lifecycle::tests(),
        postgresql::tests(),
        providers::tests(),
        python::tests(),
        recovery::tests(),
        safety::tests(),
        terraform::tests(),
    ];
    support::run(suites.into_iter().flatten().collect())
}
