//! What a plugin manages, and the ways to reach it behind the plugin's back.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde::Deserialize;
use serde_json::json;
use windlass_devkit::{ControlPlane, ControlPlaneOptions, Moto, Postgres};

use crate::{case::Variables, mock::Mock};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TargetKind {
    None,
    /// No server, but keys and certificates as variables.
    Keys,
    Folder,
    Mock,
    Postgres,
    Kubernetes,
    Moto,
}

/// Something done straight to the target.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Outside {
    Write(String, String),
    Read(String),
    Remove(String),
    Sql(String),
    /// Says whether this role and password may log in.
    Login(String, String),
    Kubectl(Vec<String>),
    Http {
        method: String,
        path: String,
        #[serde(default)]
        body: String,
    },
    /// A call to a service of moto that takes JSON: the service, the operation and the body.
    AwsJson(String, String, String),
    /// A call to a service of moto that takes a form: the service and the form.
    AwsForm(String, String),
}

pub struct Target {
    server: Server,
    variables: Variables,
    dir: PathBuf,
}

enum Server {
    None,
    Mock(Mock),
    Postgres(Box<Postgres>),
    Kubernetes(Box<ControlPlane>),
    Moto(Box<Moto>),
}

impl Target {
    pub async fn start(kind: TargetKind, dir: &Path) -> Result<Self> {
        let (server, variables) = match kind {
            TargetKind::None => (Server::None, json!({})),
            TargetKind::Keys => (Server::None, keys()?),
            TargetKind::Folder => {
                fs::create_dir(dir)?;
                (Server::None, json!({"folder": dir}))
            }
            TargetKind::Mock => {
                let mock = Mock::start().await?;
                let variables = json!({"url": mock.url});
                (Server::Mock(mock), variables)
            }
            TargetKind::Postgres => {
                let postgres = Postgres::start(dir).await?;
                let variables = json!({
                    "port": postgres.port(),
                    "superuser_password": postgres.superuser().password,
                    "ca_path": postgres.ca_path(),
                });
                (Server::Postgres(postgres.into()), variables)
            }
            TargetKind::Kubernetes => {
                let plane = ControlPlane::start(dir, ControlPlaneOptions::default()).await?;
                let variables = json!({"kubeconfig": plane.kubeconfig(), "folder": dir});
                (Server::Kubernetes(plane.into()), variables)
            }
            TargetKind::Moto => {
                let moto = Moto::start(dir).await?;
                let variables = json!({"moto_provider_block": moto.provider_block()});
                (Server::Moto(moto.into()), variables)
            }
        };
        Ok(Self {
            server,
            variables: Variables(serde_json::from_value(variables)?),
            dir: dir.to_owned(),
        })
    }

    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// Empties the variables that would lead a plugin to the user's own servers.
    pub fn plugin_environment(&self) -> Vec<(OsString, OsString)> {
        let mut variables = BTreeMap::new();
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let prefixes = ["HELM_", "KUBE", "PG", "REST_API_"];
            if prefixes.iter().any(|p| upper.starts_with(p)) || upper.ends_with("_PROXY") {
                variables.insert(name, OsString::new());
            }
        }
        if let Server::Moto(moto) = &self.server {
            let own = moto.plugin_env().into_iter();
            // The aws plugin spends much of its time collecting garbage around its schemas.
            variables.insert("GOGC".into(), "400".into());
            variables.extend(own.map(|(name, value)| (name.into(), value.into())));
        }
        variables.into_iter().collect()
    }

    /// Returns what the target answered.
    pub async fn run(&self, outside: &Outside, variables: &Variables) -> Result<String> {
        let expand = |text: &String| variables.text(text);
        match (outside, &self.server) {
            (Outside::Write(file, text), _) => {
                let path = self.dir.join(file);
                fs::create_dir_all(path.parent().unwrap())?;
                fs::write(path, text)?;
            }
            (Outside::Remove(file), _) => fs::remove_file(self.dir.join(file))?,
            (Outside::Read(file), _) => {
                return match fs::read_to_string(self.dir.join(file)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok("(absent)".into()),
                    read => Ok(read?),
                };
            }
            (Outside::Sql(sql), Server::Postgres(postgres)) => return postgres.sql(sql).await,
            (Outside::Login(role, password), Server::Postgres(postgres)) => {
                let login = windlass_devkit::Login::new(role, password);
                let answer = postgres.psql(&login, "postgres", "SELECT 1").await;
                return Ok(answer.is_ok().to_string());
            }
            (Outside::Kubectl(arguments), Server::Kubernetes(plane)) => {
                let mut command = tokio::process::Command::from(plane.kubectl().await?);
                let output = command.args(arguments).output().await?;
                let errors = String::from_utf8_lossy(&output.stderr);
                ensure!(output.status.success(), "{errors}");
                return Ok(String::from_utf8(output.stdout)?);
            }
            (Outside::Http { method, path, body }, _) => {
                return send(self.request(method, &expand(path))?.body(expand(body))).await;
            }
            (Outside::AwsJson(service, operation, body), _) => {
                let request = self.aws(service, "application/x-amz-json-1.1")?;
                return send(request.header("x-amz-target", operation).body(expand(body))).await;
            }
            (Outside::AwsForm(service, form), _) => {
                let request = self.aws(service, "application/x-www-form-urlencoded")?;
                return send(request.body(expand(form))).await;
            }
            _ => bail!("this step needs another target"),
        }
        Ok(String::new())
    }

    fn request(&self, method: &str, path: &str) -> Result<reqwest::RequestBuilder> {
        let url = match &self.server {
            Server::Mock(mock) => mock.url.clone(),
            Server::Moto(moto) => moto.url(),
            _ => bail!("this target does not speak HTTP"),
        };
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Ok(client.build()?.request(method.parse()?, url + path))
    }

    /// moto checks no signature, but finds the service in it.
    fn aws(&self, service: &str, content_type: &str) -> Result<reqwest::RequestBuilder> {
        let scope = format!("fake/20200101/{}/{service}/aws4_request", Moto::REGION);
        let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, Signature=0");
        let request = self.request("POST", "/")?;
        Ok((request.header("authorization", signature)).header("content-type", content_type))
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        let had_data = matches!(self.server, Server::Postgres(_));
        self.server = Server::None;
        if had_data {
            let _ = Postgres::remove_data(&self.dir);
        }
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<String> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "{status}: {body}");
    Ok(body)
}

fn keys() -> Result<serde_json::Value> {
    let (key, authority_key) = (KeyPair::generate()?, KeyPair::generate()?);
    let request = CertificateParams::new(["example.test".to_owned()])?.serialize_request(&key)?;
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Ok(json!({
        "key": key.serialize_pem(),
        "request": request.pem()?,
        "authority_key": authority_key.serialize_pem(),
        "authority": authority.self_signed(&authority_key)?.pem(),
    }))
}
