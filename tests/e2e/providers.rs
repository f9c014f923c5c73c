//! `Provider` objects and the CRDs that they make.

use serde_json::{Value, json};
use windlass_devkit::{Authority, Port};

use crate::support::{Object, Sandbox, World, ensure, eventually, tests, windlass};

tests![
    only_the_kinds_switched_on_become_crds_with_descriptions_and_columns,
    every_form_of_schema_makes_a_crd_and_a_broken_kind_takes_no_other_with_it,
    a_crd_that_is_not_ours_is_left_alone,
    a_provider_that_cannot_be_used_says_why,
    a_dead_provider_blocks_only_its_own_objects_until_it_is_back,
    a_provider_at_its_limit_delays_no_other,
    a_provider_is_reached_over_mutual_tls,
];

async fn only_the_kinds_switched_on_become_crds_with_descriptions_and_columns(world: &World) {
    let sandbox = Sandbox::start(world, &["B*", "Ticket"]).await;
    let (group, namespace) = (&sandbox.group, &sandbox.namespace.name);
    let crds = world
        .shell(&format!("kubectl get crds -o name | grep -F .{group}"))
        .await;
    assert_eq!(
        crds.lines()
            .map(|line| line.rsplit('/').next().unwrap().split('.').next().unwrap())
            .collect::<Vec<_>>(),
        ["buckets", "tickets"]
    );
    assert_eq!(sandbox.tap.get_schema.count(), 2);

    sandbox.apply("Bucket", "b", json!({})).await.ready().await;
    let table = world
        .shell(&format!("kubectl -n {namespace} get buckets.{group}"))
        .await;
    let rows = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .collect::<Vec<_>>();
    assert_eq!(
        rows[0][..5],
        ["NAME", "READY", "SYNCED", "REASON", "EXTERNAL-NAME"]
    );
    assert_eq!(
        rows[1][..5],
        [
            "b",
            "True",
            "True",
            "ReconcileSuccess",
            &format!("{namespace}.b")
        ]
    );

    // The API server publishes descriptions a moment after the kind.
    let explain =
        format!("kubectl explain tickets.spec.forProvider.zone --api-version {group}/v1 || true");
    eventually(async || {
        let text = world.shell(&explain).await;
        ensure(text.contains("replaces"), text)
    })
    .await;
}

async fn every_form_of_schema_makes_a_crd_and_a_broken_kind_takes_no_other_with_it(world: &World) {
    let secret = |kind: Value| json!({"type": kind, "x-windlass-sensitive": true});
    let schema = json!({
        "type": "object", "additionalProperties": false, "required": ["ahead"],
        "properties": {
            "tree": {"$ref": "#/$defs/Tree"},
            "either": {"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "integer"}}]},
            "nullable": {"type": ["integer", "null"], "exclusiveMinimum": 0, "default": 1},
            "unique": {"type": "array", "uniqueItems": true, "items": {"type": "string", "enum": ["a", "b"]}},
            "tuple": {"type": "array", "prefixItems": [{"type": "string"}, {"type": "number"}]},
            "ahead": {"type": "string", "pattern": "^(?!bad)"},
            "open": {"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": true},
            "free": true,
            "secrets": {"type": "array", "items": {"type": "object", "additionalProperties": secret(json!("string"))}},
            "secretList": secret(json!("array")),
            "secretObject": secret(json!("object")),
            "secretAny": secret(json!(["string", "integer"])),
        },
        "$defs": {"Tree": {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}}}},
    });
    let sandbox = Sandbox::unregistered(world, &["*"]).await;
    sandbox
        .tap
        .get_schema
        .rewrite(move |request, answer| match &*request.kind {
            "Server" => {
                (answer.input_schema_json, answer.output_schema_json) =
                    (schema.to_string(), schema.to_string());
            }
            "Ticket" => answer.input_schema_json = "<html>".into(),
            _ => {}
        });
    let provider = sandbox.register(world, json!({})).await;
    provider
        .condition_saying(
            "Ready=False/ReconcileError",
            "Ticket: input_schema_json: it is not JSON",
        )
        .await;
    assert_eq!(
        provider.get().await["status"]["kinds"],
        json!(["Bucket", "Server"])
    );

    // What the CRD had to leave out is still checked.
    let fields = json!({"ahead": "bad", "tree": {"children": [{"children": []}]}, "either": [1], "free": {"a": 1}});
    let server = sandbox
        .apply("Server", "s", json!({"forProvider": fields}))
        .await;
    server
        .condition_saying("Stalled=True/InvalidSpec", "forProvider.ahead: ")
        .await;
    assert_eq!(server.get().await["spec"]["forProvider"], fields);
    sandbox.apply("Bucket", "b", json!({})).await.ready().await;

    // An object too deep to parse fails alone.
    let deep = format!("{}1{}", "[".repeat(200), "]".repeat(200));
    let target = format!("-n {} servers.{}/s", sandbox.namespace.name, sandbox.group);
    world.shell(&format!(r#"kubectl patch {target} --type merge -p '{{"spec":{{"forProvider":{{"free":{deep}}}}}}}'"#)).await;
    eventually(async || {
        let message = world
            .shell(&format!("kubectl get {target} -o wide --no-headers"))
            .await;
        ensure(message.contains("recursion limit"), message)
    })
    .await;
    world.shell(&format!("kubectl delete {target}")).await;
}

async fn a_crd_that_is_not_ours_is_left_alone(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Bucket"]).await;
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let manifest = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("buckets.{}", sandbox.group)},
        "spec": {
            "group": sandbox.group, "scope": "Cluster", "names": {"kind": "Bucket", "plural": "buckets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let theirs = Object::apply(&world.client, &manifest).await;
    let provider = sandbox.register(world, json!({})).await;
    provider
        .condition_saying("Ready=False/ReconcileError", "so it is left alone")
        .await;
    assert_eq!(theirs.get().await["metadata"]["generation"], 1);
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
        let provider = world.provider(&name, spec).await;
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
    provider.delete().await;
}
