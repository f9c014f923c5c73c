//! Connects to a Provider, learns its kinds and installs their CRDs.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use windlass_core::{
    api::{Key, ProviderSpec, parse_spec},
    json,
    problem::{Problem, Reason},
    queue::{Next, Wake},
    redact::Redactor,
};

use crate::{
    cluster::{Interests, Object, Topic},
    context::Context,
    pass::inputs,
    provider::{self, Connection, Link, catalog::Catalog, endpoint},
    store,
};

const DESCRIBE_INTERVAL: Duration = Duration::from_secs(30);
/// Flat and short: every object of the group waits for this one call.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);
/// A sidecar may start a little after the reconciler. That is not worth a write to every object.
const START_GRACE: Duration = Duration::from_secs(5);
const CRD_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn reconcile(context: &Arc<Context>, interests: &Interests<'_>, key: &Key) -> Next {
    let Some(object) = context.kinds.get(key) else {
        context.providers.withdraw(context, key, None);
        return Next::Forget;
    };
    let spec = match own_group(context, interests, &object) {
        Ok(spec) => spec,
        Err(problem) => {
            return super::report(
                context,
                &object,
                Some(&problem),
                None,
                Next::Wait(DESCRIBE_INTERVAL),
            )
            .await;
        }
    };
    let group = spec.group.clone();
    context.providers.withdraw(context, key, Some(&group));

    match link(context, interests, &object, spec).await {
        Ok(link) => {
            context
                .providers
                .publish(context, key, &group, &Ok(link.clone()));
            if link.catalog.capabilities.watch {
                link.connection
                    .callbacks
                    .listen(context, &link.connection.client, &group);
            }
            let (kinds, problem) = install(context, &link).await;
            super::report(
                context,
                &object,
                problem.as_ref(),
                Some(kinds),
                Next::Wait(DESCRIBE_INTERVAL),
            )
            .await
        }
        Err(problem) => {
            let is_starting =
                context.scheduler.uptime() < START_GRACE && !context.providers.was_tried(&group);
            if is_starting && problem.reason == Reason::ProviderUnavailable {
                return Next::Wait(RECONNECT_INTERVAL / 4);
            }
            context
                .providers
                .publish(context, key, &group, &Err(problem.message.clone()));
            super::report(
                context,
                &object,
                Some(&problem),
                None,
                Next::Wait(RECONNECT_INTERVAL),
            )
            .await
        }
    }
}

/// The spec, if this Provider is the one that serves its group.
fn own_group(
    context: &Context,
    interests: &Interests<'_>,
    object: &Object,
) -> Result<ProviderSpec, Problem> {
    let spec: ProviderSpec = parse_spec(&object.spec)?;
    interests.follow(Topic::Providers, Wake::Hint);
    match provider::serving(context, &spec.group).filter(|first| first.key != object.key) {
        Some(first) => Err(Problem::invalid(format!(
            "{} already serves {}; delete one of the two",
            first.key, spec.group
        ))),
        None => Ok(spec),
    }
}

async fn link(
    context: &Context,
    interests: &Interests<'_>,
    object: &Object,
    spec: ProviderSpec,
) -> Result<Arc<Link>, Problem> {
    let mut tls = None;
    if let Some(reference) = spec.tls.as_ref().map(|tls| &tls.secret_ref) {
        let key = Key::secret(
            reference
                .namespace
                .as_ref()
                .unwrap_or(&context.options.namespace),
            &reference.name,
        );
        let secret = context
            .follow_source(interests, &key, Wake::Change)
            .await
            .map_err(|error| inputs::unreadable(&key, &error))?;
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
        &connection.client,
        &spec,
        known.as_ref().map(|known| &known.catalog),
    )
    .await?;
    Ok(Arc::new(Link {
        spec,
        generation: object.generation,
        connection,
        catalog,
    }))
}

/// Returns the kinds that are served. One that fails takes no other with it.
async fn install(context: &Context, link: &Link) -> (Vec<String>, Option<Problem>) {
    let (spec, catalog) = (&link.spec, &link.catalog);
    let mut faults: Vec<String> = catalog
        .kinds
        .iter()
        .filter_map(|(name, served)| Some(format!("{name}: {}", served.as_ref().err()?)))
        .collect();
    let unknown = spec
        .kinds
        .iter()
        .filter(|name| !name.contains('*') && !catalog.kinds.contains_key(*name));
    faults.extend(unknown.map(|name| format!("spec.kinds: the provider has no kind {name}")));

    let mut installed = Vec::new();
    for crd in catalog.crds() {
        match store::crds::install(context, crd).await {
            Ok(()) => installed.push(crd),
            Err(fault) => faults.push(format!("{}: {fault}", crd.kind)),
        }
    }

    let deadline = Instant::now() + CRD_TIMEOUT;
    let mut kinds = Vec::new();
    for crd in installed {
        while !context.kinds.is_synced(&spec.group, &crd.kind) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        if context.kinds.is_synced(&spec.group, &crd.kind) {
            kinds.push(crd.kind.clone());
        } else {
            faults.push(format!(
                "{}: its objects cannot be listed; check the conditions of the CRD {} and the reconciler's RBAC",
                crd.kind, crd.name
            ));
        }
    }
    let message =
        Redactor::default().message(&format!("some kinds are not served: {}", faults.join("; ")));
    (
        kinds,
        (!faults.is_empty()).then(|| Problem::new(Reason::ReconcileError, message)),
    )
}
