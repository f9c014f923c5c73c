//! What is on the wire, spelled as JSON so that tests can write and compare it.
//!
//! The spelling is literal: a number that travels as text is a string, and a dynamic value is
//! `[{"$type": TYPE}, VALUE]`.

use std::collections::BTreeMap;

use rmpv::Value as Packed;
use serde_json::{Value, json, value::RawValue};
use windlass_terraform::wire::{self, attribute_path};

pub const UNKNOWN: &str = "(unknown)";
const TYPE: &str = "$type";

pub fn unpack(value: Option<wire::DynamicValue>) -> Value {
    let bytes = value.expect("even a null must be sent").msgpack;
    let mut rest = bytes.as_slice();
    let packed = rmpv::decode::read_value(&mut rest).unwrap();
    assert!(rest.is_empty());
    from_packed(packed)
}

pub fn pack(value: &Value) -> wire::DynamicValue {
    let mut packed = wire::DynamicValue::default();
    rmpv::encode::write_value(&mut packed.msgpack, &to_packed(value)).unwrap();
    packed
}

fn from_packed(packed: Packed) -> Value {
    match packed {
        Packed::Nil => Value::Null,
        Packed::Boolean(flag) => flag.into(),
        Packed::Integer(whole) => whole.as_i64().map_or(json!(whole.as_u64()), Value::from),
        Packed::F32(float) => float.into(),
        Packed::F64(float) => float.into(),
        Packed::String(text) => text.into_str().unwrap().into(),
        Packed::Binary(of) => json!({TYPE: serde_json::from_slice::<Value>(&of).unwrap()}),
        Packed::Array(items) => items.into_iter().map(from_packed).collect(),
        Packed::Map(entries) => entries
            .into_iter()
            .map(|(key, value)| (key.as_str().unwrap().to_owned(), from_packed(value)))
            .collect(),
        Packed::Ext(..) => UNKNOWN.into(),
    }
}

fn to_packed(value: &Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(whole), _) => whole.into(),
            (_, Some(whole)) => whole.into(),
            _ => number.as_f64().unwrap().into(),
        },
        Value::String(text) if text == UNKNOWN => Packed::Ext(0, vec![0]),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_packed).collect(),
        Value::Object(entries) => match entries.get(TYPE) {
            Some(of) => Packed::Binary(of.to_string().into()),
            None => Packed::Map(
                entries
                    .iter()
                    .map(|(key, value)| (key.as_str().into(), to_packed(value)))
                    .collect(),
            ),
        },
    }
}

/// `"list"` of `["list", "string"]`, and `"string"` of `"string"`.
pub fn constructor(of: &Value) -> &str {
    of.as_str().or(of[0].as_str()).unwrap()
}

/// The type of an item of a list, set or tuple.
pub fn item_type(of: &Value, index: usize) -> &Value {
    match constructor(of) {
        "tuple" => &of[1][index],
        _ => &of[1],
    }
}

/// The type of an entry of a map or object.
pub fn entry_type<'a>(of: &'a Value, key: &str) -> &'a Value {
    match constructor(of) {
        "object" => &of[1][key],
        _ => &of[1],
    }
}

/// Reads stored attributes as a plugin does: missing ones are null, and others are dropped.
pub fn from_state(text: &str, of: &Value) -> Value {
    let entries = || serde_json::from_str::<BTreeMap<String, &RawValue>>(text).unwrap();
    match constructor(of) {
        _ if text == "null" => Value::Null,
        "string" => serde_json::from_str::<String>(text).unwrap().into(),
        "bool" => serde_json::from_str::<bool>(text).unwrap().into(),
        "number" => text.parse::<i64>().map_or(text.into(), Value::from),
        "dynamic" => {
            let entries = entries();
            let of = serde_json::from_str(entries["type"].get()).unwrap();
            json!([{TYPE: of}, from_state(entries["value"].get(), &of)])
        }
        "map" => entries()
            .into_iter()
            .map(|(key, value)| (key, from_state(value.get(), &of[1])))
            .collect(),
        "object" => {
            let entries = entries();
            let types = of[1].as_object().unwrap().iter();
            types
                .map(|(name, of)| {
                    let text = entries.get(name).map_or("null", |value| value.get());
                    (name.clone(), from_state(text, of))
                })
                .collect()
        }
        _ => serde_json::from_str::<Vec<&RawValue>>(text)
            .unwrap()
            .iter()
            .enumerate()
            .map(|(index, item)| from_state(item.get(), item_type(of, index)))
            .collect(),
    }
}

/// Puts sets and keys in order. Duplicates stay, so that they show.
pub fn ordered(value: &Value, of: &Value) -> Value {
    match value {
        Value::Array(pair) if of == "dynamic" => {
            json!([pair[0], ordered(&pair[1], &pair[0][TYPE])])
        }
        Value::Array(items) => {
            let items = items.iter().enumerate();
            let mut items: Vec<_> = items.map(|(n, v)| ordered(v, item_type(of, n))).collect();
            if constructor(of) == "set" {
                items.sort_by_cached_key(Value::to_string);
            }
            items.into()
        }
        Value::Object(entries) => entries
            .iter()
            .map(|(key, value)| (key.clone(), ordered(value, entry_type(of, key))))
            .collect::<BTreeMap<_, _>>()
            .into_iter()
            .collect(),
        _ => value.clone(),
    }
}

/// A path from steps such as `["rule", 0, "tags", ["a key"]]`.
pub fn path(steps: &Value) -> wire::AttributePath {
    use attribute_path::{Step, step::Selector};
    let step = |step: &Value| Step {
        selector: Some(match step {
            Value::String(name) => Selector::AttributeName(name.clone()),
            Value::Number(index) => Selector::ElementKeyInt(index.as_i64().unwrap()),
            key => Selector::ElementKeyString(key[0].as_str().unwrap().into()),
        }),
    };
    wire::AttributePath {
        steps: steps.as_array().unwrap().iter().map(step).collect(),
    }
}
