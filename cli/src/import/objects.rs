//! The objects that adopt one resource.

use std::{collections::HashSet, io::Read};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use serde_json::{Map, Value, json};
use windlass_terraform::{Bridge, import::Resource};

/// Short enough to be a label's value too.
const MAX_NAME_LEN: usize = 56;

pub struct Objects {
    pub address: String,
    pub group: String,
    pub kind: String,
    /// The name of the config that it needs, if any.
    pub config: Option<String>,
    pub object: Value,
    pub secrets: Vec<Value>,
    pub warnings: Vec<String>,
}

impl Objects {
    pub async fn adopting(
        bridge: &Bridge,
        resource: &Resource,
        namespace: &str,
        names: &mut Names,
    ) -> Result<Self> {
        let type_name = resource.type_name();
        let kind = bridge
            .kind_of(type_name)
            .context("the plugin has no such type; use the version that wrote the state")?;
        let name = names.take(type_name, &resource.labels.join("-"));
        let adoption = bridge.adopt(resource).await?;

        let mut secret_name = |purpose: &str| {
            let stem = label(&format!("{name}-{type_name}"), MAX_NAME_LEN - purpose.len());
            names.take("", &format!("{stem}{purpose}"))
        };
        let secret = |name: &str, data: Value| {
            let metadata = json!({"name": name, "namespace": namespace});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
        };

        let mut packed = Vec::new();
        GzEncoder::new(&adoption.state.data[..], Compression::default())
            .read_to_end(&mut packed)?;
        let version = STANDARD.encode(adoption.state.version.to_string());
        let state_name = secret_name("-import");
        let mut secrets = vec![secret(
            &state_name,
            json!({"state": STANDARD.encode(packed), "version": version}),
        )];

        let mut spec = json!({
            "externalName": adoption.external_name,
            "adoptionPolicy": "Adopt",
            "adoptStateFrom": {"name": state_name},
            // The inputs are worked out, not read from a configuration, so no change goes unseen.
            "approval": "Always",
            "forProvider": adoption.inputs,
        });
        if !adoption.initial_inputs.is_empty() {
            spec["initProvider"] = adoption.initial_inputs.into();
        }
        if !adoption.secret_inputs.is_empty() {
            let (name, mut keys) = (secret_name("-inputs"), Names::default());
            let (mut data, mut entries) = (Map::new(), Vec::new());
            for (path, value) in &adoption.secret_inputs {
                let key = keys.take("", path);
                entries.push(json!({"to": path, "secretKeyRef": {"name": name, "key": key}}));
                data.insert(key, STANDARD.encode(value.expose()).into());
            }
            spec["valuesFrom"] = entries.into();
            secrets.push(secret(&name, data.into()));
        }
        if adoption.has_secret_outputs {
            spec["writeConnectionSecretToRef"] = json!({"name": secret_name("")});
        }
        let config = resource
            .alias
            .as_ref()
            .map(|alias| label(alias, MAX_NAME_LEN));
        if let Some(config) = &config {
            spec["providerConfigRef"] = json!({"name": config});
        }

        Ok(Self {
            object: json!({
                "apiVersion": format!("{}/v1", bridge.group()),
                "kind": kind,
                "metadata": {"name": name, "namespace": namespace},
                "spec": spec,
            }),
            address: resource.address.clone(),
            group: bridge.group(),
            kind: kind.into(),
            warnings: adoption.warnings,
            config,
            secrets,
        })
    }
}

/// Hands out names that are valid and distinct.
#[derive(Default)]
pub struct Names(HashSet<(String, String)>);

impl Names {
    fn take(&mut self, among: &str, wanted: &str) -> String {
        let stem = label(wanted, MAX_NAME_LEN);
        let (mut name, mut count) = (stem.clone(), 1);
        while !self.0.insert((among.into(), name.clone())) {
            count += 1;
            name = format!("{stem}-{count}");
        }
        name
    }
}

fn label(text: &str, max_len: usize) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let mut label = words.join("-").to_ascii_lowercase();
    label.truncate(max_len);
    match label.trim_end_matches('-') {
        "" => "unnamed".into(),
        label => label.into(),
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_valid = (1..=63).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text;
    is_valid
        .then(|| text.into())
        .ok_or("expected up to 63 lower-case letters, digits and dashes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_address_gets_a_valid_name_of_its_own() {
        let mut names = Names::default();
        let long = "x".repeat(300);
        let wanted = ["db.-Admin-\"a/b\"", "db_admin_a_b", "秘密", &long, &long];
        let taken = wanted.map(|wanted| names.take("kind", wanted));
        assert_eq!(taken[..3], ["db-admin-a-b", "db-admin-a-b-2", "unnamed"]);
        assert_ne!(taken[3], taken[4]);
        assert!(taken.iter().all(|name| namespace(name).is_ok()));
        assert_eq!(names.take("other", "db_admin_a_b"), "db-admin-a-b");
    }
}
