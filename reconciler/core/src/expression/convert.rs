//! Between JSON and CEL's values. Integers never pass through a double.

use std::{collections::HashMap, sync::Arc};

use kube_cel::cel::{
    Value,
    objects::{Key, Map},
};
use serde_json::{Number, Value as Json};

use super::Error;

pub(super) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => (number.as_i64().map(Value::Int))
            .or(number.as_u64().map(Value::UInt))
            .or(number.as_f64().map(Value::Float))
            .unwrap_or(Value::Null),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(from_json).collect())),
        Json::Object(fields) => {
            let entry = |(name, item): (&String, _)| (text_key(name), from_json(item));
            map(fields.iter().map(entry).collect())
        }
    }
}

/// Keys come out sorted.
pub(super) fn to_json(value: &Value) -> Result<Json, Error> {
    let refuse = |message: &str| Err(Error::new(message));
    match value {
        Value::Null => Ok(Json::Null),
        Value::Bool(flag) => Ok((*flag).into()),
        Value::Int(number) => Ok((*number).into()),
        Value::UInt(number) => Ok((*number).into()),
        Value::Float(number) => Number::from_f64(*number).map_or_else(
            || refuse("JSON has no infinity or NaN"),
            |number| Ok(number.into()),
        ),
        Value::String(text) => Ok(text.as_str().into()),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(map) => sorted(map)
            .into_iter()
            .map(|(key, item)| match key {
                Key::String(name) => Ok((name.as_str(), to_json(item)?)),
                _ => Err(Error::new(
                    "JSON has only strings as keys; convert them with string()",
                )),
            })
            .collect(),
        Value::Bytes(_) => refuse("JSON has no bytes; use string() or base64.encode()"),
        other => refuse(&format!(
            "JSON has no {}; convert it with string()",
            type_name(other)
        )),
    }
}

pub(super) fn sorted(map: &Map) -> Vec<(&Key, &Value)> {
    let mut entries: Vec<_> = map.map.iter().collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries
}

pub(super) fn map(entries: HashMap<Key, Value>) -> Value {
    Value::Map(Map {
        map: Arc::new(entries),
    })
}

pub(super) fn text_key(name: &str) -> Key {
    Key::String(Arc::new(name.to_owned()))
}

pub(super) fn key(value: &Value) -> Result<Key, Error> {
    match value {
        Value::String(text) => Ok(Key::String(text.clone())),
        Value::Int(number) => Ok(Key::Int(*number)),
        Value::UInt(number) => Ok(Key::Uint(*number)),
        Value::Bool(flag) => Ok(Key::Bool(*flag)),
        other => Err(Error::new(format!(
            "a map cannot have a key of type {}",
            type_name(other)
        ))),
    }
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::UInt(_) => "uint",
        Value::Float(_) => "double",
        Value::String(_) => "string",
        Value::Bytes(_) => "bytes",
        Value::List(_) => "list",
        Value::Map(_) => "map",
        Value::Timestamp(_) => "timestamp",
        Value::Duration(_) => "duration",
        Value::Function(..) | Value::Opaque(_) => "opaque",
    }
}

/// Such as `string, int`.
pub(super) fn type_names(values: &[Value]) -> String {
    let names: Vec<&str> = values.iter().take(8).map(type_name).collect();
    names.join(", ")
}
