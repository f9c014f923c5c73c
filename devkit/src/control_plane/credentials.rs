//! The control plane's certificates, tokens and kubeconfigs.

use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ControlPlane;
use crate::files::{read_json, write_private};
use crate::{Authority, Port, random_secret};

/// Kept between runs, so that a copy of a kubeconfig goes on working.
#[derive(Serialize, Deserialize)]
pub(super) struct Credentials {
    port: u16,
    authority_pem: String,
    admin_token: String,
    reconciler_token: String,
    manager_token: String,
}

impl Credentials {
    /// Writes the files that the servers and their clients read, and reserves the API's port.
    pub(super) fn prepare(dir: &Path) -> Result<Port> {
        let path = dir.join("credentials.json");
        let mut credentials = match read_json(&path)? {
            Some(saved) => saved,
            None => Self::generate(dir)?,
        };
        let port = Port::reserve_number(credentials.port).or_else(|_| Port::reserve())?;
        credentials.port = port.number();
        write_private(&path, serde_json::to_vec(&credentials)?)?;

        let users = [
            (
                "kubeconfig",
                ControlPlane::ADMIN_USER,
                &credentials.admin_token,
                "system:masters",
            ),
            (
                "windlass.kubeconfig",
                ControlPlane::RECONCILER_USER,
                &credentials.reconciler_token,
                "windlass",
            ),
            (
                "manager.kubeconfig",
                "system:kube-controller-manager",
                &credentials.manager_token,
                "system:masters",
            ),
        ];
        let tokens =
            users.map(|(_, user, token, group)| format!("{token},{user},{user},{group}\n"));
        write_private(&dir.join("tokens.csv"), tokens.concat())?;
        for (file, user, token, _) in users {
            write_private(&dir.join(file), credentials.kubeconfig(user, token))?;
        }
        Ok(port)
    }

    fn generate(dir: &Path) -> Result<Self> {
        // etcd holds every Secret, so other users of this machine must not be able to ask it.
        let authority = Authority::new("windlass control plane")?;
        write_private(&dir.join("ca.crt"), authority.certificate_pem())?;
        authority.server()?.write(dir, "server")?;
        authority
            .client("kube-apiserver")?
            .write(dir, "etcd-client")?;
        authority
            .client("service-accounts")?
            .write(dir, "service-accounts")?;
        Ok(Self {
            port: 0,
            authority_pem: authority.certificate_pem(),
            admin_token: random_secret(),
            reconciler_token: random_secret(),
            manager_token: random_secret(),
        })
    }

    fn kubeconfig(&self, user: &str, token: &str) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "windlass-dev", "cluster": {
                "server": format!("https://127.0.0.1:{}", self.port),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.authority_pem),
            }}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "windlass-dev", "context": {"cluster": "windlass-dev", "user": user}}],
            "current-context": "windlass-dev",
        });
        format!("{config:#}\n")
    }
}
