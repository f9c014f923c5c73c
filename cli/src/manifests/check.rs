//! What can be checked without an API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Manifest, Problem};

/// etcd's limit. Above it, the API server's answer does not say what to do.
const MAX_OBJECT_BYTES: usize = 3 << 19;

pub fn problems(manifest: &Manifest) -> Vec<Problem> {
    // These four become parts of URLs.
    let mut problems: Vec<_> = [
        word(manifest, "apiVersion", "./-"),
        word(manifest, "kind", "-"),
        word(manifest, "metadata.name", "-._:"),
        namespace(manifest),
    ]
    .into_iter()
    .flatten()
    .collect();

    if manifest.is("", "Secret") {
        problems.extend(secret_values(manifest, "data"));
        problems.extend(secret_values(manifest, "stringData"));
    }
    if manifest.object.to_string().len() > MAX_OBJECT_BYTES {
        problems.push(manifest.problem("", "this object is larger than 1.5 MiB; make it smaller"));
    }
    problems
}

fn word(manifest: &Manifest, field: &str, punctuation: &str) -> Option<Problem> {
    let is_word = |text: &str| {
        text.len() <= 253
            && text.split('/').count() <= 2
            && text
                .split('/')
                .all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric()))
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    };
    let message = match field
        .split('.')
        .fold(&manifest.object, |value, key| &value[key])
    {
        Value::String(text) if is_word(text) => return None,
        Value::Null => "missing; every object needs one".into(),
        Value::String(_) => format!(
            "must start with a letter or digit, and have at most 253 of those and `{punctuation}`"
        ),
        _ => "must be text; put it in quotes".into(),
    };
    Some(manifest.problem(field, message))
}

fn namespace(manifest: &Manifest) -> Option<Problem> {
    let message = match &manifest.object["metadata"]["namespace"] {
        Value::Null => return None,
        Value::String(text) if text.is_empty() || crate::cluster::namespace(text).is_ok() => {
            return None;
        }
        Value::String(_) => "must be at most 63 lower-case letters, digits and inner hyphens",
        _ => "must be text; put it in quotes",
    };
    Some(manifest.problem("metadata.namespace", message))
}

/// For these mistakes, the API server would quote the value or not name the key.
fn secret_values(manifest: &Manifest, section: &str) -> Vec<Problem> {
    let entries = match &manifest.object[section] {
        Value::Null => return Vec::new(),
        Value::Object(entries) => entries,
        _ => return vec![manifest.problem(section, "must be lines of `key: value`")],
    };
    let is_base64 = |text: &str| {
        BASE64_STANDARD
            .decode(text.replace(['\r', '\n'], ""))
            .is_ok()
    };
    let problem = |(key, value): (&String, &Value)| {
        let message = match value.as_str() {
            None => "must be text; put it in quotes",
            Some(text) if section == "data" && !is_base64(text) => {
                "must be base64; plain text goes under stringData"
            }
            Some(_) => return None,
        };
        Some(manifest.problem(&format!("{section}.{key}"), message))
    };
    entries.iter().filter_map(problem).collect()
}
