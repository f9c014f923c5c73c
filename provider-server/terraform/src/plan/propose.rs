//! Merges a config with the prior state into the proposal that a plugin plans from: what the user
//! set, and what the plugin computed last time.

use crate::{
    schema::{Field, Role, Shape},
    value::{Step, Value},
};

pub(crate) fn propose(shape: &Shape, prior: &Value, config: &Value) -> Value {
    if prior.is_null() {
        return config.clone();
    }
    let mut unpaired = Vec::from_iter(prior.items());
    config.map_children(|step, config| match (shape, &step) {
        (Shape::Set(item), _) => match unpaired.iter().position(|old| fits(item, old, config)) {
            Some(index) => propose(item, unpaired.remove(index), config),
            None => config.clone(),
        },
        (_, Step::Name(name)) if let Some(field) = shape.field(name) => {
            propose_field(field, prior.get(name), config)
        }
        _ => propose(
            shape.child(&step),
            prior.at(std::slice::from_ref(&step)),
            config,
        ),
    })
}

fn propose_field(field: &Field, prior: &Value, config: &Value) -> Value {
    if field.computed && config.is_null() {
        // What only a config can have set, and this one no longer does, is being removed.
        let is_removed =
            field.settable && field.role == Role::Nested && was_configured(&field.shape, prior);
        return if is_removed { config } else { prior }.clone();
    }
    match field.role {
        Role::Attribute => config.clone(),
        _ => propose(&field.shape, prior, config),
    }
}

fn was_configured(shape: &Shape, prior: &Value) -> bool {
    match shape {
        Shape::List(item) | Shape::Set(item) | Shape::Map(item) => {
            prior.children().any(|child| was_configured(item, child))
        }
        shape => shape.fields().iter().any(|field| {
            let value = prior.get(&field.name);
            let holds_more = || field.role == Role::Nested && was_configured(&field.shape, value);
            !value.is_null() && (!field.computed || holds_more())
        }),
    }
}

/// Whether `prior` could be what the plugin made of `config`. Only what `prior` has is looked at.
fn fits(shape: &Shape, prior: &Value, config: &Value) -> bool {
    if prior == config {
        return true;
    }
    match shape {
        Shape::Set(_) => false,
        Shape::List(item) => prior.items().iter().enumerate().all(|(index, old)| {
            (config.items().get(index)).is_some_and(|new| fits(item, old, new))
        }),
        Shape::Map(item) => prior.members().into_iter().flatten().all(|(key, old)| {
            let new = config.members().and_then(|members| members.get(key));
            new.is_some_and(|new| fits(item, old, new))
        }),
        _ if prior.is_null() => true,
        shape => shape.fields().iter().all(|field| {
            !config.is_null() && field_fits(field, prior.get(&field.name), config.get(&field.name))
        }),
    }
}

fn field_fits(field: &Field, prior: &Value, config: &Value) -> bool {
    if field.role != Role::Attribute {
        return fits(&field.shape, prior, config);
    }
    let is_set = matches!(field.shape, Shape::Set(_));
    prior == config || (field.computed && config.is_null() && !is_set)
}
