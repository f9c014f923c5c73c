//! Finding a plugin, and saying why it cannot be found.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Map, Value, json};

use crate::{
    server::{Reply, Server},
    stage::{
        ARCHIVE, DISCOVERY, MIRROR_INDEX, MIRROR_RELEASE, PROGRAM, Stage, VERSIONS, download_path,
        installs, platform, usual_zip,
    },
};

#[tokio::test]
async fn a_registry_gives_a_program_that_can_be_run() {
    let stage = Stage::new();
    let program = installs(&stage.by_registry()).await;
    assert!(program.ends_with(PROGRAM) && program.starts_with(stage.cache()));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o111;
    assert_eq!(mode(program.clone()), 0o111);
    assert_eq!(mode(program.with_file_name("LICENSE.txt")), 0);
    assert_eq!(stage.server.paths(), [DISCOVERY, &download_path(), ARCHIVE]);
}

#[tokio::test]
async fn a_mirror_is_asked_instead_with_or_without_its_last_slash() {
    for path in ["/mirror", "/mirror/"] {
        let stage = Stage::new();
        let mut request = stage.by_mirror();
        request.mirror = Some(stage.server.url(path).parse().unwrap());
        installs(&request).await;
        assert_eq!(stage.server.paths(), [MIRROR_RELEASE, ARCHIVE]);
    }
}

#[tokio::test]
async fn the_host_comes_from_the_source_or_else_the_registry_setting() {
    let stage = Stage::new();
    let mut request = stage.request("acme/demo");
    stage.refuses(&request, "there is no default").await;
    request.mirror = stage.by_mirror().mirror;
    stage.refuses(&request, "part of a mirror's paths").await;
    assert!(stage.server.asked().is_empty());

    request.registry = Some("example.test".parse().unwrap());
    installs(&request).await;

    let (mut request, other) = (stage.by_registry(), Server::https());
    request.registry = Some(other.host().parse().unwrap());
    installs(&request).await;
    assert!(other.asked().is_empty());
}

#[tokio::test]
async fn links_are_relative_to_where_a_redirect_ended() {
    let (stage, elsewhere) = (Stage::new(), Server::http());
    let moved = Reply::Redirect("/v1/discovery.json".into());
    stage.server.set(DISCOVERY, moved);
    let services = Reply::Json(json!({"providers.v1": "./"}));
    stage.server.set("/v1/discovery.json", services);
    let moved = Reply::Redirect(elsewhere.url("/blob"));
    stage.server.set(ARCHIVE, moved);
    elsewhere.set("/blob", Reply::Bytes(usual_zip()));
    installs(&stage.by_registry()).await;
}

#[tokio::test]
async fn a_missing_version_gets_its_neighbours_and_the_newest() {
    let stage = Stage::new();
    let versions = || (0..400).map(|minor| format!("2.{minor}.0"));
    let listed: Vec<_> = versions().map(|text| json!({"version": text})).collect();
    let indexed: Map<_, _> = versions().map(|text| (text, json!({}))).collect();
    let set = |path, versions: Value| {
        let reply = Reply::Json(json!({"versions": versions}));
        stage.server.set(path, reply);
    };
    set(VERSIONS, listed.into());
    set(MIRROR_INDEX, indexed.into());
    for mut request in [stage.by_registry(), stage.by_mirror()] {
        request.version = "2.9.7".parse().unwrap();
        let choices = "has no version 2.9.7; the nearest are 2.7.0, 2.8.0, 2.9.0, 2.10.0, 2.11.0, 2.12.0, and the newest is 2.399.0";
        stage.refuses(&request, choices).await;
    }
}

#[tokio::test]
async fn a_missing_plugin_or_platform_is_named() {
    let stage = Stage::new();
    stage.server.set(&download_path(), Reply::Status(404));
    stage.server.edit(VERSIONS, |list| {
        list["versions"][0]["platforms"] = json!([{"os": "plan9\x1b", "arch": "mips"}]);
    });
    let release = json!({"archives": {"plan9\x1b_mips": {"url": "x"}}});
    stage.server.set(MIRROR_RELEASE, Reply::Json(release));
    for mut request in [stage.by_registry(), stage.by_mirror()] {
        let remedy = r"choose another version, or run it on plan9\u{1b}_mips";
        let text = format!("has no build for {}; {remedy}", platform());
        stage.refuses(&request, &text).await;

        let source = request.source.to_string().replace("demo", "dmeo");
        request.source = source.parse().unwrap();
        let text = format!("has no plugin {source}");
        stage.refuses(&request, &text).await;
    }
}

#[tokio::test]
async fn a_package_that_cannot_be_used_is_not_downloaded() {
    for (field, value, text) in [
        ("protocols", json!(["4.0", "50.1"]), "speaks 5 or 6"),
        ("os", json!("plan9"), "another platform"),
        ("shasum", json!("abc"), "not a SHA-256"),
        ("shasum", json!(null), "no checksum"),
        ("download_url", json!("data:,x"), "not a web address"),
        ("download_url", json!(7), "the expected JSON"),
    ] {
        let stage = Stage::new();
        let change = |download: &mut Value| download[field] = value;
        stage.server.edit(&download_path(), change);
        stage.refuses(&stage.by_registry(), text).await;
        assert_eq!(stage.server.paths(), [DISCOVERY, &download_path()]);
    }
}

#[tokio::test]
async fn a_host_that_is_no_registry_is_said_to_be_none() {
    for (reply, text) in [
        (Reply::Status(404), "does not exist"),
        (Reply::Status(503), "503 Service Unavailable; try again"),
        (Reply::Bytes(b"<html>hush".into()), "the expected JSON"),
        (Reply::Json(json!({"modules.v1": "/"})), "no providers.v1"),
        (Reply::Redirect(DISCOVERY.into()), "redirects without end"),
    ] {
        let stage = Stage::new();
        stage.server.set(DISCOVERY, reply);
        stage.refuses(&stage.by_registry(), text).await;
    }
}
