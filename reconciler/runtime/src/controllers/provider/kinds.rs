//! Brings a group's CRDs in line with its provider, and says which kinds are served.

use std::time::Duration;

use tokio::time::Instant;
use windlass_core::{
    glob,
    problem::{Problem, Reason},
    queue::Wake,
    redact::Redactor,
};

use super::hold;
use crate::{
    cluster::{Interests, Topic, census::SHOWN},
    context::Context,
    provider::{Link, fit},
    store::crds::{self, Fault},
};

const CRD_TIMEOUT: Duration = Duration::from_secs(15);

/// Returns the kinds that are served. One that fails takes no other with it.
pub async fn install(
    context: &Context,
    interests: &Interests<'_>,
    link: &Link,
) -> (Vec<String>, Option<Problem>) {
    let group = &link.spec.group;
    let mut faults = Vec::new();
    let mut installed = Vec::new();
    let wanted: Vec<_> = link.catalog.wanted().collect();
    for (wanted, result) in wanted.iter().zip(crds::install_all(context, &wanted).await) {
        if let Err(Fault::Refused(objects, _)) = &result {
            for key in objects {
                interests.follow(Topic::Object(key.clone()), Wake::Hint);
            }
        }
        // Under a refused schema, the objects that fit it go on.
        if matches!(result, Ok(()) | Err(Fault::Refused(..))) {
            installed.push(wanted.crd);
        }
        faults.extend(
            result
                .err()
                .map(|fault| format!("{}: {fault}", wanted.crd.kind)),
        );
    }
    faults.extend(unserved(context, link));

    let deadline = Instant::now() + CRD_TIMEOUT;
    let mut kinds = Vec::new();
    let arrivals = |kind: &str| context.kinds.arrivals(group, kind);
    let before: Vec<_> = installed.iter().map(|crd| arrivals(&crd.kind)).collect();
    for (crd, before) in installed.into_iter().zip(before) {
        while !context.kinds.is_synced(group, &crd.kind) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        // A list of very many objects takes longer, and that is no fault.
        if context.kinds.is_synced(group, &crd.kind) || arrivals(&crd.kind) > before {
            kinds.push(crd.kind.clone());
        } else {
            faults.push(format!(
                "{}: its objects cannot be listed; check the conditions of the CRD {} and the reconciler's RBAC",
                crd.kind, crd.name
            ));
        }
    }
    let message = Redactor::default().message(&faults.join("; "));
    (
        kinds,
        (!faults.is_empty()).then(|| Problem::new(Reason::ReconcileError, message)),
    )
}

/// The kinds that are switched on, and that the provider lacks or describes wrongly.
fn unserved(context: &Context, link: &Link) -> Vec<String> {
    let (spec, catalog) = (&link.spec, &link.catalog);
    let broken = catalog
        .kinds
        .iter()
        .filter_map(|(name, served)| Some(format!("{name}: {}", served.as_ref().err()?)));
    let unknown = spec
        .kinds
        .iter()
        .filter(|name| !name.contains('*') && !catalog.kinds.contains_key(*name))
        .map(|name| format!("spec.kinds: the provider has no kind {name}"));
    let vanished = hold::managed_kinds(context, &spec.group).into_iter().filter_map(|watched| {
        let kind = &watched.resource.kind;
        let is_lacking = glob::any_matches(&spec.kinds, kind) && !catalog.kinds.contains_key(kind);
        let objects = is_lacking.then(|| hold::first_of(watched.keys()))?;
        (!objects.is_empty()).then(|| {
            format!(
                "{kind}: the provider no longer has this kind, so its objects wait (go back to the earlier version): {}",
                fit::abridge(objects, SHOWN, ", ")
            )
        })
    });
    broken.chain(unknown).chain(vanished).collect()
}
