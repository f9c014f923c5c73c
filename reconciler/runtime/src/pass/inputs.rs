//! Reads the sources that `valuesFrom` names.

use std::sync::Arc;

use serde_json::{Map, Value};
use windlass_core::{
    api::{ConfigSpec, Key, ValueFrom, parse_spec},
    inputs::Inputs,
    problem::{Problem, Reason},
    queue::Wake,
    references::{self, Referents},
    schema::Schema,
};

use super::references::look_up;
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

/// The parts of a spec that make its inputs.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub owner: &'a Key,
    pub inline: &'a Map<String, Value>,
    pub initial: &'a Map<String, Value>,
    pub values_from: &'a [ValueFrom],
}

/// Resolves what it can. `Inputs::problem` says what is missing.
pub(super) async fn resolve(
    context: &Context,
    interests: &Interests<'_>,
    schema: &Schema,
    declared: Declared<'_>,
    referents: &Referents,
) -> Result<(Inputs, Vec<Arc<Document>>), Problem> {
    let Declared {
        owner,
        inline,
        initial,
        values_from,
    } = declared;
    let source_of = |entry: &ValueFrom| match entry.secret_holder(owner) {
        Some(holder) => referents.get(&holder).ok()??.connection_secret(&holder),
        None => Some(entry.source(owner)?.0),
    };
    let keys: Vec<Key> = values_from.iter().filter_map(source_of).collect();
    let mut sources = Vec::new();
    for key in keys {
        let source = context.follow_source(interests, &key, Wake::Change).await;
        sources.extend(source.map_err(|error| unreadable(&key, &error))?);
    }
    let lookup = |key: &Key| Some(&sources.iter().find(|found| found.key == *key)?.source);
    let inputs = Inputs::resolve_with(
        referents,
        owner,
        schema,
        inline,
        initial,
        values_from,
        lookup,
    );
    Ok((inputs, sources))
}

/// A config is of use only whole.
pub async fn of_config(
    context: &Context,
    interests: &Interests<'_>,
    config: &Object,
    schema: &Schema,
) -> Result<(Inputs, Vec<Arc<Document>>), Problem> {
    let spec: ConfigSpec = parse_spec(&config.spec)?;
    let named = references::named(&spec.values_from, &[]).collect();
    let referents = look_up(context, interests, config, named).await;
    let declared = Declared {
        owner: &config.key,
        inline: &spec.for_provider,
        initial: &Map::new(),
        values_from: &spec.values_from,
    };
    let (inputs, sources) = resolve(context, interests, schema, declared, &referents).await?;
    match inputs.problem {
        Some(problem) => Err(problem),
        None => Ok((inputs, sources)),
    }
}
