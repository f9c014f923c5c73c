//! CEL expressions.

use std::collections::BTreeSet;

use serde_json::Value;

/// The values that an expression can name.
#[derive(Clone, Default)]
pub struct Scope {}

impl Scope {
    pub fn bind(&mut self, _name: &str, _value: Value, _secret: bool) {}
}

pub struct Evaluated {
    pub value: Value,
    /// It depends on a secret.
    pub secret: bool,
    /// The names in the scope that it mentions.
    pub reads: BTreeSet<String>,
}

/// It quotes no secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub fn evaluate(_source: &str, _scope: &Scope) -> Result<Evaluated, Error> {
    Err(Error("expressions are not available".into()))
}

/// Why `name` cannot be the `as` of a value.
pub fn check_name(_name: &str) -> Result<(), Error> {
    Ok(())
}
