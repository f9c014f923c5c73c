//! What a plugin's schema does not say, and has to be told by name.

use serde_json::Value as Json;
use sha2::{Digest, Sha256};

/// Plugins whose resources exist only in their state.
const NO_OUTSIDE_EFFECT: [&str; 4] = ["null", "random", "time", "tls"];

/// The settings that say which server or account a config leads to. They make up the scope, whose
/// digest is stored, so a change to this list would stop objects with `TargetChanged`.
const TARGET_SETTINGS: [&str; 21] = [
    "/accountId",
    "/address",
    "/assumeRole/0/roleArn",
    "/baseUrl",
    "/configContext",
    "/configPath",
    "/endpoint",
    "/host",
    "/hostname",
    "/kubernetes/configContext",
    "/kubernetes/host",
    "/namespace",
    "/port",
    "/profile",
    "/project",
    "/region",
    "/server",
    "/subscriptionId",
    "/tenantId",
    "/uri",
    "/url",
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

fn plugin_of(type_name: &str) -> &str {
    type_name.split('_').next().unwrap_or_default()
}

pub(crate) fn has_no_outside_effect(type_name: &str) -> bool {
    NO_OUTSIDE_EFFECT.contains(&plugin_of(type_name))
}

/// Elsewhere the `id` is a constant, a time or a digest of the contents, which two resources share.
pub(crate) fn id_names_the_resource(type_name: &str) -> bool {
    !has_no_outside_effect(type_name) && plugin_of(type_name) != "local"
}

/// The attribute that tells apart two resources with one `id` under one config.
pub(crate) fn id_qualifier(type_name: &str) -> Option<&'static str> {
    match plugin_of(type_name) {
        "aws" => Some("region"),
        "helm" | "vault" => Some("namespace"),
        _ => None,
    }
}

/// It claims to be optional, but the plugin works it out from other inputs.
pub(crate) fn is_derived(type_name: &str, field: &str) -> bool {
    plugin_of(type_name) == "aws" && field == "tags_all"
}

/// Terraform never stores a provider block, so many plugins mark none of its secrets.
pub(crate) fn is_credential(setting: &str) -> bool {
    CREDENTIAL_NAMES.iter().any(|name| {
        let start = setting.strip_suffix(name);
        start.is_some_and(|start| start.is_empty() || start.ends_with('_'))
    })
}

/// Never empty, so that a setting that is added later counts as a change.
pub(crate) fn scope(config: &Json) -> String {
    let set = TARGET_SETTINGS.iter().filter_map(|pointer| {
        let value = config.pointer(pointer).filter(|value| !value.is_null())?;
        Some(format!("{pointer}={value}"))
    });
    let text = set.collect::<Vec<_>>().join(" ");
    // A URL may carry a password.
    hex::encode(Sha256::digest(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_scope_follows_the_target_and_not_the_credentials() {
        let at = |host, password| scope(&json!({"host": host, "password": password}));
        assert_eq!(at("a", "one"), at("a", "two"));
        assert_ne!(at("a", "one"), at("b", "one"));
        assert_eq!(
            at("a", "one"),
            "74d360a3da8d2011f12dcbe829db4a66a964007c34d88d2fac77760f882bc311"
        );
    }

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
