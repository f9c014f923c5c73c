//! What a plugin's schema does not say, and has to be told by name.

use crate::value::Value;

/// Plugins whose resources exist only in their state.
const NO_OUTSIDE_EFFECT: [&str; 4] = ["null", "random", "time", "tls"];

/// Attributes that hold secrets, though their plugins do not say so.
pub(crate) const UNMARKED_SECRETS: [&str; 2] = [
    "vault_generic_endpoint.write_data",
    "vault_generic_endpoint.write_data_json",
];

const CREDENTIAL_NAMES: [&str; 9] = [
    "api_key",
    "client_key",
    "credentials",
    "passphrase",
    "password",
    "private_key",
    "secret",
    "secret_key",
    "token",
];

pub(crate) fn plugin_of(type_name: &str) -> &str {
    type_name.split('_').next().unwrap_or_default()
}

pub(crate) fn has_no_outside_effect(type_name: &str) -> bool {
    NO_OUTSIDE_EFFECT.contains(&plugin_of(type_name))
}

/// Elsewhere the `id` is a constant, a time or a digest of the contents, which two resources share.
pub(crate) fn id_names_the_resource(type_name: &str) -> bool {
    !has_no_outside_effect(type_name) && plugin_of(type_name) != "local"
}

/// The attribute that puts a resource somewhere else than its config does.
pub(crate) fn place(type_name: &str) -> Option<&'static str> {
    match plugin_of(type_name) {
        "aws" => Some("region"),
        "helm" | "vault" => Some("namespace"),
        _ => None,
    }
}

/// The attributes that tell apart two resources with one `id` under one config.
pub(crate) fn id_qualifiers(type_name: &str) -> impl Iterator<Item = &'static str> {
    let own: &[&str] = match type_name {
        "aws_lambda_permission" => &["function_name", "qualifier"],
        "aws_apigatewayv2_stage" => &["api_id"],
        "restapi_object" => &["path"],
        _ => &[],
    };
    own.iter().copied().chain(place(type_name))
}

/// It claims to be optional, but the plugin has worked it out, and must do so again for a successor.
pub(crate) fn is_derived(type_name: &str, field: &str, state: &Value) -> bool {
    let periods = ["minutes", "hours", "days", "months", "years"];
    let has_period = || {
        periods
            .iter()
            .any(|unit| !state.get(&format!("rotation_{unit}")).is_null())
    };
    match (type_name, field) {
        ("time_rotating", "rfc3339" | "rotation_rfc3339") => has_period(),
        _ => plugin_of(type_name) == "aws" && field == "tags_all",
    }
}

/// The number that users raise to have a write-only value sent again.
pub(crate) fn is_write_only_version(field: &str) -> bool {
    field.ends_with("_wo_version") || field.ends_with("_wo_revision")
}

/// Terraform never stores a provider block, so many plugins mark none of its secrets.
pub(crate) fn is_credential(setting: &str) -> bool {
    CREDENTIAL_NAMES.iter().any(|name| {
        let start = setting.strip_suffix(name);
        start.is_some_and(|start| start.is_empty() || start.ends_with('_'))
    })
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn credentials_are_told_by_their_last_words() {
        for name in ["secret_key", "token", "client_certificate_password"] {
            assert!(is_credential(name), "{name}");
        }
        for name in ["token_name", "username", "client_secret_file_path"] {
            assert!(!is_credential(name), "{name}");
        }
    }
}
