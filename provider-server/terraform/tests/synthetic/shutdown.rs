//! A stopping bridge drains, then asks the plugin to wind up, and hands over what it reached.

use std::time::Duration;

use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use windlass_proto::v1;
use windlass_sdk::Server;

use crate::{
    plugin::{Held, Method},
    rig::{NEVER, Rig, schemas},
    served::{Served, Stands, channel, resource, serve},
};

crate::trials![
    an_apply_that_ends_in_time_is_not_disturbed,
    an_apply_that_is_wound_up_hands_over_its_partial_state,
    an_apply_that_is_wound_up_with_no_state_may_have_had_an_effect,
];

/// A server whose create `one` is in its apply.
async fn applying(drain_timeout: Duration) -> (Rig, Served, Held) {
    let rig = Rig::with(schemas(), |options| options.drain_timeout = drain_timeout).await;
    let hasty = Server::untyped(rig.bridge.clone())
        .pending_after(Duration::ZERO)
        .collect_grace(NEVER);
    let served = serve(hasty, rig.plugin.folder()).await;
    let mut applies = rig.plugin.hold(Method::Apply);
    let one = resource("Thing", "one", &json!({}));
    served.client.create(one).await.unwrap();
    let held = applies.next().await;
    (rig, served, held)
}

async fn an_apply_that_ends_in_time_is_not_disturbed() {
    let (rig, served, held) = applying(NEVER).await;
    let mut health = HealthClient::new(channel(rig.plugin.folder()));
    let watch = health.watch(HealthCheckRequest::default()).await;
    let mut health = watch.unwrap().into_inner();
    served.stop.cancel();
    while health.message().await.unwrap().unwrap().status() == ServingStatus::Serving {}
    drop(health);
    let late = resource("Thing", "late", &json!({}));
    let refusal = served.client.create(late).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Aborted);

    let pid = held.call.pid;
    held.release();
    assert!(matches!(
        served.client.collect("one").await,
        Stands::Done(_)
    ));
    served.task.await.unwrap();
    assert!(rig.plugin.running().is_empty());
    assert!(
        rig.plugin
            .calls(Method::Shutdown)
            .iter()
            .any(|call| call.pid == pid)
    );
    assert!(rig.plugin.calls(Method::Stop).is_empty());
}

/// Stops the server, and has the apply fail once the plugin is asked to wind up.
async fn wound_up(keeps_state: bool) -> v1::Failed {
    let (rig, served, mut held) = applying(Duration::ZERO).await;
    let mut stops = rig.plugin.hold(Method::Stop);
    served.stop.cancel();
    let stop = stops.next().await;
    assert_eq!(stop.call.pid, held.call.pid);
    drop(stops);

    // The apply may well end before the call that stopped it does.
    held.reply.fail("context canceled");
    if !keeps_state {
        held.reply.state = Value::Null;
    }
    held.release();
    let ended = served.client.collect("one").await;
    drop(stop);
    served.task.await.unwrap();
    assert!(rig.plugin.running().is_empty());
    match ended {
        Stands::Failed(failed) => failed,
        other => panic!("{other:?}"),
    }
}

async fn an_apply_that_is_wound_up_hands_over_its_partial_state() {
    let failed = wound_up(true).await;
    assert!(!failed.no_effect);
    let partial = failed.partial.unwrap();
    assert_eq!(partial.external_name, "thing-1");
    let stored: Value = serde_json::from_slice(&partial.state.unwrap().data).unwrap();
    assert_eq!(stored["attributes"]["id"], "thing-1");
    assert_eq!(stored["tainted"], true);
}

async fn an_apply_that_is_wound_up_with_no_state_may_have_had_an_effect() {
    let failed = wound_up(false).await;
    assert!(!failed.no_effect);
    assert!(failed.partial.is_none());
}
