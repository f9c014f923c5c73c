//! Real `tofu` agrees with our hashes, and takes the stand-in for what it stands in for.

use std::{fs, path::Path, process::Output};

use serde_json::json;
use windlass_devkit::Tool;
use windlass_terraform::registry::{self, Checksum};

use crate::{
    server::AUTHORITY,
    stage::{PROGRAM, SCRIPT, Stage, VERSION, installs, platform, usual_zip, zh, zip},
};

/// Runs tofu in `dir`, on a module that needs the plugin at `source`.
async fn tofu(dir: &Path, source: &str, installation: &str, args: &[&str]) -> Output {
    let needed = json!({"source": source, "version": VERSION});
    let module = json!({"terraform": {"required_providers": {"demo": needed}}});
    fs::write(dir.join("main.tf.json"), module.to_string()).unwrap();
    fs::write(dir.join("ca.pem"), AUTHORITY.certificate_pem()).unwrap();
    let settings = format!("provider_installation {{\n{installation}\n}}\n");
    fs::write(dir.join("tofurc"), settings).unwrap();
    let mut tofu = tokio::process::Command::from(Tool::Tofu.command().await.unwrap());
    tofu.args(args)
        .current_dir(dir)
        .env_clear()
        .env("HOME", dir)
        .env("SSL_CERT_FILE", dir.join("ca.pem"))
        .env("TF_CLI_CONFIG_FILE", dir.join("tofurc"));
    tofu.output().await.unwrap()
}

fn locked_h1(dir: &Path, output: &Output) -> Checksum {
    assert!(output.status.success(), "{output:?}");
    let lock = fs::read_to_string(dir.join(".terraform.lock.hcl")).unwrap();
    let h1 = lock.split('"').find(|text| text.starts_with("h1:"));
    h1.unwrap().parse().unwrap()
}

fn archives() -> [Vec<u8>; 2] {
    let with_directory = zip(&[("docs/", b""), ("docs/a", b"a"), (PROGRAM, SCRIPT)]);
    [usual_zip(), with_directory]
}

#[tokio::test]
async fn the_h1_that_tofu_locks_pins_the_plugin() {
    for archive in archives() {
        let (stage, dir) = (Stage::with(&archive), tempfile::tempdir().unwrap());
        let folder = dir.path().join("packed/example.test/acme/demo");
        fs::create_dir_all(&folder).unwrap();
        let name = format!("terraform-provider-demo_{VERSION}_{}.zip", platform());
        fs::write(folder.join(name), &archive).unwrap();
        let args = ["providers", "lock", "-fs-mirror=packed"];
        let output = tofu(dir.path(), "example.test/acme/demo", "", &args).await;

        let mut request = stage.by_mirror();
        request.checksums = vec![locked_h1(dir.path(), &output)];
        stage.announce(&[]);
        // The second is a hit.
        assert_eq!(installs(&request).await, installs(&request).await);
    }
}

#[tokio::test]
async fn tofu_installs_the_same_plugin_from_the_same_mirror() {
    for archive in archives() {
        let (stage, dir) = (Stage::with(&archive), tempfile::tempdir().unwrap());
        let mirror = format!(
            "network_mirror {{ url = {:?} }}",
            stage.server.url("/mirror/")
        );
        let output = tofu(dir.path(), "example.test/acme/demo", &mirror, &["init"]).await;
        let h1 = locked_h1(dir.path(), &output);
        let theirs = stage.server.paths();

        let mut request = stage.by_mirror();
        request.checksums = vec![zh(&archive)];
        stage.announce(&[&h1.to_string()]);
        installs(&request).await;
        assert!(stage.server.paths().iter().all(|our| theirs.contains(our)));
    }
}

#[tokio::test]
async fn tofu_asks_the_registry_what_we_ask_and_stops_only_at_the_signature() {
    let (stage, dir) = (Stage::new(), tempfile::tempdir().unwrap());
    let request = stage.by_registry();
    let source = request.source.to_string();
    let output = tofu(dir.path(), &source, "direct {}", &["init", "-no-color"]).await;
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(complaint.contains("sign"), "{output:?}");
    let theirs = stage.server.paths();

    registry::install(&request).await.unwrap();
    let all = stage.server.paths();
    assert!(all.iter().all(|our| theirs.contains(our)), "{all:?}");
}
