//! Writes one config for tofu and for the bridge.

use serde_json::Value;

use super::cases::absent;
use crate::plugin::{
    Field, Nesting, Shape,
    values::{constructor, entry_type, item_type},
};

/// The fields that a user would write.
fn written<'a>(
    fields: &'a [Field],
    config: &'a Value,
) -> impl Iterator<Item = (&'a Field, &'a Value)> {
    let values = fields.iter().map(|field| (field, &config[&field.name]));
    values.filter(|(field, value)| match &field.shape {
        Shape::Block(Nesting::Group, inner) => **value != absent(inner),
        _ => !value.is_null(),
    })
}

/// The body of a block. JSON serves as an expression.
pub fn hcl(fields: &[Field], config: &Value) -> String {
    let mut lines = Vec::new();
    for (field, value) in written(fields, config) {
        let name = &field.name;
        let Shape::Block(nesting, inner) = &field.shape else {
            let literal = literal(value, &field.value_type(), false);
            lines.push(format!("{name} = {literal}\n"));
            continue;
        };
        let block = |label: &str, body| format!("{name} {label} {{\n{}}}\n", hcl(inner, body));
        match value {
            Value::Array(items) => lines.extend(items.iter().map(|item| block("", item))),
            Value::Object(entries) if *nesting == Nesting::Map => {
                lines.extend(entries.iter().map(|(key, v)| block(&format!("{key:?}"), v)));
            }
            _ => lines.push(block("", value)),
        }
    }
    lines.concat()
}

/// `spec.forProvider`.
pub fn inputs(fields: &[Field], config: &Value) -> Value {
    let input = |(field, value): (&Field, &Value)| {
        let value = match (&field.shape, value) {
            (Shape::Block(_, inner), Value::Array(items)) if field.at_most_one => {
                inputs(inner, items.first()?)
            }
            (Shape::Block(_, inner), Value::Array(items)) => {
                items.iter().map(|item| inputs(inner, item)).collect()
            }
            (Shape::Block(Nesting::Map, inner), Value::Object(entries)) => entries
                .iter()
                .map(|(key, entry)| (key.clone(), inputs(inner, entry)))
                .collect(),
            (Shape::Block(_, inner), _) => inputs(inner, value),
            _ => literal(value, &field.value_type(), true),
        };
        Some((camel_case(&field.name), value))
    };
    written(fields, config).filter_map(input).collect()
}

/// For the bridge, attributes are in camelCase and null ones are left out.
fn literal(value: &Value, of: &Value, for_bridge: bool) -> Value {
    let renamed = for_bridge && constructor(of) == "object";
    match value {
        _ if of == "dynamic" => value["value"].clone(),
        Value::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| literal(item, item_type(of, index), for_bridge))
            .collect(),
        Value::Object(entries) => entries
            .iter()
            .filter(|(_, entry)| !(renamed && entry.is_null()))
            .map(|(key, entry)| {
                let name = if renamed {
                    camel_case(key)
                } else {
                    key.clone()
                };
                (name, literal(entry, entry_type(of, key), for_bridge))
            })
            .collect(),
        _ => value.clone(),
    }
}

fn camel_case(name: &str) -> String {
    let word = |(index, word): (usize, &str)| match index {
        0 => word.to_owned(),
        _ => word[..1].to_uppercase() + &word[1..],
    };
    name.split('_').enumerate().map(word).collect()
}
