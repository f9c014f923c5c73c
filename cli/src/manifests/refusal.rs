//! Turns the API server's refusal of an object into problems with lines, and without values.

use kube::core::Status;
use serde::de::IgnoredAny;

use super::{Manifest, Problem};

impl Manifest {
    /// At least one problem.
    pub fn refused(&self, status: &Status) -> Vec<Problem> {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let mut problems: Vec<_> = causes
            // The note that some rules were skipped because of the other causes.
            .filter(|cause| {
                !cause
                    .message
                    .contains("some validation rules were not checked")
            })
            .map(|cause| self.invalid(&cause.field, &cause.message))
            .collect();
        if problems.is_empty() {
            problems.extend(
                status
                    .message
                    .lines()
                    .filter_map(|line| self.schema_mismatch(line)),
            );
        }
        if problems.is_empty() {
            let may_quote = self.is("", "Secret") && !matches!(status.code, 403 | 404 | 409);
            let message = if may_quote {
                "check its fields"
            } else {
                &status.message
            };
            let message = format!("the API server refused it ({}): {message}", status.code);
            problems.push(self.problem("", message));
        }
        problems.sort_by_key(|problem| problem.line);
        problems
    }

    /// A cause, such as `Invalid value: "x": must be shorter`.
    fn invalid(&self, field: &str, message: &str) -> Problem {
        let field = &*self.as_written(field);
        let (class, rest) = message.split_once(": ").unwrap_or((message, ""));
        let detail = match class {
            "Required value" | "Forbidden" | "Too long" => rest,
            // What follows quotes pieces of a value that should be JSON.
            _ if self.is("", "Secret") && rest.contains("redacted") => "",
            _ => after_value(rest),
        };
        // A failed format check ends with the value again.
        let detail = match detail.split_once("must be of type ") {
            Some((_, wanted)) => {
                format!("must be of type {}", wanted.split(':').next().unwrap_or(""))
            }
            None => detail
                .trim_start_matches(&format!("{field} in body "))
                .to_owned(),
        };
        self.problem(
            field,
            if detail.is_empty() {
                class.to_lowercase()
            } else {
                detail
            },
        )
    }

    /// The API server calls the whole object `<nil>`, and a Secret's `stringData` `data`.
    fn as_written(&self, field: &str) -> String {
        let key = field
            .strip_prefix("data[")
            .and_then(|rest| rest.strip_suffix(']'));
        match key {
            Some(key) if self.object["stringData"].get(key).is_some() => {
                format!("stringData[{key}]")
            }
            _ if field == "<nil>" => String::new(),
            _ => field.to_owned(),
        }
    }

    /// A line such as `failed to create typed patch object (...): .spec.a: expected map, got 1`.
    fn schema_mismatch(&self, line: &str) -> Option<Problem> {
        let line = line.trim_start();
        let line = line
            .strip_prefix('.')
            .or_else(|| Some(line.split_once("): .")?.1))?;
        let (field, message) = line.split_once(": ")?;
        let message = match message
            .split_once(", got ")
            .map_or(message, |(wanted, _)| wanted)
        {
            "field not declared in schema" => {
                format!(
                    "{} has no such field; check its spelling and indentation",
                    self.kind()
                )
            }
            "expected string" => "expected text; put it in quotes".into(),
            "expected numeric (int or float)" => "expected a number, without quotes".into(),
            other => other.into(),
        };
        Some(self.problem(field, message))
    }
}

/// What follows the value that `text` starts with.
fn after_value(text: &str) -> &str {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => text[values.byte_offset()..].trim_start_matches([':', ' ']),
        // Go's escapes are not all JSON's, so the end of this value is unknown.
        _ if text.starts_with(['"', '{', '[']) => "",
        // The value was left out.
        _ => text,
    }
}
