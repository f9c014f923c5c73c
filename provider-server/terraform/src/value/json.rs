//! Values as Terraform's state holds them. Numbers pass as text, so that they keep every digit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use serde_json::value::RawValue;

use super::{MAX_DEPTH, Malformed, Type, Value};

/// An unknown is written as null.
pub(crate) fn encode(value: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(&Stored(value)).expect("keys are strings, and numbers are JSON")
}

struct Stored<'a>(&'a Value);

impl Serialize for Stored<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Null | Value::Unknown => out.serialize_unit(),
            Value::Bool(flag) => out.serialize_bool(*flag),
            Value::Number(number) => RawValue::from_string(number.to_string())
                .map_err(serde::ser::Error::custom)?
                .serialize(out),
            Value::String(text) => out.serialize_str(text),
            Value::List(items) | Value::Set(items) | Value::Tuple(items) => {
                out.collect_seq(items.iter().map(Stored))
            }
            Value::Map(members) | Value::Object(members) => {
                out.collect_map(members.iter().map(|(name, member)| (name, Stored(member))))
            }
            Value::Dynamic(ty, inner) => {
                let mut map = out.serialize_map(Some(2))?;
                map.serialize_entry("value", &Stored(inner))?;
                map.serialize_entry("type", &ty.to_json())?;
                map.end()
            }
        }
    }
}

/// An attribute that `ty` lacks is dropped, and one that the text lacks is null.
pub(crate) fn decode(text: &[u8], ty: &Type) -> Result<Value, Malformed> {
    let raw = serde_json::from_slice(text).map_err(|_| Malformed("it is not JSON".into()))?;
    read(raw, ty, 0)
}

fn read(raw: &RawValue, ty: &Type, depth: usize) -> Result<Value, Malformed> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(borrow, rename = "type")]
        ty: &'a RawValue,
        value: &'a RawValue,
    }
    if raw.get() == "null" {
        return Ok(Value::Null);
    }
    if depth > MAX_DEPTH {
        return Err(Malformed(format!("it nests more than {MAX_DEPTH} deep")));
    }
    let child = |raw, ty| read(raw, ty, depth + 1);
    let items = || parse::<Vec<&RawValue>>(raw, ty);
    let members = || parse::<BTreeMap<String, &RawValue>>(raw, ty);
    let each = |item| -> Result<Vec<Value>, Malformed> {
        items()?.into_iter().map(|raw| child(raw, item)).collect()
    };
    Ok(match ty {
        Type::Bool => Value::Bool(parse(raw, ty)?),
        Type::Number => Value::Number(raw.get().trim_matches('"').parse()?),
        Type::String => Value::String(parse(raw, ty)?),
        Type::List(item) => Value::List(each(item)?),
        Type::Set(item) => Value::set(each(item)?),
        Type::Tuple(types) => {
            let items = items()?;
            if items.len() != types.len() {
                return Err(Malformed::expected(ty));
            }
            let items = items.into_iter().zip(types).map(|(raw, ty)| child(raw, ty));
            Value::Tuple(items.collect::<Result<_, _>>()?)
        }
        Type::Map(item) => {
            let members = members()?.into_iter();
            let members = members.map(|(name, raw)| Ok((name, child(raw, item)?)));
            Value::Map(members.collect::<Result<_, _>>()?)
        }
        Type::Object(types) => {
            let found = members()?;
            let members = types.iter().map(|(name, ty)| {
                let raw = found.get(name).copied().unwrap_or(RawValue::NULL);
                let member = child(raw, ty).map_err(|fault| fault.within(name))?;
                Ok((name.clone(), member))
            });
            Value::Object(members.collect::<Result<_, _>>()?)
        }
        Type::Dynamic => {
            let typed: Typed<'_> = parse(raw, ty)?;
            let ty = Type::parse(typed.ty.get().as_bytes())?;
            Value::dynamic(&ty, read(typed.value, &ty, depth + 1)?)
        }
    })
}

/// serde's own error would quote the value.
fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue, ty: &Type) -> Result<T, Malformed> {
    serde_json::from_str(raw.get()).map_err(|_| Malformed::expected(ty))
}
