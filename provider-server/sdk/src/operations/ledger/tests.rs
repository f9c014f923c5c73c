use std::collections::HashSet;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use tonic::Code;

use super::*;
use crate::wire;

fn minute(minutes: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_mins(minutes)
}

fn send(id: &str, attempt: u32, not_after: u64) -> Sent {
    Sent {
        id: id.into(),
        attempt,
        not_after: Some(minute(not_after)),
        subject: "create".into(),
        claims: vec!["thing".into()],
    }
}

fn done() -> Outcome {
    Outcome::Done(wire::done(Some(crate::Snapshot::named("x".repeat(100)))))
}

fn failed() -> Outcome {
    Outcome::Failed(v1::Failed::default())
}

fn runs(ledger: &mut Ledger, send: &Sent, now: u64) -> Result<bool, Code> {
    let admission = ledger.admit(send, None, minute(now));
    admission
        .map(|a| matches!(a, Admission::Run))
        .map_err(|s| s.code())
}

fn ran(ledger: &mut Ledger, send: &Sent, outcome: Outcome) {
    assert_eq!(runs(ledger, send, 0), Ok(true));
    ledger.finish(&send.id, Some(outcome), minute(0));
}

fn has_result(ledger: &mut Ledger, id: &str) -> bool {
    matches!(ledger.report(id, true), Standing::Answered(_))
}

fn never_seen(ledger: &mut Ledger, id: &str) -> bool {
    matches!(
        ledger.report(id, false),
        Standing::Unknown { never_seen: true }
    )
}

#[test]
fn a_result_waits_a_day_and_is_then_neither_never_seen_nor_refused() {
    let mut ledger = Ledger::new();
    assert!(never_seen(&mut ledger, "a"));
    ran(&mut ledger, &send("a", 1, 1), done());
    ledger.expire(minute(23 * 60));
    assert!(has_result(&mut ledger, "a"));
    ledger.expire(minute(25 * 60));
    assert!(ledger.entries.is_empty() && ledger.claims.is_empty() && ledger.result_bytes == 0);
    assert!(!never_seen(&mut ledger, "a"));
    assert_eq!(
        runs(&mut ledger, &send("a", 1, 1), 25 * 60),
        Err(Code::Unknown)
    );
}

#[test]
fn a_released_id_is_remembered_until_its_latest_not_after() {
    let mut ledger = Ledger::new();
    ran(&mut ledger, &send("a", 1, 1), done());
    assert_eq!(runs(&mut ledger, &send("a", 2, 60), 0), Ok(false));
    ledger.release("a", minute(0)).unwrap();
    ledger.expire(minute(60));
    assert_eq!(runs(&mut ledger, &send("a", 2, 60), 60), Ok(false));
    ledger.expire(minute(70));
    assert!(ledger.entries.is_empty());
}

#[test]
fn a_higher_attempt_that_cannot_start_gets_the_last_failure_instead_of_a_refusal() {
    let mut ledger = Ledger::new();
    ran(&mut ledger, &send("a", 1, 1), failed());
    assert_eq!(runs(&mut ledger, &send("a", 2, 1), 2), Ok(false));
    assert_eq!(runs(&mut ledger, &send("a", 3, 9), 2), Ok(true));
}

#[test]
fn an_attempt_that_was_answered_as_a_repeat_never_runs_later() {
    let mut ledger = Ledger::new();
    assert_eq!(runs(&mut ledger, &send("a", 1, 9), 0), Ok(true));
    assert_eq!(runs(&mut ledger, &send("a", 2, 9), 0), Ok(false));
    ledger.finish("a", Some(failed()), minute(0));
    assert_eq!(runs(&mut ledger, &send("a", 2, 9), 0), Ok(false));
}

#[test]
fn an_operation_at_the_target_keeps_its_resource_busy_while_it_is_polled() {
    let mut ledger = Ledger::new();
    let pending = Outcome::Pending(wire::pending("t".into(), Duration::from_mins(2)));
    ran(&mut ledger, &send("a", 1, 1), pending.clone());
    ledger.followed(send("a", 0, 1), "t", Some(pending), minute(2));
    assert_eq!(runs(&mut ledger, &send("b", 1, 9), 4), Err(Code::Aborted));
    assert_eq!(runs(&mut ledger, &send("b", 1, 9), 6), Ok(true));
}

#[test]
fn released_results_are_shed_before_ones_that_nobody_has() {
    let mut ledger = Ledger::new();
    ledger.max_result_bytes = done().encoded_len() * 3 - 1;
    ran(&mut ledger, &send("unseen", 1, 9), done());
    ran(&mut ledger, &send("released", 1, 9), done());
    ledger.release("released", minute(1)).unwrap();
    ran(&mut ledger, &send("new", 1, 9), done());
    assert!(has_result(&mut ledger, "unseen") && has_result(&mut ledger, "new"));
    assert!(!has_result(&mut ledger, "released"));
    assert_eq!(runs(&mut ledger, &send("released", 2, 9), 1), Ok(false));
}

#[test]
fn a_full_ledger_refuses_new_ids_and_answers_known_ones() {
    let mut ledger = Ledger::new();
    ledger.max_entries = 1;
    ran(&mut ledger, &send("a", 1, 9), done());
    assert_eq!(runs(&mut ledger, &send("b", 1, 9), 0), Err(Code::Aborted));
    assert_eq!(runs(&mut ledger, &send("a", 1, 9), 0), Ok(false));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_history_runs_a_send_twice_or_denies_that_an_id_ran(
        steps in prop::collection::vec((0..7, 0..3u32, 1..4u32), 0..80),
    ) {
        let mut ledger = Ledger::new();
        ledger.max_result_bytes = 150;
        let (mut now, mut sends, mut started) = (0, HashSet::new(), HashSet::new());
        for (step, id, attempt) in steps {
            let not_after = u64::from(1000 * (id + attempt));
            let id = id.to_string();
            match step {
                0..=2 => match runs(&mut ledger, &send(&id, attempt, not_after), now) {
                    Ok(true) => {
                        prop_assert!(sends.insert((id.clone(), attempt)));
                        started.insert(id.clone());
                    }
                    Err(Code::Aborted) => prop_assert!(!started.contains(&id)),
                    _ => {}
                },
                3 | 4 if ledger.is_running(&id) => {
                    ledger.finish(&id, Some(if step == 3 { done() } else { failed() }), minute(now));
                }
                5 => drop(ledger.release(&id, minute(now))),
                _ => {
                    now += 300;
                    ledger.expire(minute(now));
                }
            }
            prop_assert!(!(started.contains(&id) && never_seen(&mut ledger, &id)));
            prop_assert!(ledger.entries.values().filter(|entry| entry.running).count() <= 1);
            prop_assert_eq!(ledger.result_bytes, ledger.entries.values().map(Entry::size).sum::<usize>());
        }
    }
}
