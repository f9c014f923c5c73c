//! `windlass approve`: allows exactly the plan that was shown.

use std::{
    io::{IsTerminal, Write, stderr, stdin, stdout},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use windlass_core::{
    api::{Key, annotation},
    plan::Plan,
};

use crate::{
    cluster::{self, Kinds, Named},
    status::{Report, plan_lines},
    terminal,
};

/// A write that has nothing to do with the plan can get in between.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The object that waits.
    #[arg(value_name = "KIND/NAME")]
    object: Named,

    /// The namespace. Default: that of the kubeconfig's context.
    #[arg(long, short, value_parser = cluster::namespace)]
    namespace: Option<String>,

    /// Approve only the plan with this id.
    #[arg(long, value_name = "ID")]
    plan: Option<String>,

    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    approve(&args)
        .await
        .map_err(|error| terminal::error(&error))?;
    Ok(ExitCode::SUCCESS)
}

async fn approve(args: &Args) -> Result<()> {
    let client = cluster::connect().await?;
    let kinds = Kinds::discover(&client).await?;
    let kind = kinds.find(&args.object.kind)?;
    let namespace = (args.namespace.as_deref()).unwrap_or(client.default_namespace());
    let (api, key) = (
        kind.api(&client, namespace),
        kind.key(namespace, &args.object.name),
    );

    let shown = read(&api, &key).await?;
    let (plan, message) = waiting(&shown, args.plan.as_deref()).with_context(|| key.to_string())?;
    let message = message
        .rsplit_once(", run: ")
        .map_or(&*message, |(offer, _)| offer);
    let mut text = terminal::line(&format!("{key}: {message}, approve plan {}:", plan.id));
    for line in plan_lines(&plan, usize::MAX) {
        text = format!("{text}\n  {line}");
    }
    writeln!(stdout(), "{text}")?;
    confirm(args, &plan)?;

    let mut current = shown.clone();
    for _ in 0..ATTEMPTS {
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": current["metadata"]["resourceVersion"],
            "annotations": {annotation::APPROVED_PLAN: plan.id},
        }}));
        match api.patch(&key.name, &PatchParams::default(), &patch).await {
            Ok(_) => return Ok(writeln!(stdout(), "Approved.")?),
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => bail!("cannot approve {key}: {error}"),
        }
        current = read(&api, &key).await?;
        ensure!(
            is_same_request(&shown, &current),
            "{key} changed after its plan was shown, so nothing was approved; run this again"
        );
    }
    bail!("{key} keeps changing, so nothing was approved; run this again")
}

async fn read(api: &Api<DynamicObject>, key: &Key) -> Result<Value> {
    match api.get_opt(&key.name).await {
        Ok(Some(object)) => Ok(json!(object)),
        Ok(None) => bail!("{key} does not exist; check its name and -n"),
        Err(error) => bail!("cannot read {key}: {error}"),
    }
}

/// The plan that may be approved, and the message that offers it.
fn waiting(object: &Value, wanted: Option<&str>) -> Result<(Plan, String)> {
    let report = Report::of(object);
    ensure!(
        !report.is_held_by_policy(),
        "its plan waits for no approval: managementPolicies or observe-only mode holds it back; \
         allow the change there first"
    );
    let Some(plan) = report.plan else {
        ensure!(
            object["status"]["plan"].is_null(),
            "its plan is from before its last edit; wait for the new one, which `windlass status` shows"
        );
        bail!("no plan waits for approval; `windlass status` shows how it stands");
    };
    if let Some(wanted) = wanted.filter(|wanted| *wanted != plan.id) {
        bail!(
            "the plan that waits is {}, not {wanted}; look at it with `windlass status`",
            plan.id
        );
    }
    Ok((plan, report.message))
}

fn is_same_request(shown: &Value, current: &Value) -> bool {
    ["/metadata/uid", "/metadata/generation", "/status/plan/id"]
        .iter()
        .all(|field| shown.pointer(field) == current.pointer(field))
}

fn confirm(args: &Args, plan: &Plan) -> Result<()> {
    if args.yes {
        return Ok(());
    }
    if !(stdin().is_terminal() && stdout().is_terminal()) {
        ensure!(
            args.plan.is_some(),
            "there is no terminal to ask on; add --plan {} to approve this plan, or --yes for any",
            terminal::quote(&plan.id)
        );
        return Ok(());
    }
    write!(stderr(), "Approve? [y/N] ")?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    ensure!(
        matches!(&*answer.trim().to_lowercase(), "y" | "yes"),
        "nothing was approved"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object() -> Value {
        json!({"metadata": {"uid": "u", "generation": 2, "resourceVersion": "7"}, "status": {
            "plan": {"id": "ab", "action": "Delete"},
            "conditions": [{"type": "Ready", "status": "False", "observedGeneration": 2}],
        }})
    }

    fn with(field: &str, value: Value) -> Value {
        let mut object = object();
        *object.pointer_mut(field).unwrap() = value;
        object
    }

    #[test]
    fn only_the_current_plan_can_be_approved() {
        assert_eq!(waiting(&object(), Some("ab")).unwrap().0.id, "ab");
        let drifted = json!([
            {"type": "Ready", "status": "True", "observedGeneration": 2},
            {"type": "Synced", "status": "False", "reason": "Drifted"},
        ]);
        for (object, wanted, says) in [
            (object(), Some("cd"), "is ab, not cd"),
            (
                with("/status/conditions", drifted),
                Some("ab"),
                "waits for no approval",
            ),
            (
                with("/metadata/generation", json!(3)),
                Some("ab"),
                "before its last edit",
            ),
            (with("/status/plan", Value::Null), None, "no plan waits"),
        ] {
            let fault = waiting(&object, wanted).unwrap_err().to_string();
            assert!(fault.contains(says), "{fault}");
        }
    }

    #[test]
    fn a_conflict_is_tried_again_only_for_the_same_object_spec_and_plan() {
        for (field, is_same) in [
            ("/metadata/resourceVersion", true),
            ("/metadata/uid", false),
            ("/metadata/generation", false),
            ("/status/plan/id", false),
        ] {
            assert_eq!(
                is_same_request(&object(), &with(field, json!("9"))),
                is_same
            );
        }
    }
}
