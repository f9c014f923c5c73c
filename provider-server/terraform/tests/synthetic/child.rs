//! A bridge in a process of its own, which can be killed and whose whole log can be read.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, ExitCode},
};

use serde_json::json;
use tracing::Level;
use windlass_devkit::Process;
use windlass_proto::v1;
use windlass_sdk::Server;
use windlass_terraform::{Bridge, wire::diagnostic::Severity};

use crate::{
    plugin::{self, Call, Method, Plugin, Reply},
    rig::{MARKER, kill_9, schemas, until},
    served::{Client, Stands, address, resource},
};

/// The variable that makes this binary a bridge, for the plugin in the folder that it names.
pub const FOLDER: &str = "SYNTHETIC_BRIDGE_FOLDER";

crate::trials![
    plugins_die_with_a_bridge_that_is_killed,
    no_secret_shows_in_the_trace_log,
];

#[tokio::main(worker_threads = 2)]
pub async fn run(folder: PathBuf) -> ExitCode {
    tracing_subscriber::fmt()
        .with_max_level(Level::TRACE)
        .init();
    let bridge = Bridge::start(plugin::options(folder)).await.unwrap();
    Server::untyped(bridge).serve_from_env().await.unwrap();
    ExitCode::SUCCESS
}

async fn start(plugin: &Plugin) -> (Process, Client) {
    let folder = plugin.folder();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .env(FOLDER, folder)
        .env("WINDLASS_LISTEN", address(folder))
        // A killed bridge cannot remove its own files.
        .env("TMPDIR", folder);
    let bridge = Process::spawn("the bridge", command, folder.join("bridge.log")).unwrap();
    let client = Client::new(folder);
    let describe = || async { Ok(client.0.clone().describe(v1::DescribeRequest {}).await?) };
    bridge.wait_until(describe).await.unwrap();
    (bridge, client)
}

async fn plugins_die_with_a_bridge_that_is_killed() {
    let plugin = Plugin::new(schemas());
    let (bridge, client) = start(&plugin).await;
    let idle = v1::Resource {
        config_json: json!({"region": "south"}).to_string(),
        ..resource("Thing", "idle", &json!({}))
    };
    client.create_and_collect(idle).await;
    let mut applies = plugin.hold(Method::Apply);
    let busy = resource("Thing", "busy", &json!({}));
    client.create(busy).await.unwrap();
    let _held = applies.next().await;
    assert!(plugin.running().len() >= 2);

    // The bridge alone: the devkit would kill its whole group.
    kill_9(bridge.pid().unwrap());
    until(|| plugin.running().is_empty()).await;
}

async fn no_secret_shows_in_the_trace_log() {
    let behaviours: [fn(&Call, &mut Reply); 5] = [
        |call, reply| {
            let message = format!("{call:?}");
            let line = json!({"@level": "error", "@message": message});
            reply.log = Some(format!("{line}\n[ERROR] {message}"));
        },
        |call, reply| {
            reply.fail(&format!("{call:?}"));
            reply.diagnostics[0].set_severity(Severity::Warning);
        },
        |call, reply| reply.fail(&format!("{call:?}")),
        |call, reply| reply.status = Some(format!("{call:?}")),
        |call, reply| {
            reply.log = Some(format!("panic: {call:?}\n\ngoroutine 1 [running]:"));
            reply.crash = true;
        },
    ];
    let plugin = Plugin::new(schemas());
    let (bridge, client) = start(&plugin).await;
    let inputs = json!({"password": format!("{MARKER}-1"), "tokenWo": format!("{MARKER}-2")});
    for method in [Method::Configure, Method::Plan, Method::Apply] {
        for (number, behaviour) in behaviours.into_iter().enumerate() {
            plugin.behave();
            plugin.on(method, behaviour);
            let name = format!("{method:?}-{number}");
            let thing = v1::Resource {
                config_json: json!({"region": name, "accessKey": MARKER}).to_string(),
                ..resource("Thing", &name, &inputs)
            };
            let ended = client.create_and_collect(thing).await;
            assert_eq!(matches!(ended, Stands::Done(_)), number < 2, "{ended:?}");
            assert!(!format!("{ended:?}").contains(MARKER), "{ended:?}");
        }
    }

    assert!(bridge.stop().await.unwrap().success());
    let log = fs::read_to_string(bridge.log_path()).unwrap();
    assert!(log.contains("TRACE") && log.contains("windlass_terraform"));
    assert_eq!(log.lines().find(|line| line.contains(MARKER)), None);
}
