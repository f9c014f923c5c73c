//! `exports`: values that an object writes to Secrets and ConfigMaps.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, Deserialize)]
pub struct Export {}

/// The CRD's schema of `spec.exports`.
pub fn schema() -> Value {
    json!({"type": "array", "items": {"type": "object"}})
}

/// The CRD's schema of `status.exports`.
pub fn status_schema() -> Value {
    json!({"type": "array", "items": {"type": "object"}})
}
