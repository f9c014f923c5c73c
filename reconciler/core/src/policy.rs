//! `managementPolicies`: what windlass may do to a resource.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Policies(pub Vec<String>);

/// The CRD's schema of `spec.managementPolicies`.
pub fn schema() -> Value {
    json!({"type": "array", "items": {"type": "string"}})
}
