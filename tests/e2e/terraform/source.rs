//! `windlass serve terraform`, from its flags to a running plugin.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use windlass_devkit::{Port, Process, Signal, Tool, terraform_plugin};
use windlass_terraform::registry::Platform;

use crate::support::{MARKER, World, ensure, eventually, tests, windlass};

tests![
    a_plugin_comes_from_a_mirror_and_then_from_the_cache,
    a_signal_ends_a_download_or_a_start,
    flags_that_do_not_fit_are_refused,
];

const SOURCE: &str = "--source=example.test/hashicorp/random";
const VERSION: &str = "--version=3.9.0";

/// Lays out the real plugin as a static mirror in `dir`, and returns its `zh:` hash.
async fn publish(world: &World, dir: &Path) -> String {
    let folder = dir.join("example.test/hashicorp/random");
    fs::create_dir_all(&folder).unwrap();
    let archive = folder.join("random.zip");
    let mut zip = tokio::process::Command::from(Tool::Python.command().await.unwrap());
    zip.args(["-m", "zipfile", "--create"])
        .arg(&archive)
        .arg(terraform_plugin("random").await.unwrap());
    assert!(zip.status().await.unwrap().success());

    let digest = format!("sha256sum < '{}'", archive.display());
    let hash = format!("zh:{:.64}", world.shell(&digest).await);
    let listed = json!({"url": "random.zip", "hashes": [hash]});
    let release = json!({"archives": {Platform::current().to_string(): listed}});
    fs::write(folder.join("3.9.0.json"), release.to_string()).unwrap();
    hash
}

async fn web_server(world: &World, dir: &Path, port: &Port) -> Process {
    let mut command = Tool::Python.command().await.unwrap();
    command
        .args(["-m", "http.server", "--bind=127.0.0.1"])
        .arg(port.number().to_string())
        .current_dir(dir);
    let server = world.spawn("mirror", command);
    let connect = async || Ok(TcpStream::connect(port.address()).await?);
    server.wait_until(connect).await.unwrap();
    server
}

/// A bridge that is not expected to get as far as listening.
fn bridge(world: &World, dir: &Path, args: &[&str]) -> Process {
    let mut command = windlass();
    command
        .args(["serve", "terraform", "--cache-dir=cache"])
        .arg(format!("--listen=unix://{}/unused.sock", dir.display()))
        .args(args)
        .env_remove("WINDLASS_TERRAFORM_REGISTRY")
        .env_remove("WINDLASS_TERRAFORM_MIRROR")
        .current_dir(dir);
    world.spawn("terraform", command)
}

async fn refusal(world: &World, dir: &Path, args: &[&str]) -> String {
    let bridge = bridge(world, dir, args);
    assert!(!bridge.wait().await.unwrap().success());
    bridge.log_tail()
}

async fn a_plugin_comes_from_a_mirror_and_then_from_the_cache(world: &World) {
    let (dir, port) = (world.scratch(), Port::reserve().unwrap());
    let pin = format!("--checksum={}", publish(world, &dir).await);
    let server = web_server(world, &dir, &port).await;
    let mirror = format!("--mirror=http://{}", port.address());

    let wrong = format!("--checksum=zh:{}", "0".repeat(64));
    let said = refusal(world, &dir, &[SOURCE, VERSION, &mirror, &wrong]).await;
    assert!(said.contains("matches no --checksum"), "{said}");

    let (name, socket) = (world.unique("mirrored"), dir.join("bridge.sock"));
    let cache = format!("--cache-dir={}/cache", dir.display());
    let args = [SOURCE, VERSION, &mirror, &wrong, &pin, &cache];
    let args = [&["terraform", "--name", &name], &args[..]].concat();
    let first = world.serve(&args, &socket).await;
    assert!(first.stop().await.unwrap().success());
    server.kill();
    let _second = world.serve(&args, &socket).await;

    let group = format!("{name}.tf.windlass.io");
    let endpoint = format!("unix://{}", socket.display());
    let spec = json!({"group": group, "endpoint": endpoint, "kinds": ["String"]});
    world.provider(&name, spec).await.ready().await;
    let namespace = world.namespace().await;
    let spec = json!({"forProvider": {"length": 9}});
    let version = format!("{group}/v1");
    let string = namespace.apply(&version, "String", "one", spec).await;
    let result = &string.ready().await["status"]["atProvider"]["result"];
    assert_eq!(result.as_str().unwrap().len(), 9);
    string.destroy().await;
}

async fn a_signal_ends_a_download_or_a_start(world: &World) {
    let dir = world.scratch();
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mirror = format!("--mirror=http://{}", silent.local_addr().unwrap());
    let downloading = bridge(world, &dir, &[SOURCE, VERSION, &mirror]);
    let _connection = silent.accept().await.unwrap();
    downloading.signal(Signal::SIGTERM);
    // One that waited would end by a timeout, and fail.
    assert!(downloading.wait().await.unwrap().success());

    let plugin = dir.join("terraform-provider-mute");
    let script = "#!/bin/sh\necho $$ > \"$0.new\"; mv \"$0.new\" \"$0.pid\"; exec sleep 600\n";
    fs::write(&plugin, script).unwrap();
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755)).unwrap();
    let starting = bridge(world, &dir, &["--plugin", plugin.to_str().unwrap()]);
    let read = async || Ok(fs::read_to_string(plugin.with_extension("pid"))?);
    let pid = starting.wait_until(read).await.unwrap();
    let ended = starting.drain(std::time::Duration::from_mins(5)).await;
    assert!(ended.unwrap().success());
    let command = format!("/proc/{}/cmdline", pid.trim());
    let is_gone = || fs::read(&command).unwrap_or_default().is_empty();
    eventually(async || ensure(is_gone(), "the plugin still runs")).await;
}

async fn flags_that_do_not_fit_are_refused(world: &World) {
    let (dir, port) = (world.scratch(), Port::reserve().unwrap());
    let mirror = format!("--mirror=http://{}", port.address());
    let login = format!("--mirror=http://me:{MARKER}@{}", port.address());
    let pin = format!("--checksum=zh:{}", "0".repeat(64));
    let cases: [(&[&str], _); 9] = [
        (&[], "--plugin <PATH>|--source <SOURCE>"),
        (&[SOURCE, &mirror], "--version <VERSION>"),
        (&[SOURCE, &mirror, "--version=~>3"], "an exact version"),
        (&["--source=a/b", VERSION], "there is no default"),
        (&[SOURCE, VERSION, &login], "TF_TOKEN_"),
        (&[SOURCE, VERSION, &mirror], "cannot get http://127.0.0.1"),
        (&["--plugin=x", &pin], "cannot be used with"),
        (&["--plugin=x", "--max-processes=0"], "--max-processes"),
        (&["--plugin=missing"], "cannot use the plugin missing"),
    ];
    for (args, text) in cases {
        let said = refusal(world, &dir, args).await;
        assert!(said.contains(text) && !said.contains(MARKER), "{said}");
    }
}
