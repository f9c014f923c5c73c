//! Signals to the plugin, the bridge and the reconciler.

use std::path::Path;

use serde_json::json;
use windlass_devkit::Signal;

use super::bridge::{Bridge, Setup, Trail};
use crate::support::{Object, World, ensure, eventually, tests};

tests![
    a_long_sleep_is_drained_or_resumed;
    alone: generated_values_survive_kill_9_of_the_plugin_the_bridge_and_the_reconciler,
];

async fn generated_values_survive_kill_9_of_the_plugin_the_bridge_and_the_reconciler(
    world: &World,
) {
    for (plugin, kind, inputs, key) in [
        ("random", "Password", json!({"length": 32}), "result"),
        (
            "tls",
            "PrivateKey",
            json!({"algorithm": "ED25519"}),
            "privateKeyPem",
        ),
    ] {
        let (bridge, namespace) = (
            Bridge::start(world, plugin, &[kind]).await,
            world.namespace().await,
        );
        let mut trail = Trail::follow(world, &namespace);
        let spec = json!({"forProvider": inputs, "writeConnectionSecretToRef": {"name": "out"}});
        let object = bridge.apply(&namespace, kind, "x", spec).await;
        object.ready().await;
        let secret = namespace.secret("out");
        let first = secret.values().await;
        assert!(first[key].len() >= 32);

        // With the connection Secret gone, the value can only come back from state.
        let mut comes_back = async || {
            secret.delete().await;
            secret
                .until("written again", |found| found["data"].is_object())
                .await;
            assert_eq!(secret.values().await, first);
            trail.observe_again(&object).await;
            object.ready().await;
        };

        world
            .shell(&format!("kill -9 {}", bridge.plugin_pid()))
            .await;
        bridge.logs("a plugin process crashed").await;
        comes_back().await;

        let orphan = bridge.plugin_pid();
        bridge.process.kill();
        has_ended(orphan).await;
        bridge.process.start().unwrap();
        comes_back().await;

        world.reconciler.kill();
        world.reconciler.start().unwrap();
        comes_back().await;
        assert_eq!(trail.count("sending create"), 1);
    }
}

/// An orphan stays a zombie, with no command line, where nothing reaps it.
async fn has_ended(pid: u32) {
    let command = Path::new("/proc").join(pid.to_string()).join("cmdline");
    let is_gone = || std::fs::read(&command).unwrap_or_default().is_empty();
    eventually(async || ensure(is_gone(), "the plugin outlives its bridge")).await;
}

async fn start_sleeping(world: &World, drain_timeout: &str) -> (Bridge, Trail, Object) {
    let setup = Setup {
        kinds: &["Sleep"],
        flags: &["--drain-timeout", drain_timeout],
        ..Setup::default()
    };
    let (bridge, namespace) = (
        Bridge::start_with(world, "time", setup).await,
        world.namespace().await,
    );
    let trail = Trail::follow(world, &namespace);
    let spec = json!({"forProvider": {"createDuration": "60s"}});
    let sleep = bridge.apply(&namespace, "Sleep", "s", spec).await;
    sleep.condition("AsyncOperation=False/Ongoing").await;
    (bridge, trail, sleep)
}

async fn a_long_sleep_is_drained_or_resumed(world: &World) {
    let after = async |signal, drain_timeout, creates| {
        let (bridge, mut trail, sleep) = start_sleeping(world, drain_timeout).await;
        bridge.process.signal(signal);
        let status = bridge.process.wait().await.unwrap();
        assert_eq!(status.success(), signal == Signal::SIGTERM, "{status}");
        bridge.process.start().unwrap();

        let mut sent = || trail.count("sending create");
        eventually(async || ensure(sent() >= creates, "it is not sent again")).await;
        let ready = sleep.ready().await;
        assert!(ready["status"]["atProvider"]["id"].is_string());
        sent()
    };
    let (drained, stopped, killed) = tokio::join!(
        after(Signal::SIGTERM, "5m", 1),
        after(Signal::SIGTERM, "1s", 2),
        after(Signal::SIGKILL, "5m", 2),
    );
    assert_eq!(drained, 1);
    assert!(stopped > 1 && killed > 1);
}
