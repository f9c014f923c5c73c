//! `adoptStateFrom`.

use super::*;
use crate::{answer::State, api::StateRef};

fn state(data: &str) -> State {
    State {
        version: 1,
        data: data.into(),
    }
}

fn adopting() -> World {
    let mut world = new(Style::Unrepeatable);
    world
        .resources
        .insert("theirs".into(), json!({"zone": "a"}));
    world.offered_state = Some(state("offered"));
    world.spec.adopt_state_from = Some(StateRef { name: "s".into() });
    world.spec.external_name = Some("theirs".into());
    world.spec.adoption_policy = AdoptionPolicy::Adopt;
    world.spec.approval = Approval::Always;
    world
}

#[test]
fn offered_state_is_stored_across_any_crash_and_needs_no_approval() {
    for effects in 0..5 {
        let mut world = adopting();
        world.crash_after(effects);
        world.settle();
        world.offered_state = Some(state("changed since"));
        world.settle();
        assert_eq!((&*world.condition("Ready"), world.sent), (READY, vec![]));
        assert_eq!(world.state.unwrap().1, Some(state("offered")));
        assert!(
            world
                .observed_with
                .iter()
                .all(|sent| *sent == Some(state("offered")))
        );
    }
}

#[test]
fn the_state_that_the_provider_returns_beats_the_offered_one() {
    let mut world = adopting();
    world.twist = |observation| observation.snapshot.state = Some(state("refreshed"));
    world.settle();
    assert_eq!(
        world.observed_with,
        [Some(state("offered")), Some(state("refreshed"))]
    );
    assert_eq!(world.state.unwrap().1, Some(state("refreshed")));
}

#[test]
fn offered_state_never_leads_to_a_create_or_to_half_a_replacement() {
    type Fault = fn(&mut World);
    let faults: [(Fault, &str); 4] = [
        (
            |world| world.resources.clear(),
            "check that the config leads",
        ),
        (
            |world| world.spec.external_name = None,
            "set both, or remove it",
        ),
        (
            |world| world.spec.adoption_policy = AdoptionPolicy::Fail,
            "set both, or remove it",
        ),
        (
            |world| {
                world.settle();
                (world.spec.external_name, world.spec.approval) = (None, Approval::Never);
                world.edit("zone", json!("b"));
            },
            "set both, or remove it",
        ),
    ];
    for (fault, says) in faults {
        let mut world = adopting();
        fault(&mut world);
        world.settle();
        assert!(world.message().contains(says), "{}", world.message());
        assert_eq!(
            (&*world.condition("Stalled"), world.sent),
            ("True/InvalidSpec", vec![])
        );
    }
}
