//! How soon an edit and a callback take effect, with no polls due and with all of them.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use crate::{
    report::{Table, float, percentile},
    rig::{NEVER, PATIENCE},
    servers::{Sandbox, Sightings, name},
    usage::milliseconds,
};

const EDITS: usize = 400;
/// windlass has no part in the last, which shows when the API server itself stalls.
const PATHS: [&str; 3] = [
    "Edit to provider",
    "Callback to status",
    "Edit to the API server's answer",
];
/// Three times as many edits can by themselves saturate a control plane on 2 cores.
const SPACING: Duration = Duration::from_millis(143);
/// Past the second after which the sandbox answers `pending`, and calls back.
const DELAY_MS: u64 = 1500;

/// Its runs share the objects, which take longer to make than to measure.
pub async fn run(table: &mut Table, count: usize, runs: u8) -> Result<()> {
    let sandbox = Sandbox::with_new(count).await?;
    let sightings = Sightings::start(&sandbox.rig).await?;
    let reconciler = sandbox.rig.reconciler(NEVER)?;
    sightings.all_ready(count).await?;
    reconciler.process.stop().await;

    let mut generation = 1;
    let mut measure = async |poll_interval: &str| {
        let reconciler = sandbox.rig.reconciler(poll_interval)?;
        let before = reconciler.await_observations(float(count)).await?;
        let began = Instant::now();
        generation += 1;
        let times = edit_some(&sandbox, &sightings, EDITS.min(count), generation).await?;
        let observes = (reconciler.observations().await? - before) / began.elapsed().as_secs_f64();
        reconciler.process.stop().await;
        anyhow::Ok((times, observes))
    };
    for _ in 0..runs {
        let ((idle, few), (busy, many)) = (measure(NEVER).await?, measure("1s").await?);
        compare(table, &idle, &busy);
        table.add("Observes a second", "Idle", few);
        table.add("Observes a second", "All polls due", many);
    }
    Ok(())
}

fn compare(table: &mut Table, idle: &[[f64; 3]], busy: &[[f64; 3]]) {
    for (position, path) in PATHS.into_iter().enumerate() {
        for percent in [50, 99] {
            let row = format!("{path}, p{percent}, ms");
            let [idle, busy] = [idle, busy].map(|edits| {
                let mut times: Vec<_> = edits.iter().map(|times| times[position]).collect();
                percentile(&mut times, percent)
            });
            table.add(&row, "Idle", idle);
            table.add(&row, "All polls due", busy);
            table.add(&row, "Ratio", busy / idle);
        }
    }
}

/// The times of the [`PATHS`], for edits that come at a steady pace whatever the answers.
async fn edit_some(
    sandbox: &Sandbox,
    sightings: &Sightings,
    edits: usize,
    generation: i64,
) -> Result<Vec<[f64; 3]>> {
    let delay = Duration::from_millis(DELAY_MS);
    let (files, news) = mpsc::channel();
    thread::spawn(move || watch_files(&news));
    let edit = async |index: usize| {
        sleep(SPACING * u32::try_from(index)?).await;
        let file = sightings.ready(index, 1).await?.external_name;
        let file = sandbox.rig.path(format!("cloud/server/{file}.json"));
        let inode = fs::metadata(&file)?.ino();
        let (waiter, replaced) = oneshot::channel();
        files.send((file, inode, waiter))?;
        let fields = json!({"size": 100 + generation, "delayMs": DELAY_MS});
        let patch = Patch::Merge(json!({"spec": {"forProvider": fields}}));
        let (object, options, sent) = (name(index), PatchParams::default(), Instant::now());
        sandbox.api.patch(&object, &options, &patch).await?;
        let answered = Instant::now();
        let called = timeout(PATIENCE, replaced)
            .await
            .context("an edit has no effect")??;
        let ready = sightings.ready(index, generation).await?.at;
        ensure!(
            ready > sent + delay,
            "{object} was Ready before its update ended"
        );
        Ok([called - sent, ready - (called + delay), answered - sent].map(milliseconds))
    };
    try_join_all((0..edits).map(edit)).await
}

/// A file, its inode, and who waits for another.
type Awaited = (PathBuf, u64, oneshot::Sender<Instant>);

/// An update replaces the file at once. tokio's timers are too coarse to tell when, and a thread
/// for each file would add to any stall.
fn watch_files(news: &mpsc::Receiver<Awaited>) {
    let mut awaited = Vec::new();
    loop {
        if awaited.is_empty() {
            let Ok(first) = news.recv() else { return };
            awaited.push(first);
        }
        awaited.extend(news.try_iter());
        let is_over = |(file, inode, waiter): &mut Awaited| {
            waiter.is_closed() || fs::metadata(file).is_ok_and(|now| now.ino() != *inode)
        };
        for (.., waiter) in awaited.extract_if(.., is_over) {
            let _ = waiter.send(Instant::now());
        }
        thread::sleep(Duration::from_micros(200));
    }
}
