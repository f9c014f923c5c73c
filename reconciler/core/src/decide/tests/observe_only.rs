//! `observeOnly`.

use super::*;
use crate::answer::State;

const PAUSED: &str = "False/ReconcilePaused";

#[test]
fn each_change_is_only_shown_and_its_approval_counts_once_the_switch_is_off() {
    for (action, change) in CHANGES {
        let mut world = ready(Style::Unrepeatable);
        (world.spec.approval, world.bend) = (Approval::Always, observe_only);
        let stored = (world.annotation.clone(), world.state.clone());
        change(&mut world);
        world.settle();
        assert!(world.message().contains("would ask for approval to"));
        world.approve();
        world.settle();
        assert_eq!(
            (&*world.condition("Synced"), planned(&world)),
            (PAUSED, Some(action))
        );
        assert!(world.message().contains("unset spec.observeOnly"));
        assert!(world.sent.is_empty() && !world.released);
        assert_eq!((world.annotation.clone(), world.state.clone()), stored);

        world.bend = |_| {};
        world.settle();
        assert!(
            world.released || world.condition("Ready") == READY,
            "{action:?}"
        );
    }
}

#[test]
fn nothing_is_forgotten_even_when_approved() {
    let cases: [Event; 6] = [
        |world| world.state = None,
        |world| world.scope = "there".into(),
        |world| (world.scope, world.deleting) = ("there".into(), true),
        |world| {
            world.resources.clear();
            world.scope = "there".into();
        },
        |world| {
            world.resources.clear();
            world.deleting = true;
        },
        |world| {
            world.allow("Observe");
            world.deleting = true;
        },
    ];
    for (number, arrange) in cases.into_iter().enumerate() {
        let mut world = ready(Style::Unrepeatable);
        world.bend = observe_only;
        arrange(&mut world);
        let stored = (world.annotation.clone(), world.state.clone());
        world.settle();
        world.approve();
        world.settle();
        assert_eq!(world.condition("Synced"), PAUSED, "{number}");
        assert!(world.sent.is_empty() && !world.released);
        assert_eq!((world.annotation, world.state), stored);
    }
}

#[test]
fn a_restored_object_is_ready_but_upgraded_state_is_not_kept() {
    let mut world = ready(Style::Unrepeatable);
    let state = world.state.clone();
    world.twist = |observation| {
        observation.snapshot.state = Some(State {
            version: 2,
            data: Vec::new(),
        });
    };
    world.bend = observe_only;
    world.restore();
    world.settle();
    assert_eq!((&*world.condition("Ready"), &world.state), (READY, &state));
    assert!(world.status.at_provider.is_some());
}

#[test]
fn a_new_object_shows_its_create_or_adoption_and_gets_no_record() {
    for action in [Action::Create, Action::Adopt] {
        let mut world = new(Style::Named);
        (world.spec.adoption_policy, world.bend) = (AdoptionPolicy::Adopt, observe_only);
        if action == Action::Adopt {
            world.resources.insert("named".into(), json!({"zone": "b"}));
        }
        world.settle();
        assert_eq!(planned(&world), Some(action));
        assert_eq!(world.status.plan.unwrap().changes[0].path, "zone");
        assert_eq!(world.annotation, None);
    }
}

#[test]
fn the_result_of_an_open_create_is_stored() {
    let mut world = new(Style::Unrepeatable);
    world.crash_after(2);
    world.bend = observe_only;
    world.settle();
    assert_eq!(world.condition("Ready"), READY);
    assert!(world.state.unwrap().1.is_some());
}

#[test]
fn wherever_a_replacement_was_cut_off_nothing_more_is_sent_until_the_switch_is_off() {
    for style in STYLES {
        for (effects, restarts) in (0..9).flat_map(|n| [(n, false), (n, true)]) {
            let mut world = ready(style);
            world.spec.approval = Approval::Never;
            world.edit("zone", json!("b"));
            world.crash_after(effects);
            if restarts && style != Style::Unrepeatable {
                world.restart_provider();
            }
            let sent = world.sent.clone();
            world.bend = observe_only;
            world.settle();
            assert_eq!(world.sent, sent, "{style:?} {effects}");
            world.bend = |_| {};
            world.settle();
            assert_eq!(
                (&*world.condition("Ready"), world.resources.len()),
                (READY, 1),
                "{style:?} {effects}"
            );
        }
    }
}
