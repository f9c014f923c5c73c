//! Takes the bridge and real `tofu` through the same steps, and compares what they do.
//!
//! Each file in `cases/` is the suite of one real plugin; `case.rs` describes its format. `tofu`
//! plays a whole suite first and deletes what it made. The bridge then plays it on the same target
//! with the same names, so that only generated values may differ.

#![allow(clippy::unwrap_used, clippy::panic)]

mod case;
mod compare;
mod coverage;
mod mock;
mod play;
mod reconciler;
mod shape;
mod target;
mod tofu;

use std::{path::Path, process::ExitCode, sync::Arc};

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Trial};
use windlass_sdk::untyped::Provider;
use windlass_terraform::{Bridge, Options};

use case::Suite;
use play::Stage;
use reconciler::{Caller, Reconciler};
use target::Target;
use tofu::{Tofu, Workspace};

/// Suites often wait for their targets, so more of them than there are cores can run at once.
const THREADS: usize = 4;

fn main() -> ExitCode {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREADS);
    let runtime = Arc::new(tokio::runtime::Runtime::new().unwrap());

    let suites = Suite::all().unwrap();
    let mut trials = coverage::trials(&suites);
    trials.push(compare::trial());
    trials.extend(suites.into_iter().map(|suite| {
        let (runtime, large) = (runtime.clone(), suite.large);
        let name = format!("{}_behaves_as_under_tofu", suite.plugin);
        Trial::test(name, move || {
            let mut dir = tempfile::tempdir()?;
            runtime.block_on(run(&suite, dir.path())).map_err(|error| {
                dir.disable_cleanup(true);
                format!("{error:#}\nThe logs are in {}", dir.path().display()).into()
            })
        })
        .with_ignored_flag(large)
    }));
    libtest_mimic::run(&arguments, trials).exit_code()
}

async fn run(suite: &Suite, dir: &Path) -> Result<()> {
    let plugin = windlass_devkit::terraform_plugin(&suite.plugin).await?;
    let target = Target::start(suite.target, &dir.join("target")).await?;
    let workspace = Workspace::start(suite, &plugin, &target, &dir.join("tofu")).await?;
    let shapes = workspace.shapes(suite).await?;
    let mut tofu = Tofu::new(workspace, suite, &shapes, &target);

    let mut options = Options::new(plugin);
    options.env = target.plugin_environment();
    options.plugin_log = Some(dir.join("plugin.log"));
    let bridge = Bridge::start(options).await?;
    let caller = Caller::new(&*bridge, suite, &shapes, &target);
    let stage = Stage {
        suite,
        target: &target,
        witness: &caller,
    };

    let under_tofu = stage.play(&mut tofu).await?;
    drop(tofu);
    let under_bridge = stage.play(&mut Reconciler::new(&caller)).await?;
    bridge.close().await;

    let histories = under_tofu.iter().zip(&under_bridge);
    let faults: Vec<_> = (suite.cases.iter().zip(histories))
        .flat_map(|(case, (tofu, bridge))| compare::faults(case, shapes.of(case), tofu, bridge))
        .collect();
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
