//! The order in which Terraform walks a set. When two items of the prior state could both belong to
//! one item of the config, this order picks the same one as Terraform does.

use std::fmt::Write;

use super::Value;

pub(super) fn sort(items: &mut [Value]) {
    if items.len() < 2 {
        return;
    }
    items.sort();
    items.sort_by_cached_key(|item| match item.bare() {
        Value::Bool(_) | Value::Number(_) | Value::String(_) => (0, String::new()),
        Value::Unknown => (1, String::new()),
        Value::Null => (2, String::new()),
        compound => {
            let mut key = String::new();
            spell(compound, &mut key);
            (0, key)
        }
    });
}

fn spell(value: &Value, key: &mut String) {
    // Writing to a String cannot fail.
    let _ = match value {
        Value::Null => write!(key, "~"),
        Value::Unknown => write!(key, "?"),
        Value::Bool(flag) => write!(key, "{}", if *flag { 'T' } else { 'F' }),
        Value::Number(number) => write!(key, "{number}"),
        Value::String(text) => write!(key, "{text:?}"),
        Value::Dynamic(_, inner) => return spell(inner, key),
        Value::List(_) | Value::Set(_) => return spell_children(value, ['[', ']'], key),
        Value::Tuple(_) | Value::Object(_) => return spell_children(value, ['<', '>'], key),
        Value::Map(members) => {
            key.push('{');
            for (name, member) in members {
                let _ = write!(key, "{name:?}:");
                spell(member, key);
                key.push(';');
            }
            write!(key, "}}")
        }
    };
}

fn spell_children(value: &Value, [open, close]: [char; 2], key: &mut String) {
    key.push(open);
    for child in value.children() {
        spell(child, key);
        key.push(';');
    }
    key.push(close);
}
