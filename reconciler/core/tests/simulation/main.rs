//! A deterministic simulation of the real core against a model API server and provider.
//!
//! `WINDLASS_HISTORIES=N` plays that many seeds, and `WINDLASS_SEED=N` tells the story of one.

#![allow(clippy::unwrap_used, clippy::panic)]

mod checks;
mod cluster;
mod history;
mod load;
mod pass;
mod people;
mod provider;
mod rules;
mod run;
mod store;
mod world;

use std::{collections::BTreeMap, env, fmt::Write, num::NonZero, ops::Range, sync::Mutex, thread};

use history::History;
use rules::Rule;
use run::play;

const HISTORIES: u64 = 20_000;

/// Each rule that settles a create, and each stall. Rule 5 is `CreateUnconfirmed`.
const LANDMARKS: [&str; 13] = [
    "rule 1: the state Secret has the outcome",
    "rule 2: the result is taken",
    "rule 2: it is waited for",
    "rule 3: the name is observed",
    "rule 4: it is repeatable",
    "rule 4: its instance never saw it",
    "CreateUnconfirmed",
    "AlreadyExists",
    "AwaitingApproval",
    "InvalidSpec",
    "RecordCopied",
    "StateMissing",
    "TargetChanged",
];

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    let number = text.parse();
    Some(number.unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}

fn violation(history: &History, without: Option<Rule>) -> Option<String> {
    play(history, without, false).violation
}

/// Drops events for as long as the history fails in the same way.
fn shrink(mut history: History) -> History {
    let wanted = violation(&history, None);
    loop {
        let length = history.events.len();
        for position in (0..length).rev() {
            let mut shorter = history.clone();
            shorter.events.remove(position);
            if violation(&shorter, None) == wanted {
                history = shorter;
            }
        }
        if history.events.len() == length {
            return history;
        }
    }
}

fn story(history: &History) -> String {
    let world = play(history, None, true);
    format!("{:?}\n{}\n", history.setup, world.story.unwrap().join("\n"))
}

#[derive(Default)]
struct Findings {
    /// The seeds that fail, by how.
    failures: BTreeMap<String, Vec<u64>>,
    /// How many histories got to each landmark.
    reached: BTreeMap<String, u64>,
}

fn explore(seeds: Range<u64>) -> Findings {
    let findings = Mutex::new(Findings::default());
    let seeds = Mutex::new(seeds);
    let next = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let played = std::panic::catch_unwind(|| play(&History::of(seed), None, false));
                    let world = played.unwrap_or_else(|_| panic!("WINDLASS_SEED={seed} panicked"));
                    let mut findings = findings.lock().unwrap();
                    if let Some(violation) = world.violation {
                        findings.failures.entry(violation).or_default().push(seed);
                    }
                    for landmark in world.reached {
                        *findings.reached.entry(landmark).or_default() += 1;
                    }
                }
            });
        }
    });
    findings.into_inner().unwrap()
}

#[test]
fn every_history_keeps_the_promises_and_comes_to_rest() {
    let chosen = number("WINDLASS_SEED");
    let count = number("WINDLASS_HISTORIES").unwrap_or(HISTORIES);
    if let Some(seed) = chosen {
        println!("{}", story(&History::of(seed)));
    }
    let findings = explore(chosen.map_or(0..count, |seed| seed..seed + 1));
    println!(
        "histories that reached each landmark: {:#?}",
        findings.reached
    );

    let mut report = String::new();
    for (violation, mut seeds) in findings.failures {
        seeds.sort_unstable();
        let (seed, story) = (seeds[0], story(&shrink(History::of(seeds[0]))));
        let some = &seeds[..seeds.len().min(12)];
        let count = seeds.len();
        writeln!(
            report,
            "\n{violation}, in {count} histories, such as {some:?}"
        )
        .unwrap();
        writeln!(report, "WINDLASS_SEED={seed}, shrunk: {story}").unwrap();
    }
    assert!(report.is_empty(), "{report}");
    if chosen.is_none() && count >= HISTORIES {
        for landmark in LANDMARKS {
            let times = findings.reached.get(landmark).copied().unwrap_or_default();
            assert!(times >= 20, "only {times} histories reached {landmark}");
        }
    }
}

#[test]
fn a_seed_always_tells_the_same_story() {
    for seed in 0..20 {
        assert_eq!(story(&History::of(seed)), story(&History::of(seed)));
    }
}

/// Finds a history that passes with the rule, and fails without it.
fn is_missed(rule: Rule) {
    let caught = (0..HISTORIES).find_map(|seed| {
        let history = History::of(seed);
        let found = violation(&history, Some(rule))?;
        violation(&history, None).is_none().then_some((seed, found))
    });
    let (seed, found) = caught.unwrap_or_else(|| panic!("no history needs {rule:?}"));
    println!("without {rule:?}, seed {seed}: {found}");
}

macro_rules! rules {
    ($($test:ident: $rule:ident,)*) => {
        mod fails_without {
            $(#[test] fn $test() { super::is_missed(super::Rule::$rule); })*
        }
    };
}

rules! {
    intent_before_effect: IntentBeforeEffect,
    store_before_forgetting: StoreBeforeForgetting,
    status_rebuilds_record: StatusRebuildsRecord,
    state_has_outcome: StateHasOutcome,
    provider_knows_operation: ProviderKnowsOperation,
    name_was_known: NameWasKnown,
    repeatable_is_sent_again: RepeatableIsSentAgain,
    never_seen_is_sent_again: NeverSeenIsSentAgain,
    same_id_again: SameIdAgain,
    never_guess: NeverGuess,
    settle_before_deleting: SettleBeforeDeleting,
    settle_window: SettleWindow,
    count_from_last_landing: CountFromLastLanding,
    read_is_as_old_as_its_pass: ReadIsAsOldAsItsPass,
    stray_create: StrayCreate,
    partial_state: PartialState,
    state_missing: StateMissing,
    read_live_before_delete: ReadLiveBeforeDelete,
    not_after_inside_lease: NotAfterInsideLease,
    recorded_name_wins: RecordedNameWins,
    claims: Claims,
    restore_voids_approvals: RestoreVoidsApprovals,
    restore_replays_no_delete: RestoreReplaysNoDelete,
    absent_after_restore_waits: AbsentAfterRestoreWaits,
    absent_after_config_change_waits: AbsentAfterConfigChangeWaits,
    unedited_replacement_waits: UneditedReplacementWaits,
    target_changed: TargetChanged,
    record_copied: RecordCopied,
    policies: Policies,
    observe_only: ObserveOnly,
    dependency_first: DependencyFirst,
    dependants_first: DependantsFirst,
}
