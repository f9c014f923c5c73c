//! Marks for the fields of a schema.
//!
//! ```
//! use windlass_sdk::{Secret, marks};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(rename_all = "camelCase", deny_unknown_fields)]
//! struct Inputs {
//!     /// Doc comments reach `kubectl explain`.
//!     #[schemars(transform = marks::immutable)]
//!     encoding: Option<String>,
//!     #[schemars(transform = marks::set)]
//!     member_of: Option<Vec<String>>,
//!     password: Option<Secret>,
//! }
//! ```

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

/// The value may come only from a Secret, is never shown and is never compared.
pub fn sensitive(schema: &mut Schema) {
    schema.insert("x-windlass-sensitive".into(), true.into());
}

/// A change needs a delete and a create.
pub fn immutable(schema: &mut Schema) {
    schema.insert("x-windlass-immutable".into(), true.into());
}

/// The order of this array has no meaning.
pub fn set(schema: &mut Schema) {
    schema.insert("x-windlass-set".into(), true.into());
}

/// A string that is marked sensitive and never shows in `Debug`.
///
/// It serializes as its value, so that state can hold it. Keep it out of outputs.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(SecretString);

impl Secret {
    /// The value.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(value.into())
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        Self(value.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

impl JsonSchema for Secret {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut schema = json_schema!({"type": "string"});
        sensitive(&mut schema);
        schema
    }
}
