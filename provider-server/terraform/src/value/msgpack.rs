//! Values as plugins send and take them. The bytes have no types, so reading needs the schema's.

use rmpv::{Value as Packed, ValueRef};

use super::{MAX_DEPTH, Malformed, Members, Type, Value};

pub(crate) fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(value)).expect("a Vec takes any write");
    bytes
}

fn pack(value: &Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Unknown => Packed::Ext(0, vec![0]),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => (number.as_i64().map(Packed::from))
            .or_else(|| number.as_exact_f64().map(Packed::F64))
            .unwrap_or_else(|| number.to_string().into()),
        Value::String(text) => text.as_str().into(),
        Value::List(items) | Value::Set(items) | Value::Tuple(items) => {
            Packed::Array(items.iter().map(pack).collect())
        }
        Value::Map(members) | Value::Object(members) => {
            let pairs = members.iter().map(|(k, v)| (k.as_str().into(), pack(v)));
            Packed::Map(pairs.collect())
        }
        Value::Dynamic(ty, inner) => {
            let ty = Packed::Binary(ty.to_json().to_string().into_bytes());
            Packed::Array(vec![ty, pack(inner)])
        }
    }
}

pub(crate) fn decode(mut bytes: &[u8], ty: &Type) -> Result<Value, Malformed> {
    // rmpv counts two levels for each collection.
    let packed = rmpv::decode::read_value_ref_with_max_depth(&mut bytes, 2 * MAX_DEPTH)
        .map_err(|error| Malformed(format!("it is not msgpack: {error}")))?;
    unpack(&packed, ty)
}

fn unpack(packed: &ValueRef<'_>, ty: &Type) -> Result<Value, Malformed> {
    let each = |items: &[ValueRef<'_>], ty| -> Result<Vec<Value>, Malformed> {
        items.iter().map(|item| unpack(item, ty)).collect()
    };
    Ok(match (ty, packed) {
        (_, ValueRef::Nil) => Value::Null,
        // Newer plugins refine an unknown, with another extension type.
        (_, ValueRef::Ext(..)) => Value::Unknown,
        (Type::Bool, ValueRef::Boolean(flag)) => Value::Bool(*flag),
        (Type::Number, ValueRef::Integer(integer)) => Value::Number(integer.to_string().parse()?),
        (Type::Number, ValueRef::F32(float)) => Value::Number(f64::from(*float).try_into()?),
        (Type::Number, ValueRef::F64(float)) => Value::Number((*float).try_into()?),
        (Type::Number, ValueRef::String(_)) => Value::Number(text(packed)?.parse()?),
        (Type::String, _) => Value::String(text(packed)?),
        (Type::List(item), ValueRef::Array(items)) => Value::List(each(items, item)?),
        (Type::Set(item), ValueRef::Array(items)) => Value::set(each(items, item)?),
        (Type::Tuple(types), ValueRef::Array(items)) if types.len() == items.len() => {
            let items = items.iter().zip(types).map(|(item, ty)| unpack(item, ty));
            Value::Tuple(items.collect::<Result<_, _>>()?)
        }
        (Type::Map(item), ValueRef::Map(pairs)) => {
            let members = pairs.iter().map(|(k, v)| Ok((text(k)?, unpack(v, item)?)));
            Value::Map(members.collect::<Result<_, _>>()?)
        }
        (Type::Object(types), ValueRef::Map(pairs)) => {
            let mut members = Members::new();
            for (name, member) in pairs {
                let (name, ty) = types
                    .get_key_value(&text(name)?)
                    .ok_or_else(|| Malformed("it has an attribute that its schema lacks".into()))?;
                let member = unpack(member, ty).map_err(|fault| fault.within(name))?;
                members.insert(name.clone(), member);
            }
            for name in types.keys() {
                if !members.contains_key(name) {
                    members.insert(name.clone(), Value::Null);
                }
            }
            Value::Object(members)
        }
        (Type::Dynamic, ValueRef::Array(parts)) if parts.len() == 2 => {
            let ty = Type::parse(text(&parts[0])?.as_bytes())?;
            Value::dynamic(&ty, unpack(&parts[1], &ty)?)
        }
        _ => return Err(Malformed::expected(ty)),
    })
}

/// A Go string may hold any bytes. Terraform's state replaces those that are not UTF-8 too.
fn text(packed: &ValueRef<'_>) -> Result<String, Malformed> {
    let bytes = match packed {
        ValueRef::String(text) => text.as_bytes(),
        ValueRef::Binary(bytes) => bytes,
        _ => return Err(Malformed::expected(&Type::String)),
    };
    Ok(String::from_utf8_lossy(bytes).into_owned())
}
