//! The objects that adopt one resource of a state file.

use std::io::Read;

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use serde_json::{Map, Value, json};
use windlass_terraform::{Bridge, import::Resource};

use super::{
    names::{self, MAX_LEN, MAX_SECRET_LEN, Wish},
    output::Objects,
};

/// Those of an object and its Secrets.
pub struct Names {
    object: String,
    connection: String,
    state: String,
    inputs: String,
}

impl Names {
    pub fn of(resources: &[Resource], prefix: Option<&str>) -> Vec<Self> {
        let wish = |resource: &Resource| Wish {
            among: resource.type_name().into(),
            text: names::prefixed(prefix, &resource.labels.join("-")),
            identity: resource.address.clone(),
        };
        let objects = names::grant(&resources.iter().map(wish).collect::<Vec<_>>(), MAX_LEN);
        let secrets = resources.iter().zip(&objects).flat_map(|(resource, name)| {
            ["", "import", "inputs"].map(|purpose| Wish {
                among: String::new(),
                text: format!("{name} {} {purpose}", resource.type_name()),
                identity: format!("{} {purpose}", resource.address),
            })
        });
        let secrets = names::grant(&secrets.collect::<Vec<_>>(), MAX_SECRET_LEN);
        let all = objects
            .into_iter()
            .zip(secrets.as_chunks().0.iter().cloned());
        all.map(|(object, [connection, state, inputs])| Self {
            object,
            connection,
            state,
            inputs,
        })
        .collect()
    }
}

pub async fn adopting(
    bridge: &Bridge,
    resource: &Resource,
    namespace: &str,
    names: &Names,
    config: Option<&str>,
) -> Result<Objects> {
    let kind = bridge
        .kind_of(resource.type_name())
        .context("the plugin has no such type; use the version that wrote the state")?;
    let adoption = bridge.adopt(resource).await?;
    let secret = |name: &str, data: Value| {
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    };

    let mut packed = Vec::new();
    GzEncoder::new(&adoption.state.data[..], Compression::default()).read_to_end(&mut packed)?;
    let version = STANDARD.encode(adoption.state.version.to_string());
    let mut secrets = vec![secret(
        &names.state,
        json!({"state": STANDARD.encode(packed), "version": version}),
    )];

    let mut spec = json!({
        "externalName": adoption.external_name,
        "adoptionPolicy": "Adopt",
        "adoptStateFrom": {"name": names.state},
        // The inputs are worked out, not read from a configuration, so no change goes unseen.
        "approval": "Always",
        "forProvider": adoption.inputs,
    });
    if !adoption.initial_inputs.is_empty() {
        spec["initProvider"] = adoption.initial_inputs.into();
    }
    if !adoption.secret_inputs.is_empty() {
        let wishes = adoption.secret_inputs.iter().map(|(path, _)| Wish {
            among: String::new(),
            text: path.clone(),
            identity: path.clone(),
        });
        let keys = names::grant(&wishes.collect::<Vec<_>>(), MAX_LEN);
        let (mut data, mut entries) = (Map::new(), Vec::new());
        for ((path, value), key) in adoption.secret_inputs.iter().zip(keys) {
            entries.push(json!({"to": path, "secretKeyRef": {"name": names.inputs, "key": key}}));
            data.insert(key, STANDARD.encode(value.expose()).into());
        }
        spec["valuesFrom"] = entries.into();
        secrets.push(secret(&names.inputs, data.into()));
    }
    if adoption.has_secret_outputs {
        spec["writeConnectionSecretToRef"] = json!({"name": names.connection});
    }
    if let Some(config) = config {
        spec["providerConfigRef"] = json!({"name": config});
    }

    Ok(Objects {
        object: json!({
            "apiVersion": format!("{}/v1", bridge.group()),
            "kind": kind,
            "metadata": {"name": names.object, "namespace": namespace},
            "spec": spec,
        }),
        origin: resource.address.clone(),
        warnings: adoption.warnings,
        secrets,
    })
}
