//! What stands between a change and its start: policies, observe-only, approval and dependencies.

use super::{Case, Decision};
use crate::{
    diff::{self, Change},
    plan::{Action, Plan},
    problem::{Problem, Reason},
    record::Verb,
};

impl Case<'_> {
    /// Lets a change start, and says whether it uses an approval. `offer` is set if it needs one.
    pub(super) fn permit(
        self,
        action: Action,
        changes: &[Change],
        offer: Option<&str>,
    ) -> Decision<bool> {
        self.require_policy(action, changes)?;
        if self.target.observe_only {
            let plan = self.plan(action, changes);
            let will_ask = offer.is_some() && !self.is_approved(&plan);
            return Err(self.withheld(plan, will_ask).into());
        }
        if let Some(offer) = offer {
            self.require_approval(self.plan(action, changes), Reason::AwaitingApproval, offer)?;
        }
        self.await_others(action)?;
        Ok(offer.is_some())
    }

    /// A delete never gets here without its policy, as the resource is orphaned instead.
    pub(super) fn require_policy(self, action: Action, changes: &[Change]) -> Decision<()> {
        let policies = &self.facts.spec.management_policies;
        let paths = diff::list_paths(changes);
        let message = match action {
            Action::Create if !policies.may_create() => self.absence(),
            Action::Update if !policies.may_update() && changes.is_empty() => {
                "an earlier change may have stopped half way; add Update to \
                 spec.managementPolicies to have it finished"
                    .to_owned()
            }
            Action::Update if !policies.may_update() => format!(
                "the resource differs at: {paths}; match it, or add Update to \
                 spec.managementPolicies to have it changed"
            ),
            Action::Replace if !policies.may_replace() => format!(
                "the resource differs at: {paths}, which takes a replacement; match it, or add {} \
                 to spec.managementPolicies to plan one",
                policies.lacking()
            ),
            _ => return Ok(()),
        };
        Err(Problem {
            plan: Some(Box::new(self.plan(action, changes))),
            ..Problem::new(Reason::Drifted, message)
        }
        .into())
    }

    /// Says that the resource is absent and may not be created.
    pub(super) fn absence(self) -> String {
        let remedy = match self.facts.spec.external_name {
            Some(_) => "check spec.externalName, or make the resource some other way",
            None => {
                "add Create to have one made, or make it some other way, and name it in \
                 spec.externalName if its inputs do not"
            }
        };
        format!("the resource does not exist, and spec.managementPolicies lacks Create; {remedy}")
    }

    /// Stops here if the provider is only observed.
    pub(super) fn require_live(self, action: Action, changes: &[Change]) -> Decision<()> {
        if self.target.observe_only {
            return Err(self.withheld(self.plan(action, changes), false).into());
        }
        Ok(())
    }

    pub(super) fn withheld(self, plan: Plan, will_ask: bool) -> Problem {
        let paths = diff::list_paths(&plan.changes);
        let change = match plan.action {
            Action::Create => "create the resource".to_owned(),
            Action::Update => format!("update [{paths}]"),
            Action::Replace => format!("DELETE the resource and create a new one, for [{paths}]"),
            Action::Delete => "DELETE the resource with its data".to_owned(),
            Action::Adopt if paths.is_empty() => "adopt the resource".to_owned(),
            Action::Adopt => format!("adopt the resource, which differs at [{paths}]"),
            Action::Forget => "forget the resource, and delete nothing outside".to_owned(),
        };
        let message = format!(
            "observe-only is on; without it windlass would {}{change}; to go on, unset \
             spec.observeOnly in the Provider of {}, and run the reconciler without --observe-only",
            if will_ask { "ask for approval to " } else { "" },
            self.facts.key.group,
        );
        Problem {
            during: (plan.action == Action::Create).then_some(Verb::Create),
            plan: Some(Box::new(plan)),
            ..Problem::new(Reason::ReconcilePaused, message)
        }
    }

    /// A resource comes after those that it depends on, and goes before them.
    pub(super) fn await_others(self, action: Action) -> Decision<()> {
        let waiting = match action {
            Action::Create | Action::Update | Action::Replace => &self.facts.unmet,
            Action::Delete => &self.facts.dependants,
            Action::Adopt | Action::Forget => &None,
        };
        let Some(mut problem) = waiting.clone() else {
            return Ok(());
        };
        if action == Action::Create {
            // An object whose resource has vanished must not stay Ready.
            problem.during = Some(Verb::Create);
        }
        Err(problem.into())
    }
}
