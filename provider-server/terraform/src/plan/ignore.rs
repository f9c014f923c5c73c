//! Initial inputs, as Terraform's `ignore_changes`: after the create, they follow the resource.

use serde_json::Value as Json;

use crate::{
    schema::{Field, Shape},
    value::{Step, Type, Value},
};

/// The fields that `initial` sets and `enforced` does not.
#[derive(Clone, Copy)]
pub(crate) struct Ignored<'a> {
    pub initial: &'a Json,
    pub enforced: &'a Json,
}

/// What is being rewritten.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// It cannot hold what only the plugin may set.
    Config,
    Plan,
}

impl Ignored<'_> {
    /// `value`, with the prior state's values in the ignored fields.
    pub(crate) fn restore(
        self,
        shape: &Shape,
        target: Target,
        prior: &Value,
        value: &Value,
    ) -> Value {
        let (Some(initial), false) = (self.initial.as_object(), prior.is_null()) else {
            return value.clone();
        };
        let mut restored = value.bare().clone();
        let (Value::Map(members) | Value::Object(members)) = &mut restored else {
            return value.clone();
        };
        for (key, initial) in initial.iter().filter(|(_, json)| !json.is_null()) {
            let inner = Ignored {
                initial,
                enforced: &self.enforced[key],
            };
            let field = shape.fields().iter().find(|field| field.key == *key);
            let name = field.map_or(key, |field| &field.name);
            let old = prior.members().and_then(|members| members.get(name));
            let shape = shape.child(&Step::Name(name.clone()));
            let new = match (old, members.get(name)) {
                (old, _) if inner.enforced.is_null() => old.map(|old| kept(shape, target, old)),
                (Some(old), Some(new)) => Some(inner.restore_field(field, shape, target, old, new)),
                (_, new) => new.cloned(),
            };
            match new {
                Some(new) => members.insert(name.clone(), new),
                None => members.remove(name),
            };
        }
        match value {
            Value::Dynamic(..) => Value::dynamic(&Type::of(&restored), restored),
            _ => restored,
        }
    }

    fn restore_field(
        self,
        field: Option<&Field>,
        shape: &Shape,
        target: Target,
        prior: &Value,
        value: &Value,
    ) -> Value {
        match (field.and_then(Field::sole_block), prior.items()) {
            (Some(block), [old, ..]) => {
                value.map_children(|_, new| self.restore(block, target, old, new))
            }
            _ => self.restore(shape, target, prior, value),
        }
    }
}

fn kept(shape: &Shape, target: Target, prior: &Value) -> Value {
    shape.map_fields(prior, &|field, value| {
        if field.settable || target == Target::Plan {
            value
        } else {
            Value::Null
        }
    })
}
