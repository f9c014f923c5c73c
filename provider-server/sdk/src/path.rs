//! Builds the paths that name a field, spelled as the reconciler spells them.

use serde_json::Value;

/// The path of `key` in the object at `parent`. The root's path is empty.
pub fn key(parent: &str, key: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let needs_quotes = |c: char| c.is_control() || matches!(c, ']' | '"' | '\'');
    if key.is_empty() || key.contains(needs_quotes) {
        format!("{parent}[{}]", Value::from(key))
    } else if !key.chars().all(is_word) {
        format!("{parent}[{key}]")
    } else if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}

/// The path of an item in the list at `parent`.
pub fn index(parent: &str, index: usize) -> String {
    format!("{parent}[{index}]")
}

/// Whether `inner` is `outer` or lies inside it.
pub fn is_inside(inner: &str, outer: &str) -> bool {
    let rest = inner.strip_prefix(outer);
    rest.is_some_and(|rest| outer.is_empty() || rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Whether the two paths name one field, or one lies inside the other.
pub fn overlap(a: &str, b: &str) -> bool {
    is_inside(a, b) || is_inside(b, a)
}
