//! End-to-end tests: the real binary, one shared control plane, and real servers.
//!
//! Tests run side by side, each in a namespace of its own. One that stops a shared process is
//! listed as `alone`, and runs with no other. One that needs a large Terraform plugin is listed as
//! `large`, and runs only with `--include-ignored`.

#![allow(clippy::unwrap_used, clippy::panic)]

mod adoption;
mod callbacks;
mod contract;
mod dev;
mod faults;
mod grpcurl;
mod initial;
mod inputs;
mod kinds;
mod lifecycle;
mod names;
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
        adoption::tests(),
        callbacks::tests(),
        contract::tests(),
        dev::tests(),
        faults::tests(),
        grpcurl::tests(),
        initial::tests(),
        inputs::tests(),
        kinds::tests(),
        lifecycle::tests(),
        names::tests(),
        postgresql::tests(),
        providers::tests(),
        python::tests(),
        recovery::tests(),
        safety::tests(),
        terraform::tests(),
    ];
    support::run(suites.into_iter().flatten().collect())
}
