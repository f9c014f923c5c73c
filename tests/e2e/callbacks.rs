//! Asynchronous operations.

use serde_json::json;
use tonic::Status;
use windlass_proto::v1::{
    Outcome, ResourceChanged, WatchResponse, get_operation_response, outcome, watch_response::Event,
};

use crate::support::{Sandbox, World, ensure, eventually, tests};

tests![
    a_slow_create_is_ready_on_the_callback,
    a_slow_create_is_ready_with_the_watch_stream_cut,
    a_slow_failure_shows_backs_off_and_clears_when_corrected,
    a_failed_inquiry_keeps_the_operation_open,
    async_conditions_can_be_switched_off,
    a_change_announced_by_the_provider_is_repaired_with_no_poll,
    a_token_is_stored_and_sent_back,
    ; alone: a_late_update_failure_shows_before_and_after_a_restart,
];

/// Has the provider ask for no poll within the test's patience, so that only a callback can help.
fn forbid_polls(sandbox: &Sandbox) {
    let hour = || Some(std::time::Duration::from_hours(1).try_into().unwrap());
    sandbox.tap.create.rewrite(move |_, answer| {
        if let Some(Outcome {
            result: Some(outcome::Result::Pending(pending)),
        }) = &mut answer.outcome
        {
            pending.poll_after = hour();
        }
    });
    sandbox.tap.get_operation.rewrite(move |_, answer| {
        if let Some(get_operation_response::Status::Running(pending)) = &mut answer.status {
            pending.poll_after = hour();
        }
    });
}

async fn a_slow_create_is_ready_on_the_callback(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    forbid_polls(&sandbox);
    let server = sandbox
        .apply("Server", "s", json!({"forProvider": {"delayMs": 3000}}))
        .await;
    server
        .conditions(&["AsyncOperation=False/Ongoing", "Ready=False/Creating"])
        .await;
    server
        .conditions(&[
            "Ready=True/Available",
            "AsyncOperation=True/Finished",
            "LastAsyncOperation=True/Success",
        ])
        .await;
    assert_eq!(
        (
            sandbox.tap.create.count(),
            sandbox.tap.get_operation.count()
        ),
        (1, 1)
    );

    server.delete().await;
    server
        .conditions(&["AsyncOperation=False/Ongoing", "Ready=False/Deleting"])
        .await;
    server.gone().await;
    assert!(sandbox.files("Server").is_empty());
}

async fn a_slow_create_is_ready_with_the_watch_stream_cut(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    forbid_polls(&sandbox);
    let slow = json!({"forProvider": {"delayMs": 3000}});
    let during = sandbox.apply("Server", "cut-during", slow.clone()).await;
    during.condition("AsyncOperation=False/Ongoing").await;
    sandbox.tap.watch_cut.send_replace(true);
    let before = sandbox.apply("Server", "cut-before", slow).await;
    during.ready().await;
    before.ready().await;
    assert_eq!(sandbox.files("Server").len(), 2);
}

async fn a_slow_failure_shows_backs_off_and_clears_when_corrected(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let spec = json!({"forProvider": {"delayMs": 3000, "failWith": "out of capacity"}});
    let server = sandbox.apply("Server", "s", spec).await;
    for condition in [
        "Synced=False/ReconcileError",
        "LastAsyncOperation=False/AsyncCreateFailure",
    ] {
        assert_eq!(
            server.condition(condition).await,
            "create failed: out of capacity"
        );
    }
    // The error stays while the retry runs.
    server
        .conditions(&[
            "AsyncOperation=False/Ongoing",
            "Synced=False/ReconcileError",
        ])
        .await;

    // 3 s for a try, then 1 s and 2 s of backoff. A busy machine can only make these gaps longer.
    sandbox.tap.create.reaches(3).await;
    let gaps = sandbox.tap.create.gaps();
    assert!(gaps[0].as_secs() >= 4 && gaps[1].as_secs() >= 5, "{gaps:?}");
    assert_eq!(sandbox.namespace.list("v1", "Event").await.len(), 1);

    server.set(json!({"failWith": null})).await;
    server
        .conditions(&[
            "Ready=True/Available",
            "Synced=True/ReconcileSuccess",
            "LastAsyncOperation=True/Success",
        ])
        .await;
    assert_eq!(sandbox.files("Server").len(), 1);
}

async fn a_failed_inquiry_keeps_the_operation_open(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    sandbox
        .tap
        .get_operation
        .replace(|_| Some(Err(Status::invalid_argument("try later"))));
    let ticket = sandbox
        .apply("Ticket", "t", json!({"forProvider": {"delayMs": 3000}}))
        .await;
    ticket
        .condition_saying("Ready=False/Creating", "try later")
        .await;
    sandbox.tap.get_operation.restore();
    ticket.ready().await;
    assert_eq!(sandbox.tap.create.count(), 1);
}

async fn async_conditions_can_be_switched_off(world: &World) {
    let sandbox = Sandbox::unregistered(world, &["Server"]).await;
    sandbox
        .register(world, json!({"asyncConditions": false}))
        .await
        .ready()
        .await;
    let server = sandbox
        .apply("Server", "s", json!({"forProvider": {"delayMs": 3000}}))
        .await;
    assert_eq!(
        server.ready().await["status"]["conditions"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

async fn a_change_announced_by_the_provider_is_repaired_with_no_poll(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let server = sandbox
        .apply("Server", "s", json!({"forProvider": {"size": 1}}))
        .await;
    let external_name = server.ready().await["status"]["externalName"]
        .as_str()
        .unwrap()
        .to_owned();
    sandbox.tamper("Server", "size", json!(9));
    let event = Some(Event::ResourceChanged(ResourceChanged {
        kind: "Server".into(),
        external_name,
    }));
    eventually(async || {
        sandbox.tap.events.send(WatchResponse {
            event: event.clone(),
        })
    })
    .await;
    eventually(async || ensure(sandbox.only("Server")["size"] == 1, "still drifted")).await;
}

async fn a_token_is_stored_and_sent_back(world: &World) {
    let sandbox = Sandbox::start(world, &["Server"]).await;
    sandbox.tap.create.rewrite(|_, answer| {
        if let Some(outcome::Result::Pending(pending)) =
            &mut answer.outcome.as_mut().unwrap().result
        {
            pending.token = "operations/7".into();
        }
    });
    let server = sandbox
        .apply("Server", "s", json!({"forProvider": {"delayMs": 3000}}))
        .await;
    server.ready().await;
    // Each pass reads the token from the record.
    assert_eq!(
        sandbox.tap.get_operation.requests()[0].token,
        "operations/7"
    );
}

async fn a_late_update_failure_shows_before_and_after_a_restart(world: &World) {
    const FAILED: &str = "update failed: disk full";
    let sandbox = Sandbox::start(world, &["Server"]).await;
    let server = sandbox.apply("Server", "s", json!({})).await;
    server.ready().await;
    server
        .set(json!({"size": 2, "delayMs": 5000, "failWith": "disk full"}))
        .await;
    server
        .condition_saying("LastAsyncOperation=False/AsyncUpdateFailure", FAILED)
        .await;

    world.reconciler.kill();
    let tries = sandbox.tap.update.count();
    world.reconciler.start().unwrap();
    // Through the restart and a whole further try, the error never leaves.
    let is_failing = |server: &serde_json::Value| {
        let conditions = server["status"]["conditions"].as_array().unwrap();
        for kind in ["Ready", "Synced"] {
            let condition = conditions
                .iter()
                .find(|condition| condition["type"] == kind)
                .unwrap();
            assert_eq!(
                (&condition["status"], &condition["message"]),
                (&json!("False"), &json!(FAILED))
            );
        }
        sandbox.tap.update.count() >= tries + 2
    };
    server.until("tried twice more", is_failing).await;
}
