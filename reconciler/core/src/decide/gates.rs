//! The checks that stop an object until a person has decided.

use super::{Case, Decision, StateChange, Store};
use crate::{
    answer::Observation,
    api::{AdoptionPolicy, Approval, annotation},
    diff::Change,
    json,
    plan::{Action, Plan},
    problem::{Problem, Reason},
    record::{Record, Tenure},
};

impl Case<'_> {
    pub(super) fn approval(self) -> Approval {
        let least = if self.target.protected {
            Approval::Destroy
        } else {
            Approval::Never
        };
        self.facts.spec.approval.max(least)
    }

    /// The id includes the UID, so a restore voids approvals, and the count of approvals used, so
    /// none works twice.
    pub(super) fn plan(self, action: Action, changes: &[Change]) -> Plan {
        let (facts, record) = (self.facts, self.record);
        let is_new = !record.holds_resource() && !record.restored;
        let hidden_values = changes.iter().any(|change| change.sensitive);
        // A change does not always show its value, but its field's digest covers it.
        let fields = changes
            .iter()
            .map(|change| self.inputs().fields.get(&change.field()?));
        let identity = (
            fields.collect::<Vec<_>>(),
            &record.owner,
            (!is_new).then_some(&facts.uid),
            record.approvals,
            &record.external_name,
            record.operation.as_ref().map(|operation| &operation.id),
            // Giving something up does not depend on where the config points now.
            facts
                .observation
                .as_ref()
                .filter(|_| action != Action::Forget)
                .map(|seen| &seen.scope),
            hidden_values.then_some(&facts.inputs.fingerprint.secrets),
        );
        match (action, &self.inputs().initial) {
            (Action::Create | Action::Replace, Some(initial)) => {
                Plan::new(&(identity, initial), action, changes)
            }
            _ => Plan::new(&identity, action, changes),
        }
    }

    pub(super) fn is_approved(self, plan: &Plan) -> bool {
        self.facts.approved_plan.as_ref() == Some(&plan.id)
    }

    /// With nothing to change, an approval is void, or the same edit would use it months later. That
    /// of a delete stays: a manifest that is removed cannot carry it, so it has to come first.
    pub(super) fn lapse_approval(self) -> Decision<()> {
        // The annotation may hold any text, of any length.
        let lapsed = self.facts.approved_plan.as_ref().map(json::digest);
        if lapsed.is_none()
            || lapsed == self.record.lapsed
            || self.target.observe_only
            || self.is_approved(&self.plan(Action::Delete, &[]))
        {
            return Ok(());
        }
        Err(Store::of(Record {
            approvals: self.record.approvals + 1,
            lapsed,
            ..self.record.successor()
        })
        .into())
    }

    pub(super) fn approve_command(self, plan: &Plan) -> String {
        let annotate = self.facts.key.kubectl("annotate", &self.facts.plural);
        format!(
            "{annotate} --overwrite {}={}",
            annotation::APPROVED_PLAN,
            plan.id
        )
    }

    /// The stall that asks for `plan`. `offer` reads on into ", run: ...".
    pub(super) fn ask(self, plan: Plan, reason: Reason, offer: &str) -> Problem {
        let message = format!("{offer}, run: {}", self.approve_command(&plan));
        Problem {
            plan: Some(Box::new(plan)),
            ..Problem::new(reason, message)
        }
    }

    pub(super) fn require_approval(self, plan: Plan, reason: Reason, offer: &str) -> Decision<()> {
        if !self.is_approved(&plan) {
            Err(self.ask(plan, reason, offer).into())
        } else if self.target.observe_only {
            Err(self.withheld(plan, false).into())
        } else {
            Ok(())
        }
    }

    pub(super) fn require_state(self) -> Decision<()> {
        let stored = &self.facts.stored;
        if !stored.state_missing || stored.left_behind().is_some() {
            return Ok(());
        }
        let offer = format!(
            "the state Secret {} is missing, out of date or from an earlier object of this name; \
             restore it from a backup, or to go on without it and lose what only it held",
            self.facts.key.state_secret().name
        );
        self.require_approval(self.plan(Action::Forget, &[]), Reason::StateMissing, &offer)?;
        let record = Record {
            state_at: None,
            unfinished: self.record.tenure != Tenure::None,
            // Without its state a resource can look absent, which must not lead to a second one.
            restored: self.record.holds_resource(),
            approvals: self.record.approvals + 1,
            ..self.record.successor()
        };
        Err(Store {
            state: StateChange::Clear,
            observe_again: true,
            ..Store::of(record)
        }
        .into())
    }

    /// It is checked after the adoption too, or a replacement would stop between its halves.
    pub(super) fn require_whole_adoption(self) -> Decision<()> {
        let spec = &self.facts.spec;
        let adopts = spec.adoption_policy == AdoptionPolicy::Adopt
            || spec.management_policies.only_observes();
        if (adopts && spec.external_name.is_some()) || spec.adopt_state_from.is_none() {
            return Ok(());
        }
        Err(Problem::invalid(
            "spec.adoptStateFrom needs spec.externalName, and spec.adoptionPolicy set to Adopt; \
             set both, or remove it",
        )
        .into())
    }

    /// Another object may have come by the resource while this one's record was out of sight.
    pub(super) fn is_claim_unproven(self) -> bool {
        self.record.restored || self.record.tenure == Tenure::Possible
    }

    pub(super) fn require_unclaimed(self) -> Decision<()> {
        let Some(claimant) = &self.facts.claimant else {
            return Ok(());
        };
        let message =
            format!("the resource belongs to {claimant}; name another, or delete this object");
        Err(Problem::new(Reason::AlreadyExists, message).into())
    }

    /// Names are stored in the clear, so one that is made from a Secret is refused.
    pub(super) fn require_public_name(self, observation: &Observation) -> Decision<()> {
        let name = observation
            .snapshot
            .external_name
            .as_deref()
            .unwrap_or_default();
        let Some(source) = self.facts.inputs.unmarked.first_in(name) else {
            return Ok(());
        };
        Err(Problem::invalid(format!(
            "the resource's name would hold the value of {source}, and names are not kept secret; \
             set that field inline or from a ConfigMap"
        ))
        .into())
    }

    pub(super) fn target_changed(self, observation: &Observation) -> bool {
        self.record.scope.is_some() && self.record.scope != observation.scope
    }

    pub(super) fn config_changed(self, observation: &Observation) -> bool {
        self.record.config != self.target.stamp(observation)
    }

    /// The config changed, and the scope cannot tell whether it still leads to the same place.
    pub(super) fn may_have_moved(self, observation: &Observation) -> bool {
        let is_vague = observation.scope.is_none() || observation.scope_is_partial;
        is_vague && self.config_changed(observation)
    }

    /// Whether the resource may be absent only because the config changed.
    pub(super) fn config_may_hide(self, observation: &Observation) -> bool {
        match self.record.tenure {
            Tenure::Owned => self.config_changed(observation),
            _ => self.may_have_moved(observation),
        }
    }
}
