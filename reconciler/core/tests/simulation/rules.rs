//! Takes one rule out, with no hook in the product: `decide` is not told the fact that the rule
//! rests on, or the step that it returns is changed. Rules about the order of effects are taken
//! out in `pass`, and those about the record's copies in `load`.

use jiff::Timestamp;
use windlass_core::{
    answer::{Report, Snapshot},
    api::Approval,
    decide::{Facts, Intent, SEND_WINDOW, Step, Verdict, decide},
    json,
    plan::Action,
    policy::Policies,
    problem::Reason,
    record::{Record, Verb},
};

use crate::{
    history::{Setup, Style},
    load::kind,
    world::{World, timestamp},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    IntentBeforeEffect,
    StoreBeforeForgetting,
    StatusRebuildsRecord,
    StateHasOutcome,
    ProviderKnowsOperation,
    NameWasKnown,
    RepeatableIsSentAgain,
    NeverSeenIsSentAgain,
    SameIdAgain,
    NeverGuess,
    SettleBeforeDeleting,
    SettleWindow,
    CountFromLastLanding,
    ReadIsAsOldAsItsPass,
    StrayCreate,
    PartialState,
    StateMissing,
    ReadLiveBeforeDelete,
    NotAfterInsideLease,
    RecordedNameWins,
    Claims,
    RestoreVoidsApprovals,
    RestoreReplaysNoDelete,
    AbsentAfterRestoreWaits,
    AbsentAfterConfigChangeWaits,
    UneditedReplacementWaits,
    TargetChanged,
    RecordCopied,
    Policies,
    ObserveOnly,
    DependencyFirst,
    DependantsFirst,
}

impl World {
    pub fn decide(&mut self, facts: &mut Facts) -> Step {
        facts.now = timestamp(self.now);
        facts.operation_id = format!("op{}", self.next_version());
        let step = match self.without {
            None => decide(facts),
            Some(rule) => {
                hide(rule, facts, &self.setup);
                bend(rule, facts, decide(facts))
            }
        };
        self.reach_rules(facts, &step);
        step
    }

    fn reach_rules(&mut self, facts: &Facts, step: &Step) {
        let open = facts.record().and_then(|record| record.operation.as_ref());
        let Some(create) = open.filter(|open| open.verb == Verb::Create) else {
            return;
        };
        let is_recovery = create.not_after - SEND_WINDOW < facts.began;
        let is_named = self.setup.style == Style::Named;
        self.reach(match (step, &facts.report) {
            (Step::Store(_), Some(Report::Done(_))) if is_recovery => "rule 2: the result is taken",
            (Step::Finish(Verdict::Running { .. }), _) if is_recovery => "rule 2: it is waited for",
            (Step::Store(store), None | Some(Report::Unknown { .. }))
                if is_named && store.record.operation.is_none() =>
            {
                "rule 3: the name is observed"
            }
            (Step::Send(_), _) if self.kind.create_repeatable => "rule 4: it is repeatable",
            (Step::Send(_), _) => "rule 4: its instance never saw it",
            _ => return,
        });
    }
}

fn hide(rule: Rule, facts: &mut Facts, setup: &Setup) {
    match (rule, &mut facts.target, &mut facts.report) {
        (Rule::RepeatableIsSentAgain, Ok(target), _) => {
            let style = Style::Unrepeatable;
            target.kind = kind(&Setup { style, ..*setup });
        }
        (Rule::ProviderKnowsOperation, Ok(target), _) => target.tracks_operations = false,
        (Rule::AbsentAfterConfigChangeWaits, Ok(target), _) => target.config = None,
        (Rule::ObserveOnly, Ok(target), _) => target.observe_only = false,
        (Rule::NeverSeenIsSentAgain, _, Some(Report::Unknown { never_seen_by })) => {
            *never_seen_by = None;
        }
        (
            Rule::PartialState,
            _,
            Some(Report::Failed {
                no_effect, partial, ..
            }),
        ) if partial.external_name.is_some() => {
            (*no_effect, *partial) = (true, Snapshot::default());
        }
        (Rule::ReadIsAsOldAsItsPass, ..) => facts.began = facts.now,
        (Rule::StateMissing, ..) => facts.stored.state_missing = false,
        (Rule::Policies, ..) => facts.spec.management_policies = Policies::default(),
        (Rule::DependencyFirst, ..) => facts.unmet = None,
        (Rule::DependantsFirst, ..) => facts.dependants = None,
        _ => {}
    }
    let Some(record) = &mut facts.stored.record else {
        return;
    };
    let is_creating = (record.operation.as_ref()).is_some_and(|open| open.verb == Verb::Create);
    match (rule, &mut record.operation, &mut facts.observation) {
        (Rule::NameWasKnown, ..) if is_creating => record.external_name = None,
        (Rule::SettleBeforeDeleting, open, _) if facts.deleting && is_creating => *open = None,
        (Rule::SettleWindow, ..) => record.settles_at = None,
        (Rule::CountFromLastLanding, Some(open), _) => open.quiet_at = Timestamp::UNIX_EPOCH,
        (Rule::StrayCreate, ..) => record.resent = false,
        (Rule::RecordedNameWins, ..) if facts.spec.external_name.is_some() => {
            record.external_name.clone_from(&facts.spec.external_name);
        }
        (Rule::AbsentAfterRestoreWaits, ..) => record.restored = false,
        (Rule::TargetChanged, _, Some(seen)) => {
            record.scope.clone_from(&seen.scope);
        }
        _ => {}
    }
}

fn bend(rule: Rule, facts: &Facts, mut step: Step) -> Step {
    let asking = match &step {
        Step::Finish(Verdict::Blocked(problem)) => {
            problem.plan.as_deref().map(|plan| (problem.reason, plan))
        }
        _ => None,
    };
    if let Some((reason, plan)) = asking {
        let goes_ahead = match rule {
            Rule::NeverGuess => reason == Reason::CreateUnconfirmed,
            Rule::UneditedReplacementWaits => {
                plan.action == Action::Replace
                    && facts.spec.approval == Approval::Never
                    && facts.target.as_ref().is_ok_and(|target| !target.protected)
            }
            // The approval would have held under the UID that the record was first written with.
            Rule::RestoreVoidsApprovals => approved_before_restore(facts),
            _ => false,
        };
        if goes_ahead {
            let approved_plan = Some(plan.id.clone());
            return decide(&Facts {
                approved_plan,
                ..facts.clone()
            });
        }
    }

    let open = facts.record().and_then(|record| record.operation.as_ref());
    match (rule, &mut step, open) {
        (Rule::SameIdAgain, Step::Send(intent), Some(_)) => {
            let again = intent.record.operation.as_mut().unwrap();
            again.id.clone_from(&facts.operation_id);
        }
        (Rule::RestoreReplaysNoDelete, Step::Store(store), Some(open))
            if open.verb == Verb::Delete && facts.record().unwrap().uid != facts.uid =>
        {
            let mut again = open.clone();
            (again.id, again.not_after) = (facts.operation_id.clone(), facts.now + SEND_WINDOW);
            return Step::Send(Box::new(Intent {
                record: Record {
                    operation: Some(again),
                    ..store.record.clone()
                },
                changes: Vec::new(),
                notice: None,
            }));
        }
        _ => {}
    }
    step
}

fn approved_before_restore(facts: &Facts) -> bool {
    let Some(record) = facts.record().filter(|_| facts.approved_plan.is_some()) else {
        return false;
    };
    let mut uids = (1..=2).map(|uid: u64| uid.to_string());
    let first = uids.find(|uid| json::digest(uid) == record.lineage);
    first
        .filter(|first| *first != facts.uid)
        .is_some_and(|uid| {
            let mut before = facts.clone();
            before.stored.record.as_mut().unwrap().uid.clone_from(&uid);
            before.uid = uid;
            matches!(decide(&before), Step::Send(_))
        })
}
