//! The `Grant` kind.
//!
//! Privileges can be held for many reasons, so holding them does not make a Grant exist. It exists
//! once it has state, which says what it granted and therefore what it may revoke.

mod acl;
mod target;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_sdk::{
    Change, Code, Column, Error, Kind, Observation, ObservationOf, Owner, Progress, Request,
    Result, Snapshot, SnapshotOf, Validation, Violation,
};

use super::inputs::{Config, GrantInputs, ObjectType, Privilege};
use super::names;
use super::servers::{Leased, Servers};
use super::session::Session;
use crate::privileges::{Ledger, Plan, Rights, rights};
use crate::requests::{Faults, checked_inputs, missing, name_to_delete, refusal};
use acl::Acl;
use target::{Reach, Target};

pub struct Grant(pub Servers);

#[derive(Deserialize, Serialize)]
pub struct State {
    /// The external name that the ledger is about.
    target: String,
    ledger: Ledger<Privilege>,
}

/// The grant as the server has it.
#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outputs {
    /// The role that has the privileges.
    role: String,
    /// The database that they are on, or in.
    database: String,
    /// The declared privileges that the role holds on every object, with ALL spelled out.
    privileges: BTreeSet<Privilege>,
    /// Those that the role had without this Grant, on some object. There, a delete leaves them.
    already_held: BTreeSet<Privilege>,
    /// How many objects the grant covers.
    object_count: usize,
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
        let scope = self.0.scope(request.config()).await?;
        let observation = match request.external_name() {
            None if request.deleting() => Observation::absent(),
            Some(name) if request.deleting() => self.observe_remains(request, name).await?,
            _ => self.observe_declared(request).await?,
        };
        Ok(observation.in_scope(scope))
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        self.apply(request, false).await
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        // With nothing seen to differ, the update is here to finish one whose answer was lost.
        self.apply(request, request.changed_paths().is_empty())
            .await
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let target = Target::parse(name_to_delete(request)?)?;
        if let Some(ledger) = ledger(request, &target)
            && let Some(mut session) = self.enter(request.config(), &target).await?
        {
            session.begin().await?;
            let (acl, plan) = plan_removal(&mut session, &target, ledger).await?;
            acl.change(&mut session, &target, &plan).await?;
            session.commit().await?;
        }
        Ok(Progress::Done(()))
    }
}

impl Grant {
    fn target(&self, request: &Request<Self>) -> Result<Target> {
        let inputs = checked_inputs(self, request)?;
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
        if let Some(ledger) = ledger(request, &target)
            && let Some(mut session) = self.enter(request.config(), &target).await?
            && !plan_removal(&mut session, &target, ledger)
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
        let Some(ledger) = ledger(request, &target) else {
            return Ok(Observation::absent_named(name));
        };
        let replacements = target.replacements(&inputs);
        if !replacements.is_empty() {
            return Ok(Observation::found(Snapshot::named(name)).with_diff(replacements));
        }
        let Some(mut session) = self.enter(request.config(), &target).await? else {
            return Ok(Observation::absent_named(name));
        };
        if acl::lacking(&mut session, &target).await?.is_some() {
            return Ok(Observation::absent_named(name));
        }
        let survey = Survey::take(&mut session, &target, &inputs, ledger).await?;
        let plan = ledger.plan(&survey.wanted, &survey.acl.holdings);
        let snapshot = Snapshot::new(name, survey.outputs(&target, &plan, &plan.grant));
        Ok(Observation::found(snapshot).with_diff(survey.changes(&inputs, &plan)))
    }

    async fn apply(
        &self,
        request: &Request<Self>,
        resent: bool,
    ) -> Result<Progress<SnapshotOf<Self>>> {
        let (target, inputs) = (self.target(request)?, request.creation_inputs()?);
        let mismatches = target.replacements(&inputs).into_iter().map(|change| {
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
        let mut ledger = ledger(request, &target).cloned().unwrap_or_default();
        let survey = Survey::take(&mut session, &target, &inputs, &ledger).await?;
        if let Some(object) = inputs
            .objects()
            .iter()
            .find(|name| !survey.objects.contains(*name))
        {
            return Err(missing(target.object_type.word(), object));
        }
        if resent {
            ledger.recover(&survey.wanted, &survey.acl.holdings);
        }
        let plan = ledger.plan(&survey.wanted, &survey.acl.holdings);
        survey.acl.change(&mut session, &target, &plan).await?;
        session.commit().await?;
        let snapshot = Snapshot::new(
            target.external_name(),
            survey.outputs(&target, &plan, &Rights::new()),
        );
        Ok(Progress::Done(snapshot.with_state(State {
            target: target.external_name(),
            ledger: plan.ledger,
        })))
    }
}

fn ledger<'a>(request: &'a Request<Grant>, target: &Target) -> Option<&'a Ledger<Privilege>> {
    let state = request.state()?;
    (state.target == target.external_name()).then_some(&state.ledger)
}

async fn plan_removal(
    session: &mut Session,
    target: &Target,
    ledger: &Ledger<Privilege>,
) -> Result<(Acl, Plan<Privilege>)> {
    let named = Vec::from_iter(objects_of(&ledger.granted));
    let acl = Acl::read(session, target, &named, false).await?;
    let plan = ledger.plan(&Rights::new(), &acl.holdings);
    Ok((acl, plan))
}

fn objects_of(rights: &Rights<Privilege>) -> BTreeSet<&str> {
    rights.iter().map(|right| &*right.object).collect()
}

/// The inputs, spelled out against what the server has.
struct Survey {
    acl: Acl,
    /// The declared objects that exist.
    objects: BTreeSet<String>,
    privileges: BTreeSet<Privilege>,
    wanted: Rights<Privilege>,
}

impl Survey {
    async fn take(
        session: &mut Session,
        target: &Target,
        inputs: &GrantInputs,
        ledger: &Ledger<Privilege>,
    ) -> Result<Self> {
        let supported = acl::supported(session, target.object_type).await?;
        let mut privileges = BTreeSet::from_iter(inputs.privileges.clone());
        if privileges.remove(&Privilege::All) {
            privileges.extend(&supported);
        }
        if let Some(unknown) = privileges.difference(&supported).next() {
            let message = format!(
                "PostgreSQL {} has no {} privilege; remove it from privileges",
                session.version,
                unknown.keyword()
            );
            return Err(refusal(Code::FailedPrecondition, message));
        }

        let listed: BTreeSet<&str> = inputs.objects().iter().map(String::as_str).collect();
        let named = Vec::from_iter(&listed | &objects_of(&ledger.granted));
        let acl = Acl::read(session, target, &named, target.reach == Reach::Whole).await?;
        let covered = |name: &&String| listed.is_empty() || listed.contains(name.as_str());
        let objects: BTreeSet<String> = acl.owners.keys().filter(covered).cloned().collect();
        let with_option = inputs.with_grant_option == Some(true);
        let mut wanted = Rights::new();
        for object in &objects {
            wanted.extend(
                privileges
                    .iter()
                    .flat_map(|p| rights(object, *p, with_option)),
            );
        }
        Ok(Self {
            acl,
            objects,
            privileges,
            wanted,
        })
    }

    /// The declared privileges that no object lacks.
    fn held(&self, lacking: &Rights<Privilege>) -> BTreeSet<Privilege> {
        let lacking = lacking.iter().filter(|right| !right.grant_option);
        &self.privileges - &lacking.map(|right| right.privilege).collect()
    }

    fn outputs(
        &self,
        target: &Target,
        plan: &Plan<Privilege>,
        lacking: &Rights<Privilege>,
    ) -> Outputs {
        Outputs {
            role: target.role.clone(),
            database: target.database.clone(),
            privileges: self.held(lacking),
            already_held: plan
                .ledger
                .found
                .iter()
                .map(|right| right.privilege)
                .collect(),
            object_count: self.objects.len(),
        }
    }

    fn changes(&self, inputs: &GrantInputs, plan: &Plan<Privilege>) -> Vec<Change> {
        let mut changes = Vec::new();
        let (surplus, unlisted): (Rights<_>, Rights<_>) =
            (plan.revoke.iter().cloned()).partition(|right| self.objects.contains(&right.object));
        if !unlisted.is_empty()
            || inputs
                .objects()
                .iter()
                .any(|name| !self.objects.contains(name))
        {
            let mut before = objects_of(&unlisted);
            before.extend(self.objects.iter().map(String::as_str));
            changes.push(Change::new("objects", json!(before), inputs.objects()));
        }
        let mut before = self.held(&plan.grant);
        before.extend(surplus.iter().map(|right| right.privilege));
        if before != self.privileges {
            changes.push(Change::new(
                "privileges",
                json!(before),
                json!(self.privileges),
            ));
        }
        // An option that comes or goes together with its privilege is no change of its own.
        let option_alone = |rights: &Rights<Privilege>| {
            rights
                .iter()
                .any(|right| !rights.contains(&right.with_grant_option(false)))
        };
        if option_alone(&plan.grant) || option_alone(&surplus) {
            let wanted = inputs.with_grant_option == Some(true);
            changes.push(Change::new("withGrantOption", !wanted, wanted));
        }
        changes
    }
}

fn faults(inputs: &GrantInputs) -> Faults {
    let mut faults = Faults::default();
    let creator = inputs.default_privileges_for.as_deref();
    faults.check("role", Some(inputs.role.as_str()), names::check);
    faults.check("database", Some(inputs.database.as_str()), names::check);
    faults.check("schema", inputs.schema.as_deref(), names::check);
    faults.check("defaultPrivilegesFor", creator, names::check);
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
