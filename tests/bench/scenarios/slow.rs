//! Quick creates, before and beside many operations that do not end.

use std::{ops::Range, time::Duration};

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep};

use crate::{
    report::{Table, float, percentile},
    rig::{PATIENCE, Reconciler},
    servers::{GROUP, Sandbox, Sightings},
    usage::{self, milliseconds},
};

const CREATES: usize = 500;
const HOUR_MS: u32 = 3_600_000;

pub async fn run(table: &mut Table, count: usize) -> Result<()> {
    let (sandbox, reconciler) = Sandbox::start().await?;
    let sightings = Sightings::start(&sandbox.rig).await?;
    let mut measure = async |column: &str, objects: Range<usize>| {
        let (mut answers, mut times) = (Vec::new(), Vec::new());
        for index in objects {
            let sent = Instant::now();
            sandbox.create(index, None).await?;
            answers.push(milliseconds(sent.elapsed()));
            times.push(milliseconds(sightings.ready(index, 1).await?.at - sent));
        }
        for percent in [50, 99] {
            let row = format!("Another object, from its create to Ready, p{percent}, ms");
            table.add(&row, column, percentile(&mut times, percent));
        }
        let row = "Of that, until the API server's answer, p50, ms";
        table.add(row, column, percentile(&mut answers, 50));
        let open = reconciler.metric("windlass_operations_open", GROUP).await?;
        table.add("Operations open", column, open);
        let running = reconciler.metric("windlass_passes_running", GROUP).await?;
        table.add("Workers held", column, running);
        let peak = usage::peak(&reconciler.process)?;
        table.add("Peak memory, MiB", column, peak);
        anyhow::Ok(())
    };
    measure("Before", 0..CREATES).await?;
    let (slow, began) = (2 * CREATES..2 * CREATES + count, Instant::now());
    sandbox.create_all(slow, Some(HOUR_MS)).await?;
    let (last, sent) = (2 * CREATES + count, Instant::now());
    sandbox.create(last, None).await?;
    let queued = sightings.ready(last, 1).await?.at - sent;
    await_open(&reconciler, count).await?;
    let seconds = began.elapsed().as_secs_f64();
    measure("Beside them", CREATES..2 * CREATES).await?;
    table.add("Time until all are open, s", "Beside them", seconds);
    let row = "A quick create just after their burst, s";
    table.add(row, "Beside them", queued.as_secs_f64());
    Ok(())
}

/// Until each has been answered `pending`, and its status says so.
async fn await_open(reconciler: &Reconciler, count: usize) -> Result<()> {
    let (name, label) = (
        "windlass_object_conditions",
        r#"condition="Ready",status="False""#,
    );
    let began = Instant::now();
    while reconciler.metric(name, label).await? < float(count) {
        ensure!(began.elapsed() < PATIENCE, "not all operations open");
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
