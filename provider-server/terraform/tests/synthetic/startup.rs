//! Plugins that start badly or make noise.

use std::{error::Error, fs, iter::successors};

use futures::future::join_all;
use serde_json::json;
use windlass_sdk::untyped::Provider;
use windlass_terraform::Bridge;

use crate::{
    plugin::{Method, Plugin, process::Order},
    rig::{Rig, done, in_region, schemas, thing, until},
};

crate::trials![
    a_plugin_that_exits_with_no_handshake_is_reported,
    a_plugin_that_prints_rubbish_is_reported_and_ended,
    a_plugin_that_refuses_its_schema_is_reported_and_ended,
    a_start_that_fails_later_fails_only_its_call,
    a_flood_of_output_blocks_nothing,
];

/// The error with its causes, once the process has gone.
async fn refusal(plugin: &Plugin) -> String {
    let error = Bridge::start(plugin.options()).await.err().unwrap();
    until(|| plugin.running().is_empty()).await;
    let causes = successors(Some(&error as &dyn Error), |&error| error.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    causes.join(": ")
}

async fn a_plugin_that_exits_with_no_handshake_is_reported() {
    let plugin = Plugin::new(schemas());
    for code in [0, 1] {
        plugin.on_start(vec![Order::Exit(code)]);
        let message = refusal(&plugin).await;
        assert!(
            message.contains("terraform-provider-synthetic"),
            "{message}"
        );
    }
}

async fn a_plugin_that_prints_rubbish_is_reported_and_ended() {
    let lines = [
        "",
        "Usage: \u{1b}[31mfrobnicate",
        &"x".repeat(4 << 20),
        "1|4|unix|FOLDER/nobody|grpc|",
        "1|6|unix|FOLDER/nobody|netrpc|",
        "1|6|unix|FOLDER/nobody|grpc|",
    ];
    let refusals = lines.map(async |line| {
        let plugin = Plugin::new(schemas());
        let line = line.replace("FOLDER", plugin.folder().to_str().unwrap());
        plugin.on_start(vec![Order::Stdout(line)]);
        refusal(&plugin).await
    });
    for message in join_all(refusals).await {
        assert!(message.len() < 2000, "{} bytes", message.len());
        assert!(
            message.contains("terraform-provider-synthetic"),
            "{message}"
        );
        assert!(!message.contains('\u{1b}'), "{message:?}");
    }
}

async fn a_plugin_that_refuses_its_schema_is_reported_and_ended() {
    let plugin = Plugin::new(schemas());
    plugin.on(Method::Schema, |_, reply| {
        reply.fail("a type is declared twice");
    });
    let message = refusal(&plugin).await;
    assert!(message.contains("a type is declared twice"), "{message}");
}

async fn a_start_that_fails_later_fails_only_its_call() {
    let rig = Rig::new().await;
    let north = rig.existing(json!({})).await;
    rig.plugin.on_start(vec![Order::Exit(1)]);
    let south = in_region(&thing(json!({})), "south");
    let error = rig.bridge.create(south.clone()).await.unwrap_err();
    assert!(error.had_no_effect());
    rig.observe(&north).await;

    rig.plugin.on_start(vec![Order::Serve(6)]);
    rig.create_in_the_end(&south).await;
}

async fn a_flood_of_output_blocks_nothing() {
    // Each is many times what a pipe holds.
    let lines = "{\"@level\":\"trace\",\"@message\":\"noise\"}\n".repeat(10_000);
    let one_line = "x".repeat(1 << 20);
    for keeps_log in [false, true] {
        let plugin = Plugin::new(schemas());
        plugin.on_start(vec![
            Order::Stderr(lines.clone()),
            Order::Serve(6),
            Order::Stdout(lines.clone()),
        ]);
        let flood = format!("{one_line}\n{lines}the last line");
        plugin.on(Method::Plan, move |_, reply| {
            reply.log = Some(flood.clone());
        });
        let log = plugin.folder().join("log");
        let mut options = plugin.options();
        options.plugin_log = keeps_log.then(|| log.clone());
        let bridge = Bridge::start(options).await.unwrap();

        let made = done(bridge.create(thing(json!({}))).await);
        assert_eq!(made.external_name, "thing-1");
        if keeps_log {
            until(|| fs::read_to_string(&log).unwrap().contains("the last line")).await;
        }
    }
}
