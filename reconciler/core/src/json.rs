//! Comparing and digesting JSON.

use serde::Serialize;
use serde_json::{Number, Value};
use sha2::{Digest, Sha256};

/// How deep a document in `status` may nest, so that the object around it can still be read.
pub const MAX_DEPTH: usize = 64;

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Equality under which `1` and `1.0` are the same, as they are to the API server.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => same_number(a, b),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(k, a)| b.get(k).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

fn same_number(a: &Number, b: &Number) -> bool {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => a == b,
        _ => a.as_f64() == b.as_f64(),
    }
}

/// 16 hex digits that do not depend on key order. Never give it a secret: digests are published,
/// and a weak password could be guessed from one.
pub fn digest(value: &impl Serialize) -> String {
    let mut value = to_value(value);
    value.sort_all_objects();
    hex::encode(&Sha256::digest(value.to_string())[..8])
}

/// For this project's own types, whose map keys are all strings.
pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("map keys are strings")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_compare_by_value_and_large_integers_exactly() {
        assert!(same(&json!({"a": [1.0]}), &json!({"a": [1]})));
        assert!(!same(&json!(1_u64 << 53), &json!((1_u64 << 53) + 1)));
    }

    #[test]
    fn a_digest_is_fixed_and_ignores_key_order() {
        assert_eq!(digest(&json!({"b": 2, "a": 1})), "43258cff783fe703");
    }
}
