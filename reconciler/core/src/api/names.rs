//! Names that become part of a URL. A CRD checks them too, but a `Preview` holds any document.

use serde::{Deserialize, Deserializer, de::Error};

pub fn is_segment(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed)
}

pub fn object<'de, D: Deserializer<'de>>(source: D) -> Result<String, D::Error> {
    Some(String::deserialize(source)?)
        .filter(|name| is_segment(name))
        .ok_or_else(|| D::Error::custom("expected a name of letters, digits, dashes and dots"))
}

pub fn api_version<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    let text = Option::<String>::deserialize(source)?;
    if text.iter().all(|text| text.splitn(2, '/').all(is_segment)) {
        return Ok(text);
    }
    Err(D::Error::custom("expected GROUP/VERSION, or v1"))
}
