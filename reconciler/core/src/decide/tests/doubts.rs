//! Answers that are true, and yet prove too little.

use super::*;
use crate::testing::applied;

#[test]
fn an_absence_read_before_the_deadline_is_not_believed_after_it() {
    let mut world = World::new(Style::Named, Duration::from_secs(20));
    world.crash_after(1);
    world.now += Duration::from_secs(29);
    world.pass();
    world.bend = |facts| facts.now += Duration::from_secs(5);
    world.pass();
    assert_eq!(world.sent, []);
}

#[test]
fn a_create_that_may_yet_start_stays_open_and_nobody_is_asked_about_it() {
    for style in [Style::Named, Style::Unrepeatable] {
        let mut world = new(style);
        world.crash_after(1);
        world.restore();
        assert!(matches!(world.pass(), Some(Verdict::Settling { .. })));
        assert!(world.record().operation.is_some());
    }
}

#[test]
fn a_restored_delete_that_is_known_to_be_done_allows_no_create() {
    let mut world = ready(Style::Repeatable);
    world.spec.approval = Approval::Never;
    world.edit("zone", json!("b"));
    world.crash_after(2);
    world.restore();
    world.settle();
    assert_eq!(
        (&*world.condition("Stalled"), world.sent),
        ("True/AwaitingApproval", vec![Delete])
    );
}

#[test]
fn an_unsettled_create_does_not_follow_a_config_that_may_lead_elsewhere() {
    for (style, reason) in [
        (Style::Named, "True/AwaitingApproval"),
        (Style::Repeatable, "True/CreateUnconfirmed"),
    ] {
        let mut world = new(style);
        world.twist = |observation| observation.scope = None;
        world.crash_after(2);
        world.restart_provider();
        world.resources.clear();
        world.config = applied(&json!({"region": "b"}));
        world.settle();
        assert_eq!(
            (&*world.condition("Stalled"), world.sent),
            (reason, vec![Create])
        );
    }
}

#[test]
fn what_a_create_may_have_made_is_left_to_another_object_that_claims_it() {
    let mut world = new(Style::Named);
    world.crash_after(1);
    world.restart_provider();
    world.pass();
    world.resources.insert("named".into(), json!({}));
    world.bend = |facts| facts.claimant = Some(crate::testing::key());
    world.settle();
    assert_eq!(world.condition("Stalled"), "True/AlreadyExists");
    world.deleting = true;
    world.settle();
    assert!(world.released && world.sent.is_empty());
}

#[test]
fn a_restore_does_not_hide_that_the_config_changed_too() {
    let mut world = ready(Style::Repeatable);
    world.resources.clear();
    world.config = applied(&json!({"region": "b"}));
    world.restore();
    world.settle();
    let message = world.message();
    assert!(message.contains("restored") && message.contains("config changed"));
}
