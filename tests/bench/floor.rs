//! The floor: a client that sends windlass's writes, and does nothing else.

use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, WatchEvent, WatchParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{runtime::Builder, task::block_in_place};
use windlass_core::api::annotation::RECORD;

use crate::{
    rig::{Rig, is_ready},
    servers::{GROUP, IN_FLIGHT, Sandbox, name},
    usage::cpu_of_thread,
};

const MODEL: usize = 999_999;
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const VERSION: &str = "<version>";

pub struct Floor {
    writes: Vec<Write>,
}

struct Write {
    subresource: &'static str,
    content_type: &'static str,
    /// With the model's name, and [`VERSION`].
    body: String,
}

#[derive(Deserialize)]
struct Written {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

impl Floor {
    /// Learns the writes by watching a running reconciler at work on one object.
    pub async fn learn(sandbox: &Sandbox) -> Result<Self> {
        let created = sandbox.create(MODEL, None).await?.to_string();
        let events = sandbox.api.watch(&WatchParams::default(), &created).await?;
        let (mut events, mut writes) = (pin!(events), Vec::new());
        while let Some(WatchEvent::Modified(server)) = events.try_next().await? {
            let status = server.status.as_ref();
            let Some(status) = status.filter(|it| it["conditions"].is_array()) else {
                let record = server.annotations().get(RECORD).context("no record")?;
                let mut metadata =
                    json!({"resourceVersion": VERSION, "annotations": {RECORD: record}});
                if writes.is_empty() {
                    metadata["finalizers"] = server.finalizers().into();
                }
                writes.push(Write::new("", MERGE_PATCH, &json!({"metadata": metadata})));
                continue;
            };
            ensure!(is_ready(status), "the model's first status is {status}");
            let patch = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": VERSION},
                {"op": "add", "path": "/status", "value": status},
            ]);
            writes.push(Write::new("/status", JSON_PATCH, &patch));
            let (model, options) = (name(MODEL), DeleteParams::default());
            sandbox.api.delete(&model, &options).await?;
            while let Some(WatchEvent::Modified(_)) = events.try_next().await? {}
            return Ok(Self { writes });
        }
        bail!("the model did not become Ready")
    }

    /// `versions` are those of the Servers, in order. Returns its CPU time, which a runtime of its
    /// own keeps apart from the benchmark's.
    pub fn run(&self, rig: &Rig, versions: &[u64]) -> Result<f64> {
        let write_all = async {
            // The reconciler's, so that the API server's share of the work is the same.
            let client = rig.plane.reconciler_client().await?;
            let objects = stream::iter(versions.iter().enumerate()).map(Ok);
            let write = |(index, version): (usize, &u64)| {
                self.write(&client, name(index), version.to_string())
            };
            objects.try_for_each_concurrent(IN_FLIGHT, write).await
        };
        block_in_place(|| {
            let before = cpu_of_thread()?;
            Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(write_all)?;
            Ok(cpu_of_thread()? - before)
        })
    }

    async fn write(&self, client: &Client, object: String, mut version: String) -> Result<()> {
        for write in &self.writes {
            let url = format!(
                "/apis/{GROUP}/v1/namespaces/default/servers/{object}{}?fieldManager=windlass",
                write.subresource
            );
            let body = write.body.replace(&name(MODEL), &object);
            let request = http::Request::patch(url)
                .header("content-type", write.content_type)
                .body(body.replace(VERSION, &version).into_bytes())?;
            let written: Written = client.request(request).await?;
            version = written.metadata.resource_version;
        }
        Ok(())
    }
}

impl Write {
    fn new(subresource: &'static str, content_type: &'static str, body: &Value) -> Self {
        Self {
            subresource,
            content_type,
            body: body.to_string(),
        }
    }
}
