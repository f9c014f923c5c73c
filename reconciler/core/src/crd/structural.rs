//! A [`Shape`] as the structural schema that the API server demands.
//!
//! It is a loose copy: `required` would block `valuesFrom`, and `default` would turn a field that
//! was left out into a declared one. Resolved inputs are checked against the full schema.

use serde_json::{Map, Value, json};

use crate::schema::{Form, Shape};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Input,
    /// Has no constraints: one unexpected value would fail the whole status write.
    Output,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Detail {
    /// How many levels of fields have their descriptions.
    pub described: usize,
    /// How many levels of fields are spelled out.
    pub depth: usize,
}

pub(super) fn convert(root: &Shape, side: Side, detail: Detail) -> Value {
    let mut schema = node(root, side, detail, false);
    schema["type"] = "object".into();
    schema
}

fn node(shape: &Shape, side: Side, detail: Detail, is_described: bool) -> Value {
    let mut schema = if shape.sensitive && side == Side::Input {
        refused(&shape.form)
    } else {
        typed(shape, side, detail)
    };
    if is_described {
        let note = match side {
            Side::Input if shape.sensitive => "Sensitive: set it with valuesFrom.",
            Side::Input if shape.immutable => "Changing it replaces the resource.",
            _ => "",
        };
        let description = format!("{} {note}", shape.description);
        if !description.trim().is_empty() {
            schema["description"] = description.trim().into();
        }
    }
    schema
}

/// Left out of the schema, an inline secret would be pruned in silence.
fn refused(form: &Form) -> Value {
    let mut schema = match form {
        Form::Integer => json!({"type": "integer"}),
        Form::Number => json!({"type": "number"}),
        Form::Boolean => json!({"type": "boolean"}),
        Form::Map(_) | Form::Object { .. } => json!({"type": "object", PRESERVE: true}),
        // A rule needs a type. A value of another type is refused all the same.
        Form::String | Form::Any | Form::Array(_) => json!({"type": "string"}),
    };
    schema["x-kubernetes-validations"] = json!([{
        "rule": "false",
        "message": "this field is sensitive; put the value in a Secret and set it with valuesFrom",
    }]);
    schema
}

fn typed(shape: &Shape, side: Side, detail: Detail) -> Value {
    let below = Detail {
        described: detail.described.saturating_sub(1),
        depth: detail.depth.saturating_sub(1),
    };
    let inner = |shape| node(shape, side, below, detail.described > 0);
    let mut schema = match &shape.form {
        Form::Any => json!({PRESERVE: true}),
        Form::String => json!({"type": "string"}),
        Form::Integer => json!({"type": "integer"}),
        Form::Number => json!({"type": "number"}),
        Form::Boolean => json!({"type": "boolean"}),
        Form::Array(items) => holder("array", "items", inner(items)),
        Form::Map(values) if detail.depth > 0 && (values.form != Form::Any || values.sensitive) => {
            holder("object", "additionalProperties", inner(values))
        }
        Form::Object { fields, open } if detail.depth > 0 => {
            let shown = fields
                .iter()
                .filter(|(_, field)| side == Side::Input || !field.sensitive);
            let properties: Map<String, Value> = shown
                .map(|(name, field)| (name.clone(), inner(field)))
                .collect();
            let mut schema = holder("object", "properties", properties.into());
            if *open {
                schema[PRESERVE] = true.into();
            }
            schema
        }
        Form::Map(_) | Form::Object { .. } => json!({"type": "object", PRESERVE: true}),
    };
    if side == Side::Input {
        for (keyword, value) in &shape.constraints {
            schema[keyword] = value.clone();
        }
    }
    schema
}

/// `json!` would copy `inner`, and so the deepest fields once for each level.
fn holder(kind: &str, keyword: &str, inner: Value) -> Value {
    Value::from_iter([("type", kind.into()), (keyword, inner)])
}
