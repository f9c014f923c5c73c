//! The example provider in Python, behind the same reconciler.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use windlass_devkit::{Process, Tool};

use crate::support::{Object, World, ensure, eventually, tests};

tests![a_file_follows_its_object_and_a_bad_name_is_explained];

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .unwrap()
        .join(path)
}

/// The provider for the directory `files`, once it listens.
pub async fn serve(world: &World, files: &Path, socket: &Path) -> Process {
    let mut python = Tool::Python.command().await.unwrap();
    python
        .arg("-B")
        .arg(checkout("examples/python-provider/provider.py"))
        .arg(files)
        .env("WINDLASS_LISTEN", format!("unix://{}", socket.display()));
    let process = world.spawn("python", python);
    let connect = async || Ok(tokio::net::UnixStream::connect(socket).await?);
    process.wait_until(connect).await.unwrap();
    process
}

async fn a_file_follows_its_object_and_a_bad_name_is_explained(world: &World) {
    let dir = world.scratch();
    let (files, socket) = (dir.join("files"), dir.join("provider.sock"));
    let _process = serve(world, &files, &socket).await;
    let spec =
        json!({"group": "files.example.com", "endpoint": format!("unix://{}", socket.display())});
    let provider = world.provider("files", spec).await;
    provider.ready().await;
    let namespace = world.namespace().await;

    let sample = fs::read_to_string(checkout("examples/python-provider/file.yaml")).unwrap();
    let mut manifest: Value = serde_saphyr::from_str(&sample).unwrap();
    manifest["metadata"]["namespace"] = json!(namespace.name);
    let file = Object::apply(&world.client, &manifest).await;
    assert_eq!(
        file.ready().await["status"]["atProvider"],
        manifest["spec"]["forProvider"]
    );
    let path = files.join("greeting.txt");
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        "Hello from Kubernetes.\n"
    );

    file.set(json!({"content": "héllo", "mode": "0600"})).await;
    file.ready().await;
    assert_eq!(fs::read_to_string(&path).unwrap(), "héllo");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fs::write(&path, "by hand").unwrap();
    file.nudge().await;
    let message = namespace.event(&file, "Drifted").await;
    assert!(message.contains("content"), "{message}");
    eventually(async || {
        ensure(
            fs::read_to_string(&path).unwrap() == "héllo",
            "not put back",
        )
    })
    .await;

    // The API server checks a name that is written inline, so this one comes from a ConfigMap.
    namespace
        .put_config_map("names", &[("bad", "../outside")])
        .await;
    let spec =
        json!({"valuesFrom": [{"to": "name", "configMapKeyRef": {"name": "names", "key": "bad"}}]});
    let bad = namespace
        .apply("files.example.com/v1", "File", "bad", spec)
        .await;
    let message = bad.condition("Stalled=True/InvalidSpec").await;
    assert!(
        message.contains("name") && message.contains("match"),
        "{message}"
    );
    assert!(!dir.join("outside").exists());

    for object in [bad, file, provider] {
        object.delete().await;
        object.gone().await;
    }
    assert_eq!(fs::read_dir(&files).unwrap().count(), 0);
}
