//! Fixtures for this crate's tests.

use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{
    api::Key,
    json,
    record::Applied,
    schema::{Kind, Schema, SecretOutput, Shape},
};

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        (0..3).prop_map(Value::from),
        "[ab]".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a.0]", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

pub fn key() -> Key {
    Key::new("g.io", "Thing", "ns", "a")
}

pub fn applied(inputs: &Value) -> Applied {
    let fields = inputs.as_object().unwrap().iter();
    Applied {
        fields: fields
            .map(|(name, value)| (name.clone(), json::digest(value)))
            .collect(),
        ..Applied::default()
    }
}

/// `note`, `image` and `password` are never observed.
pub fn kind() -> Kind {
    let outputs = json!({"type": "object", "description": "A thing.", "properties": {
        "size": {"type": "integer", "minimum": 0, "description": "How big."},
        "zone": {"type": "string", "x-windlass-immutable": true},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "tags": {"type": "array", "items": {"type": "string"}, "x-windlass-set": true},
        "disk": {"type": "object", "properties": {"gb": {"type": "integer"}, "iops": {"type": "integer"}}},
        "doc": {},
    }});
    let mut inputs = outputs.clone();
    inputs["properties"]["note"] = json!({"type": "string"});
    inputs["properties"]["image"] = json!({"type": "string", "x-windlass-immutable": true});
    inputs["properties"]["password"] =
        json!({"type": "string", "maxLength": 20, "x-windlass-sensitive": true});
    Kind {
        name: "Thing".into(),
        plural: "things".into(),
        digest: "1".into(),
        inputs: Schema::parse(&inputs.to_string()).unwrap(),
        outputs: Shape::parse(&outputs.to_string()).unwrap(),
        secret_outputs: vec![SecretOutput {
            key: "token".into(),
            description: "Opens it.".into(),
            plain: false,
        }],
        columns: Vec::new(),
        keeps_state: false,
        create_repeatable: false,
        read_only: false,
        settle_window: Duration::ZERO,
    }
}
