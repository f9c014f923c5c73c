//! `Provider` objects: reaching a provider, and doing without one.

use std::time::Duration;

use serde_json::json;
use windlass_devkit::{Authority, Port};

use crate::support::{Fleet, Lagging, Member, Object, Sandbox, World, tests, windlass};

tests![
    removing_a_provider_leaves_its_kinds_and_resources,
    a_provider_that_cannot_be_used_says_why,
    a_dead_provider_blocks_only_its_own_objects_until_it_is_back,
    a_provider_at_its_limit_delays_no_other,
    a_provider_is_reached_over_mutual_tls;
    large: a_provider_stays_ready_while_its_objects_take_long_to_list,
];

async fn removing_a_provider_leaves_its_kinds_and_resources(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let bucket = sandbox.apply("Bucket", "b", json!({})).await;
    bucket.ready().await;
    sandbox
        .namespace
        .cluster_object("windlass.io/v1", "Provider", &sandbox.group)
        .discard()
        .await;
    bucket.annotate("poll-interval", Some("1s")).await;
    bucket
        .condition_saying("Synced=False/ProviderUnavailable", "no Provider serves")
        .await;
    assert!(bucket.has("Ready=True/Available").await);

    bucket.annotate("poll-interval", None).await;
    sandbox.register(world, json!({})).await;
    bucket.ready().await;
    assert_eq!(
        (sandbox.tap.create.count(), sandbox.files("Bucket").len()),
        (1, 1)
    );
}

async fn a_provider_that_cannot_be_used_says_why(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let first = sandbox
        .namespace
        .cluster_object("windlass.io/v1", "Provider", &sandbox.group);
    let endpoint = first.get().await["spec"]["endpoint"].clone();
    let nowhere = format!("unix://{}/none.sock", world.scratch().display());
    for (spec, reason, says) in [
        (
            json!({"endpoint": endpoint}),
            "InvalidSpec",
            "but the provider at spec.endpoint serves",
        ),
        (
            json!({"endpoint": endpoint, "group": sandbox.group}),
            "InvalidSpec",
            "already serves",
        ),
        (
            json!({"endpoint": nowhere}),
            "ProviderUnavailable",
            "No such file",
        ),
        (
            json!({"endpoint": "/no/scheme"}),
            "InvalidSpec",
            "write unix:///path",
        ),
    ] {
        let mut spec = spec;
        let name = world.unique("unusable");
        if spec["group"].is_null() {
            spec["group"] = json!(format!("{name}.test.windlass.io"));
        }
        spec["kinds"] = json!(["*"]);
        let metadata = json!({"name": name, "labels": {"windlass.io/admission": "disabled"}});
        let manifest = json!({"apiVersion": "windlass.io/v1", "kind": "Provider", "metadata": metadata, "spec": spec});
        let provider = Object::apply(&world.client, &manifest).await;
        provider
            .condition_saying(&format!("Ready=False/{reason}"), says)
            .await;
        provider.delete().await;
    }
    sandbox.apply("Bucket", "b", json!({})).await.ready().await;
}

async fn a_dead_provider_blocks_only_its_own_objects_until_it_is_back(world: &World) {
    let (dead, alive) = tokio::join!(
        Sandbox::start(world, &["Bucket"]),
        Sandbox::start(world, &["Bucket"])
    );
    let old = dead.apply("Bucket", "old", json!({})).await;
    old.ready().await;
    dead.process.kill();
    let provider = dead
        .namespace
        .cluster_object("windlass.io/v1", "Provider", &dead.group);
    provider.condition("Ready=False/ProviderUnavailable").await;

    let new = dead.apply("Bucket", "new", json!({})).await;
    new.condition_saying("Synced=False/ProviderUnavailable", &dead.group)
        .await;
    old.delete().await;
    old.conditions(&["Ready=False/Deleting", "Synced=False/ProviderUnavailable"])
        .await;
    alive.apply("Bucket", "b", json!({})).await.ready().await;

    dead.process.start().unwrap();
    new.ready().await;
    old.gone().await;
    assert_eq!(dead.files("Bucket").len(), 1);
}

async fn a_provider_at_its_limit_delays_no_other(world: &World) {
    let (slow, quick) = tokio::join!(
        Sandbox::unregistered(world, &["Bucket"]),
        Sandbox::start(world, &["Bucket"])
    );
    slow.register(
        world,
        json!({"limits": {"concurrency": 2, "requestsPerSecond": 50}}),
    )
    .await
    .ready()
    .await;
    slow.tap.observe.hold();
    let mut buckets = Vec::new();
    for name in ["a", "b", "c", "d"] {
        buckets.push(slow.apply("Bucket", name, json!({})).await);
    }
    slow.tap.observe.reaches(2).await;
    quick.apply("Bucket", "b", json!({})).await.ready().await;
    assert_eq!(slow.tap.observe.count(), 2);
    slow.tap.observe.restore();
    for bucket in buckets {
        bucket.ready().await;
    }
}

async fn a_provider_is_reached_over_mutual_tls(world: &World) {
    let (dir, port, namespace) = (
        world.scratch(),
        Port::reserve().unwrap(),
        world.namespace().await,
    );
    let (ours, theirs) = (
        Authority::new("ours").unwrap(),
        Authority::new("theirs").unwrap(),
    );
    let (certificate, key) = ours.server().unwrap().write(&dir, "server").unwrap();
    std::fs::write(dir.join("ca.crt"), ours.certificate_pem()).unwrap();
    let mut serve = windlass();
    serve
        .args([
            "serve",
            "sandbox",
            "--listen",
            &port.address().to_string(),
            "--dir",
        ])
        .arg(&dir);
    serve
        .arg("--tls-cert")
        .arg(certificate)
        .arg("--tls-key")
        .arg(key)
        .arg("--tls-client-ca")
        .arg(dir.join("ca.crt"));
    let process = world.spawn("tls", serve);
    process
        .wait_until(async || Ok(tokio::net::TcpStream::connect(port.address()).await?))
        .await
        .unwrap();

    let spec = json!({
        "group": "sandbox.windlass.io",
        "endpoint": format!("https://{}", port.address()),
        "tls": {"secretRef": {"namespace": namespace.name, "name": "tls"}},
        "kinds": ["Bucket"],
    });
    let provider = world.provider("tls", spec).await;
    provider
        .condition_saying("Ready=False/WaitingForInput", "/tls does not exist")
        .await;
    let put = async |trusted: &Authority, signer: &Authority| {
        let (ca, client) = (
            trusted.certificate_pem(),
            signer.client("reconciler").unwrap(),
        );
        namespace
            .put_secret(
                "tls",
                &[
                    ("ca.crt", &ca),
                    ("tls.crt", &client.certificate_pem),
                    ("tls.key", &client.key_pem),
                ],
            )
            .await
    };
    put(&theirs, &ours).await;
    provider
        .condition_saying("Ready=False/ProviderUnavailable", "UnknownIssuer")
        .await;
    put(&ours, &ours).await;
    namespace
        .apply("sandbox.windlass.io/v1", "Bucket", "b", json!({}))
        .await
        .ready()
        .await;
    put(&ours, &theirs).await;
    provider.condition("Ready=False/ProviderUnavailable").await;

    // With the process itself gone, and no proxy to answer for it.
    put(&ours, &ours).await;
    provider.ready().await;
    process.kill();
    provider
        .condition_saying("Ready=False/ProviderUnavailable", "Connection refused")
        .await;
    provider.discard().await;
}

async fn a_provider_stays_ready_while_its_objects_take_long_to_list(_: &World) {
    let fleet = Fleet::start().await;
    let provider = (fleet.namespace).cluster_object("windlass.io/v1", "Provider", "sandbox");
    let before = provider.get().await["status"].take();
    fleet.world.reconciler.kill();
    // Four pages, and so 21 s.
    let members = (0..601).map(|number| Member::new("Bucket", &format!("b{number}")));
    fleet.apply(&members.collect::<Vec<_>>()).await;
    let _reconciler = Lagging::start(&fleet.world, &[("continue=", Duration::from_secs(7))]).await;
    fleet.settled().await;
    assert_eq!(provider.get().await["status"], before);
}
