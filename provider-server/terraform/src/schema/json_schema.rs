//! A plugin's schemas as the JSON Schemas of the provider contract.

use std::time::Duration;

use serde_json::{Map, Value as Json, json};
use windlass_sdk::{SecretOutput, untyped::KindSchema};

use super::{Field, Kind, Mode, Schema, Shape};

/// Plugins wait for their own changes to show, but a later read may still reach a lagging replica.
const SETTLE_WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Input,
    Output,
}

pub(crate) fn kind_schema(kind: &Kind) -> KindSchema {
    let is_managed = kind.mode == Mode::Managed;
    let noun = if is_managed {
        "resource"
    } else {
        "data source"
    };
    let intro = format!("The Terraform {noun} {}.", kind.type_name);
    let mut secret_outputs = Vec::new();
    list_secrets(&kind.schema.root, "", &mut secret_outputs);
    KindSchema {
        inputs: input_schema(&kind.schema, &intro),
        outputs: node(&kind.schema.root, Side::Output),
        secret_outputs,
        columns: Vec::new(),
        keeps_state: is_managed,
        create_repeatable: is_managed && kind.repeatable,
        settle_window: if is_managed && !kind.repeatable {
            SETTLE_WINDOW
        } else {
            Duration::ZERO
        },
        read_only: !is_managed,
    }
}

pub(crate) fn input_schema(schema: &Schema, intro: &str) -> Json {
    let mut root = node(&schema.root, Side::Input);
    root["description"] = format!("{intro} {}", schema.description).trim().into();
    root
}

fn node(shape: &Shape, side: Side) -> Json {
    match shape {
        Shape::Bool => json!({"type": "boolean"}),
        Shape::Number if side == Side::Input => {
            json!({"type": ["number", "string"], "format": "decimal"})
        }
        Shape::Number => json!({"type": "number"}),
        Shape::String => json!({"type": "string"}),
        Shape::Dynamic => json!({}),
        Shape::Tuple(_) => json!({"type": "array"}),
        Shape::List(item) => typed("array", "items", node(item, side)),
        Shape::Set(item) => {
            let mut set = typed("array", "items", node(item, side));
            set["x-windlass-set"] = true.into();
            set
        }
        Shape::Map(item) => typed("object", "additionalProperties", node(item, side)),
        Shape::Object(fields) => object(fields, side),
    }
}

/// `json!` would copy `inner`, at each level of a deep schema.
fn typed(ty: &str, keyword: &str, inner: Json) -> Json {
    Json::from_iter([("type", ty.into()), (keyword, inner)])
}

fn object(fields: &[Field], side: Side) -> Json {
    let is_shown = |field: &&Field| match side {
        Side::Input => field.settable,
        Side::Output => !field.write_only,
    };
    let properties: Map<_, _> = (fields.iter().filter(is_shown))
        .map(|field| (field.key.clone(), property(field, side)))
        .collect();
    let mut schema = typed("object", "properties", properties.into());
    if side == Side::Input {
        schema["additionalProperties"] = false.into();
        if fields.iter().any(|field| field.required) {
            let required = fields.iter().filter(|field| field.required);
            schema["required"] = required.map(|field| field.key.as_str()).collect();
        }
    }
    schema
}

fn property(field: &Field, side: Side) -> Json {
    let mut schema = node(field.user_shape(), side);
    if field.is_secret() {
        schema["x-windlass-sensitive"] = true.into();
    }
    // A CRD has little room, so an input is not described again as an output.
    if side == Side::Input || !field.settable {
        let required = if field.required && side == Side::Input {
            "Required. "
        } else {
            ""
        };
        let description = format!("{required}{}", field.description);
        if !description.is_empty() {
            schema["description"] = description.trim().into();
        }
    }
    schema
}

/// Inside a list or a map, the first item or `KEY` stands for all.
fn list_secrets(shape: &Shape, prefix: &str, found: &mut Vec<SecretOutput>) {
    match shape {
        Shape::List(item) | Shape::Set(item) => list_secrets(item, &format!("{prefix}0."), found),
        Shape::Map(item) => list_secrets(item, &format!("{prefix}KEY."), found),
        shape => {
            for field in shape.fields().iter().filter(|field| !field.write_only) {
                let key = format!("{prefix}{}", field.key);
                if field.sensitive {
                    let summary = field.description.lines().next();
                    found.push(SecretOutput::secret(key, summary.unwrap_or("Sensitive.")));
                } else {
                    list_secrets(field.user_shape(), &(key + "."), found);
                }
            }
        }
    }
}
