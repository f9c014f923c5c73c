use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{any_json, seeded};

fn failure(checks: &Value, object: &Value) -> Option<String> {
    first_failure(&Vec::<Check>::deserialize(checks).unwrap(), object)
}

fn passes(check: &Value, field: &Value) -> bool {
    let mut check = check.clone();
    check["fieldPath"] = "status.x".into();
    failure(&json!([check]), &json!({"status": {"x": field}})).is_none()
}

#[test]
fn each_check_of_a_field_passes_only_its_own_values() {
    let values = json!([null, "", "0", "true", 0, 0.0, 1, true, false, [], [0], {}, {"a": 1}]);
    for (check, passing) in [
        (json!({"type": "None"}), values.clone()),
        (
            json!({"type": "NonEmpty"}),
            json!(["0", "true", 0, 0.0, 1, true, false, [0], {"a": 1}]),
        ),
        (
            json!({"type": "MatchString", "matchString": ""}),
            json!([""]),
        ),
        (
            json!({"type": "MatchString", "matchString": "0"}),
            json!(["0"]),
        ),
        (
            json!({"type": "MatchInteger", "matchInteger": 0}),
            json!([0, 0.0]),
        ),
        (json!({"type": "MatchTrue"}), json!([true])),
        (json!({"type": "MatchFalse"}), json!([false])),
        (
            json!({"type": "CEL", "expression": "self.status.x"}),
            json!([true]),
        ),
        (json!({"type": "MatchString"}), json!([])),
    ] {
        let values = values.as_array().unwrap().iter();
        let passed: Value = values
            .filter(|value| passes(&check, value))
            .cloned()
            .collect();
        assert_eq!(passed, passing, "{check}");
    }
}

#[test]
fn the_first_failing_check_is_named_with_its_reason() {
    let object = json!({"status": {"phase": "Pending", "long": "x".repeat(81)}});
    for (check, expected) in [
        (
            json!({"type": "MatchString", "fieldPath": "status.phase", "matchString": "Running"}),
            r#"(MatchString): status.phase is "Pending", not "Running""#,
        ),
        (
            json!({"type": "MatchTrue", "fieldPath": "status.long"}),
            "(MatchTrue): status.long is a string of 81 bytes, not true",
        ),
        (
            json!({"type": "MatchFalse", "fieldPath": "status.done"}),
            "(MatchFalse): status.done is not set",
        ),
        (
            json!({"type": "NonEmpty", "fieldPath": "a..b"}),
            "(NonEmpty): fieldPath: it is not a path",
        ),
        (
            json!({"type": "MatchCondition"}),
            "(MatchCondition): there is no condition Ready",
        ),
        (
            json!({"type": "CEL", "expression": "1 >\n2"}),
            "(CEL): `1 > 2` is false",
        ),
        (
            json!({"type": "CEL", "expression": "status"}),
            "(CEL): unknown name",
        ),
    ] {
        let checks = json!([{"type": "None"}, check, {"type": "CEL", "expression": "false"}]);
        let message = failure(&checks, &object).unwrap();
        assert!(
            message.starts_with(&format!("readinessChecks[1] {expected}")),
            "{message}"
        );
    }
}

#[test]
fn a_condition_of_an_older_generation_does_not_match() {
    for (in_condition, in_status, matches) in [
        (json!(2), json!(1), true),
        (json!(1), json!(2), false),
        (json!(null), json!(2), true),
        (json!(null), json!(1), false),
        (json!(null), json!("1"), false),
        (json!(null), json!(null), true),
    ] {
        let object = json!({"metadata": {"generation": 2}, "status": {
            "observedGeneration": in_status,
            "conditions": [{"type": "Ready", "status": "True", "observedGeneration": in_condition}],
        }});
        assert_eq!(
            first_failure(&[Check::ready()], &object).is_none(),
            matches,
            "{object}"
        );
    }
}

#[test]
fn an_objects_own_conditions_are_those_of_its_resource() {
    let degraded = json!({"type": "Degraded", "status": "False", "observedGeneration": 1});
    let not_ready = json!({"type": "Ready", "status": "False"});
    for (wanted, reported, matches) in [
        (json!({}), &degraded, true),
        (json!({}), &not_ready, false),
        (json!({"type": "Degraded"}), &degraded, false),
        (
            json!({"type": "Degraded", "status": "False"}),
            &degraded,
            true,
        ),
        (json!({"type": "Synced"}), &degraded, false),
    ] {
        let status = own_status(&json!({"conditions": [reported]}), None, true);
        let object = json!({"metadata": {"generation": 7}, "status": status});
        let checks = json!([{"type": "MatchCondition", "matchCondition": wanted}]);
        assert_eq!(
            failure(&checks, &object).is_none(),
            matches,
            "{checks} {object}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_integer_matches_only_itself(wanted: i64) {
        let check = json!({"type": "MatchInteger", "matchInteger": wanted});
        prop_assert!(passes(&check, &wanted.into()));
        prop_assert!(!passes(&check, &(wanted ^ 1).into()));
    }

    #[test]
    fn an_object_of_any_other_shape_is_not_ready(junk in any_json()) {
        for object in [&junk, &json!({"status": junk}), &json!({"status": {"conditions": junk}})] {
            prop_assert!(first_failure(&[Check::ready()], object).is_some());
        }
    }
}
