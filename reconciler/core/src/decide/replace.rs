//! Begins a replacement.

use super::{Case, Decision, Notice};
use crate::{
    api::Approval,
    diff::{self, Change},
    plan::Action,
    problem::Problem,
    record::Verb,
};

impl Case<'_> {
    /// Sends the delete. The create follows by itself, from a record that holds nothing.
    pub(super) fn replace(self, changes: Vec<Change>) -> Decision {
        self.require_policy(Action::Replace, &changes)?;
        let forcing = || changes.iter().filter(|change| change.replace);
        let (explained, edits): (Vec<_>, Vec<_>) =
            forcing().partition(|change| change.reason.is_some());
        // Where the provider gives a reason of its own, no edit asked for it and none undoes it.
        let has_reason = !explained.is_empty();
        let asked_for = !has_reason
            && edits.iter().all(|change| {
                let edit = change.field().zip(self.record.applied.as_ref());
                edit.is_some_and(|(field, last)| self.inputs().was_edited(&field, last))
            });
        let causes = [
            has_reason.then(|| diff::list_paths(explained)),
            (!edits.is_empty())
                .then(|| format!("{} cannot change in place", diff::list_paths(edits))),
        ];
        let why = causes.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let or_else = |remedy| if has_reason { "" } else { remedy };

        let spec = &self.facts.spec;
        if spec.external_name.is_some() {
            let pins = match spec.adopt_state_from {
                Some(_) => "spec.externalName and spec.adoptStateFrom",
                None => "spec.externalName",
            };
            return Ok(Problem::invalid(format!(
                "{why}, and spec.externalName pins this resource; {}remove {pins} to plan a replacement",
                or_else("match the resource, or ")
            ))
            .into());
        }
        let offer = (self.approval() >= Approval::Replace || !asked_for).then(|| {
            format!(
                "{why}; {}to DELETE the resource with its data and create a new one",
                or_else("undo the change, or ")
            )
        });
        let approved = self.permit(Action::Replace, &changes, offer.as_deref())?;
        self.await_stray_create()?;
        let notice = self.facts.history.at_rest.then(|| Notice {
            reason: "Replacing".into(),
            message: format!(
                "deleting the resource and creating a new one, for: {}",
                diff::list_paths(forcing())
            ),
        });
        Ok(self.send(Verb::Delete, approved, changes, notice))
    }
}
