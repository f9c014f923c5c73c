use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::{any_json, applied, kind, seeded};

fn summary(changes: &[Change]) -> Vec<String> {
    let mark = |change: &Change| if change.replace { "!" } else { "" };
    changes
        .iter()
        .map(|change| format!("{}{}", change.path, mark(change)))
        .collect()
}

#[test]
fn compares_each_form_by_its_own_rule() {
    for (inputs, outputs, expected) in [
        (
            json!({"size": 1}),
            json!({"size": 1.0, "zone": "a"}),
            vec![],
        ),
        (json!({"size": 1}), json!({}), vec!["size"]),
        (json!({"zone": "a"}), json!({"zone": "b"}), vec!["zone!"]),
        (json!({"labels": {}}), json!({}), vec![]),
        (
            json!({"labels": {"a": "1"}}),
            json!({"labels": {"a": "1", "x.y": "2"}}),
            vec!["labels[x.y]"],
        ),
        (
            json!({"tags": ["a", "b", "a"]}),
            json!({"tags": ["b", "a"]}),
            vec![],
        ),
        (
            json!({"tags": ["a"]}),
            json!({"tags": ["b", "a"]}),
            vec!["tags"],
        ),
        (
            json!({"disk": {"gb": 1}}),
            json!({"disk": {"gb": 1, "iops": 9}}),
            vec![],
        ),
        (
            json!({"doc": {"a": [1]}}),
            json!({"doc": {"a": [2], "b": 1}}),
            vec!["doc.a[0]", "doc.b"],
        ),
        (
            json!({"password": "x", "note": "never observed"}),
            json!({}),
            vec![],
        ),
    ] {
        assert_eq!(
            summary(&compare(&kind(), &inputs, &outputs)),
            expected,
            "{inputs}"
        );
    }
}

#[test]
fn edits_that_comparing_cannot_see_still_count() {
    for (last, now, expected) in [
        (json!({"size": 1}), json!({"size": 2}), vec![]),
        (json!({"size": 1}), json!({}), vec!["size"]),
        (json!({"zone": "a"}), json!({}), vec![]),
        (json!({"note": "a"}), json!({"note": "b"}), vec!["note"]),
        (json!({"image": "a"}), json!({"image": "b"}), vec!["image!"]),
        (
            json!({"disk": {"gb": 1, "iops": 2}}),
            json!({"disk": {"gb": 1}}),
            vec!["disk"],
        ),
    ] {
        let edits = unseen_edits(&kind(), &applied(&now), Some(&applied(&last)), &[]);
        assert_eq!(summary(&edits), expected, "{last} to {now}");
    }
}

#[test]
fn a_new_secret_version_counts_only_where_the_value_cannot_be_compared() {
    let at = |version: &str| Applied {
        secrets: ["password", "zone"]
            .map(|path| (path.to_owned(), version.to_owned()))
            .into(),
        ..Applied::default()
    };
    assert_eq!(
        summary(&unseen_edits(&kind(), &at("2"), Some(&at("1")), &[])),
        ["password"]
    );
}

#[test]
fn masking_hides_whatever_overlaps_a_secret() {
    let secret_paths = ["labels.a".parse().unwrap()];
    for (path, hidden) in [
        ("labels", true),
        ("labels.a", true),
        ("labels.b", false),
        ("password", true),
        ("..", true),
    ] {
        let change = Change {
            path: path.into(),
            before: Some(json!(1)),
            ..Change::default()
        };
        let masked = change.masked(&kind(), &secret_paths, &Redactor::default());
        assert_eq!(
            (masked.sensitive, masked.before.is_none()),
            (hidden, hidden),
            "{path}"
        );
    }
}

#[test]
fn a_change_with_only_a_reason_is_redacted_but_not_sensitive() {
    let mut redactor = Redactor::default();
    redactor.add("a Secret", "hunter2");
    let change = Change {
        reason: Some("hunter2 is\nbroken".into()),
        before: Some(json!({"password": "other"})),
        ..Change::default()
    };
    assert_eq!(
        json!(change.masked(&kind(), &[], &redactor)),
        json!({"reason": "[a Secret] is broken"})
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn making_the_changes_leaves_none(wanted in any_json(), found in any_json()) {
        let kind = kind();
        let (inputs, mut outputs) = (json!({"doc": [wanted]}), json!({"doc": [found]}));
        prop_assert_eq!(compare(&kind, &inputs, &inputs), vec![]);
        for change in compare(&kind, &inputs, &outputs) {
            let path: Path = change.path.parse().unwrap();
            prop_assert_eq!(path.get(&outputs).filter(|v| !v.is_null()), change.before.as_ref());
            path.set(&mut outputs, change.after.unwrap_or_default()).unwrap();
        }
        prop_assert_eq!(compare(&kind, &inputs, &outputs), vec![]);
    }
}
