//! Turns a user's document into the config that Terraform would have read from HCL.

use serde_json::{Map, Value as Json};
use windlass_sdk::{Violation, path};

use crate::{
    schema::{Field, Shape},
    value::{Members, Type, Value},
};

/// `unknown` lists the paths that will be set but have no value yet.
pub(crate) fn config(
    root: &Shape,
    document: &Json,
    unknown: &[String],
) -> Result<Value, Violation> {
    let empty = Json::Object(Map::new());
    let document = if document.is_null() { &empty } else { document };
    Reader { unknown }.value(root, document, "")
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    unknown: &'a [String],
}

impl Reader<'_> {
    fn is_unknown(self, json: &Json, at: &str) -> bool {
        let is_here_or_in_what_is_missing =
            |unknown: &String| unknown == at || (json.is_null() && path::overlap(unknown, at));
        self.unknown.iter().any(is_here_or_in_what_is_missing)
    }

    fn value(self, shape: &Shape, json: &Json, at: &str) -> Result<Value, Violation> {
        if self.is_unknown(json, at) {
            return Ok(Value::Unknown);
        }
        let number = |text: &str| match text.trim().parse() {
            Ok(number) => Ok(Value::Number(number)),
            Err(_) => Err(Violation::new(at, "must be a number")),
        };
        Ok(match (shape, json) {
            (_, Json::Null) => Value::Null,
            (Shape::Bool, Json::Bool(flag)) => Value::Bool(*flag),
            (Shape::Number, Json::Number(digits)) => number(&digits.to_string())?,
            (Shape::Number, Json::String(digits)) => number(digits)?,
            (Shape::String, Json::String(text)) => Value::String(text.clone()),
            (Shape::Dynamic, _) => {
                let value = self.literal(json, at)?;
                Value::dynamic(&Type::of(&value), value)
            }
            (Shape::List(item), Json::Array(items)) => {
                Value::List(each_item(items, at, |_, json, at| {
                    self.value(item, json, at)
                })?)
            }
            (Shape::Set(item), Json::Array(items)) => {
                Value::set(each_item(items, at, |_, json, at| {
                    self.value(item, json, at)
                })?)
            }
            (Shape::Tuple(shapes), Json::Array(items)) if shapes.len() == items.len() => {
                let read =
                    |index: usize, json: &Json, at: &str| self.value(&shapes[index], json, at);
                Value::Tuple(each_item(items, at, read)?)
            }
            (Shape::Tuple(shapes), _) => {
                let message = format!("must be a list of {} items", shapes.len());
                return Err(Violation::new(at, message));
            }
            (Shape::Map(item), Json::Object(members)) => {
                Value::Map(each_member(members, at, |json, at| {
                    self.value(item, json, at)
                })?)
            }
            (Shape::Object(fields), Json::Object(members)) => self.object(fields, members, at)?,
            _ => {
                let message = format!("must be {}", shape.to_type().noun());
                return Err(Violation::new(at, message));
            }
        })
    }

    /// As in HCL, `[...]` is a tuple and `{...}` an object.
    fn literal(self, json: &Json, at: &str) -> Result<Value, Violation> {
        Ok(match json {
            _ if self.is_unknown(json, at) => Value::Unknown,
            Json::Null => Value::Null,
            Json::Bool(_) => self.value(&Shape::Bool, json, at)?,
            Json::Number(_) => self.value(&Shape::Number, json, at)?,
            Json::String(_) => self.value(&Shape::String, json, at)?,
            Json::Array(items) => {
                Value::Tuple(each_item(items, at, |_, json, at| self.literal(json, at))?)
            }
            Json::Object(members) => {
                Value::Object(each_member(members, at, |json, at| self.literal(json, at))?)
            }
        })
    }

    fn object(
        self,
        fields: &[Field],
        members: &Map<String, Json>,
        at: &str,
    ) -> Result<Value, Violation> {
        for (key, _) in members.iter().filter(|(_, json)| !json.is_null()) {
            let message = match fields.iter().find(|f| f.key == *key || f.name == *key) {
                Some(field) if !field.settable => "is set by the provider; remove it".into(),
                Some(field) if field.key == *key => continue,
                Some(field) => format!("is written {}", field.key),
                None => "is not a field here; see kubectl explain".into(),
            };
            return Err(Violation::new(path::key(at, key), message));
        }
        let read = |field: &Field| {
            let json = members.get(&field.key).unwrap_or(&Json::Null);
            let value = self.field(field, json, &path::key(at, &field.key))?;
            Ok((field.name.clone(), value))
        };
        Ok(Value::Object(
            fields.iter().map(read).collect::<Result<_, _>>()?,
        ))
    }

    fn field(self, field: &Field, json: &Json, at: &str) -> Result<Value, Violation> {
        let value = match self.value(field.user_shape(), json, at)? {
            Value::Null if field.required => return Err(Violation::new(at, "is required")),
            Value::Null => return Ok(field.absent()),
            Value::Unknown => return Ok(Value::Unknown),
            value => value,
        };
        Ok(match &field.shape {
            Shape::List(_) if field.sole_block().is_some() => Value::List(vec![value]),
            Shape::Set(_) if field.sole_block().is_some() => Value::Set(vec![value]),
            Shape::List(_) | Shape::Set(_) => {
                check_count(field, value.items().len(), at)?;
                value
            }
            _ => value,
        })
    }
}

fn check_count(field: &Field, count: usize, at: &str) -> Result<(), Violation> {
    let message = match field.max_items {
        Some(max) if count > max => format!("takes at most {max} items"),
        _ if count < field.min_items => format!("needs at least {} items", field.min_items),
        _ => return Ok(()),
    };
    Err(Violation::new(at, message))
}

fn each_item(
    items: &[Json],
    at: &str,
    read: impl Fn(usize, &Json, &str) -> Result<Value, Violation>,
) -> Result<Vec<Value>, Violation> {
    let indexed = items.iter().enumerate();
    indexed
        .map(|(index, item)| read(index, item, &path::index(at, index)))
        .collect()
}

fn each_member(
    members: &Map<String, Json>,
    at: &str,
    read: impl Fn(&Json, &str) -> Result<Value, Violation>,
) -> Result<Members, Violation> {
    members
        .iter()
        .map(|(key, member)| Ok((key.clone(), read(member, &path::key(at, key))?)))
        .collect()
}
