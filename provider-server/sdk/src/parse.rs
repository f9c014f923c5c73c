//! Reads documents into an author's types, with errors that name the field and never its value.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::{Path, Segment};

use crate::{Code, Error, Result, Violation};

pub(crate) fn inputs<T: DeserializeOwned>(document: &Value) -> Result<T> {
    parse(document).map_err(|fault| Error::from_violations(Code::InvalidArgument, vec![fault]))
}

pub(crate) fn config<T: DeserializeOwned>(document: &Value) -> Result<T> {
    parse(document).map_err(|fault| Error {
        message: format!("the provider config is not valid: {fault}"),
        ..Error::from_violations(Code::FailedPrecondition, vec![fault])
    })
}

fn parse<T: DeserializeOwned>(document: &Value) -> Result<T, Violation> {
    let empty = Value::Object(Map::new());
    let document = if document.is_null() { &empty } else { document };
    serde_path_to_error::deserialize(document)
        .map_err(|error| explain(render(error.path()), &error.inner().to_string()))
}

/// Keeps only the parts of serde's message that come from the type.
fn explain(mut path: String, message: &str) -> Violation {
    const QUOTING: [&str; 4] = [
        "invalid type: ",
        "invalid value: ",
        "invalid length ",
        "unknown variant ",
    ];
    if let Some(field) = message.strip_prefix("missing field `") {
        path = crate::path::key(&path, field.trim_end_matches('`'));
        return Violation::new(path, "is required");
    }
    if message.starts_with("unknown field ") {
        return Violation::new(
            path,
            "is not a known field; remove it or check its spelling",
        );
    }
    // The value comes first and may hold these words too, so take their last occurrence.
    match message.rsplit_once(", expected ") {
        Some((_, expected)) if QUOTING.iter().any(|start| message.starts_with(start)) => {
            Violation::new(path, format!("expected {expected}"))
        }
        _ => Violation::new(path, "is not valid; see the field's description"),
    }
}

fn render(path: &Path) -> String {
    let mut text = String::new();
    for segment in path {
        match segment {
            Segment::Seq { index } => text = crate::path::index(&text, *index),
            Segment::Map { key } | Segment::Enum { variant: key } => {
                text = crate::path::key(&text, key);
            }
            Segment::Unknown => {}
        }
    }
    text
}

pub(crate) fn path_of(keys: &[&str]) -> String {
    keys.iter()
        .fold(String::new(), |path, key| crate::path::key(&path, key))
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, net::IpAddr};

    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    enum Mode {
        Fast,
    }

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "only the errors are read")]
    struct Inputs {
        port: Option<u16>,
        mode: Option<Mode>,
        address: Option<IpAddr>,
        rules: Option<Vec<Rule>>,
        labels: Option<BTreeMap<String, bool>>,
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "only the errors are read")]
    struct Rule {
        name: String,
    }

    fn fault(document: &Value) -> String {
        inputs::<Inputs>(document).unwrap_err().to_string()
    }

    #[test]
    fn errors_name_the_field_and_what_it_takes() {
        for (document, expected) in [
            (json!({"port": 70000}), "port: expected u16"),
            (json!({"mode": "slow"}), "mode: expected `Fast`"),
            (json!({"rules": [{}]}), "rules[0].name: is required"),
            (
                json!({"labels": {"x.y/z": 1}}),
                "labels[x.y/z]: expected a boolean",
            ),
            (
                json!({"prot": 1}),
                "prot: is not a known field; remove it or check its spelling",
            ),
        ] {
            assert_eq!(fault(&document), expected);
        }
    }

    #[test]
    fn a_missing_document_reads_as_an_empty_object() {
        assert!(inputs::<Inputs>(&Value::Null).unwrap().port.is_none());
    }

    #[test]
    fn paths_overlap_only_on_whole_segments() {
        assert!(
            crate::path::overlap("a", "a.b")
                && crate::path::overlap("a[0]", "a")
                && crate::path::overlap("a", "a")
        );
        assert!(!crate::path::overlap("a", "ab") && !crate::path::overlap("a.b", "a.c"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn errors_never_quote_a_value(
            value in "(, expected |missing field `|[`\"a ]){0,4}MARKER(, expected |[`\"a ]){0,4}",
            field in prop::sample::select(&["port", "mode", "address", "rules", "labels"][..]),
        ) {
            let message = fault(&json!({field: value}));
            prop_assert!(message.starts_with(field) && !message.contains("MARKER"), "{message}");
        }
    }
}
