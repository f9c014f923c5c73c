//! Reads the sources that `valuesFrom` names.

use std::sync::Arc;

use serde_json::{Map, Value};
use windlass_core::{
    api::{ConfigSpec, Key, ValueFrom, parse_spec},
    inputs::Inputs,
    problem::{Problem, Reason},
    queue::Wake,
    schema::Schema,
};

use crate::{
    cluster::{ApiError, Document, Interests, Object},
    context::Context,
};

pub fn unreadable(key: &Key, error: &ApiError) -> Problem {
    Problem::transient(
        Reason::ReconcileError,
        format!("reading {key} failed: {error}"),
    )
}

/// Resolves what it can. `Inputs::problem` says what is missing.
pub async fn resolve(
    context: &Context,
    interests: &Interests<'_>,
    owner: &Key,
    schema: &Schema,
    inline: &Map<String, Value>,
    initial: &Map<String, Value>,
    values_from: &[ValueFrom],
) -> Result<(Inputs, Vec<Arc<Document>>), Problem> {
    let mut sources = Vec::new();
    for (key, _) in values_from.iter().filter_map(|entry| entry.source(owner)) {
        let source = context.follow_source(interests, &key, Wake::Change).await;
        sources.extend(source.map_err(|error| unreadable(&key, &error))?);
    }
    let lookup = |key: &Key| {
        sources
            .iter()
            .find(|found| found.key == *key)
            .map(|found| &found.source)
    };
    Ok((
        Inputs::resolve(owner, schema, inline, initial, values_from, lookup),
        sources,
    ))
}

/// A config is of use only whole.
pub async fn of_config(
    context: &Context,
    interests: &Interests<'_>,
    config: &Object,
    schema: &Schema,
) -> Result<(Inputs, Vec<Arc<Document>>), Problem> {
    let spec: ConfigSpec = parse_spec(&config.spec)?;
    let (inputs, sources) = resolve(
        context,
        interests,
        &config.key,
        schema,
        &spec.for_provider,
        &Map::new(),
        &spec.values_from,
    )
    .await?;
    match inputs.problem {
        Some(problem) => Err(problem),
        None => Ok((inputs, sources)),
    }
}
