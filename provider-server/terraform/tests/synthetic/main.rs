//! Tests against a plugin with any schema and faults on demand, which no real one has.
//!
//! This binary is also that plugin, and a bridge for the tests that need one to kill.

#![allow(clippy::unwrap_used, clippy::panic)]

mod child;
mod descriptors;
mod diagnostics;
mod failures;
mod names;
mod overrides;
mod plans;
mod plugin;
mod pool;
mod proposals;
mod rig;
mod served;
mod shutdown;
mod startup;
mod state;
mod values;

use std::{env, process::ExitCode, time::Duration};

use libtest_mimic::{Arguments, Trial};
use tokio::{runtime::Builder, time::timeout};

/// Ends a test that waits for what will never happen.
const PATIENCE: Duration = Duration::from_mins(5);

/// Defines `trials`, the list of a module's tests.
macro_rules! trials {
    ($($test:ident),+ $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            vec![$($crate::trial(module_path!(), stringify!($test), $test)),+]
        }
    };
}
use trials;

fn trial<F: Future<Output = ()> + 'static>(module: &str, name: &str, test: fn() -> F) -> Trial {
    let module = module.trim_start_matches("synthetic::");
    Trial::test(format!("{module}::{name}"), move || {
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).enable_all().build()?;
        let ended = runtime.block_on(async { timeout(PATIENCE, test()).await });
        ended.map_err(|_| "it never ended".into())
    })
}

fn main() -> ExitCode {
    if env::var_os("TF_PLUGIN_MAGIC_COOKIE").is_some() {
        return plugin::process::main();
    }
    if let Some(folder) = env::var_os(child::FOLDER) {
        return child::run(folder.into());
    }
    let trials = [
        proposals::trials(),
        child::trials(),
        descriptors::trials(),
        diagnostics::trials(),
        failures::trials(),
        names::trials(),
        overrides::trials(),
        plans::trials(),
        pool::trials(),
        shutdown::trials(),
        startup::trials(),
        state::trials(),
        values::trials(),
    ];
    let trials = trials.into_iter().flatten().collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
