//! `windlass dev` with plugins. Each run starts a control plane of its own, so there are few.

use std::{fs, path::Path, process::Command};

use kube::Client;
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde_json::{Value, json};
use windlass_devkit::{
    Authority, ControlPlane, ControlPlaneOptions, Process, Signal, terraform_plugin,
};

use crate::{
    python::checkout,
    support::{Object, World, tests, windlass},
};

tests![
    the_example_certifies_its_key_and_a_later_run_keeps_its_kinds,
    stopping_lets_an_apply_end_and_stores_its_result,
    a_wrong_kind_or_plugin_is_refused_with_its_remedy,
];

/// `windlass dev` in `dir`, with its state there too.
fn dev(dir: &Path) -> Command {
    let mut dev = windlass();
    dev.args(["dev", "--dir=state", "--timeout=5m"])
        .env_remove("WINDLASS_TERRAFORM_REGISTRY")
        .env_remove("WINDLASS_TERRAFORM_MIRROR")
        .current_dir(dir);
    dev
}

fn write_manifest(dir: &Path, plugin: &str, kind: &str, fields: &Value) {
    let manifest = json!({
        "apiVersion": format!("{plugin}.tf.windlass.io/v1"),
        "kind": kind,
        "metadata": {"name": "one"},
        "spec": {"forProvider": fields},
    });
    fs::write(dir.join("one.json"), format!("{manifest:#}")).unwrap();
}

/// What it has printed, once that holds `text`.
async fn printed(dev: &Process, text: &str) -> String {
    let read = async || {
        let all = fs::read_to_string(dev.log_path())?;
        anyhow::ensure!(all.contains(text));
        Ok(all)
    };
    dev.wait_until(read).await.unwrap()
}

async fn client_of(dir: &Path) -> Client {
    let file = kube::config::Kubeconfig::read_from(dir.join("state/kubeconfig")).unwrap();
    let options = kube::config::KubeConfigOptions::default();
    let mut config = kube::Config::from_custom_kubeconfig(file, &options)
        .await
        .unwrap();
    config.proxy_url = None;
    config.try_into().unwrap()
}

fn object(client: &Client, api_version: &str, kind: &str, name: &str) -> Object {
    Object::named(client, api_version, kind, Some("default"), name)
}

fn certifies(certificate: &str, key: &str) -> bool {
    let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key).unwrap();
    let pair = CertifiedKey::new(vec![certificate], key);
    pair.keys_match().is_ok()
}

async fn the_example_certifies_its_key_and_a_later_run_keeps_its_kinds(world: &World) {
    let dir = world.scratch();
    let mut command = dev(&dir);
    command.arg("--once").arg(checkout("examples/terraform"));
    let first = world.spawn("dev", command);
    assert!(
        first.wait().await.unwrap().success(),
        "{}",
        first.log_tail()
    );
    let written = fs::read_to_string(dir.join("state/files/app/password")).unwrap();
    assert_eq!(written.len(), 24);

    write_manifest(&dir, "random", "Pet", &json!({}));
    let mut command = dev(&dir);
    command.arg("one.json");
    let second = world.spawn("dev", command);
    let text = printed(&second, "Ctrl-C stops").await;
    assert!(text.contains("Everything is Ready."), "{text}");
    let client = client_of(&dir).await;

    let secret = async |name| object(&client, "v1", "Secret", name).values().await;
    assert_eq!(secret("app-password").await["result"], written);
    let certificate = object(&client, "tls.tf.windlass.io/v1", "SelfSignedCert", "app");
    let certificate = certificate.get().await;
    let certificate = certificate["status"]["atProvider"]["certPem"].as_str();
    let key = &secret("app-key").await["privateKeyPem"];
    assert!(certifies(certificate.unwrap(), key));
    let stranger = Authority::new("other").unwrap().server().unwrap();
    assert!(!certifies(certificate.unwrap(), &stranger.key_pem));

    let group = "random.tf.windlass.io";
    let provider = Object::named(&client, "windlass.io/v1", "Provider", None, group);
    let served = |provider: Value| -> Vec<String> {
        let mut kinds: Vec<String> =
            serde_json::from_value(provider["status"]["kinds"].clone()).unwrap();
        kinds.retain(|kind| !kind.ends_with("ProviderConfig"));
        kinds.sort();
        kinds
    };
    assert_eq!(served(provider.ready().await), ["Password", "Pet"]);
    let hint = text.lines().find(|line| line.contains(" patch provider "));
    world.shell(hint.unwrap()).await;
    assert_eq!(served(provider.ready().await), ["Bytes", "Password", "Pet"]);
}

async fn stopping_lets_an_apply_end_and_stores_its_result(world: &World) {
    let dir = world.scratch();
    write_manifest(&dir, "time", "Sleep", &json!({"createDuration": "10s"}));
    let mut command = dev(&dir);
    command.args(["one.json", "--plugin"]);
    command.arg(terraform_plugin("time").await.unwrap());
    let dev = world.spawn("dev", command);
    printed(&dev, "Sleep default/one").await;
    let sleep = |client: &Client| object(client, "time.tf.windlass.io/v1", "Sleep", "one");
    let has_begun = |object: &Value| object["status"].to_string().contains("AsyncOperation");
    sleep(&client_of(&dir).await)
        .until("being created", has_begun)
        .await;

    dev.signal(Signal::SIGINT);
    assert!(dev.wait().await.unwrap().success(), "{}", dev.log_tail());

    // With no reconciler, so this is what was stored.
    let state = dir.join("state/control-plane");
    let plane = ControlPlane::start(&state, ControlPlaneOptions::default());
    let plane = plane.await.unwrap();
    let stored = sleep(&plane.client().await.unwrap());
    stored.condition("LastAsyncOperation=True/Success").await;
}

async fn a_wrong_kind_or_plugin_is_refused_with_its_remedy(world: &World) {
    let dir = world.scratch();
    let complaint = async |plugin: &str, kind: &str, args: &[&str]| {
        write_manifest(&dir, plugin, kind, &json!({}));
        let mut command = dev(&dir);
        command.args(["--once", "one.json"]).args(args);
        let dev = world.spawn("dev", command);
        assert_eq!(dev.wait().await.unwrap().code(), Some(1));
        dev.log_tail().split_once("error: ").unwrap().1.to_owned()
    };

    let said = complaint("postgresql", "Shcema", &[]).await;
    assert!(said.starts_with("one.json:") && said.len() < 200, "{said}");
    assert!(said.contains(" are Schema, "), "{said}");

    let said = complaint("a.b", "Thing", &[]).await;
    assert!(said.contains("apiVersion: no plugin was found"), "{said}");

    let said = complaint("random", "Pet", &["--plugin=acme/random@1.0.0"]).await;
    assert!(said.contains("pass --registry HOST"), "{said}");

    let spec = json!({"group": "random.tf.windlass.io", "kinds": ["Password"]});
    let own = json!({"apiVersion": "windlass.io/v1", "kind": "Provider", "metadata": {"name": "own"}, "spec": spec});
    fs::write(dir.join("own.json"), own.to_string()).unwrap();
    let said = complaint("random", "Pet", &["own.json"]).await;
    assert!(said.contains("spec.kinds of the Provider own"), "{said}");
}
