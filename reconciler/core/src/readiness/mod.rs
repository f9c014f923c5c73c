//! `readinessChecks`: when an object counts as ready.

mod texts;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::lists::MAX_CHECKS,
    expression::{self, MAX_SOURCE_BYTES, Scope},
    json,
    path::Path,
    redact::Redactor,
    status::conditions::READY,
};

/// A longer value is left out of a message. Cut short, it could be half a secret.
const MAX_SHOWN_BYTES: usize = 80;

/// A field that its type needs may be missing here: that fails the check, and must not keep the
/// whole spec from being read.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    #[serde(rename = "type")]
    kind: Type,
    field_path: Option<String>,
    match_string: Option<String>,
    match_integer: Option<i64>,
    #[serde(default)]
    match_condition: Wanted,
    expression: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Type {
    None,
    NonEmpty,
    MatchString,
    MatchInteger,
    MatchTrue,
    MatchFalse,
    MatchCondition,
    #[serde(rename = "CEL")]
    Cel,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
struct Wanted {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl Default for Wanted {
    fn default() -> Self {
        Self {
            kind: READY.into(),
            status: "True".into(),
        }
    }
}

impl Check {
    /// `Ready=True`, for this generation.
    pub fn ready() -> Self {
        Self {
            kind: Type::MatchCondition,
            field_path: None,
            match_string: None,
            match_integer: None,
            match_condition: Wanted::default(),
            expression: None,
        }
    }

    fn run(&self, object: &Value) -> Result<(), String> {
        let expect = |wanted: Value| {
            let (path, found) = self.field(object)?;
            if json::same(found, &wanted) {
                return Ok(());
            }
            Err(format!("{path} is {}, not {}", show(found), show(&wanted)))
        };
        match self.kind {
            Type::None => Ok(()),
            Type::NonEmpty => match self.field(object)? {
                (path, found) if is_empty(found) => Err(format!("{path} is empty")),
                _ => Ok(()),
            },
            Type::MatchString => expect(self.match_string.clone().ok_or("set matchString")?.into()),
            Type::MatchInteger => expect(self.match_integer.ok_or("set matchInteger")?.into()),
            Type::MatchTrue => expect(true.into()),
            Type::MatchFalse => expect(false.into()),
            Type::MatchCondition => self.match_condition.run(object),
            Type::Cel => holds(self.expression.as_ref().ok_or("set expression")?, object),
        }
    }

    fn field<'a>(&self, object: &'a Value) -> Result<(Path, &'a Value), String> {
        let text = self.field_path.as_ref().ok_or("set fieldPath")?;
        let path: Path = text.parse().map_err(|why| format!("fieldPath: {why}"))?;
        match path.get(object).filter(|found| !found.is_null()) {
            Some(found) => Ok((path, found)),
            None => Err(format!("{path} is not set")),
        }
    }

    fn type_name(&self) -> String {
        match self.kind {
            Type::Cel => "CEL".into(),
            other => format!("{other:?}"),
        }
    }
}

impl Wanted {
    fn run(&self, object: &Value) -> Result<(), String> {
        let (kind, status) = (&self.kind, &object["status"]);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let found = conditions
            .find(|condition| condition["type"] == **kind)
            .ok_or_else(|| format!("there is no condition {kind}"))?;
        // Some controllers write the generation as a string.
        let generation = |holder: &Value| {
            let observed = &holder["observedGeneration"];
            observed
                .as_i64()
                .or_else(|| observed.as_str()?.parse().ok())
        };
        let observed = generation(found).or_else(|| generation(status));
        if let Some((observed, current)) = observed.zip(object["metadata"]["generation"].as_i64())
            && observed < current
        {
            return Err(format!(
                "the condition {kind} is about generation {observed}, not {current}"
            ));
        }
        if found["status"] == *self.status {
            return Ok(());
        }
        Err(format!(
            "the condition {kind} is {}, not {:?}",
            show(&found["status"]),
            self.status
        ))
    }
}

fn holds(source: &str, object: &Value) -> Result<(), String> {
    let mut scope = Scope::default();
    scope.bind("self", object.clone(), false);
    let result = expression::evaluate(source, &scope).map_err(|error| error.to_string())?;
    match result.value {
        Value::Bool(true) => Ok(()),
        Value::Bool(false) if source.len() <= MAX_SHOWN_BYTES => {
            Err(format!("`{}` is false", source.trim()))
        }
        Value::Bool(false) => Err("the expression is false".into()),
        other => Err(format!("the expression gives {}, not a bool", show(&other))),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a map".into(),
        Value::String(text) if text.len() > MAX_SHOWN_BYTES => {
            format!("a string of {} bytes", text.len())
        }
        short => short.to_string(),
    }
}

/// Names the first check that `object`, a whole Kubernetes object, fails, and says why.
pub fn first_failure(checks: &[Check], object: &Value) -> Option<String> {
    checks.iter().enumerate().find_map(|(position, check)| {
        let why = check.run(object).err()?;
        let message = format!("readinessChecks[{position}] ({}): {why}", check.type_name());
        Some(Redactor::default().message(&message))
    })
}

/// The `status` that an object's own checks and exports see, once its resource has been observed.
///
/// The conditions that windlass writes follow from the checks, so these are the resource's own.
/// Their generations are the target's, and say nothing about the object's.
pub fn own_status(at_provider: &Value, external_name: Option<&str>, ready: bool) -> Value {
    let reported = at_provider["conditions"].as_array().into_iter().flatten();
    let mut conditions: Vec<Value> = reported.cloned().collect();
    for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
        condition.remove("observedGeneration");
    }
    if conditions.iter().all(|found| found["type"] != READY) {
        conditions.push(json!({"type": READY, "status": if ready { "True" } else { "False" }}));
    }
    let mut status = json!({"atProvider": at_provider, "conditions": conditions});
    if let Some(name) = external_name {
        status["externalName"] = name.into();
    }
    status
}

/// The CRD's schema of a list of checks.
pub fn schema(description: &str) -> Value {
    let text = |description: &str, max: usize| json!({"type": "string", "maxLength": max, "description": description});
    let with_path = "NonEmpty, MatchString, MatchInteger, MatchTrue, MatchFalse";
    let rule = |field: &str, types: &str| {
        let list: Vec<&str> = types.split(", ").collect();
        json!({
            "rule": format!("has(self.{field}) == (self.type in {list:?})"),
            "message": format!("set {field} if, and only if, type is one of: {types}"),
        })
    };
    let mut kind = text("What to check.", 16);
    kind["enum"] = format!("None, {with_path}, MatchCondition, CEL")
        .split(", ")
        .collect();
    let check = json!({
        "type": "object",
        "description": "One check.",
        "required": ["type"],
        "properties": {
            "type": kind,
            "fieldPath": text("The field to look at, such as `status.atProvider.state`.", 1024),
            "matchString": text("The text that the field must be.", 4096),
            "matchInteger": {"type": "integer", "format": "int64", "description": "The number that the field must be."},
            "matchCondition": {"type": "object", "description": "The condition to look for.", "properties": {
                "type": text("Ready unless set.", 316),
                "status": text("\"True\" unless set.", 64),
            }},
            "expression": text("CEL over `self`, which must give true.", MAX_SOURCE_BYTES),
        },
        "x-kubernetes-validations": [
            rule("fieldPath", with_path),
            rule("matchString", "MatchString"),
            rule("matchInteger", "MatchInteger"),
            rule("expression", "CEL"),
            {
                "rule": "!has(self.matchCondition) || self.type == 'MatchCondition'",
                "message": "set matchCondition only if type is MatchCondition",
            },
        ],
    });
    json!({"type": "array", "description": description, "maxItems": MAX_CHECKS, "items": check})
}

#[cfg(test)]
mod tests;
