//! The `Grant` kind.
//!
//! Privileges can be held for many reasons, so holding them does not make a Grant exist. It exists
//! once it has state, which says what it granted and therefore what it may revoke. No transaction
//! spans its statements, so an observation writes into that state what the next update will grant.
//! A Grant with a name and no state lost the answer to its create, or is being adopted.

mod acl;
mod privilege;
mod survey;
mod target;

use serde::{Deserialize, Serialize};
use windlass_sdk::{
    Change, Code, Column, Error, Kind, Observation, ObservationOf, Owner, Progress, Request,
    Result, Snapshot, SnapshotOf, Validation, Violation,
};

use super::inputs::{Config, GrantInputs};
use super::powers::Powers;
use super::servers::{Leased, Servers};
use super::session::Session;
use crate::privileges::{Ledger, Plan, Rights};
use crate::requests::{Faults, checked_inputs, combined, missing, name_to_delete, partly_done};
use acl::Acl;
pub use privilege::Privilege;
use survey::{Outputs, Survey};
use target::Target;

pub struct Grant(pub Servers);

#[derive(Clone, Deserialize, Serialize)]
pub struct State {
    /// The external name that the ledger is about.
    target: String,
    ledger: Ledger<Privilege>,
}

impl Kind for Grant {
    const KIND: &'static str = "Grant";
    const PLURAL: &'static str = "grants";

    type Config = Config;
    type Inputs = GrantInputs;
    type Outputs = Outputs;
    type State = State;

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Grantee", "grantee")]
    }

    fn validate(&self, inputs: &GrantInputs, _owner: &Owner) -> Validation {
        target::faults(inputs).0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let look = |session, name| look(request, session, name);
        self.0.observe(request, self.name(request), look).await
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        self.apply(request, true).await
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        self.apply(request, false).await
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let name = name_to_delete(request)?;
        let target = Target::parse(name)?;
        let act = async |session: &mut Session| revoke(request, session, &target).await;
        self.0.change(request, name, act).await
    }
}

impl Grant {
    fn name(&self, request: &Request<Self>) -> Result<String> {
        let inputs = checked_inputs(self, request)?;
        let mut faults = Faults::default();
        for field in ["privileges", "objects", "withGrantOption"] {
            if request.is_initial(&[field]) {
                let message = "is always enforced; move it from initProvider to forProvider";
                faults.add(field, message);
            }
        }
        if !faults.0.is_empty() {
            return Err(Error::from_violations(Code::InvalidArgument, faults.0).no_effect());
        }
        Ok(match request.external_name() {
            Some(name) => name.to_owned(),
            None => Target::declared(&inputs, request.owner()).external_name(),
        })
    }

    async fn apply(
        &self,
        request: &Request<Self>,
        creating: bool,
    ) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let target = Target::parse(&name)?;
        let mismatches = replacements(request, &target, &request.creation_inputs()?);
        if !mismatches.is_empty() {
            let message = "does not match the external name; correct one of them";
            let blame = |change: Change| Violation::new(change.path, message);
            let violations = mismatches.into_iter().map(blame).collect();
            return Err(Error::from_violations(Code::InvalidArgument, violations).no_effect());
        }
        let act = async |session: &mut Session| send(request, session, &target, creating).await;
        self.0.change(request, &name, act).await
    }
}

async fn look(
    request: &Request<Grant>,
    mut session: Leased,
    name: String,
) -> Result<ObservationOf<Grant>> {
    let target = Target::parse(&name)?;
    target.account(&session.facts)?;
    if request.deleting() {
        // While it is being deleted, a Grant exists for as long as there is something to revoke.
        return Ok(match plan_removal(request, &mut session, &target).await? {
            Some((_, plan)) if !plan.is_empty() => Observation::found(Snapshot::named(name)),
            _ => Observation::absent_named(name),
        });
    }
    let (inputs, stored) = (request.creation_inputs()?, stored_ledger(request, &target));
    let replacements = replacements(request, &target, &inputs);
    let survey = match stored {
        Some(_) if !replacements.is_empty() => {
            return Ok(Observation::found(Snapshot::named(name)).with_diff(replacements));
        }
        _ if request.external_name().is_none() => None,
        Some(ledger) => Survey::take(&mut session, &target, &inputs, ledger.clone()).await?,
        None => presumed(request, &mut session, &target).await?,
    };
    let Some(survey) = survey else {
        return Ok(Observation::absent_named(name));
    };
    let plan = survey.plan();
    let mut snapshot = Snapshot::new(&name, survey.outputs(&target, &plan));
    let mut ledger = plan.ledger.clone();
    ledger.granted.extend(plan.revoke.iter().cloned());
    if stored != Some(&ledger) {
        let target = name;
        snapshot = snapshot.with_state(State { target, ledger });
    }
    let observation = Observation::found(snapshot).with_diff(survey.changes(&target, &plan));
    Ok(if target.is_out_of_members_reach(&session.facts) {
        observation.not_ready(
            "this version of MySQL keeps a role's members out of a database with _ or % in its \
             name; upgrade the server, turn partial_revokes on, or use another name",
        )
    } else {
        observation
    })
}

async fn send(
    request: &Request<Grant>,
    session: &mut Session,
    target: &Target,
    creating: bool,
) -> Result<SnapshotOf<Grant>> {
    let ledger = stored_ledger(request, target).cloned().unwrap_or_default();
    let survey = Survey::take(session, target, &request.creation_inputs()?, ledger).await?;
    let Some(survey) = survey else {
        let (_, sort) = target.account(&session.facts)?;
        return Err(missing(sort.word(), &target.grantee));
    };
    let mut failures: Vec<_> = survey.obstacles.values().cloned().collect();
    failures.dedup_by(|a, b| a.message() == b.message());
    if let Some(obstacle) = combined(&failures).filter(|_| creating) {
        return Err(obstacle);
    }
    // One object that is missing or out of reach must not keep privileges alive on the others.
    let mut plan = survey.plan();
    let (intended, size) = (plan.ledger.clone(), plan.grant.len());
    let state = |ledger| State {
        target: target.external_name(),
        ledger,
    };
    match survey.acl.change(session, target, &mut plan).await {
        Ok(refusals) => failures.extend(refusals),
        Err(lost) => {
            // Any of it may have landed, and a claim on what is not held does no harm.
            let mut ledger = intended;
            ledger.granted.extend(plan.revoke);
            let partial = lost.with_partial(target.external_name());
            return Err(partial.with_partial_state::<Grant>(&state(ledger)));
        }
    }
    let snapshot = Snapshot::new(target.external_name(), survey.outputs(target, &plan));
    let granted_nothing = plan.grant.len() == size;
    let snapshot = snapshot.with_state(state(plan.ledger));
    match combined(&failures) {
        Some(failure) if creating && granted_nothing => Err(failure),
        Some(failure) => Err(partly_done::<Grant>(&failure, snapshot)),
        None => Ok(snapshot),
    }
}

async fn revoke(request: &Request<Grant>, session: &mut Session, target: &Target) -> Result<()> {
    let Some((acl, mut plan)) = plan_removal(request, session, target).await? else {
        return Ok(());
    };
    match combined(&acl.change(session, target, &mut plan).await?) {
        // The other objects' privileges are gone.
        Some(failure) => Err(Error::new(failure.code(), failure.message())),
        None => Ok(()),
    }
}

/// A name that only `initProvider` gives has no say once the Grant exists.
fn replacements(request: &Request<Grant>, target: &Target, inputs: &GrantInputs) -> Vec<Change> {
    let mut changes = target.replacements(&Target::declared(inputs, request.owner()));
    changes.retain(|change| !request.is_initial(&[&change.path]));
    changes
}

fn stored_ledger<'a>(
    request: &'a Request<Grant>,
    target: &Target,
) -> Option<&'a Ledger<Privilege>> {
    let state = request.state()?;
    (state.target == target.external_name()).then_some(&state.ledger)
}

/// A Grant that has a name and no state, if it seems to have landed. See [`Survey::presume`].
async fn presumed(
    request: &Request<Grant>,
    session: &mut Session,
    target: &Target,
) -> Result<Option<Survey>> {
    let inputs = request.creation_inputs().ok().filter(|inputs| {
        target::faults(inputs).0.is_empty() && replacements(request, target, inputs).is_empty()
    });
    let Some(inputs) = inputs else {
        return Ok(None);
    };
    // What an account with powers holds, the admin's own role perhaps, is never taken to be ours.
    let (grantee, _) = target.account(&session.facts)?;
    if Powers::read(session).await?.of(&grantee, &[]).is_some() {
        return Ok(None);
    }
    let survey = Survey::take(session, target, &inputs, Ledger::default()).await?;
    Ok(survey.and_then(|mut survey| survey.presume().then_some(survey)))
}

async fn plan_removal(
    request: &Request<Grant>,
    session: &mut Session,
    target: &Target,
) -> Result<Option<(Acl, Plan<Privilege>)>> {
    let found = match stored_ledger(request, target) {
        Some(ledger) => (Acl::read(session, target).await?).map(|acl| (acl, ledger.clone())),
        None => (presumed(request, session, target).await?).map(|found| (found.acl, found.ledger)),
    };
    Ok(found.map(|(acl, ledger)| {
        let plan = ledger.plan(&Rights::new(), &acl.holdings);
        (acl, plan)
    }))
}
