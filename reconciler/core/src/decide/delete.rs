//! Removes the resource of an object that is being deleted.

use super::{Case, Decision};
use crate::{api::Approval, plan::Action, problem::Reason, record::Verb};

impl Case<'_> {
    pub(super) fn delete(self) -> Decision {
        let observation = self.observation()?;
        if self.target_changed(observation) {
            // Whatever has this name at the new target is not ours to delete.
            let offer = "the config now leads to another account or server than the one that holds \
                         this resource; point it back, or to leave the resource there and let this object go";
            self.require_approval(self.plan(Action::Forget, &[]), Reason::TargetChanged, offer)?;
            return Ok(self.forget(true).into());
        }
        if self.is_claim_unproven() && self.facts.claimant.is_some() {
            self.require_live(Action::Forget, &[])?;
            return Ok(self.forget(false).into());
        }
        if !observation.exists {
            self.wait_until(self.record.settles_at, Verb::Delete)?;
            let offer = self.config_may_hide(observation).then_some(
                "the resource is absent since its config changed; undo that, or to let this object go",
            );
            return Ok(self.forget(self.permit(Action::Forget, &[], offer)?).into());
        }
        let offer = (self.approval() >= Approval::Destroy)
            .then_some("to DELETE the resource with its data");
        let approved = self.permit(Action::Delete, &[], offer)?;
        self.await_stray_create()?;
        Ok(self.send(Verb::Delete, approved, Vec::new(), None))
    }

    /// A late copy of a create that was sent twice would bring the resource back after its delete.
    pub(super) fn await_stray_create(self) -> Decision<()> {
        self.wait_until(
            self.record.settles_at.filter(|_| self.record.resent),
            Verb::Delete,
        )
    }
}
