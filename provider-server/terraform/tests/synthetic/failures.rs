//! A change that fails says whether it had an effect, and loses no state.

use serde_json::{Value, json};
use windlass_sdk::untyped::{Provider, Snapshot};
use windlass_terraform::wire;

use crate::{
    plugin::{Call, Method, Reply, values::UNKNOWN},
    rig::{Rig, after, deleting, done, edited, stored, thing},
};

crate::trials![
    a_create_that_fails_with_no_state_had_no_effect,
    a_create_whose_answer_was_lost_may_have_had_an_effect,
    a_password_that_an_update_failed_to_set_is_still_to_be_set,
    a_create_that_fails_with_state_is_partial_and_then_replaced,
    unknowns_after_an_apply_are_an_error_and_the_state_is_kept,
    a_create_with_an_unusable_answer_may_have_had_an_effect,
    a_crash_in_an_apply_may_have_had_an_effect_and_is_not_retried,
    a_crash_before_the_apply_had_no_effect,
    a_failed_update_or_delete_keeps_the_returned_state,
    a_failed_update_or_delete_with_no_state_keeps_the_prior,
    a_delete_that_leaves_the_resource_is_not_done,
];

fn fail_with_no_state(_: &Call, reply: &mut Reply) {
    reply.state = Value::Null;
    reply.fail("the quota is used up");
}

fn is_tainted(snapshot: &Snapshot) -> bool {
    stored(snapshot)["tainted"] == true
}

async fn a_create_that_fails_with_no_state_had_no_effect() {
    let rig = Rig::new().await;
    for method in [Method::Plan, Method::Apply] {
        rig.plugin.behave();
        rig.plugin.on(method, fail_with_no_state);
        let error = rig.bridge.create(thing(json!({}))).await.unwrap_err();
        assert!(error.had_no_effect(), "{method:?}");
        assert!(error.message().contains("the quota is used up"), "{error}");
    }
}

async fn a_create_that_fails_with_state_is_partial_and_then_replaced() {
    let rig = Rig::new().await;
    rig.plugin.on(Method::Apply, |_, reply| {
        reply.state["self_link"] = UNKNOWN.into();
        reply.private = b"half".into();
        reply.fail("it never became ready");
    });
    let request = thing(json!({"name": "a"}));
    let error = rig.bridge.create(request.clone()).await.unwrap_err();
    assert!(error.message().contains("it never became ready"), "{error}");
    let partial = error.partial().unwrap();
    assert_eq!(partial.external_name, "thing-1");
    assert!(is_tainted(partial));

    rig.plugin.behave();
    let mut request = after(&request, partial);
    // Storing what was observed must not clear the taint.
    for _ in 0..2 {
        let (seen, changes) = rig.observe(&request).await;
        assert!(changes.iter().any(|change| change.replace), "{changes:?}");
        request = after(&request, &seen);
    }
    done(rig.bridge.delete(deleting(&request)).await);
    let deleted = rig.plugin.last(Method::Apply);
    assert_eq!(deleted.prior["id"], "thing-1");
    assert_eq!(deleted.private, b"half");

    let made = done(rig.bridge.create(thing(json!({"name": "a"}))).await);
    assert!(!is_tainted(&made));
    assert_eq!(rig.plugin.last(Method::Plan).private, b"");
}

async fn unknowns_after_an_apply_are_an_error_and_the_state_is_kept() {
    let rig = Rig::new().await;
    let existing = rig.existing(json!({})).await;
    rig.plugin.on(Method::Apply, |_, reply| {
        reply.state["self_link"] = UNKNOWN.into();
    });
    let inputs = json!({"name": "a"});
    let created = rig.bridge.create(thing(inputs.clone())).await;
    let updated = rig.bridge.update(edited(&existing, inputs)).await;
    for (answer, id) in [(created, "thing-2"), (updated, "thing-1")] {
        let attributes = stored(answer.unwrap_err().partial().unwrap())["attributes"].take();
        assert_eq!(attributes["id"], id);
        assert_eq!(attributes["name"], "a");
        assert_eq!(attributes["self_link"], Value::Null);
    }
}

async fn a_create_with_an_unusable_answer_may_have_had_an_effect() {
    let rig = Rig::new().await;
    let answers: [fn(&Call, &mut Reply); 4] = [
        |_, reply| reply.state = Value::Null,
        |_, reply| reply.state["aliases"] = true.into(),
        |_, reply| {
            reply.state["aliases"] = true.into();
            reply.fail("and it failed");
        },
        |_, reply| {
            reply.raw_state = Some(wire::DynamicValue {
                msgpack: vec![0xde, 0xff],
                json: Vec::new(),
            });
        },
    ];
    for answer in answers {
        rig.plugin.on(Method::Apply, answer);
        let error = rig.bridge.create(thing(json!({}))).await.unwrap_err();
        assert!(!error.had_no_effect(), "{error}");
    }
}

async fn a_crash_in_an_apply_may_have_had_an_effect_and_is_not_retried() {
    let rig = Rig::new().await;
    let existing = rig.existing(json!({})).await;
    rig.plugin.take_calls();
    rig.plugin.on(Method::Apply, |_, reply| reply.crash = true);
    let changed = edited(&existing, json!({"name": "a"}));
    for error in [
        rig.bridge.create(thing(json!({}))).await.unwrap_err(),
        rig.bridge.update(changed).await.unwrap_err(),
        rig.bridge.delete(deleting(&existing)).await.unwrap_err(),
    ] {
        assert!(!error.had_no_effect(), "{error}");
    }
    assert_eq!(rig.plugin.calls(Method::Apply).len(), 3);
}

async fn a_crash_before_the_apply_had_no_effect() {
    for method in [Method::Configure, Method::Validate, Method::Plan] {
        let rig = Rig::new().await;
        rig.plugin.on(method, |_, reply| reply.crash = true);
        let error = rig.bridge.create(thing(json!({}))).await.unwrap_err();
        assert!(error.had_no_effect(), "{method:?}: {error}");
        assert_eq!(rig.plugin.take_calls().pop().unwrap().method, method);
    }
}

async fn a_failed_update_or_delete_keeps_the_returned_state() {
    let rig = Rig::new().await;
    let existing = rig.existing(json!({"name": "a"})).await;
    rig.plugin.on(Method::Apply, |call, reply| {
        reply.state = call.prior.clone();
        reply.state["zone"] = "half way".into();
        reply.private = b"half".into();
        reply.fail("the second step failed");
    });
    let changed = edited(&existing, json!({"name": "b"}));
    for error in [
        rig.bridge.update(changed).await.unwrap_err(),
        rig.bridge.delete(deleting(&existing)).await.unwrap_err(),
    ] {
        let partial = error.partial().unwrap();
        assert_eq!(partial.external_name, "thing-1");
        assert_eq!(stored(partial)["attributes"]["zone"], "half way");
        assert_eq!(stored(partial)["private"], "aGFsZg==");
        assert!(!is_tainted(partial));
    }
}

async fn a_failed_update_or_delete_with_no_state_keeps_the_prior() {
    let rig = Rig::new().await;
    let existing = rig.existing(json!({"name": "a"})).await;
    rig.plugin.on(Method::Apply, fail_with_no_state);
    let changed = edited(&existing, json!({"name": "b"}));
    for error in [
        rig.bridge.update(changed).await.unwrap_err(),
        rig.bridge.delete(deleting(&existing)).await.unwrap_err(),
    ] {
        let next = error.partial().map(|partial| after(&existing, partial));
        let (_, diff) = rig.observe(next.as_ref().unwrap_or(&existing)).await;
        assert_eq!(diff, []);
    }
}

async fn a_delete_that_leaves_the_resource_is_not_done() {
    let rig = Rig::new().await;
    let existing = rig.existing(json!({})).await;
    rig.plugin.on(Method::Apply, |call, reply| {
        reply.state = call.prior.clone();
    });
    let error = rig.bridge.delete(deleting(&existing)).await.unwrap_err();
    assert!(!error.had_no_effect());
}

async fn a_create_whose_answer_was_lost_may_have_had_an_effect() {
    let rig = Rig::new().await;
    rig.plugin.on(Method::Apply, |_, reply| {
        reply.state = Value::Null;
        reply.fail("Post /things: EOF");
    });
    let error = rig.bridge.create(thing(json!({}))).await.unwrap_err();
    assert!(!error.had_no_effect(), "{error}");
}

/// The plugin answers as the older SDK does: with the planned values, and an error.
async fn a_password_that_an_update_failed_to_set_is_still_to_be_set() {
    let rig = Rig::new().await;
    let existing = rig.existing(json!({"password": "old-password"})).await;
    let request = edited(&existing, json!({"password": "new-password", "name": "b"}));
    rig.plugin
        .on(Method::Apply, |_, reply| reply.fail("refused"));
    let error = rig.bridge.update(request.clone()).await.unwrap_err();
    let partial = error.partial().unwrap();
    assert_eq!(partial.secret_outputs["password"].expose(), "old-password");

    rig.plugin.behave();
    let (_, changes) = rig.observe(&after(&request, partial)).await;
    let paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
    assert_eq!(paths, ["password"]);
}
