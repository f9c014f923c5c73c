//! Crashes of the reconciler and the provider.

use serde_json::{Value, json};
use windlass_proto::v1::{SecretOutput, outcome};

use crate::support::{Object, Sandbox, World, ensure, eventually, tests};

tests![
    a_create_lost_with_its_provider_is_recovered_or_stops_for_a_person,
    a_delete_during_a_create_waits_for_it_and_leaves_nothing,
    lost_state_stops_the_object_until_it_is_restored,
    a_manifest_replaced_during_its_create_leaves_one_resource,
    ; alone:
    a_reconciler_killed_before_storing_a_create_leaves_one_resource,
    an_output_that_only_create_returns_survives_a_restart_of_everything,
];

const KINDS: [&str; 3] = ["Bucket", "Server", "Ticket"];

/// Returns once each resource exists and the reconciler has not heard so.
async fn start_creates(sandbox: &Sandbox, objects: &[(&str, &str)]) -> Vec<Object> {
    sandbox.tap.create.hold();
    let mut applied = Vec::new();
    for (kind, name) in objects {
        let spec = if *kind == "Ticket" {
            json!({"writeConnectionSecretToRef": {"name": name}})
        } else {
            json!({})
        };
        applied.push(sandbox.apply(kind, name, spec).await);
    }
    let made = || {
        KINDS
            .iter()
            .map(|kind| sandbox.files(kind).len())
            .sum::<usize>()
    };
    eventually(async || ensure(made() == objects.len(), "the creates have not landed")).await;
    applied
}

async fn a_reconciler_killed_before_storing_a_create_leaves_one_resource(world: &World) {
    let sandbox = Sandbox::start(world, &KINDS).await;
    let objects = start_creates(&sandbox, &KINDS.map(|kind| (kind, "a"))).await;
    world.reconciler.kill();
    sandbox.tap.create.restore();
    world.reconciler.start().unwrap();
    for (object, kind) in objects.iter().zip(KINDS) {
        let name = &object.ready().await["status"]["externalName"];
        assert_eq!(
            name,
            sandbox
                .only_file(kind)
                .file_stem()
                .unwrap()
                .to_str()
                .unwrap()
        );
    }
    assert_eq!(sandbox.tap.create.count(), 3);
    assert!(
        sandbox
            .namespace
            .secret("a")
            .values()
            .await
            .contains_key("token")
    );
}

async fn a_create_lost_with_its_provider_is_recovered_or_stops_for_a_person(world: &World) {
    const UNCONFIRMED: &str = "Stalled=True/CreateUnconfirmed";
    let sandbox = Sandbox::start(world, &KINDS).await;
    // The provider dies having made each resource, and its answers with it.
    sandbox
        .tap
        .create
        .rewrite(|_, answer| answer.outcome = None);
    let objects = start_creates(
        &sandbox,
        &[
            ("Bucket", "b"),
            ("Server", "s"),
            ("Ticket", "found"),
            ("Ticket", "lost"),
        ],
    )
    .await;
    sandbox.tap.create.answered(4).await;
    sandbox.process.kill();
    sandbox.tap.create.restore();
    sandbox.process.start().unwrap();
    let [bucket, server, found, lost] = &objects[..] else {
        unreachable!()
    };
    bucket.ready().await;
    server.ready().await;
    assert_eq!(
        (sandbox.files("Bucket").len(), sandbox.files("Server").len()),
        (1, 1)
    );

    // Each command of the message settles one of the two tickets.
    let (adopt, give_up) = (
        found.condition(UNCONFIRMED).await,
        lost.condition(UNCONFIRMED).await,
    );
    let files = sandbox.files("Ticket");
    assert_eq!(files.len(), 2);
    std::fs::remove_file(&files[1]).unwrap();
    let name = files[0].file_stem().unwrap().to_str().unwrap();
    let command = adopt
        .split("run: ")
        .nth(1)
        .unwrap()
        .split(" . ")
        .next()
        .unwrap();
    world.shell(&command.replace("NAME", name)).await;
    world.shell(give_up.rsplit("run: ").next().unwrap()).await;
    lost.ready().await;
    // Its token went with the provider's answer, and windlass says so.
    found
        .condition_saying(
            "Ready=False/Unavailable",
            "the connection Secret lacks [token]",
        )
        .await;
    assert_eq!(found.get().await["status"]["externalName"], name);
    assert_eq!(sandbox.files("Ticket").len(), 2);
}

async fn a_delete_during_a_create_waits_for_it_and_leaves_nothing(world: &World) {
    let sandbox = Sandbox::start(world, &KINDS).await;
    let objects = start_creates(&sandbox, &KINDS.map(|kind| (kind, "a"))).await;
    for object in &objects {
        object.delete().await;
    }
    sandbox.tap.create.restore();
    for (object, kind) in objects.iter().zip(KINDS) {
        object.gone().await;
        assert!(sandbox.files(kind).is_empty(), "{kind}");
    }
}

async fn a_manifest_replaced_during_its_create_leaves_one_resource(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let server = start_creates(&sandbox, &[("Server", "s")]).await.remove(0);
    // This drops the record before `status` has a copy of it.
    sandbox
        .replace(world, "Server", "s", json!({"forProvider": {"size": 2}}))
        .await;
    sandbox.tap.create.restore();
    server.ready().await;
    assert_eq!(sandbox.only("Server")["size"], 2);
}

async fn lost_state_stops_the_object_until_it_is_restored(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let ticket = sandbox.apply("Ticket", "t", json!({})).await;
    ticket.ready().await;
    let backup = sandbox.namespace.list("v1", "Secret").await.remove(0);
    let state = sandbox
        .namespace
        .secret(backup["metadata"]["name"].as_str().unwrap());
    state.destroy().await;
    ticket
        .condition_saying("Stalled=True/StateMissing", &state.name)
        .await;

    Object::restore(&world.client, backup).await;
    ticket.ready().await;
    assert_eq!(
        (sandbox.tap.create.count(), sandbox.tap.update.count()),
        (1, 0)
    );
}

async fn an_output_that_only_create_returns_survives_a_restart_of_everything(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Server"]).await;
    sandbox.tap.get_schema.rewrite(|_, schema| {
        schema.secret_outputs = ["host", "key"]
            .map(|key| SecretOutput {
                key: key.into(),
                ..SecretOutput::default()
            })
            .into();
    });
    sandbox.register(world, json!({})).await.ready().await;
    sandbox.tap.create.rewrite(|_, answer| {
        if let Some(outcome::Result::Done(done)) = &mut answer.outcome.as_mut().unwrap().result {
            done.snapshot
                .as_mut()
                .unwrap()
                .secret_outputs
                .insert("key".into(), "shown once".into());
        }
    });
    sandbox.tap.observe.rewrite(|_, answer| {
        answer
            .snapshot
            .get_or_insert_default()
            .secret_outputs
            .insert("host".into(), "always".into());
    });
    let server = sandbox
        .apply(
            "Server",
            "s",
            json!({"writeConnectionSecretToRef": {"name": "out"}}),
        )
        .await;
    server.ready().await;
    let secret = sandbox.namespace.secret("out");
    let before: Value = secret.get().await;
    assert_eq!(
        secret.values().await.into_values().collect::<Vec<_>>(),
        ["always", "shown once"]
    );

    for process in [
        &world.reconciler,
        &sandbox.process,
        world.control_plane.api_server(),
    ] {
        process.kill();
        process.start().unwrap();
    }
    world.control_plane.wait_until_ready().await.unwrap();
    server.set(json!({"size": 2})).await;
    server.ready().await;
    assert_eq!(secret.get().await, before);

    secret.delete().await;
    server
        .condition_saying("Ready=False/Unavailable", "lacks [key]")
        .await;
    secret
        .patch(json!({"stringData": {"key": "shown once"}}))
        .await;
    server.ready().await;
}
