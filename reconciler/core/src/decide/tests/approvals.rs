//! What waits for a person.

use super::*;
use crate::{answer::Differences, diff::Change, testing::applied};

#[test]
fn a_replacement_waits_for_an_approval_that_works_once() {
    let mut world = ready(Style::Named);
    world.edit("zone", json!("b"));
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent.len()),
        ("True/AwaitingApproval", 0)
    );
    world.approve();
    world.settle();
    assert_eq!(
        (&*world.condition("Ready"), &world.sent[..]),
        (READY, &[Delete, Create][..])
    );

    // The very same change again, with the old approval still in place.
    world.resources.get_mut("named").unwrap()["zone"] = json!("a");
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent.len()),
        ("True/AwaitingApproval", 2)
    );
}

#[test]
fn approval_never_covers_only_replacements_that_an_edit_asked_for() {
    let mut world = ready(Style::Named);
    world.spec.approval = Approval::Never;
    world.edit("zone", json!("b"));
    world.settle();
    assert_eq!(world.sent, [Delete, Create]);
    world.resources.get_mut("named").unwrap()["zone"] = json!("moved");
    world.edit("size", json!(1));
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent.len()),
        ("True/AwaitingApproval", 2)
    );
}

#[test]
fn what_vanished_is_made_again_unless_there_is_doubt() {
    type Doubt = fn(&mut World);
    let doubts: [(Doubt, &str); 5] = [
        (|_| {}, ""),
        (World::restore, "True/AwaitingApproval"),
        (
            |world| world.config = applied(&json!({"region": "b"})),
            "True/AwaitingApproval",
        ),
        (
            |world| world.spec.approval = Approval::Destroy,
            "True/AwaitingApproval",
        ),
        (|world| world.scope = "there".into(), "True/TargetChanged"),
    ];
    for (doubt, stalled) in doubts {
        let mut world = ready(Style::Unrepeatable);
        world.resources.clear();
        doubt(&mut world);
        world.settle();
        assert_eq!(world.condition("Stalled"), stalled);
        if !stalled.is_empty() {
            assert_eq!(world.sent, []);
            world.approve();
            world.settle();
        }
        assert_eq!(
            (&*world.condition("Ready"), world.sent),
            (READY, vec![Create])
        );
    }
}

#[test]
fn a_provider_that_never_finds_what_it_makes_gets_one_create() {
    let mut world = new(Style::Repeatable);
    let made = Snapshot {
        external_name: Some("ghost".into()),
        ..Snapshot::default()
    };
    world.failing = Some((false, Report::Done(made)));
    world.settle();
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent),
        ("True/AwaitingApproval", vec![Create])
    );
}

#[test]
fn a_restore_reattaches_and_voids_an_approved_delete() {
    let mut world = ready(Style::Unrepeatable);
    world.edit("zone", json!("b"));
    world.settle();
    world.approve();
    world.crash_after(1);
    world.restore();
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent),
        ("True/AwaitingApproval", vec![])
    );
}

#[test]
fn a_namesake_at_another_target_is_never_deleted() {
    let mut world = ready(Style::Named);
    (world.scope, world.deleting) = ("there".into(), true);
    world.settle();
    assert_eq!(world.condition("Stalled"), "True/TargetChanged");
    world.approve();
    world.settle();
    assert!(world.released && world.sent.is_empty());
}

#[test]
fn lost_state_stops_the_object_until_it_is_back() {
    let mut world = ready(Style::Unrepeatable);
    let state = world.state.take();
    world.settle();
    assert_eq!(world.condition("Stalled"), "True/StateMissing");
    world.state = state;
    world.settle();
    assert_eq!((&*world.condition("Ready"), world.sent), (READY, vec![]));
}

#[test]
fn an_unrelated_edit_does_not_ask_for_a_replacement() {
    let mut world = new(Style::Named);
    world.spec.approval = Approval::Never;
    let entry = json!({"to": "zone", "configMapKeyRef": {"name": "c", "key": "zone"}});
    world.spec.values_from = vec![serde_json::from_value(entry).unwrap()];
    for zone in ["a", "b"] {
        world.source.data.insert("zone".into(), zone.into());
        world.settle();
    }
    world.edit("size", json!(2));
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent),
        ("True/AwaitingApproval", vec![Create])
    );
}

#[test]
fn an_approval_lapses_when_a_value_that_the_plan_cannot_show_changes() {
    let mut world = ready(Style::Named);
    world.edit("image", json!("x"));
    world.settle();
    world.approve();
    world.edit("image", json!("y"));
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent),
        ("True/AwaitingApproval", vec![])
    );
}

#[test]
fn an_approval_whose_delete_went_unanswered_is_still_used_up() {
    let mut world = ready(Style::Named);
    world.edit("zone", json!("b"));
    world.settle();
    world.approve();
    world.crash_after(2);
    world.restart_provider();
    world.settle();
    assert_eq!(world.condition("Ready"), READY);
    world.resources.get_mut("named").unwrap()["zone"] = json!("a");
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent),
        ("True/AwaitingApproval", vec![Delete, Create])
    );
}

#[test]
fn half_way_through_a_replacement_the_name_target_and_plan_still_bind() {
    type Change = fn(&mut World);
    let changes: [(Change, &str); 3] = [
        (|_| {}, ""),
        (
            |world| world.edit("size", json!(9)),
            "True/AwaitingApproval",
        ),
        (|world| world.scope = "there".into(), "True/TargetChanged"),
    ];
    for (change, stalled) in changes {
        let mut world = ready(Style::Named);
        world.spec.approval = Approval::Always;
        world.edit("zone", json!("b"));
        world.settle();
        world.approve();
        world.crash_after(3);
        assert!(world.resources.is_empty() && !world.record().holds_resource());
        assert_eq!(world.record().claimed_name(), Some("named"));
        assert!(world.record().pinned_config().is_some());

        change(&mut world);
        world.settle();
        assert_eq!(world.condition("Stalled"), stalled);
        if !stalled.is_empty() {
            world.approve();
            world.settle();
        }
        assert_eq!(
            (&*world.condition("Ready"), world.sent),
            (READY, vec![Delete, Create])
        );
    }
}

#[test]
fn new_credentials_cast_doubt_on_an_absence_only_if_the_scope_is_partial() {
    for (is_partial, stalled) in [(false, ""), (true, "True/AwaitingApproval")] {
        let mut world = new(Style::Named);
        if is_partial {
            world.twist = |observation| observation.scope_is_partial = true;
        }
        world.settle();
        world.config.secrets.insert("key".into(), "2".into());
        world.resources.clear();
        world.settle();
        assert_eq!(world.condition("Stalled"), stalled);
    }
}

#[test]
fn a_replacement_with_a_reason_leads_with_it_and_always_waits() {
    let mut world = ready(Style::Named);
    world.spec.approval = Approval::Never;
    world.twist = |observation| {
        observation.differences = Differences::Reported(vec![Change {
            reason: Some("it is half made".into()),
            replace: true,
            ..Change::default()
        }]);
    };
    world.settle();
    let expected = "it is half made; to DELETE the resource with its data and create a new one, \
                    run: kubectl -n ns annotate things.g.io/a ";
    assert!(world.message().starts_with(expected), "{}", world.message());

    world.spec.external_name = Some("named".into());
    world.settle();
    assert_eq!(
        world.message(),
        "it is half made, and spec.externalName pins this resource; \
         remove spec.externalName to plan a replacement"
    );
    assert_eq!(world.sent, []);
}

#[test]
fn an_approval_that_was_never_used_lapses_with_the_undo_at_the_cost_of_one_write() {
    for was_seen in [false, true] {
        let mut world = ready(Style::Named);
        world.edit("zone", json!("b"));
        world.settle();
        world.approve();
        if was_seen {
            world.bend = |facts| facts.unmet = Some(Problem::waiting("not yet"));
            world.settle();
            world.bend = |_| {};
        }
        world.edit("zone", json!("a"));
        world.settle();
        let writes = world.writes;
        world.settle();
        assert_eq!(world.writes, writes);

        world.edit("zone", json!("b"));
        world.settle();
        assert_eq!(
            (&*world.condition("Stalled"), world.sent.len()),
            ("True/AwaitingApproval", 0)
        );
        world.approve();
        world.settle();
        assert_eq!(world.sent, [Delete, Create]);
    }
}

#[test]
fn a_delete_can_be_approved_before_the_object_is_deleted() {
    let mut world = ready(Style::Named);
    (world.spec.approval, world.deleting) = (Approval::Destroy, true);
    world.settle();
    world.approve();
    for deleting in [false, true] {
        world.deleting = deleting;
        world.settle();
    }
    assert!(world.released && world.resources.is_empty());
}
