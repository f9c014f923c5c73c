//! Answers a Preview once, and deletes it if whoever asked does not.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::api::ApiResource;
use serde_json::{Value, json};
use tracing::warn;
use windlass_core::{
    api::{ConfigKind, GROUP, Key, annotation, parse_spec},
    json::same,
    preview::{Answer, DEFAULT_LIFETIME_SECONDS, Fault, Question, Status},
    problem::{Problem, Reason},
    queue::Next,
};

use crate::{
    cluster::{ApiError, Object},
    context::Context,
    pass::preview::{self, Postponed},
    store,
};

/// How long a change that is under way is waited for, before that is the answer.
const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub async fn reconcile(context: &Context, key: &Key) -> Next {
    let Some(preview) = context.kinds.get(key).filter(|preview| !preview.deleting) else {
        return Next::Forget;
    };
    let question = parse_spec::<Question>(&preview.spec);
    let lifetime = question.as_ref().ok().and_then(|q| q.lifetime_seconds);
    let lifetime = Duration::from_secs(lifetime.unwrap_or(DEFAULT_LIFETIME_SECONDS));
    if age(&preview) >= lifetime {
        return after(delete(context, &preview).await, Next::Forget);
    }
    let until_expiry = || Next::Wait(lifetime.saturating_sub(age(&preview)));
    if preview.status::<Status>().observed_generation == preview.generation {
        return until_expiry();
    }

    let answer = match question {
        Ok(question) => answer(context, &preview, &question).await,
        Err(problem) => Ok(Fault::of(&problem).into()),
    };
    let answer = match answer {
        Ok(answer) => answer,
        Err(Postponed::Unsettled(verb)) if age(&preview) >= PATIENCE => Answer::from(Fault {
            reason: "OperationOngoing".into(),
            message: format!("an earlier {verb} has not settled yet; plan again when it has"),
        }),
        Err(_) => return Next::Wait(LOOK_AGAIN),
    };
    let status = Status {
        observed_generation: preview.generation,
        answer: Some(answer),
    };
    let written = store::status::write(context, &preview, &status).await;
    after(written, until_expiry())
}

async fn answer(
    context: &Context,
    preview: &Object,
    question: &Question,
) -> Result<Answer, Postponed> {
    let refuse = |problem: Problem| Ok(Fault::of(&problem).into());
    let (group, kind) = (&question.group, &question.kind);
    let key = Key::new(group, kind, &preview.key.namespace, &question.name);
    let is_managed = group != GROUP && !ConfigKind::is_config(kind);
    let Some(watched) = context.kinds.of(&key).filter(|_| is_managed) else {
        return refuse(Problem::invalid(format!(
            "{kind} in {group} is not a managed kind; see kubectl api-resources --categories windlass"
        )));
    };
    if !watched.is_synced() {
        return Err(Postponed::Starting);
    }
    // Not the cache: whoever asks has just read the object, and may have seen a newer one.
    let object = watched.refresh(context, &key).await.map_err(|error| {
        let message = format!("reading {key} failed: {error}");
        Problem::new(Reason::ReconcileError, message)
    });
    let object = object
        .and_then(|live| would_be(key, &watched.resource, live.as_deref(), question, preview));
    match object {
        Ok(object) => preview::answer(context, object).await,
        Err(problem) => refuse(problem),
    }
}

/// The question's spec and annotations, with all that the reconciler keeps on the live object.
fn would_be(
    key: Key,
    resource: &Arc<ApiResource>,
    live: Option<&Object>,
    question: &Question,
    preview: &Object,
) -> Result<Object, Problem> {
    let (mut annotations, spec) = match (&question.object, live) {
        (Some(draft), _) => (draft.annotations.clone(), draft.spec.to_string()),
        (None, Some(live)) => (live.controls.clone(), live.spec.to_string()),
        (None, None) => Default::default(),
    };
    // A record of the asker's choosing could claim any resource, and unmask any field.
    annotations.remove(annotation::RECORD);
    let record = live.and_then(Object::record).map(str::to_owned);
    annotations.extend(record.map(|record| (annotation::RECORD.to_owned(), record)));

    let is_edited = question.object.as_ref().is_some_and(|draft| {
        let known = live.and_then(|live| serde_json::from_str::<Value>(&live.spec).ok());
        known.is_none_or(|known| !same(&known, &draft.spec))
    });
    let deleting = question.object.is_none() || live.is_some_and(|live| live.deleting);
    let metadata = json!({
        "name": key.name,
        "namespace": key.namespace,
        "uid": live.unwrap_or(preview).uid,
        "generation": live.map_or(0, |live| live.generation) + i64::from(is_edited),
        "finalizers": live.map(|live| &live.finalizers),
        "annotations": annotations,
        "deletionTimestamp": deleting.then(|| Timestamp::now().to_string()),
    });
    let spec = if spec.is_empty() { "{}" } else { &spec };
    let status = live.map_or_else(|| "{}".into(), Object::status_json);
    let text = format!(r#"{{"metadata":{metadata},"spec":{spec},"status":{status}}}"#);
    let raw = serde_json::from_str(&text)
        .map_err(|error| Problem::invalid(format!("the object cannot be read: {error}")))?;
    Ok(Object::new(key, resource, raw))
}

fn age(preview: &Object) -> Duration {
    let seconds = Timestamp::now().as_second() - preview.created;
    Duration::from_secs(seconds.try_into().unwrap_or_default())
}

async fn delete(context: &Context, preview: &Object) -> Result<(), ApiError> {
    let watched = context.kinds.of(&preview.key).ok_or(ApiError::NotFound)?;
    let options = json!({"preconditions": {"uid": preview.uid}});
    let url = watched.url(&preview.key);
    context.api.delete(&url, &options).await
}

/// A write that was stale needs no retry, as the watch brings what made it so.
fn after(written: Result<(), ApiError>, next: Next) -> Next {
    match written {
        Err(error) if !error.is_stale() => {
            warn!(%error, "the Preview cannot be written");
            Next::Retry(Duration::ZERO)
        }
        _ => next,
    }
}
