//! What is stored, and how it gets back to the plugin.

use serde_json::{Value, json};
use windlass_sdk::untyped::{Provider, Request};

use crate::{
    plugin::{Method, Schemas},
    rig::{Rig, after, deleting, done, edited, schemas, state_of, stored, thing},
};

crate::trials![
    private_bytes_flow_through_every_call,
    private_bytes_of_an_import_reach_the_read,
    old_state_is_upgraded_by_the_plugin,
    state_from_a_newer_plugin_is_refused,
    state_that_cannot_be_loaded_is_never_taken_for_absence,
    a_null_read_means_absent_and_a_failed_one_does_not,
];

/// Has each call add its initial to the private bytes.
fn sign_private(rig: &Rig) {
    for (method, initial) in [
        (Method::Import, b'i'),
        (Method::Read, b'r'),
        (Method::Plan, b'p'),
        (Method::Apply, b'a'),
    ] {
        rig.plugin.on(method, move |_, reply| {
            if reply.private.is_empty() {
                reply.private = vec![0xff, 0];
            }
            reply.private.push(initial);
        });
    }
}

async fn private_bytes_flow_through_every_call() {
    let rig = Rig::new().await;
    sign_private(&rig);
    let private = |method| rig.plugin.last(method).private;
    let request = rig.existing(json!({"name": "a"})).await;
    assert_eq!(private(Method::Plan), b"");
    assert_eq!(private(Method::Apply), b"\xff\0p");

    let request = edited(&request, json!({"name": "b"}));
    let (seen, _) = rig.observe(&request).await;
    assert_eq!(private(Method::Read), b"\xff\0pa");
    assert_eq!(private(Method::Plan), b"\xff\0par");

    // Those of a plan that was not applied are not kept.
    rig.plugin.on(Method::Read, |_, _| ());
    let updated = done(rig.bridge.update(after(&request, &seen)).await);
    assert_eq!(private(Method::Apply), b"\xff\0parp");

    let request = deleting(&after(&request, &updated));
    done(rig.bridge.delete(request).await);
    assert_eq!(private(Method::Apply), b"\xff\0parpa");
}

async fn private_bytes_of_an_import_reach_the_read() {
    let rig = Rig::new().await;
    sign_private(&rig);
    let request = Request {
        external_name: Some("thing-9".into()),
        ..thing(json!({}))
    };
    let (seen, changes) = rig.observe(&request).await;
    assert_eq!(rig.plugin.last(Method::Import).text, "thing-9");
    assert_eq!(rig.plugin.last(Method::Read).private, b"\xff\0i");
    assert_eq!(stored(&seen)["private"], "/wBpcg==");
    assert_eq!(changes, []);
}

fn with_state(stored: &Value) -> Request {
    Request {
        external_name: Some("thing-9".into()),
        state: Some(state_of(stored)),
        ..thing(json!({"name": "a"}))
    }
}

fn at_version(version: i64, attributes: &Value) -> Request {
    with_state(
        &json!({"type": "synthetic_thing", "schemaVersion": version, "attributes": attributes}),
    )
}

async fn rig_at_version(version: i64) -> Rig {
    let schemas = Schemas {
        version,
        ..schemas()
    };
    Rig::with(schemas, |_| ()).await
}

async fn old_state_is_upgraded_by_the_plugin() {
    let rig = rig_at_version(3).await;
    rig.plugin.on(Method::Upgrade, |call, reply| {
        if call.version == 1 {
            let old: Value = serde_json::from_str(&call.text).unwrap();
            reply.state["name"] = old["titles"][0].clone();
        }
    });
    let request = at_version(1, &json!({"id": "thing-9", "titles": ["a"]}));
    let (seen, changes) = rig.observe(&request).await;
    assert_eq!(changes, []);
    let upgraded = stored(&seen);
    assert_eq!(upgraded["schemaVersion"], 3);
    assert_eq!(upgraded["attributes"]["name"], "a");
    assert_eq!(upgraded["attributes"].get("titles"), None);

    let renamed = edited(&request, json!({"name": "b"}));
    let snapshot = done(rig.bridge.update(renamed).await);
    assert_eq!(stored(&snapshot)["schemaVersion"], 3);
    done(rig.bridge.delete(deleting(&request)).await);
    let applies = rig.plugin.calls(Method::Apply);
    let priors: Vec<_> = applies.iter().map(|call| &call.prior["name"]).collect();
    assert_eq!(priors, ["a", "a"]);
}

/// Returns the message of the observation.
async fn assert_refused(rig: &Rig, request: Request) -> String {
    let error = rig.bridge.observe(request.clone()).await.unwrap_err();
    rig.bridge.observe(deleting(&request)).await.unwrap_err();
    let update = rig.bridge.update(request.clone()).await.unwrap_err();
    let delete = rig.bridge.delete(deleting(&request)).await.unwrap_err();
    assert!(update.had_no_effect() && delete.had_no_effect());
    assert!(rig.plugin.calls(Method::Apply).is_empty());
    error.message().into()
}

async fn state_from_a_newer_plugin_is_refused() {
    let rig = rig_at_version(3).await;
    let message = assert_refused(&rig, at_version(4, &json!({"id": "thing-9"}))).await;
    assert!(message.contains("newer"), "{message}");
}

async fn state_that_cannot_be_loaded_is_never_taken_for_absence() {
    let rig = Rig::new().await;
    let attributes = json!({"id": "thing-9"});
    let foreign = json!({"type": "synthetic_other", "schemaVersion": 0, "attributes": attributes});
    assert_refused(&rig, with_state(&foreign)).await;
    assert_refused(&rig, with_state(&json!("rubbish"))).await;
    assert_refused(&rig, at_version(0, &Value::Null)).await;
    let mut later_format = at_version(0, &attributes);
    later_format.state.as_mut().unwrap().version = 2;
    assert_refused(&rig, later_format).await;

    rig.plugin.on(Method::Upgrade, |_, reply| reply.fail("no"));
    assert_refused(&rig, at_version(0, &attributes)).await;
    rig.plugin
        .on(Method::Upgrade, |_, reply| reply.state = Value::Null);
    assert_refused(&rig, at_version(0, &attributes)).await;
}

async fn a_null_read_means_absent_and_a_failed_one_does_not() {
    let rig = Rig::new().await;
    let request = rig.existing(json!({})).await;
    rig.plugin
        .on(Method::Read, |_, reply| reply.state = Value::Null);
    assert!(!rig.bridge.observe(request.clone()).await.unwrap().exists);

    rig.plugin.on(Method::Read, |_, reply| {
        reply.state = Value::Null;
        reply.fail("the target is down");
    });
    for request in [deleting(&request), request] {
        let error = rig.bridge.observe(request).await.unwrap_err();
        assert!(error.message().contains("the target is down"), "{error}");
    }
}
