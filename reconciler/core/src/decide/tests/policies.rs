//! `managementPolicies`.

use super::*;
use crate::{answer::Differences, diff::Change};

const DRIFTED: &str = "False/Drifted";

fn observer() -> World {
    let mut world = new(Style::Named);
    world.allow("Observe");
    world
        .resources
        .insert("named".into(), json!({"zone": "a", "size": 7}));
    world
}

#[test]
fn each_list_sends_just_what_it_allows() {
    let (none, replace) = (&[][..], &[Delete, Create][..]);
    for (policies, expected) in [
        ("Observe", [none, none, none, none]),
        ("Observe Create", [&[Create], none, none, none]),
        ("Observe Update", [none, &[Update], none, none]),
        ("Observe Delete", [none, none, none, &[Delete]]),
        ("Observe Create Update", [&[Create], &[Update], none, none]),
        ("Observe Create Delete", [&[Create], none, none, &[Delete]]),
        ("Observe Update Delete", [none, &[Update], none, &[Delete]]),
        ("*", [&[Create], &[Update], replace, &[Delete]]),
    ] {
        for ((action, change), sent) in CHANGES.into_iter().zip(expected) {
            let mut world = ready(Style::Unrepeatable);
            world.spec.approval = Approval::Never;
            world.allow(policies);
            let stored = (world.annotation.clone(), world.state.clone());
            change(&mut world);
            world.settle();
            assert_eq!(world.sent, sent, "{policies}: {action:?}");
            assert_eq!(world.released, action == Action::Delete);
            if sent.is_empty() && !world.released {
                assert_eq!(
                    (&*world.condition("Synced"), planned(&world)),
                    (DRIFTED, Some(action))
                );
                assert!(world.message().contains("spec.managementPolicies"));
                assert_eq!((world.annotation, world.state), stored);
            }
        }
    }
}

#[test]
fn an_approval_does_not_stand_in_for_a_policy() {
    let mut world = ready(Style::Named);
    world.edit("zone", json!("b"));
    world.settle();
    world.approve();
    world.allow("Observe Update Delete");
    world.settle();
    assert!(
        world.message().contains("add Create to"),
        "{}",
        world.message()
    );
    assert_eq!(world.sent, []);
}

#[test]
fn an_observer_reports_but_stores_nothing_and_ignores_the_owner() {
    let mut world = observer();
    world.bend = |facts| facts.claimant = Some(crate::testing::key());
    world.edit("note", json!("never observed"));
    world.settle();
    assert_eq!(world.condition("Ready"), READY);
    assert_eq!(world.status.at_provider.as_ref().unwrap()["size"], 7);

    world.edit("size", json!(1));
    world.settle();
    assert_eq!(
        (&*world.condition("Synced"), planned(&world)),
        (DRIFTED, Some(Action::Update))
    );

    world.resources.clear();
    world.settle();
    assert_eq!(world.condition("Ready"), "False/Unavailable");
    world.deleting = true;
    world.settle();
    assert!(world.released && world.annotation.is_none() && world.sent.is_empty());
}

#[test]
fn what_an_observer_does_not_declare_is_no_difference() {
    let mut world = observer();
    world.twist = |observation| {
        let path = "size".into();
        observation.differences = Differences::Reported(vec![Change {
            path,
            ..Change::default()
        }]);
    };
    world.settle();
    assert_eq!(world.condition("Synced"), "True/ReconcileSuccess");
    world.edit("size", json!(1));
    world.settle();
    assert_eq!(world.condition("Synced"), DRIFTED);
}

#[test]
fn an_observer_that_is_given_any_more_has_to_adopt() {
    for more in ["Observe Create", "Observe Update", "Observe Delete"] {
        let mut world = observer();
        world.settle();
        world.allow(more);
        world.settle();
        assert_eq!(world.condition("Stalled"), "True/AlreadyExists");
        world.spec.adoption_policy = AdoptionPolicy::Adopt;
        world.settle();
        assert_eq!(world.record().claimed_name(), Some("named"));
    }
}

#[test]
fn an_owner_that_only_observes_for_a_while_needs_no_adoption_after() {
    let mut world = ready(Style::Unrepeatable);
    world.allow("Observe");
    world.edit("size", json!(2));
    world.settle();
    world.allow("Observe Update");
    world.settle();
    assert_eq!(
        (&*world.condition("Ready"), world.sent),
        (READY, vec![Update])
    );
}

#[test]
fn an_open_create_is_not_sent_again_without_its_policy() {
    for style in STYLES {
        let mut world = new(style);
        world.crash_after(1);
        world.allow("Observe Update Delete");
        world.settle();
        let is_in_doubt = style == Style::Repeatable;
        let expected = if is_in_doubt {
            "False/CreateUnconfirmed"
        } else {
            DRIFTED
        };
        assert_eq!(
            (&*world.condition("Synced"), world.sent),
            (expected, vec![]),
            "{style:?}"
        );
    }
}
