//! What the bridge makes of a plan.

use serde_json::{Value, json};
use windlass_sdk::untyped::Provider;

use crate::{
    plugin::{Method, Schemas, values::UNKNOWN},
    rig::{MARKER, Rig, deleting, done, edited, schemas},
};

crate::trials![
    a_replacement_path_counts_only_if_its_value_changed,
    a_replacement_path_in_a_block_that_comes_or_goes_counts,
    a_replacement_path_that_becomes_unknown_counts,
    a_write_only_replacement_path_always_counts,
    a_replacement_is_never_applied_as_an_update,
    a_delete_is_planned_only_if_the_plugin_asks,
    a_refused_destroy_plan_stops_the_delete,
    only_the_named_types_are_repeatable,
];

async fn replacing_on(paths: Value) -> Rig {
    let rig = Rig::new().await;
    rig.plugin.on(Method::Plan, move |_, reply| {
        reply.state["token_wo"] = Value::Null;
        reply.replace.clone_from(paths.as_array().unwrap());
    });
    rig
}

async fn a_replacement_path_counts_only_if_its_value_changed() {
    let rig = replacing_on(json!([
        ["zone"],
        ["network_rule", 0, "port_range"],
        ["tags", ["cost_centre"]],
    ]))
    .await;
    let inputs = json!({
        "name": "a",
        "zone": "a",
        "networkRule": {"portRange": "a"},
        "tags": {"cost_centre": "a", "team": "a"},
    });
    let request = rig.existing(inputs.clone()).await;
    assert_eq!(rig.observe(&request).await.1, []);

    for (pointer, replaces) in [
        ("/name", None),
        ("/tags/team", None),
        ("/zone", Some("zone")),
        ("/networkRule/portRange", Some("networkRule.portRange")),
        ("/tags/cost_centre", Some("tags")),
    ] {
        let mut inputs = inputs.clone();
        *inputs.pointer_mut(pointer).unwrap() = "b".into();
        let (_, changes) = rig.observe(&edited(&request, inputs)).await;
        let [change] = changes.as_slice() else {
            panic!("{changes:?}");
        };
        assert_eq!(change.replace, replaces.is_some(), "{change:?}");
        assert!(
            change.path.starts_with(replaces.unwrap_or("")),
            "{change:?}"
        );
    }
}

async fn a_replacement_path_in_a_block_that_comes_or_goes_counts() {
    let rig = replacing_on(json!([["network_rule", 0, "port_range"]])).await;
    let both = [json!({}), json!({"networkRule": {}})];
    for (from, to) in [(&both[0], &both[1]), (&both[1], &both[0])] {
        let request = rig.existing(from.clone()).await;
        let (_, changes) = rig.observe(&edited(&request, to.clone())).await;
        assert!(changes.iter().any(|change| change.replace), "{changes:?}");
    }
}

async fn a_replacement_path_that_becomes_unknown_counts() {
    let rig = Rig::new().await;
    let request = rig.existing(json!({})).await;
    rig.plugin.on(Method::Plan, |_, reply| {
        reply.state["self_link"] = UNKNOWN.into();
        reply.replace = vec![json!(["self_link"])];
    });
    let (_, changes) = rig.observe(&request).await;
    assert!(changes.iter().any(|change| change.replace), "{changes:?}");
}

async fn a_write_only_replacement_path_always_counts() {
    let rig = replacing_on(json!([["token_wo"]])).await;
    let request = rig.existing(json!({"tokenWo": MARKER})).await;
    let (_, changes) = rig.observe(&request).await;
    assert!(changes.iter().any(|change| change.replace), "{changes:?}");
    assert!(!format!("{changes:?}").contains(MARKER));
}

async fn a_replacement_is_never_applied_as_an_update() {
    let rig = replacing_on(json!([["zone"]])).await;
    let request = rig.existing(json!({"zone": "a"})).await;
    rig.plugin.take_calls();
    let moved = edited(&request, json!({"zone": "b"}));
    let error = rig.bridge.update(moved).await.unwrap_err();
    assert!(error.had_no_effect());
    assert!(rig.plugin.calls(Method::Apply).is_empty());
}

async fn with_plan_destroy(plan_destroy: bool) -> Rig {
    let schemas = Schemas {
        plan_destroy,
        ..schemas()
    };
    Rig::with(schemas, |_| ()).await
}

async fn a_delete_is_planned_only_if_the_plugin_asks() {
    for plan_destroy in [true, false] {
        let rig = with_plan_destroy(plan_destroy).await;
        let request = rig.existing(json!({"name": "a"})).await;
        rig.plugin.take_calls();
        rig.plugin
            .on(Method::Plan, |_, reply| reply.private = b"planned".into());
        // A delete needs no inputs, and must not mind wrong ones.
        let request = deleting(&edited(&request, json!({"size": "large"})));
        done(rig.bridge.delete(request).await);

        let (plans, apply) = (
            rig.plugin.calls(Method::Plan),
            rig.plugin.last(Method::Apply),
        );
        assert_eq!(plans.len(), usize::from(plan_destroy));
        assert_eq!(apply.private == b"planned", plan_destroy);
        for call in plans.iter().chain([&apply]) {
            assert_eq!(call.prior["name"], "a");
            assert!(call.wanted.is_null() && call.config.is_null());
        }
    }
}

async fn a_refused_destroy_plan_stops_the_delete() {
    let rig = with_plan_destroy(true).await;
    let request = rig.existing(json!({})).await;
    rig.plugin.take_calls();
    rig.plugin
        .on(Method::Plan, |_, reply| reply.fail("it is protected"));
    let error = rig.bridge.delete(deleting(&request)).await.unwrap_err();
    assert!(error.message().contains("it is protected"), "{error}");
    assert!(error.had_no_effect());
    assert!(rig.plugin.calls(Method::Apply).is_empty());
}

async fn only_the_named_types_are_repeatable() {
    let mut schemas = schemas();
    let fields = schemas.resources["synthetic_thing"].clone();
    schemas
        .resources
        .insert("synthetic_thing_part".into(), fields);
    for (patterns, expected) in [
        (vec![], [false, false]),
        (vec!["synthetic_thing"], [true, false]),
        (vec!["synthetic_thing_*"], [false, true]),
        (vec!["synthetic_*"], [true, true]),
    ] {
        let named = patterns.iter().map(|&pattern| pattern.into()).collect();
        let rig = Rig::with(schemas.clone(), |options| options.repeatable = named).await;
        for (kind, expected) in ["Thing", "ThingPart"].into_iter().zip(expected) {
            let schema = rig.bridge.schema(kind).await.unwrap();
            assert_eq!(schema.create_repeatable, expected, "{kind}: {patterns:?}");
        }
    }
}
