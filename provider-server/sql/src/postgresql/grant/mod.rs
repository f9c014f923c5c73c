//! The `Grant` kind.
//!
//! Privileges can be held for many reasons, so holding them does not make a Grant exist. It exists
//! once it has state, which says what it granted and therefore what it may revoke. A Grant with a
//! name and no state lost the answer to its create, or is being adopted: see [`presumed_state`].

mod acl;
mod change;
mod standing;
mod survey;
mod target;

use serde::{Deserialize, Serialize};
use windlass_sdk::{
    Change, Code, Column, Error, Kind, Observation, ObservationOf, Owner, Progress, Request,
    Result, Snapshot, SnapshotOf, Validation, Violation,
};

use super::inputs::{Config, GrantInputs, ObjectType, Privilege};
use super::mark::Mark;
use super::names;
use super::servers::{Leased, Servers};
use super::session::Session;
use crate::privileges::{Ledger, Plan, Rights};
use crate::requests::{Faults, checked_inputs, combined, missing, name_to_delete, partly_done};
use acl::Acl;
use standing::Standing;
use survey::{Outputs, Survey, objects_of};
use target::Target;

pub struct Grant(pub Servers);

#[derive(Clone, Deserialize, Serialize)]
pub struct State {
    /// The external name that the ledger is about.
    target: String,
    ledger: Ledger<Privilege>,
    /// Set for a Grant on all tables or sequences.
    standing: Option<Standing>,
}

impl Kind for Grant {
    const KIND: &'static str = "Grant";
    const PLURAL: &'static str = "grants";

    type Config = Config;
    type Inputs = GrantInputs;
    type Outputs = Outputs;
    type State = State;

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Role", "role")]
    }

    fn validate(&self, inputs: &GrantInputs, _owner: &Owner) -> Validation {
        faults(inputs).0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let name = self.target(request).map(|target| target.external_name());
        let look = |name: String| async move {
            if request.deleting() {
                self.observe_remains(request, &name).await
            } else {
                self.observe_declared(request).await
            }
        };
        self.0.observe(request, name, look).await
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let (mut session, snapshot, failure) = self.apply(request, false).await?;
        if let Some(failure) = failure {
            return Err(failure);
        }
        session
            .commit(Mark::of::<Self>(&snapshot.external_name))
            .await?;
        Ok(Progress::Done(snapshot))
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        // With nothing seen to differ, the update is here to finish one whose answer was lost.
        let recovering = request.changed_paths().is_empty();
        let (mut session, snapshot, failure) = self.apply(request, recovering).await?;
        // One object that is missing or out of reach must not keep privileges alive on the others.
        session
            .commit(Mark::of::<Self>(&snapshot.external_name))
            .await?;
        match failure {
            Some(failure) => Err(partly_done::<Self>(&failure, snapshot)),
            None => Ok(Progress::Done(snapshot)),
        }
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let target = Target::parse(name_to_delete(request)?)?;
        if let Some(mut session) = self.enter(request.config(), &target).await? {
            session.begin().await?;
            let (acl, mut plan) = plan_removal(request, &mut session, &target).await?;
            if let Some(failure) = acl.change(&mut session, &target, &mut plan).await? {
                return Err(failure);
            }
            session
                .commit(Mark::of::<Self>(&target.external_name()))
                .await?;
        }
        Ok(Progress::Done(()))
    }
}

impl Grant {
    fn target(&self, request: &Request<Self>) -> Result<Target> {
        let inputs = checked_inputs(self, request)?;
        let mut faults = Faults::default();
        for field in ["privileges", "objects", "withGrantOption"] {
            if request.is_initial(&[field]) {
                faults.add(
                    field,
                    "is always enforced; move it from initProvider to forProvider",
                );
            }
        }
        if !faults.0.is_empty() && !request.deleting() {
            return Err(Error::from_violations(Code::InvalidArgument, faults.0).no_effect());
        }
        match request.external_name() {
            Some(name) => Target::parse(name),
            None => Ok(Target::declared(&inputs, request.owner())),
        }
    }

    /// A database's own privileges are changed from outside it, where all its Grants take turns.
    async fn enter(&self, config: &Config, target: &Target) -> Result<Option<Leased>> {
        match target.object_type {
            ObjectType::Database => self.0.open(config).await.map(Some),
            _ => self.0.enter(config, &target.database).await,
        }
    }

    /// While it is being deleted, a Grant exists for as long as there is something to revoke.
    async fn observe_remains(
        &self,
        request: &Request<Self>,
        name: &str,
    ) -> Result<ObservationOf<Self>> {
        let target = Target::parse(name)?;
        if let Some(mut session) = self.enter(request.config(), &target).await?
            && !plan_removal(request, &mut session, &target)
                .await?
                .1
                .is_empty()
        {
            return Ok(Observation::found(Snapshot::named(name)));
        }
        Ok(Observation::absent_named(name))
    }

    async fn observe_declared(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let target = self.target(request)?;
        let (name, inputs) = (target.external_name(), request.creation_inputs()?);
        if request.external_name().is_none() {
            return Ok(Observation::absent_named(name));
        }
        let stored = stored_state(request, &target);
        let replacements = replacements(request, &target, &inputs);
        if stored.is_some() && !replacements.is_empty() {
            return Ok(Observation::found(Snapshot::named(name)).with_diff(replacements));
        }
        let Some(mut session) = self.enter(request.config(), &target).await? else {
            return Ok(Observation::absent_named(name));
        };
        let state = match stored {
            Some(_) if acl::lacking(&mut session, &target).await?.is_some() => None,
            Some(state) => Some(state.clone()),
            None => presumed_state(request, &mut session, &target).await?,
        };
        let Some(state) = state else {
            return Ok(Observation::absent_named(name));
        };
        let survey = Survey::take(&mut session, &target, &inputs, Some(&state)).await?;
        let plan = survey.plan();
        let mut snapshot = Snapshot::new(name, survey.outputs(&target, &plan));
        if stored.is_none() {
            snapshot = snapshot.with_state(state);
        }
        Ok(Observation::found(snapshot).with_diff(survey.changes(&inputs, &plan)))
    }

    /// Sends what differs, short of committing. Returns what that reached, and what could not be done.
    async fn apply(
        &self,
        request: &Request<Self>,
        recovering: bool,
    ) -> Result<(Leased, SnapshotOf<Self>, Option<Error>)> {
        let (target, inputs) = (self.target(request)?, request.creation_inputs()?);
        let mismatches = replacements(request, &target, &inputs)
            .into_iter()
            .map(|change| {
                Violation::new(
                    change.path,
                    "does not match the external name; correct one of them",
                )
            });
        let mismatches: Vec<_> = mismatches.collect();
        if !mismatches.is_empty() {
            return Err(Error::from_violations(Code::InvalidArgument, mismatches).no_effect());
        }
        let session = self.enter(request.config(), &target).await?;
        let mut session = session.ok_or_else(|| missing("database", &target.database))?;
        session.begin().await?;
        if let Some(error) = acl::lacking(&mut session, &target).await? {
            return Err(error);
        }
        let stored = stored_state(request, &target);
        let mut survey = Survey::take(&mut session, &target, &inputs, stored).await?;
        if recovering {
            survey.recover();
        }
        let mut plan = survey.plan();
        let mut failures = Vec::from_iter(survey.obstacle(&inputs));
        failures.extend(survey.acl.change(&mut session, &target, &mut plan).await?);
        let snapshot = Snapshot::new(target.external_name(), survey.outputs(&target, &plan))
            .with_state(survey.state(&target, plan.ledger));
        Ok((session, snapshot, combined(&failures)))
    }
}

/// A name that only `initProvider` gives has no say once the Grant exists.
fn replacements(request: &Request<Grant>, target: &Target, inputs: &GrantInputs) -> Vec<Change> {
    let mut changes = target.replacements(inputs);
    changes.retain(|change| !request.is_initial(&[&change.path]));
    changes
}

fn stored_state<'a>(request: &'a Request<Grant>, target: &Target) -> Option<&'a State> {
    request
        .state()
        .filter(|state| state.target == target.external_name())
}

/// A create is atomic, so one whose answer was lost has landed only if the role holds everything
/// that is declared. Those privileges are then taken to be ours, as they are in an adoption.
async fn presumed_state(
    request: &Request<Grant>,
    session: &mut Session,
    target: &Target,
) -> Result<Option<State>> {
    let inputs = request.creation_inputs().ok().filter(|inputs| {
        faults(inputs).0.is_empty() && replacements(request, target, inputs).is_empty()
    });
    let Some(inputs) = inputs else {
        return Ok(None);
    };
    if acl::lacking(session, target).await?.is_some() {
        return Ok(None);
    }
    let mut survey = Survey::take(session, target, &inputs, None).await?;
    survey.recover();
    let plan = survey.plan();
    let landed = plan.is_empty() && survey.obstacle(&inputs).is_none();
    Ok(landed.then(|| survey.state(target, plan.ledger)))
}

async fn plan_removal(
    request: &Request<Grant>,
    session: &mut Session,
    target: &Target,
) -> Result<(Acl, Plan<Privilege>)> {
    let state = match stored_state(request, target) {
        Some(state) => Some(state.clone()),
        None => presumed_state(request, session, target).await?,
    };
    let (mut ledger, standing) = state
        .map(|state| (state.ledger, state.standing))
        .unwrap_or_default();
    let named = Vec::from_iter(objects_of(&ledger.granted));
    let acl = Acl::read(session, target, &named, standing.is_some()).await?;
    if let Some(standing) = standing {
        standing.claim(&mut ledger, &acl);
    }
    let plan = ledger.plan(&Rights::new(), &acl.holdings);
    Ok((acl, plan))
}

fn faults(inputs: &GrantInputs) -> Faults {
    let mut faults = Faults::default();
    let creator = inputs.default_privileges_for.as_deref();
    faults.check("role", Some(inputs.role.as_str()), names::check);
    faults.check("database", Some(inputs.database.as_str()), names::check);
    faults.check("schema", inputs.schema.as_deref(), names::check);
    faults.check("defaultPrivilegesFor", creator, names::check);
    if inputs.objects.as_ref().is_some_and(Vec::is_empty) {
        faults.add(
            "objects",
            "is empty; name at least one, or leave the field out to cover all in the schema",
        );
    }
    for (index, object) in inputs.objects().iter().enumerate() {
        faults.check(
            &format!("objects[{index}]"),
            Some(object.as_str()),
            names::check,
        );
    }

    match (inputs.object_type, &inputs.schema) {
        (ObjectType::Database, Some(_)) => {
            faults.add("schema", "does not go with objectType database; remove it");
        }
        (ObjectType::Database, None) | (_, Some(_)) => {}
        (_, None) => faults.add("schema", "is needed for this objectType; name the schema"),
    }
    if matches!(
        inputs.object_type,
        ObjectType::Database | ObjectType::Schema
    ) {
        let message = "goes only with objectType table or sequence; remove it";
        if !inputs.objects().is_empty() {
            faults.add("objects", message);
        }
        if creator.is_some() {
            faults.add("defaultPrivilegesFor", message);
        }
    } else if creator.is_some() && !inputs.objects().is_empty() {
        faults.add(
            "objects",
            "does not go with defaultPrivilegesFor; use a second Grant",
        );
    }
    if inputs.role == names::PUBLIC && inputs.with_grant_option == Some(true) {
        faults.add("withGrantOption", "cannot be given to public; name a role");
    }

    let allowed = inputs.object_type.privileges();
    let choices: Vec<_> = allowed
        .iter()
        .map(|privilege| privilege.keyword())
        .collect();
    let remedy = format!("use ALL, or any of {}", choices.join(", "));
    if inputs.privileges.is_empty() {
        faults.add("privileges", format!("is empty; {remedy}"));
    }
    for (index, privilege) in inputs.privileges.iter().enumerate() {
        if *privilege != Privilege::All && !allowed.contains(privilege) {
            let message = format!(
                "does not apply to a {}; {remedy}",
                inputs.object_type.word()
            );
            faults.add(&format!("privileges[{index}]"), message);
        }
    }
    faults
}
