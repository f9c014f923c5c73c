//! The plugin's processes.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use serde_json::json;
use windlass_sdk::{
    Code, Server,
    untyped::{Provider, Request},
};

use crate::{
    plugin::{Method, Plugin},
    rig::{NEVER, Rig, done, in_region, kill_9, schemas, thing, until},
    served::{Stands, resource, serve},
};

crate::trials![
    each_config_has_one_process_which_is_reused,
    idle_processes_make_room_within_the_limit,
    a_full_pool_refuses_clearly_and_cuts_no_apply_short,
    a_call_waits_for_a_process_to_come_free,
    a_killed_process_is_started_and_configured_again,
    a_dead_process_is_not_taken_for_room,
    recycling_under_load_fails_no_call_and_cuts_no_apply_short,
    a_crash_fails_only_the_calls_of_its_config,
    a_slow_configure_holds_up_no_other_config,
    a_dropped_create_is_not_cancelled,
    a_caller_that_hangs_up_can_collect_the_result,
    an_old_process_is_replaced_though_it_is_in_use,
    an_idle_process_stops_and_a_busy_one_does_not,
];

/// A create whose name says which config it must run under.
fn in_own_region(region: &str) -> Request {
    in_region(&thing(json!({"name": region})), region)
}

fn assert_configs_were_not_mixed(plugin: &Plugin) {
    for apply in plugin.calls(Method::Apply) {
        assert_eq!(apply.provider["region"], apply.config["name"]);
    }
}

fn pids(plugin: &Plugin, method: Method) -> BTreeSet<u32> {
    plugin.calls(method).iter().map(|call| call.pid).collect()
}

async fn limited_to(processes: usize, wait: Duration) -> Rig {
    Rig::with(schemas(), |options| {
        options.max_processes = processes.try_into().unwrap();
        options.process_wait = wait;
    })
    .await
}

/// A pool that these configs fill, and that soon gives up on any other.
async fn filled_by(regions: &[&str]) -> Rig {
    let rig = limited_to(regions.len(), Duration::from_millis(200)).await;
    // It may also give up on these, while an earlier process exits.
    while rig.bridge.processes().len() < regions.len() {
        for region in regions {
            rig.create_in_the_end(&in_own_region(region)).await;
        }
    }
    rig
}

async fn each_config_has_one_process_which_is_reused() {
    let rig = Rig::new().await;
    for _ in 0..2 {
        let regions = ["north", "south", "east"].repeat(4).into_iter();
        let creates = regions.map(|region| rig.start_create(in_own_region(region)));
        for created in join_all(creates).await {
            done(created.unwrap());
        }
    }
    let spelled_otherwise = Request {
        config: json!({"accessKey": null, "region": "north"}),
        ..in_own_region("north")
    };
    done(rig.bridge.create(spelled_otherwise).await);

    assert_configs_were_not_mixed(&rig.plugin);
    assert_eq!(rig.plugin.calls(Method::Configure).len(), 3);
    let used = pids(&rig.plugin, Method::Apply);
    assert_eq!(used.len(), 3);
    assert!(used.is_subset(&rig.bridge.processes().into_iter().collect()));
    let calls = rig.plugin.take_calls();
    for pid in used {
        let first = calls.iter().find(|call| call.pid == pid).unwrap();
        assert_eq!(first.method, Method::Schema);
    }
}

async fn idle_processes_make_room_within_the_limit() {
    for limit in [1, 3] {
        let rig = limited_to(limit, NEVER).await;
        let regions = (0..24).map(|n| format!("region-{}", n % 6));
        let creates = regions.map(|region| rig.start_create(in_own_region(&region)));
        for created in join_all(creates).await {
            done(created.unwrap());
        }
        assert_configs_were_not_mixed(&rig.plugin);
        assert!(rig.plugin.most_at_once() <= limit);
    }
}

async fn a_full_pool_refuses_clearly_and_cuts_no_apply_short() {
    let rig = filled_by(&["north", "south"]).await;
    let mut applies = rig.plugin.hold(Method::Apply);
    let creates = ["north", "south"].map(|region| rig.start_create(in_own_region(region)));
    let held = [applies.next().await, applies.next().await];
    drop(applies);

    let error = rig.bridge.create(in_own_region("east")).await.unwrap_err();
    assert_eq!(error.code(), Code::ResourceExhausted);
    assert!(error.had_no_effect());
    assert!(error.message().contains("max-processes"), "{error}");
    done(rig.bridge.create(in_own_region("north")).await);

    for apply in held {
        apply.release();
    }
    for created in join_all(creates).await {
        done(created.unwrap());
    }
    assert_eq!(rig.plugin.most_at_once(), 2);
}

async fn a_call_waits_for_a_process_to_come_free() {
    let rig = limited_to(1, NEVER).await;
    let existing = rig.existing(json!({})).await;
    let mut applies = rig.plugin.hold(Method::Apply);
    let first = rig.start_create(in_own_region("north"));
    let held = applies.next().await;
    drop(applies);

    let mut second = rig.bridge.create(in_own_region("south"));
    tokio::select! {
        biased;
        _ = &mut second => panic!("there is no process for it"),
        _ = rig.observe(&existing) => held.release(),
    }
    done(second.await);
    done(first.await.unwrap());
    assert_eq!(rig.plugin.most_at_once(), 1);
}

async fn a_killed_process_is_started_and_configured_again() {
    let rig = limited_to(1, NEVER).await;
    let existing = rig.existing(json!({"name": "north"})).await;
    for _ in 0..3 {
        let pid = rig.plugin.last(Method::Plan).pid;
        kill_9(pid);
        until(|| !rig.bridge.processes().contains(&pid)).await;
        assert_eq!(rig.observe(&existing).await.1, []);
        let read = rig.plugin.last(Method::Read);
        assert_ne!(read.pid, pid);
        assert_eq!(read.provider["region"], "north");
    }
}

async fn a_dead_process_is_not_taken_for_room() {
    let rig = limited_to(1, NEVER).await;
    rig.existing(json!({})).await;
    kill_9(rig.plugin.last(Method::Apply).pid);
    until(|| rig.bridge.processes().is_empty()).await;
    for region in ["south", "east"] {
        done(rig.bridge.create(in_own_region(region)).await);
    }
}

async fn recycling_under_load_fails_no_call_and_cuts_no_apply_short() {
    let rig = Rig::with(schemas(), |options| {
        options.recycle_after = 5;
        options.max_processes = 3.try_into().unwrap();
        options.process_wait = NEVER;
    })
    .await;
    let mut applies = rig.plugin.hold(Method::Apply);
    let slow = rig.start_create(in_own_region("north"));
    let held = applies.next().await;
    drop(applies);

    let load = async || {
        for _ in 0..8 {
            let existing = rig.existing(json!({"name": "north"})).await;
            assert_eq!(rig.observe(&existing).await.1, []);
        }
    };
    join_all((0..6).map(|_| load())).await;
    assert!(pids(&rig.plugin, Method::Apply).len() > 3);
    assert_eq!(rig.plugin.calls(Method::Apply).len(), 1 + 6 * 8);
    assert!(rig.plugin.calls(Method::Stop).is_empty());

    let retired = held.call.pid;
    held.release();
    done(slow.await.unwrap());
    until(|| !rig.plugin.running().contains(&retired)).await;
    assert_configs_were_not_mixed(&rig.plugin);
    assert!(rig.plugin.most_at_once() <= 3);
}

async fn a_crash_fails_only_the_calls_of_its_config() {
    let rig = Rig::new().await;
    let mut applies = rig.plugin.hold(Method::Apply);
    let north = rig.start_create(in_own_region("north"));
    let survivor = applies.next().await;
    let south = [(); 2].map(|()| rig.start_create(in_own_region("south")));
    let (mut crashing, _bystander) = (applies.next().await, applies.next().await);
    drop(applies);

    crashing.reply.crash = true;
    crashing.release();
    for created in join_all(south).await {
        assert!(!created.unwrap().unwrap_err().had_no_effect());
    }
    survivor.release();
    done(north.await.unwrap());
    done(rig.bridge.create(in_own_region("south")).await);
}

async fn a_slow_configure_holds_up_no_other_config() {
    let rig = Rig::new().await;
    let mut configures = rig.plugin.hold(Method::Configure);
    let slow = rig.start_create(in_own_region("south"));
    let held = configures.next().await;
    drop(configures);
    done(rig.bridge.create(in_own_region("north")).await);
    held.release();
    done(slow.await.unwrap());
}

async fn a_dropped_create_is_not_cancelled() {
    let rig = filled_by(&["north"]).await;
    let existing = rig.existing(json!({})).await;
    let mut applies = rig.plugin.hold(Method::Apply);
    let create = rig.start_create(thing(json!({})));
    let held = applies.next().await;
    drop(applies);
    create.abort();
    assert!(create.await.unwrap_err().is_cancelled());

    // The process still counts as busy, and a cancellation would arrive before this read.
    rig.bridge.create(in_own_region("south")).await.unwrap_err();
    rig.observe(&existing).await;
    held.release();
}

async fn a_caller_that_hangs_up_can_collect_the_result() {
    let rig = Rig::new().await;
    let server = Server::untyped(rig.bridge.clone()).pending_after(NEVER);
    let client = serve(server, rig.plugin.folder()).await.client;
    let mut applies = rig.plugin.hold(Method::Apply);
    let one = resource("Thing", "one", &json!({}));
    let held = tokio::select! {
        answer = client.create(one) => panic!("{answer:?}"),
        held = applies.next() => held,
    };
    assert!(matches!(client.stands("one").await, Stands::Running(_)));
    held.release();
    let Stands::Done(done) = client.collect("one").await else {
        panic!("the create failed");
    };
    assert_eq!(done.snapshot.unwrap().external_name, "thing-1");
}

async fn an_idle_process_stops_and_a_busy_one_does_not() {
    let rig = Rig::with(schemas(), |options| {
        options.idle_timeout = Duration::from_millis(50);
    })
    .await;
    let mut applies = rig.plugin.hold(Method::Apply);
    let slow = rig.start_create(in_own_region("south"));
    let held = applies.next().await;
    drop(applies);

    // This one was used later, so by the time it stops the other would have too.
    let existing = rig.existing(json!({})).await;
    until(|| rig.plugin.running() == [held.call.pid]).await;
    held.release();
    done(slow.await.unwrap());
    until(|| rig.plugin.running().is_empty() && rig.bridge.processes().is_empty()).await;
    assert_eq!(rig.observe(&existing).await.1, []);
}

async fn an_old_process_is_replaced_though_it_is_in_use() {
    let rig = Rig::with(schemas(), |options| {
        options.max_age = Duration::from_millis(50);
    })
    .await;
    let request = rig.existing(json!({})).await;
    while rig.plugin.calls(Method::Configure).len() < 3 {
        rig.observe(&request).await;
    }
    let calls = rig.plugin.calls(Method::Configure);
    assert_ne!(calls[0].pid, calls[2].pid);
}
