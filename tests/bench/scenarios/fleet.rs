//! Many new Servers to Ready, each contender on a control plane of its own.

use std::time::Instant;

use anyhow::{Result, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use windlass_core::api::annotation::DIGEST;
use windlass_devkit::{AuditEvent, Process, Tool};

use crate::{
    floor::Floor,
    report::{Table, float},
    rig::{NEVER, Reconciler, Rig},
    servers::{GROUP, Sandbox, Sightings},
    usage,
};

pub const TIME: &str = "Time until all are Ready, s";
pub const CPU: &str = "CPU per object, ms";
pub const PEAKS: &str = "Peak memory of all its processes, MiB";

const OPERATOR: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../tests/bench/kopf/servers.py"
);

/// What other figures are held against.
pub struct Cost {
    seconds: f64,
    cpu: f64,
}

pub async fn against_floor(table: &mut Table, count: usize) -> Result<()> {
    let (ours, floor) = (windlass(table, count).await?, floor(table, count).await?);
    let row = "Time, over the floor's";
    table.add(row, "windlass", ours.seconds / floor.seconds);
    Ok(())
}

pub async fn against_peers(table: &mut Table, count: usize) -> Result<()> {
    let (ours, kopf) = (windlass(table, count).await?, kopf(table, count).await?);
    table.add("CPU, over windlass's", "kopf", kopf.cpu / ours.cpu);
    floor(table, count).await.map(drop)
}

pub async fn windlass(table: &mut Table, count: usize) -> Result<Cost> {
    let sandbox = Sandbox::with_new(count).await?;
    let (rig, provider) = (&sandbox.rig, &sandbox.provider);
    let (mut race, before) = (Race::start(rig, count).await?, usage::cpu(&[provider])?);
    let reconciler = rig.reconciler(NEVER)?;
    let seconds = race.finish().await?;
    let [own, sidecar] = [
        usage::cpu(&[&reconciler.process])?,
        usage::cpu(&[provider])? - before,
    ]
    .map(|cpu| cpu / float(count));
    sandbox.require_files(count)?;
    race.report(table, "windlass", seconds)?;

    let mut add = |row: &str, value: f64| table.add(row, "windlass", value);
    add(CPU, own + sidecar);
    add("Of that, the provider's", sidecar);
    relist(rig, &reconciler, count).await?;
    let peak = usage::peak(&reconciler.process)?;
    add("Peak memory of the reconciler, MiB", peak);
    let code = usage::memory(&reconciler.process, "RssFile")?;
    add("Of that, program files", code);
    add(PEAKS, peak + usage::peak(provider)?);
    reconciler.process.stop().await;

    rig.requests(&mut race.mark)?;
    let reconciler = rig.reconciler("1s")?;
    let first = reconciler.await_observations(float(count)).await?;
    let both = [&reconciler.process, provider];
    let (before, restart) = (usage::cpu(&both)?, rig.requests(&mut race.mark)?);
    let last = reconciler.await_observations(first + float(count)).await?;
    let (after, rest) = (usage::cpu(&both)?, rig.requests(&mut race.mark)?);
    let writes = tally(&restart, AuditEvent::is_write);
    add("Writes after a restart, in all", writes);
    add("Requests of a round of polls, in all", float(rest.len()));
    add("CPU per poll, ms", (after - before) / (last - first));
    Ok(Cost {
        seconds,
        cpu: own + sidecar,
    })
}

async fn floor(table: &mut Table, count: usize) -> Result<Cost> {
    let (sandbox, reconciler) = Sandbox::start().await?;
    let floor = Floor::learn(&sandbox).await?;
    reconciler.process.stop().await;
    let versions = sandbox.create_all(0..count, None).await?;
    let mut race = Race::start(&sandbox.rig, count).await?;
    let cpu = floor.run(&sandbox.rig, &versions)? / float(count);
    let seconds = race.finish().await?;
    race.report(table, "floor", seconds)?;
    table.add(CPU, "floor", cpu);
    Ok(Cost { seconds, cpu })
}

async fn kopf(table: &mut Table, count: usize) -> Result<Cost> {
    let mut command = Tool::Kopf.command().await?;
    let sandbox = Sandbox::with_new(count).await?;
    let rig = &sandbox.rig;
    command
        .args(["run", "--standalone", "--all-namespaces", "--quiet"])
        .arg(OPERATOR)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("SERVERS", rig.path("cloud/server"))
        .env("KUBECONFIG", rig.plane.reconciler_kubeconfig());
    let mut race = Race::start(rig, count).await?;
    let operator = rig.spawn("kopf", command)?;
    let seconds = tokio::select! {
        seconds = race.finish() => seconds?,
        _ = operator.wait() => operator.check().map(|()| 0.0)?,
    };
    let cpu = usage::cpu(&[&operator])? / float(count);
    sandbox.require_files(count)?;
    race.report(table, "kopf", seconds)?;
    table.add(CPU, "kopf", cpu);
    table.add(PEAKS, "kopf", usage::peak(&operator)?);
    Ok(Cost { seconds, cpu })
}

/// Has the kind listed again beside the cached objects, as a changed CRD does.
async fn relist(rig: &Rig, reconciler: &Reconciler, count: usize) -> Result<()> {
    let before = reconciler.observations().await?;
    let patch = Patch::Merge(json!({"metadata": {"annotations": {DIGEST: "other"}}}));
    Api::<CustomResourceDefinition>::all(rig.client.clone())
        .patch(&format!("servers.{GROUP}"), &PatchParams::default(), &patch)
        .await?;
    // Every object is observed once the list has ended.
    reconciler.await_observations(before + float(count)).await?;
    Ok(())
}

fn tally(requests: &[AuditEvent], counts: impl Fn(&AuditEvent) -> bool) -> f64 {
    float(requests.iter().filter(|request| counts(request)).count())
}

/// The time from a contender's start until a watch has seen every object Ready.
struct Race<'a> {
    rig: &'a Rig,
    count: usize,
    sightings: Sightings,
    mark: u64,
    plane_cpu: f64,
    began: Instant,
}

impl<'a> Race<'a> {
    async fn start(rig: &'a Rig, count: usize) -> Result<Self> {
        let (sightings, mut mark) = (Sightings::start(rig).await?, 0);
        rig.requests(&mut mark)?;
        Ok(Self {
            rig,
            count,
            sightings,
            mark,
            plane_cpu: usage::cpu(&rig.plane.processes())?,
            began: Instant::now(),
        })
    }

    async fn finish(&self) -> Result<f64> {
        self.sightings.all_ready(self.count).await?;
        Ok(self.began.elapsed().as_secs_f64())
    }

    fn report(&mut self, table: &mut Table, contender: &str, seconds: f64) -> Result<()> {
        let plane: [&Process; 3] = self.rig.plane.processes();
        let cpu = usage::cpu(&plane)? - self.plane_cpu;
        let (requests, count) = (self.rig.requests(&mut self.mark)?, float(self.count));
        let writes = tally(&requests, |it| it.is_write() && it.resource == "servers");
        ensure!(writes >= count, "the audit log misses writes");
        let mut add = |row: &str, value: f64| table.add(row, contender, value);
        add("Writes per object", writes / count);
        let others = tally(&requests, AuditEvent::is_write) - writes;
        add("Other writes, in all", others);
        add("Conflicts, in all", tally(&requests, |it| it.code == 409));
        let is_get = |it: &AuditEvent| it.verb == "get" && !it.namespace.is_empty();
        add("GETs of objects, in all", tally(&requests, is_get));
        add(TIME, seconds);
        add("CPU of the control plane per object, ms", cpu / count);
        Ok(())
    }
}
