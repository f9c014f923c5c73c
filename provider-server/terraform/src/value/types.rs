//! Terraform's types, and the JSON that names them.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::{Malformed, Step, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Type {
    Bool,
    Number,
    String,
    Dynamic,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Type>),
}

impl Type {
    /// Reads JSON such as `["set",["object",{"a":"string"}]]`.
    pub(crate) fn parse(text: &[u8]) -> Result<Self, Malformed> {
        let json = serde_json::from_slice(text).ok();
        json.as_ref()
            .and_then(Self::from_json)
            .ok_or_else(|| Malformed("it has a type that cannot be read".into()))
    }

    fn from_json(json: &Json) -> Option<Self> {
        let inner = || Self::from_json(&json[1]).map(Box::new);
        Some(match (json.as_str(), json[0].as_str()) {
            (Some("bool"), _) => Self::Bool,
            (Some("number"), _) => Self::Number,
            (Some("string"), _) => Self::String,
            (Some("dynamic"), _) => Self::Dynamic,
            (_, Some("list")) => Self::List(inner()?),
            (_, Some("set")) => Self::Set(inner()?),
            (_, Some("map")) => Self::Map(inner()?),
            (_, Some("tuple")) => {
                let items = json[1].as_array()?.iter().map(Self::from_json);
                Self::Tuple(items.collect::<Option<_>>()?)
            }
            (_, Some("object")) => {
                let members = json[1].as_object()?.iter();
                let members = members.map(|(name, ty)| Some((name.clone(), Self::from_json(ty)?)));
                Self::Object(members.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    pub(super) fn to_json(&self) -> Json {
        match self {
            Self::Bool => json!("bool"),
            Self::Number => json!("number"),
            Self::String => json!("string"),
            Self::Dynamic => json!("dynamic"),
            Self::List(item) => json!(["list", item.to_json()]),
            Self::Set(item) => json!(["set", item.to_json()]),
            Self::Map(item) => json!(["map", item.to_json()]),
            Self::Tuple(items) => {
                json!(["tuple", items.iter().map(Self::to_json).collect::<Json>()])
            }
            Self::Object(members) => {
                let members = members.iter().map(|(name, ty)| (name, ty.to_json()));
                json!(["object", members.collect::<Json>()])
            }
        }
    }

    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Dynamic => "a value with its type",
            Self::List(_) | Self::Set(_) | Self::Tuple(_) => "a list",
            Self::Map(_) | Self::Object(_) => "an object",
        }
    }

    /// The type that a value shows. A null shows none, and an empty collection none for its items.
    pub(crate) fn of(value: &Value) -> Self {
        let item = || {
            let shown = value.children().find(|child| !child.is_null());
            Box::new(shown.map_or(Self::Dynamic, Self::of))
        };
        match value {
            Value::Null | Value::Unknown | Value::Dynamic(..) => Self::Dynamic,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::List(_) => Self::List(item()),
            Value::Set(_) => Self::Set(item()),
            Value::Map(_) => Self::Map(item()),
            Value::Tuple(items) => Self::Tuple(items.iter().map(Self::of).collect()),
            Value::Object(members) => {
                let types = members.iter().map(|(name, v)| (name.clone(), Self::of(v)));
                Self::Object(types.collect())
            }
        }
    }

    fn has_dynamic(&self) -> bool {
        match self {
            Self::Bool | Self::Number | Self::String => false,
            Self::Dynamic => true,
            Self::List(item) | Self::Set(item) | Self::Map(item) => item.has_dynamic(),
            Self::Tuple(items) => items.iter().any(Self::has_dynamic),
            Self::Object(members) => members.values().any(Self::has_dynamic),
        }
    }

    fn child_mut(&mut self, step: &Step) -> Option<&mut Self> {
        match (self, step) {
            (Self::Tuple(items), Step::Index(index)) => items.get_mut(*index),
            (Self::Object(members), Step::Name(name)) => members.get_mut(name),
            _ => None,
        }
    }

    /// Moves the types of the dynamic parts of `value` into this type.
    pub(super) fn absorb(&self, value: Value) -> (Self, Value) {
        let mut absorbed = self.clone();
        let value = match (&mut absorbed, value) {
            (_, Value::Dynamic(ty, inner)) => return (ty, *inner),
            (ty, value) if !ty.has_dynamic() => value,
            (Self::List(item) | Self::Set(item) | Self::Map(item), value) => {
                let mut types = Vec::new();
                let bare = value.map_children(|_, child| {
                    let (ty, child) = item.absorb(child.clone());
                    types.extend((!matches!(child, Value::Null | Value::Unknown)).then_some(ty));
                    child
                });
                types.dedup();
                match <[Self; 1]>::try_from(types) {
                    Ok([shared]) => {
                        **item = shared;
                        bare
                    }
                    Err(_) => value,
                }
            }
            (ty, value) => value.map_children(|step, child| match ty.child_mut(&step) {
                Some(slot) => {
                    let (ty, child) = slot.absorb(child.clone());
                    *slot = ty;
                    child
                }
                None => child.clone(),
            }),
        };
        (absorbed, value)
    }
}
