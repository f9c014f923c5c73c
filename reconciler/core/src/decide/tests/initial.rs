//! `initProvider`.

use super::*;

#[test]
fn initial_values_are_created_and_then_neither_compared_nor_enforced() {
    let mut world = new(Style::Named);
    world.edit("labels", json!({"a": "1"}));
    world.edit("note", json!("moves"));
    world.edit_initial("labels", json!({"b": "2"}));
    world.edit_initial("size", json!(1));
    world.settle();
    let made = world.resources.get_mut("named").unwrap();
    assert_eq!(
        (&made["labels"], &made["size"]),
        (&json!({"a": "1", "b": "2"}), &json!(1))
    );

    (made["size"], made["labels"]["b"]) = (json!(9), json!("9"));
    world.edit_initial("size", json!(2));
    let moved = world.spec.for_provider.remove("note").unwrap();
    world.edit_initial("note", moved);
    world.settle();
    assert_eq!(
        (&*world.condition("Ready"), world.sent),
        (READY, vec![Create])
    );
}

#[test]
fn a_create_plan_shows_initial_values_and_its_approval_lapses_with_them() {
    let mut world = new(Style::Named);
    world.spec.approval = Approval::Always;
    world.edit_initial("size", json!(1));
    world.settle();
    assert_eq!(
        json!(world.status.plan.as_ref().unwrap().changes),
        json!([{"path": "size", "after": 1}, {"path": "zone", "after": "a"}])
    );
    world.approve();
    world.edit_initial("size", json!(2));
    world.settle();
    assert_eq!(world.sent, []);
    world.approve();
    world.settle();
    assert_eq!(world.resources["named"]["size"], 2);
}

#[test]
fn an_approved_replacement_does_not_cover_other_initial_values() {
    // Before the delete, and between it and the create.
    for (effects, sent) in [(0, vec![]), (3, vec![Delete])] {
        let mut world = ready(Style::Named);
        world.spec.approval = Approval::Always;
        world.edit("zone", json!("b"));
        world.settle();
        world.approve();
        world.crash_after(effects);
        world.edit_initial("size", json!(2));
        world.settle();
        assert_eq!(
            (&*world.condition("Stalled"), world.sent),
            ("True/AwaitingApproval", sent)
        );
    }
}
