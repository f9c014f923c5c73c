//! Whether this replica's provider fits an object. In an upgrade or a rollback the CRD, which is
//! what objects were written against, may be from another version of it.

use std::{collections::HashMap, fmt::Display, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use windlass_core::{
    api::annotation,
    crd::{Crd, compat::Misfit},
    problem::{Problem, Reason},
    queue::Wake,
};

use super::Link;
use crate::{
    cluster::{Interests, Object, Topic},
    context::Context,
};

const READ_TIMEOUT: Duration = Duration::from_secs(20);
const PATHS_SHOWN: usize = 3;

/// How each CRD has compared with this replica's own, by name.
#[derive(Default)]
pub struct Sightings(Mutex<HashMap<String, Sighting>>);

struct Sighting {
    own: String,
    live: Option<String>,
    /// The two have been the same since `own` last changed.
    was_live: bool,
}

impl Sightings {
    /// Wakes the objects that wait on the group, if one of its CRDs has changed.
    pub fn note(&self, context: &Context, link: &Link) {
        let mut is_news = false;
        for crd in link.catalog.wanted().map(|wanted| wanted.crd) {
            let live = cached_digest(context, crd);
            let sighting = Sighting {
                own: crd.digest.clone(),
                was_live: live.as_ref() == Some(&crd.digest) || self.was_live(crd),
                live: live.clone(),
            };
            let before = self.0.lock().insert(crd.name.clone(), sighting);
            is_news |= before.is_some_and(|before| before.live.is_some() && before.live != live);
        }
        if is_news {
            context.announce(&Topic::Group(link.spec.group.as_str().into()), None);
        }
    }

    /// Whether `crd` has been the live one. If it no longer is, a later one has replaced it.
    pub fn was_live(&self, crd: &Crd) -> bool {
        let all = self.0.lock();
        all.get(&crd.name)
            .is_some_and(|seen| seen.was_live && seen.own == crd.digest)
    }
}

/// Makes a managed object or a config wait while it sets something that the provider does not know.
/// To act without that field could reset or replace the resource.
pub async fn require(
    context: &Context,
    interests: &Interests<'_>,
    link: &Link,
    object: &Object,
) -> Result<(), Problem> {
    let follow = || interests.follow(Topic::Group(object.key.group.clone()), Wake::Change);
    if object.is_managed()
        && link.catalog.config.is_none()
        && let Some((_, config)) = context.kinds.config_of(object)
        && !config.deleting
    {
        follow();
        interests.follow(Topic::Object(config.key.clone()), Wake::Change);
        let why = format!("takes no config, and would act without {}", config.key);
        return Err(waiting(&why, "delete that config"));
    }
    let wanted = link.catalog.wanted_for(&object.key.kind);
    let Some((wanted, spec)) = wanted.zip(serde_json::from_str(&object.spec).ok()) else {
        return Ok(());
    };
    let misfits = wanted.misfits(&spec);
    if misfits.is_empty() {
        return Ok(());
    }
    follow();
    if is_live(context, wanted.crd).await? {
        // It is a mistake in the spec, which resolving the inputs will name.
        return Ok(());
    }
    let why = format!("has no place for {}", list(&misfits));
    Err(waiting(&why, "remove that from the spec"))
}

/// Inputs that a replaced schema finds invalid may be valid by the one that replaced it.
pub fn excuse(
    context: &Context,
    interests: &Interests<'_>,
    link: &Link,
    problem: &mut Option<Problem>,
) {
    let key = interests.key();
    let is_invalid = |problem: &&mut Problem| problem.reason == Reason::InvalidSpec;
    if let Some(problem) = problem.as_mut().filter(is_invalid) {
        interests.follow(Topic::Group(key.group.clone()), Wake::Change);
        if is_superseded(context, link, &key.kind) {
            let why = format!("does not take the spec ({})", problem.message);
            *problem = waiting(&why, "correct the spec");
        }
    }
}

/// Whether the kind's CRD was this provider's, and another version has since written it.
pub fn is_superseded(context: &Context, link: &Link, kind: &str) -> bool {
    link.catalog.wanted_for(kind).is_some_and(|wanted| {
        context.providers.sightings.was_live(wanted.crd)
            && cached_digest(context, wanted.crd).as_ref() != Some(&wanted.crd.digest)
    })
}

/// Whether the kind's CRD is this provider's, and so has a place for each of its fields. A changed
/// one counts once the kind has been listed again, which waits for the API servers to take it up.
pub fn is_installed(context: &Context, link: &Link, kind: &str) -> bool {
    let wanted = link.catalog.wanted_for(kind);
    wanted.is_some_and(|it| cached_digest(context, it.crd).as_ref() == Some(&it.crd.digest))
        && context.kinds.is_synced(&link.spec.group, kind)
}

fn waiting(why: &str, remedy: &str) -> Problem {
    let message = format!(
        "the running version of the provider {why}, so nothing is done; run a version that fits, \
         or {remedy}"
    );
    Problem::new(Reason::ProviderUnavailable, message)
}

/// The watch of CRDs may be behind the one that brought the object, so a match is confirmed.
async fn is_live(context: &Context, crd: &Crd) -> Result<bool, Problem> {
    if cached_digest(context, crd).as_ref() != Some(&crd.digest) {
        return Ok(false);
    }
    let name = live_name(context, crd);
    let failed = |error: &dyn Display| {
        let message = format!("reading the CRD {name} failed: {error}");
        Problem::transient(Reason::ReconcileError, message)
    };
    let api = kube::Api::<CustomResourceDefinition>::all(context.api.client.clone());
    let live = tokio::time::timeout(READ_TIMEOUT, api.get_metadata(&name))
        .await
        .map_err(|error| failed(&error))?
        .map_err(|error| failed(&error))?;
    let annotations = live.metadata.annotations.unwrap_or_default();
    Ok(annotations.get(annotation::DIGEST) == Some(&crd.digest))
}

fn cached_digest(context: &Context, crd: &Crd) -> Option<String> {
    context.kinds.crd_digest(&live_name(context, crd))
}

/// A kind keeps the CRD that holds its objects, even if the provider has changed its plural.
pub fn live_name(context: &Context, crd: &Crd) -> String {
    let group = group_of(crd);
    context.kinds.watched(group, &crd.kind).map_or_else(
        || crd.name.clone(),
        |watched| format!("{}.{group}", watched.resource.plural),
    )
}

pub fn group_of(crd: &Crd) -> &str {
    crd.name.split_once('.').unwrap_or_default().1
}

pub fn list(misfits: &[Misfit]) -> String {
    abridge(misfits, PATHS_SHOWN, ", ")
}

/// The first few, and whether there are more.
pub fn abridge(all: impl IntoIterator<Item: Display>, most: usize, separator: &str) -> String {
    let mut all = all.into_iter().map(|item| item.to_string());
    let shown = all.by_ref().take(most).collect::<Vec<_>>().join(separator);
    match all.next() {
        Some(_) => format!("{shown}{separator}and more"),
        None => shown,
    }
}
