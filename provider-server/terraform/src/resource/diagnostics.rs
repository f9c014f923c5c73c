//! Turns a plugin's diagnostics into errors that name fields as the user wrote them.

use windlass_sdk::{Code, Error, Violation};

use crate::{
    schema::Shape,
    user::{path, secrets::Secrets},
    wire::{Diagnostic, diagnostic::Severity},
};

const MAX_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The plugin looked at the inputs alone.
    Validate,
    /// It may have been the inputs or the target.
    Plan,
    Configure,
    Call,
}

/// `None` if there are only warnings.
pub(crate) fn failure(
    diagnostics: &[Diagnostic],
    stage: Stage,
    root: &Shape,
    secrets: &Secrets,
) -> Option<Error> {
    let violation = |diagnostic: &Diagnostic| {
        let steps = diagnostic.attribute.as_ref().map(path::steps);
        let text = match (diagnostic.summary.trim(), diagnostic.detail.trim()) {
            (summary, "") => summary.to_owned(),
            (summary, detail) => format!("{summary}: {detail}"),
        };
        let text = secrets.mask(&text);
        // Later messages quote the target's words and the user's values, which must stay as they are.
        let is_about_fields =
            stage == Stage::Validate || steps.as_ref().is_some_and(|s| !s.is_empty());
        let text = if is_about_fields {
            path::respell(root, &text)
        } else {
            text
        };
        Violation::new(
            secrets.mask(&path::spell(root, &steps.unwrap_or_default())),
            text,
        )
    };
    let errors = diagnostics
        .iter()
        .filter(|found| found.severity() != Severity::Warning);
    let violations: Vec<Violation> = errors.take(MAX_SHOWN).map(violation).collect();
    let names_fields = violations.iter().all(|found| !found.path.is_empty());
    let code = match stage {
        Stage::Validate => Code::InvalidArgument,
        Stage::Plan if names_fields => Code::InvalidArgument,
        Stage::Configure => Code::FailedPrecondition,
        Stage::Plan | Stage::Call => Code::Unknown,
    };
    (!violations.is_empty()).then(|| Error::from_violations(code, violations))
}
