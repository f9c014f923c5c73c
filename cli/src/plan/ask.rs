//! Puts one question to the reconciler, through a Preview that lives only that long.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::api::{DeleteParams, DynamicObject, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use windlass_core::api::{GROUP, Key, annotation};
use windlass_core::preview::{self, Answer, Draft, MAX_LIFETIME_SECONDS, Question, Status};

use super::kinds::Kind;

const FIRST_POLL: Duration = Duration::from_millis(25);
const MAX_POLL: Duration = Duration::from_millis(500);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Asker<'a> {
    pub client: &'a Client,
    pub previews: &'a Kind,
    pub timeout: Duration,
    /// Turns true when no more answers are waited for.
    pub ended: watch::Sender<bool>,
}

impl Asker<'_> {
    /// `next` is the object as it would be, or `None` to ask about its deletion. The result is
    /// `None` if the waiting ended first.
    pub async fn ask(&self, key: &Key, next: Option<&Value>) -> Result<Option<Answer>> {
        if *self.ended.borrow() {
            return Ok(None);
        }
        let api = self.previews.api(self.client, &key.namespace);
        let (params, preview) = (PostParams::default(), self.preview(key, next)?);
        let created = tokio::time::timeout(REQUEST_TIMEOUT, api.create(&params, &preview)).await;
        let name = created
            .context("the API server did not answer")?
            .with_context(|| format!("cannot create a Preview for {key}"))?
            .name_any();

        let mut ended = self.ended.subscribe();
        let answer = tokio::select! {
            answer = answer(&api, &name) => answer.map(Some),
            _ = ended.wait_for(|ended| *ended) => Ok(None),
        };
        // If this fails, the reconciler deletes it later.
        let params = DeleteParams::default();
        let _ = tokio::time::timeout(REQUEST_TIMEOUT, api.delete(&name, &params)).await;
        answer.with_context(|| format!("cannot read the Preview of {key}"))
    }

    fn preview(&self, key: &Key, next: Option<&Value>) -> Result<DynamicObject> {
        let lifetime = (self.timeout.as_secs() + 60).min(MAX_LIFETIME_SECONDS);
        let question = Question {
            group: key.group.to_string(),
            kind: key.kind.to_string(),
            name: key.name.to_string(),
            object: next.map(draft),
            lifetime_seconds: Some(lifetime),
        };
        Ok(serde_json::from_value(json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": preview::KIND,
            "metadata": {"generateName": "plan-"},
            "spec": question,
        }))?)
    }
}

fn draft(object: &Value) -> Draft {
    let annotations = object["metadata"]["annotations"].as_object();
    let controls = (annotations.into_iter().flatten())
        .filter(|(name, _)| name.starts_with(annotation::PREFIX) && *name != annotation::RECORD)
        .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
    Draft {
        annotations: controls.collect(),
        spec: object.get("spec").cloned().unwrap_or_else(|| json!({})),
    }
}

async fn answer(api: &Api<DynamicObject>, name: &str) -> Result<Answer> {
    let mut pause = FIRST_POLL;
    loop {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(MAX_POLL);
        let Some(preview) = api.get_opt(name).await? else {
            bail!("it was deleted before it was answered");
        };
        let status = Option::<Status>::deserialize(&preview.data["status"])
            .context("its status is of another version; use the reconciler's own windlass")?;
        if let Some(answer) = status.and_then(|status| status.answer) {
            return Ok(answer);
        }
    }
}
