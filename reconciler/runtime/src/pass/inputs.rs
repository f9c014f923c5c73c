//! Reads the sources that `valuesFrom` names.

use std::sync::Arc;

use serde_json::Map;
use windlass_core::{
    api::{ConfigSpec, Key, ValueFrom, parse_spec},
    inputs::{Declared, Inputs},
    problem::{Problem, Reason},
    queue::Wake,
    references::{self, Referents},
    schema::Schema,
};

use super::references::look_up;
use crate::{
    cluster::{ApiError, Document, Interests, Object, Topic},
    context::Context,
};

pub fn unreadable(key: &Key, error: &ApiError) -> Problem {
    Problem::transient(
        Reason::ReconcileError,
        format!("reading {key} failed: {error}"),
    )
}

/// Reads a Secret or ConfigMap that `owner` names. The two may have been applied together, and the
/// source's watch may be the slower one, so a new spec's source is not missing until a read says so.
pub async fn read(
    context: &Context,
    interests: &Interests<'_>,
    owner: &Object,
    key: &Key,
) -> Result<Option<Arc<Document>>, Problem> {
    // Once a pass: a later find would leave the first miss standing, with no event to end it.
    let is_first = !interests.has_followed(&Topic::Object(key.clone()));
    let found = match context.follow_source(interests, key, Wake::Change).await {
        Ok(None) if is_first && !owner.is_reported() => {
            context.refresh_source(key, Some(interests.key())).await
        }
        found => found,
    };
    found.map_err(|error| unreadable(key, &error))
}

/// Resolves what it can. `Inputs::problem` says what is missing.
pub(super) async fn resolve(
    context: &Context,
    interests: &Interests<'_>,
    object: &Object,
    schema: &Schema,
    declared: Declared<'_>,
    referents: &Referents,
) -> Result<(Inputs, Vec<Arc<Document>>), Problem> {
    let Declared {
        owner, values_from, ..
    } = declared;
    let source_of = |entry: &ValueFrom| match entry.secret_holder(owner) {
        Some(holder) => referents.get(&holder).ok()??.connection_secret(&holder),
        None => Some(entry.source(owner)?.0),
    };
    let keys: Vec<Key> = values_from.iter().filter_map(source_of).collect();
    let mut sources = Vec::new();
    for key in keys {
        sources.extend(read(context, interests, object, &key).await?);
    }
    let lookup = |key: &Key| Some(&sources.iter().find(|found| found.key == *key)?.source);
    let inputs = Inputs::resolve(declared, schema, referents, lookup);
    Ok((inputs, sources))
}

pub struct ResolvedConfig {
    pub inputs: Inputs,
    pub sources: Vec<Arc<Document>>,
    /// What it refers to has to be ready too: a login that is about to go must make nothing.
    pub unmet: Option<Problem>,
}

/// A config is of use only whole.
pub async fn of_config(
    context: &Context,
    interests: &Interests<'_>,
    config: &Object,
    schema: &Schema,
) -> Result<ResolvedConfig, Problem> {
    let spec: ConfigSpec = parse_spec(&config.spec)?;
    let named = references::named(&spec.values_from, &[]).collect();
    let referents = look_up(context, interests, config, named).await;
    let declared = Declared {
        owner: &config.key,
        inline: &spec.for_provider,
        initial: &Map::new(),
        values_from: &spec.values_from,
    };
    let (inputs, sources) =
        resolve(context, interests, config, schema, declared, &referents).await?;
    match inputs.problem {
        Some(problem) => Err(problem),
        None => Ok(ResolvedConfig {
            inputs,
            sources,
            unmet: referents.unmet(&config.key, &spec.values_from, &[]),
        }),
    }
}
