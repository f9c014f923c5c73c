//! `LateInitialize`.

use serde_json::Value;

use super::*;

fn showing(outputs: Value) -> World {
    let mut world = ready(Style::Named);
    world.allow("*");
    world.resources.insert("named".into(), outputs);
    world
}

fn late_paths(world: &World) -> Vec<String> {
    let fields = world.observed().late_fields();
    fields.iter().map(|(path, _)| path.to_string()).collect()
}

#[test]
fn filled_fields_cause_no_update_and_are_not_filled_twice() {
    let mut world =
        showing(json!({"zone": "a", "size": 0, "disk": {"gb": 1, "iops": 2}, "doc": {"a": [1.5]}}));
    world.edit("disk", json!({"gb": 1}));
    world.settle();
    world.sent.clear();
    world.resources.get_mut("named").unwrap()["size"] = json!(0);
    assert_eq!(late_paths(&world), ["disk.iops", "doc", "size"]);

    let facts = world.observed();
    let next = facts.with_late_fields(&facts.late_fields()).unwrap();
    world.annotation = Some(next.record().unwrap().encode());
    world.spec = next.spec;
    let record = world.annotation.clone();
    world.settle();
    assert_eq!(world.spec.for_provider["disk"], json!({"gb": 1, "iops": 2}));
    assert!(late_paths(&world).is_empty() && world.observed().is_matched());
    assert_eq!((world.sent, world.annotation), (vec![], record));
}

#[test]
fn a_field_is_left_alone_without_the_policy_or_when_something_else_sets_it() {
    let cases: [Event; 7] = [
        |world| world.allow("Observe Create Update Delete"),
        |world| world.bend = observe_only,
        |world| world.bend = |facts| facts.claimant = Some(crate::testing::key()),
        |world| world.edit("labels", json!({"b": "2"})),
        |world| world.edit_initial("labels", json!({"b": "2"})),
        |world| {
            let entry = json!({"to": "labels.b", "configMapKeyRef": {"name": "c", "key": "b"}, "optional": true});
            world.spec.values_from = vec![serde_json::from_value(entry).unwrap()];
        },
        |world| {
            let mut record = world.record();
            record.hidden.insert("labels.once".into());
            world.annotation = Some(record.encode());
        },
    ];
    for (number, arrange) in cases.into_iter().enumerate() {
        let mut world = showing(json!({"zone": "a", "labels": {"a": "1"}}));
        assert_eq!(late_paths(&world), ["labels"]);
        arrange(&mut world);
        assert!(late_paths(&world).is_empty(), "{number}");
    }
}

#[test]
fn a_value_is_left_out_if_it_is_secret_empty_or_would_not_survive_the_api_server() {
    for outputs in [
        json!({"password": "hunter2"}),
        json!({"labels": {"dsn": "postgres://u:[Secret ns/s key password]@h"}}),
        json!({"labels": {"[output token]": "x"}}),
        json!({"labels": {}, "tags": [], "note": ""}),
        json!({"doc": {"a": null}}),
        json!({"doc": [1.0]}),
        json!({"doc": u64::MAX}),
        json!({"size": "big", "stray": 1}),
    ] {
        assert!(
            late_paths(&showing(outputs.clone())).is_empty(),
            "{outputs}"
        );
    }
}

#[test]
fn a_value_that_the_schema_refuses_is_not_tried() {
    let facts = showing(json!({"size": -1})).observed();
    assert_eq!(facts.late_fields().len(), 1);
    assert!(facts.with_late_fields(&facts.late_fields()).is_none());
}
