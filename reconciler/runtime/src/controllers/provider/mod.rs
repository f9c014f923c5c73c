//! Connects to a Provider and learns its kinds. Every replica does, as each has its own sidecars.
//! Only the leader writes: the CRDs, and the Provider's finalizer and status.

mod hold;
mod kinds;

use std::{sync::Arc, time::Duration};

use windlass_core::{
    api::{Key, ProviderSpec, parse_spec},
    json,
    problem::{Problem, Reason},
    queue::{Next, Wake},
};

use crate::{
    cluster::{Interests, Object, Topic},
    context::Context,
    pass::inputs,
    provider::{self, Connection, Link, catalog::Catalog, endpoint},
};

const DESCRIBE_INTERVAL: Duration = Duration::from_secs(30);
/// A sidecar may start a little after the reconciler. That is not worth a write to every object.
const START_GRACE: Duration = Duration::from_secs(5);
const START_RETRY: Duration = Duration::from_millis(250);
/// Not the queue's backoff, during which a provider's restart would go unnoticed.
const HOLD_RETRY: Duration = Duration::from_secs(5);

pub async fn reconcile(context: &Arc<Context>, interests: &Interests<'_>, key: &Key) -> Next {
    let Some(object) = context.kinds.get(key) else {
        context.providers.withdraw(context, key, None);
        return Next::Forget;
    };
    let (group, link) = match own_group(context, interests, &object) {
        Ok(group) => match connect(context, interests, &object, &group).await {
            Some(link) => (Some(group), link),
            None => return Next::Wait(START_RETRY),
        },
        Err(problem) => (None, Err(problem)),
    };
    let group = group.as_deref();
    let pause = group.and_then(|group| context.providers.outage_pause(group));
    let mut pause = pause.unwrap_or(DESCRIBE_INTERVAL);
    if !context.share.leads() {
        return Next::Wait(pause);
    }

    let (kinds, problem) = match link {
        Ok(link) => {
            let (kinds, problem) = kinds::install(context, interests, &link).await;
            (Some(kinds), problem)
        }
        Err(problem) => (None, Some(problem)),
    };
    let held = match hold::review(context, interests, &object, group).await {
        Ok(held) => held,
        Err(error) if error.is_stale() => return Next::Now,
        Err(error) => {
            pause = pause.min(HOLD_RETRY);
            let message = format!("checking its objects and setting its finalizer failed: {error}");
            Some(Problem::new(Reason::ReconcileError, message))
        }
    };
    let problem = held.into_iter().chain(problem).reduce(|mut first, also| {
        first.message = format!("{}; {}", first.message, also.message);
        first
    });
    // With the finalizer that was just written, or the status would conflict with it.
    let is_same =
        |now: &Arc<Object>| (&now.uid, now.generation) == (&object.uid, object.generation);
    let object = context.kinds.get(key).filter(is_same).unwrap_or(object);
    super::report(context, &object, problem.as_ref(), kinds, Next::Wait(pause)).await
}

/// Publishes the link, or why there is none. `None` while a sidecar may still be starting.
async fn connect(
    context: &Arc<Context>,
    interests: &Interests<'_>,
    object: &Object,
    group: &str,
) -> Option<Result<Arc<Link>, Problem>> {
    let (providers, key) = (&context.providers, &object.key);
    providers.withdraw(context, key, Some(group));
    let link = link(context, interests, object).await;
    match &link {
        Ok(link) => {
            providers.sightings.note(context, link);
            providers.publish(context, key, group, &Ok(link.clone()));
            if link.catalog.capabilities.watch {
                let Connection {
                    callbacks, client, ..
                } = &*link.connection;
                callbacks.listen(context, client, group);
            }
        }
        Err(problem) => {
            let is_starting =
                context.scheduler.uptime() < START_GRACE && !providers.was_tried(group);
            if is_starting && problem.reason == Reason::ProviderUnavailable {
                return None;
            }
            providers.publish(context, key, group, &Err(problem.message.clone()));
        }
    }
    Some(link)
}

/// Its group, if this Provider is the one that serves it. A mistake elsewhere in the spec must not
/// release the finalizer, so only the group is read.
fn own_group(
    context: &Context,
    interests: &Interests<'_>,
    object: &Object,
) -> Result<String, Problem> {
    let group = provider::group_of(object)?;
    interests.follow(Topic::Providers, Wake::Hint);
    let other = || provider::serving(context, &group).filter(|first| first.key != object.key);
    if let Some(first) = other() {
        interests.follow(Topic::Object(first.key.clone()), Wake::Hint);
    }
    match other() {
        Some(first) => Err(Problem::invalid(format!(
            "{} already serves {group}; delete one of the two",
            first.key
        ))),
        None => Ok(group),
    }
}

async fn link(
    context: &Context,
    interests: &Interests<'_>,
    object: &Object,
) -> Result<Arc<Link>, Problem> {
    let spec: ProviderSpec = parse_spec(&object.spec)?;
    let mut tls = None;
    if let Some(reference) = spec.tls.as_ref().map(|tls| &tls.secret_ref) {
        let key = Key::secret(
            reference
                .namespace
                .as_ref()
                .unwrap_or(&context.options.namespace),
            &reference.name,
        );
        let secret = inputs::read(context, interests, object, &key).await?;
        tls = Some(secret.ok_or_else(|| {
            Problem::waiting(format!(
                "spec.tls.secretRef: {key} does not exist; create it"
            ))
        })?);
    }
    let server_name = spec.tls.as_ref().map(|tls| &tls.server_name);
    let settings = json::digest(&(
        &spec.endpoint,
        server_name,
        tls.as_ref().map(|secret| &secret.source.version),
    ));

    let known = context
        .providers
        .link(&spec.group)
        .filter(|known| known.connection.settings == settings);
    let connection = match &known {
        Some(known) => known.connection.clone(),
        None => Connection::new(settings, endpoint::client(&spec, tls.as_deref())?),
    };
    let catalog = Catalog::fetch(
        &context.metrics,
        &connection.client,
        &spec,
        known.as_ref().map(|known| &known.catalog),
    )
    .await?;
    Ok(Arc::new(Link {
        spec,
        revision: json::digest(&object.spec),
        connection,
        catalog,
    }))
}
