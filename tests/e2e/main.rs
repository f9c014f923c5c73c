//! End-to-end tests: the real binary, one shared control plane, and real servers.
//!
//! Tests run side by side, each in a namespace of its own. One that stops a shared process is
//! listed as `alone`, and runs with no other. One that is long or needs a large plugin is listed as
//! `large`, and runs only with `--include-ignored`.

#![allow(clippy::unwrap_used, clippy::panic)]

mod adoption;
mod approvals;
mod callbacks;
mod chaos;
mod contract;
mod dev;
mod expressions;
mod faults;
mod grpcurl;
mod initial;
mod inputs;
mod kinds;
mod lifecycle;
mod listing;
mod names;
mod plan;
mod policies;
mod postgresql;
mod providers;
mod python;
mod readiness;
mod recovery;
mod references;
mod restore;
mod safety;
mod status;
mod support;
mod teardown;
mod terraform;

use std::process::ExitCode;

fn main() -> ExitCode {
    let suites = [
        adoption::tests(),
        approvals::tests(),
        callbacks::tests(),
        chaos::tests(),
        contract::tests(),
        dev::tests(),
        expressions::tests(),
        faults::tests(),
        grpcurl::tests(),
        initial::tests(),
        inputs::tests(),
        kinds::tests(),
        lifecycle::tests(),
        listing::tests(),
        names::tests(),
        plan::tests(),
        policies::tests(),
        postgresql::tests(),
        providers::tests(),
        python::tests(),
        readiness::tests(),
        recovery::tests(),
        references::tests(),
        restore::tests(),
        safety::tests(),
        status::tests(),
        teardown::tests(),
        terraform::tests(),
    ];
    support::run(suites.into_iter().flatten().collect())
}
