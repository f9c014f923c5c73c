//! Turns the text of one file into objects.

use std::borrow::Cow;
use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::{Error, Spanned};

use super::outline::{self, MAX_DEPTH, Outline};
use super::{Manifest, Problem};

/// These two count a file with its aliases expanded.
const MAX_VALUES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = 64 << 20;

/// What `kubectl get` adds, and a new server would refuse.
const SERVER_METADATA: [&str; 5] = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];

pub fn objects(file: &Path, text: &str) -> Result<Vec<Manifest>, Problem> {
    let text = &*json_as_yaml(text);
    let (outlines, syntax_error) = outline::documents(text);
    let problem = |line: usize, message: String| {
        let document = outlines.iter().rfind(|outline| outline.line <= line);
        Problem {
            field: document
                .map(|outline| outline.field_at(line))
                .unwrap_or_default(),
            ..Problem::at_line(file, line, message)
        }
    };
    if let Some(error) = syntax_error {
        return Err(problem(error.line, error.message));
    }
    let documents = values(text).map_err(|error| {
        let line = error
            .location()
            .map_or(0, |location| line_number(&location));
        problem(line, describe(&error))
    })?;

    let mut manifests = Vec::new();
    let mut outlines = outlines.into_iter();
    for document in documents {
        if !document.value.is_object() {
            return Err(not_an_object(file, line_number(&document.referenced)));
        }
        flatten(
            file,
            document.value,
            outlines.next().unwrap_or_default(),
            &mut manifests,
        )?;
    }
    Ok(manifests)
}

/// JSON is YAML, but for a few characters that only YAML needs escaped.
fn json_as_yaml(text: &str) -> Cow<'_, str> {
    let needs_escape = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if !text.contains(needs_escape) || serde_json::from_str::<IgnoredAny>(text).is_err() {
        return text.into();
    }
    let escape = |c| {
        if needs_escape(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

/// The documents that are not empty. As with kubectl, `yes` is true and `0644` is octal.
fn values(text: &str) -> Result<Vec<Spanned<Value>>, Error> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        legacy_octal_numbers: true,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_documents: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

fn line_number(location: &serde_saphyr::Location) -> usize {
    usize::try_from(location.line()).unwrap_or(0)
}

/// Our own words, because the library's quote values.
fn describe(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::DuplicateMappingKey { .. } => {
            "duplicate key; remove one, or put `---` between two objects".into()
        }
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => format!(
            "with its aliases expanded, a file may hold {MAX_VALUES} keys and values, {} MiB of \
             text and {MAX_DEPTH} levels; split it, or use fewer aliases",
            MAX_TEXT_BYTES >> 20
        ),
        Error::UnsupportedTag { .. } => "a value that starts with `!` needs quotes".into(),
        Error::MergeValueNotMapOrSeqOfMaps { .. } => "`<<` takes a mapping".into(),
        _ => "JSON has no such key or value; if it is text, put it in quotes".into(),
    }
}

/// Adds an object, or the items of a list of objects.
fn flatten(
    file: &Path,
    mut object: Value,
    outline: Outline,
    manifests: &mut Vec<Manifest>,
) -> Result<(), Problem> {
    if !object.is_object() {
        return Err(not_an_object(file, outline.line));
    }
    let kind = object["kind"].as_str().unwrap_or_default();
    if kind != "List" && !(kind.ends_with("List") && object["items"].is_array()) {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|key, _| !SERVER_METADATA.contains(&key.as_str()));
        }
        manifests.push(Manifest {
            object,
            file: file.to_owned(),
            outline,
        });
        return Ok(());
    }

    let line = outline.line_of("items");
    let items = match object.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(Value::Null) => Vec::new(),
        _ => {
            let problem = Problem::at_line(file, line, "a List needs a list of objects here");
            return Err(Problem {
                field: "items".into(),
                ..problem
            });
        }
    };
    let listed = outline
        .children
        .into_iter()
        .find(|child| child.name == "items");
    let mut outlines = listed.unwrap_or_default().children.into_iter();
    for item in items {
        let outline = outlines.next().unwrap_or(Outline {
            line,
            ..Outline::default()
        });
        flatten(file, item, outline, manifests)?;
    }
    Ok(())
}

fn not_an_object(file: &Path, line: usize) -> Problem {
    let message = "expected an object with apiVersion, kind and metadata; \
                   for several, put `---` between them or use `kind: List`";
    Problem::at_line(file, line, message)
}
