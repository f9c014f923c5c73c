//! Works out which server or account a config leads to, which no plugin says.
//!
//! Records keep a digest of the scope, so any change to what goes into it stops existing objects
//! with `TargetChanged`.

use std::{collections::BTreeMap, env, ffi::OsString};

use serde_json::Value as Json;
use sha2::{Digest, Sha256};

/// The settings that name a target, in any plugin's config.
const SETTINGS: [&str; 24] = [
    "/accountId",
    "/address",
    "/assumeRole/0/roleArn",
    "/baseUrl",
    "/configContext",
    "/configPath",
    "/configPaths",
    "/endpoint",
    "/host",
    "/hostname",
    "/kubernetes/configContext",
    "/kubernetes/configPath",
    "/kubernetes/configPaths",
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

/// The plugin, the setting, and a variable that it falls back on. The first one that is set counts.
const VARIABLES: [(&str, &str, &str); 17] = [
    ("aws", "/region", "AWS_REGION"),
    ("aws", "/region", "AWS_DEFAULT_REGION"),
    ("azurerm", "/subscriptionId", "ARM_SUBSCRIPTION_ID"),
    ("google", "/project", "GOOGLE_PROJECT"),
    ("google", "/project", "GOOGLE_CLOUD_PROJECT"),
    ("helm", "/kubernetes/configContext", "KUBE_CTX"),
    ("helm", "/kubernetes/configPath", "KUBE_CONFIG_PATH"),
    ("helm", "/kubernetes/host", "KUBE_HOST"),
    ("kubernetes", "/configContext", "KUBE_CTX"),
    ("kubernetes", "/configPath", "KUBE_CONFIG_PATH"),
    ("kubernetes", "/host", "KUBE_HOST"),
    ("mysql", "/endpoint", "MYSQL_ENDPOINT"),
    ("postgresql", "/host", "PGHOST"),
    ("postgresql", "/port", "PGPORT"),
    ("restapi", "/uri", "REST_API_URI"),
    ("vault", "/address", "VAULT_ADDR"),
    ("vault", "/namespace", "VAULT_NAMESPACE"),
];

/// A data source that tells which account the credentials belong to.
pub(crate) struct AccountSource {
    pub type_name: &'static str,
    pub attribute: &'static str,
    /// A setting that says that there is no account to ask for.
    pub unless: &'static str,
}

/// Its ids are often bare names, so other keys would find another account's namesake.
pub(crate) const AWS_ACCOUNT: AccountSource = AccountSource {
    type_name: "aws_caller_identity",
    attribute: "account_id",
    unless: "skip_requesting_account_id",
};

/// The settings that one plugin takes from its environment.
pub(crate) struct Scopes(BTreeMap<&'static str, String>);

impl Scopes {
    pub(crate) fn new(plugin: &str, overrides: &[(OsString, OsString)]) -> Self {
        let read = |name: &str| {
            let own = overrides.iter().rfind(|(known, _)| known == name);
            let value = own
                .map(|(_, value)| value.clone())
                .or_else(|| env::var_os(name))?;
            Some(value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
        };
        let own = VARIABLES.iter().rev().filter(|(name, ..)| *name == plugin);
        Self(
            own.filter_map(|(_, setting, variable)| Some((*setting, read(variable)?)))
                .collect(),
        )
    }

    /// A digest, as a URL may carry a password. It is never empty, so a setting that is added later
    /// counts as a change.
    pub(crate) fn of(&self, config: &Json, account: Option<&String>) -> String {
        let mut settings = self.0.clone();
        for setting in SETTINGS {
            if let Some(value) = config.pointer(setting).filter(|value| !value.is_null()) {
                settings.insert(
                    setting,
                    value.as_str().map_or_else(|| value.to_string(), Into::into),
                );
            }
        }
        if let Some(account) = account {
            // With the account known, these only say how to sign in.
            settings.retain(|name, _| !matches!(*name, "/profile" | "/assumeRole/0/roleArn"));
            settings.insert("account", account.clone());
        }
        let text = serde_json::to_string(&settings).expect("its keys are strings");
        hex::encode(Sha256::digest(text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_follows_the_target_and_not_the_credentials() {
        let at = |host, password| {
            Scopes::new("x", &[]).of(&json!({"host": host, "password": password}), None)
        };
        assert_eq!(at("a", "one"), at("a", "two"));
        assert_ne!(at("a", "one"), at("b", "one"));
        assert_eq!(
            at("a", "one"),
            "85a02e30b5596213c2c5be3150e8a781e5f2083f27caa5bc2e90e368540ada93"
        );
    }

    #[test]
    fn a_variable_counts_as_the_setting_that_it_stands_for() {
        let with = |host: &str, config| {
            let env = [("PGHOST", host), ("PGPORT", "5432")]
                .map(|(name, value)| (name.into(), value.into()));
            Scopes::new("postgresql", &env).of(&config, None)
        };
        assert_ne!(with("a", json!({})), with("b", json!({})));
        assert_eq!(
            with("a", json!({})),
            with("b", json!({"host": "a", "port": 5432}))
        );
    }

    #[test]
    fn a_known_account_takes_the_place_of_how_it_is_reached() {
        let of = |profile, account: &str| {
            Scopes::new("x", &[]).of(&json!({"profile": profile}), Some(&account.into()))
        };
        assert_eq!(of("a", "1"), of("b", "1"));
        assert_ne!(of("a", "1"), of("a", "2"));
    }
}
