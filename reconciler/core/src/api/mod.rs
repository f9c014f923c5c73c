//! The names and fields that users type.

mod key;
pub(crate) mod lists;
pub(crate) mod names;

use std::{collections::BTreeMap, time::Duration};

pub use key::{Key, KeyParts};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    exports::Export,
    policy::Policies,
    problem::Problem,
    readiness::Check,
    references::{Dependency, ResourceRef},
};

pub const GROUP: &str = "windlass.io";
pub const PROVIDER_KIND: &str = "Provider";

/// On a managed object with a record, and on its state Secret.
pub const FINALIZER: &str = "windlass.io/finalizer";
/// On a config in use, and on the Secrets and ConfigMaps that it reads.
pub const HOLD_FINALIZER: &str = "windlass.io/in-use";
/// Marks the CRDs and Secrets that windlass made.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "windlass");

pub mod annotation {
    pub const PREFIX: &str = "windlass.io/";
    pub const RECORD: &str = "windlass.io/record";
    pub const PAUSED: &str = "windlass.io/paused";
    pub const POLL_INTERVAL: &str = "windlass.io/poll-interval";
    pub const APPROVED_PLAN: &str = "windlass.io/approved-plan";
    /// On a connection Secret: the object that it belongs to. Unlike a UID, it survives a restore.
    pub const OWNER: &str = "windlass.io/owner";
    /// On a state Secret: the object that it belongs to.
    pub const STATE_OF: &str = "windlass.io/state-of";
    /// On a CRD, so that its metadata is enough to watch its objects.
    pub const KIND: &str = "windlass.io/kind";
    pub const VERSION: &str = "windlass.io/version";
    pub const DIGEST: &str = "windlass.io/digest";
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ManagedSpec {
    pub for_provider: Map<String, Value>,
    pub init_provider: Map<String, Value>,
    #[serde(deserialize_with = "lists::at_most::<_, _, { lists::MAX_VALUES_FROM }>")]
    pub values_from: Vec<ValueFrom>,
    #[serde(deserialize_with = "lists::at_most::<_, _, { lists::MAX_DEPENDENCIES }>")]
    pub depends_on: Vec<Dependency>,
    pub provider_config_ref: Option<ConfigRef>,
    pub management_policies: Policies,
    pub external_name: Option<String>,
    pub adoption_policy: AdoptionPolicy,
    pub adopt_state_from: Option<StateRef>,
    pub approval: Approval,
    #[serde(deserialize_with = "lists::at_most::<_, _, { lists::MAX_CHECKS }>")]
    pub readiness_checks: Vec<Check>,
    pub write_connection_secret_to_ref: Option<ConnectionSecretRef>,
    #[serde(deserialize_with = "lists::at_most::<_, _, { lists::MAX_EXPORTS }>")]
    pub exports: Vec<Export>,
    pub garbage_collection_deadline: Option<jiff::Timestamp>,
}

/// A Secret in the object's namespace.
#[derive(Clone, Debug, Deserialize)]
pub struct StateRef {
    #[serde(deserialize_with = "names::object")]
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigSpec {
    pub for_provider: Map<String, Value>,
    pub values_from: Vec<ValueFrom>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom {
    /// Empty if the value is only for expressions.
    #[serde(default)]
    pub to: String,
    #[serde(rename = "as")]
    pub name: Option<String>,
    pub secret_key_ref: Option<KeyRef>,
    pub config_map_key_ref: Option<KeyRef>,
    pub resource_ref: Option<ResourceRef>,
    pub expression: Option<String>,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct KeyRef {
    /// Read only for a cluster-scoped object, which has no namespace of its own.
    pub namespace: Option<String>,
    #[serde(deserialize_with = "names::object")]
    pub name: String,
    pub key: String,
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ConfigRef {
    #[serde(default)]
    pub kind: ConfigKind,
    #[serde(deserialize_with = "names::object")]
    pub name: String,
}

impl ConfigRef {
    /// The config that this names for the object `user`.
    pub fn key(&self, user: &Key) -> Key {
        let namespace = match self.kind {
            ConfigKind::ProviderConfig => &user.namespace,
            ConfigKind::ClusterProviderConfig => "",
        };
        Key::new(&user.group, self.kind.name(), namespace, &self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum ConfigKind {
    #[default]
    ProviderConfig,
    ClusterProviderConfig,
}

impl ConfigKind {
    /// In the order in which a `default` is looked for.
    pub const ALL: [Self; 2] = [Self::ProviderConfig, Self::ClusterProviderConfig];

    pub fn name(self) -> &'static str {
        match self {
            Self::ProviderConfig => "ProviderConfig",
            Self::ClusterProviderConfig => "ClusterProviderConfig",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::ProviderConfig => "providerconfigs",
            Self::ClusterProviderConfig => "clusterproviderconfigs",
        }
    }

    pub fn is_config(kind: &str) -> bool {
        Self::ALL.iter().any(|config| config.name() == kind)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum AdoptionPolicy {
    #[default]
    Fail,
    Adopt,
}

/// What waits for a person. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Approval {
    Never,
    #[default]
    Replace,
    Destroy,
    Always,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ConnectionSecretRef {
    #[serde(deserialize_with = "names::object")]
    pub name: String,
    #[serde(rename = "type")]
    pub secret_type: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderSpec {
    pub group: String,
    pub endpoint: String,
    pub tls: Option<ProviderTls>,
    pub kinds: Vec<String>,
    #[serde(default)]
    pub protected_kinds: Vec<String>,
    pub namespaced_configs: Option<NamespacedConfigs>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub observe_only: bool,
    pub async_conditions: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum NamespacedConfigs {
    Allow,
    Deny,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderTls {
    pub secret_ref: SecretRef,
    pub server_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct SecretRef {
    pub namespace: Option<String>,
    pub name: String,
}

/// Limits for each config of a provider.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    pub concurrency: usize,
    pub requests_per_second: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrency: 32,
            requests_per_second: None,
        }
    }
}

pub fn parse_spec<T: DeserializeOwned>(json: &str) -> Result<T, Problem> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|error| Problem::invalid(format!("spec.{}: {}", error.path(), error.inner())))
}

/// The annotations that steer one managed object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    pub paused: bool,
    pub poll_interval: Option<Duration>,
    pub approved_plan: Option<String>,
}

impl Controls {
    /// A value that cannot be read is an error: to misread `paused` would be to act against a
    /// person's wish.
    pub fn parse(annotations: &BTreeMap<String, String>) -> Result<Self, Problem> {
        let get = |name: &str| annotations.get(name).map(|value| value.trim());
        let invalid =
            |name, form| Problem::invalid(format!("the annotation {name} must be {form}"));

        let paused = get(annotation::PAUSED)
            .map(|text| text.to_lowercase().parse())
            .transpose()
            .map_err(|_| invalid(annotation::PAUSED, "\"true\" or \"false\""))?;
        let poll_interval = get(annotation::POLL_INTERVAL)
            .map(|text| {
                parse_interval(text).map_err(|form| invalid(annotation::POLL_INTERVAL, form))
            })
            .transpose()?;
        Ok(Self {
            paused: paused.unwrap_or(false),
            poll_interval,
            approved_plan: get(annotation::APPROVED_PLAN).map(str::to_owned),
        })
    }
}

/// Reads a poll interval. The error says what one looks like.
pub fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    text.parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|interval| Duration::try_from(interval).ok())
        .filter(|interval| (Duration::from_secs(1)..=Duration::from_hours(720)).contains(interval))
        .ok_or("a duration from 1s to 720h, such as 30s or 1h30m")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn controls(name: &str, value: &str) -> Result<Controls, Problem> {
        Controls::parse(&[(name.to_owned(), value.to_owned())].into())
    }

    #[test]
    fn annotations_are_read_or_refused_by_name() {
        assert!(controls(annotation::PAUSED, "True").unwrap().paused);
        assert_eq!(
            controls(annotation::POLL_INTERVAL, "1h30m")
                .unwrap()
                .poll_interval,
            Some(Duration::from_mins(90))
        );
        for (name, value) in [
            (annotation::PAUSED, "yes"),
            (annotation::POLL_INTERVAL, "30"),
            (annotation::POLL_INTERVAL, "10ms"),
            (annotation::POLL_INTERVAL, "-5m"),
        ] {
            assert!(
                controls(name, value).unwrap_err().message.contains(name),
                "{value}"
            );
        }
    }
}
