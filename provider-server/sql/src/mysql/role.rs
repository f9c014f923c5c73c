//! The `Role` kind.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_sdk::{
    Code, Error, Kind, Listed, Observation, ObservationOf, Owner, Page, Progress, Request, Result,
    Snapshot, SnapshotOf, Validation,
};

use super::accounts::{Account, Record, Sort, some_of};
use super::inputs::{Config, RoleInputs};
use super::memberships::{self, Memberships};
use super::names;
use super::powers::{Powers, refuse_powerful_stranger};
use super::servers::{Leased, Servers};
use super::session::Session;
use crate::requests::{
    Faults, already_exists, checked_inputs, combined, enforced, name_in, name_to_delete,
    partly_done, refusal, replaces,
};

pub struct Role(pub Servers);

/// The role as the server has it.
#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outputs {
    /// Its name.
    name: String,
    /// The roles whose privileges it includes.
    member_of: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct State {
    /// The role that this object made, or has seen without powers.
    identity: String,
}

impl Kind for Role {
    const KIND: &'static str = "Role";
    const PLURAL: &'static str = "roles";
    const LISTABLE: bool = true;

    type Config = Config;
    type Inputs = RoleInputs;
    type Outputs = Outputs;
    type State = State;

    fn validate(&self, inputs: &RoleInputs, owner: &Owner) -> Validation {
        let mut faults = Faults::default();
        let name = inputs.name.as_ref().unwrap_or(&owner.name);
        faults.check("name", Some(name.as_str()), names::check_role);
        memberships::check(&mut faults, inputs.member_of.as_deref());
        if inputs.member_of.iter().flatten().any(|role| role == name) {
            faults.add("memberOf", "names the role itself; remove that entry");
        }
        faults.0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let look = |session, name| look(request, session, name);
        self.0.observe(request, self.name(request), look).await
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let act = async |session: &mut Session| create(request, session, &name).await;
        self.0.change(request, &name, act).await
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let act = async |session: &mut Session| update(request, session, &name).await;
        self.0.change(request, &name, act).await
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let name = name_to_delete(request)?;
        let act = async |session: &mut Session| delete(request, session, name).await;
        self.0.change(request, name, act).await
    }

    async fn list(&self, config: &Config, _page_token: Option<&str>) -> Result<Page> {
        let mut session = self.0.open(config).await?;
        let (powers, mut page) = (Powers::read(&mut session).await?, Page::default());
        for record in Record::all(&mut session).await? {
            let role = record.account();
            if record.sort() != Sort::Role
                || account(&session, &role.role_name()).is_err()
                || powers.of(&role, &[]).is_some()
            {
                continue;
            }
            let memberships = Memberships::read(&mut session, &record).await?;
            if memberships.can_be_declared(&session.facts, Sort::Role) {
                page.resources.push(Listed {
                    inputs: json!(snapshot(&record, &memberships).outputs),
                    external_name: role.name,
                });
            }
        }
        Ok(page)
    }
}

impl Role {
    fn name(&self, request: &Request<Self>) -> Result<String> {
        let declared = checked_inputs(self, request)?.name;
        Ok(name_in(request, declared.as_deref()).to_owned())
    }
}

/// The account of a role that an object may manage.
fn account(session: &Session, name: &str) -> Result<Account> {
    names::external(names::check_role(name))?;
    let account = Account::role(&session.facts, name);
    account.refuse_reserved(&session.facts)?;
    Ok(account)
}

/// What to hold `memberOf` at, unless only `initProvider` sets it.
fn wanted(request: &Request<Role>, session: &Session) -> Result<Option<BTreeSet<Account>>> {
    let (declared, all) = (request.inputs()?, request.creation_inputs()?);
    enforced(
        declared.member_of.clone(),
        all.member_of.as_ref(),
        Vec::new(),
    )
    .map(|names| memberships::resolve(&session.facts, Sort::Role, &names))
    .transpose()
}

async fn guard(request: &Request<Role>, session: &mut Session, record: &Record) -> Result<()> {
    let declared = request.creation_inputs().ok();
    let declared = declared.and_then(|inputs| inputs.member_of);
    let known = request.state().map(|state| &*state.identity);
    refuse_powerful_stranger(session, record, known, &declared.unwrap_or_default()).await
}

async fn look(
    request: &Request<Role>,
    mut session: Leased,
    name: String,
) -> Result<ObservationOf<Role>> {
    let role = account(&session, &name)?;
    let Some(record) = role.read(&mut session, Sort::Role).await? else {
        return Ok(Observation::absent_named(name));
    };
    if request.deleting() {
        return Ok(Observation::found(Snapshot::named(name)));
    }
    guard(request, &mut session, &record).await?;
    let memberships = Memberships::read(&mut session, &record).await?;
    let mut changes = Vec::from_iter(replaces("name", &name, request.inputs()?.name.as_deref()));
    changes.extend(wanted(request, &session)?.and_then(|roles| memberships.difference(&roles)));
    let mut snapshot = snapshot(&record, &memberships);
    snapshot.state.take_if(|state| {
        request
            .state()
            .is_some_and(|s| s.identity == state.identity)
    });
    Ok(Observation::found(snapshot).with_diff(changes))
}

async fn create(
    request: &Request<Role>,
    session: &mut Session,
    name: &str,
) -> Result<SnapshotOf<Role>> {
    let role = account(session, name)?;
    if role.read(session, Sort::Role).await?.is_some() {
        return Err(already_exists("role", name));
    }
    let names = request.inputs()?.member_of.as_deref().unwrap_or_default();
    let roles = memberships::resolve(&session.facts, Sort::Role, names)?;
    memberships::require_roles(session, &roles).await?;
    session.run(&format!("CREATE ROLE {}", role.sql())).await?;
    let outcome = apply(session, &role, Some(&roles)).await;
    outcome.map_err(|error| match error.partial() {
        Some(_) => error,
        None => Error::new(error.code(), error.message()).with_partial(name),
    })
}

async fn update(
    request: &Request<Role>,
    session: &mut Session,
    name: &str,
) -> Result<SnapshotOf<Role>> {
    let (role, roles) = (account(session, name)?, wanted(request, session)?);
    let record = role.read_existing(session, Sort::Role).await?;
    guard(request, session, &record).await?;
    let outcome = apply(session, &role, roles.as_ref()).await;
    outcome.map_err(|error| match error.partial() {
        Some(_) => error,
        None => Error::new(error.code(), error.message()),
    })
}

/// Sends what differs. Even a failure to read may come after a change.
async fn apply(
    session: &mut Session,
    role: &Account,
    roles: Option<&BTreeSet<Account>>,
) -> Result<SnapshotOf<Role>> {
    let record = role.read_existing(session, Sort::Role).await?;
    let mut failures = Vec::new();
    if let Some(roles) = roles {
        let memberships = Memberships::read(session, &record).await?;
        failures = memberships.change(session, roles).await?;
    }
    let reached = snapshot(&record, &Memberships::read(session, &record).await?);
    match combined(&failures) {
        Some(failure) => Err(partly_done::<Role>(&failure, reached)),
        None => Ok(reached),
    }
}

async fn delete(request: &Request<Role>, session: &mut Session, name: &str) -> Result<()> {
    let role = account(session, name)?;
    let Some(record) = role.read(session, Sort::Role).await? else {
        return Ok(());
    };
    guard(request, session, &record).await?;
    let members = memberships::members(session, &role).await?;
    if !members.is_empty() {
        let message = format!(
            "role {name:?} is granted to {}, who would lose its privileges; \
             remove it from their memberOf, or delete them",
            some_of(&members)
        );
        return Err(refusal(Code::FailedPrecondition, message));
    }
    role.remove(session, Sort::Role).await
}

fn snapshot(record: &Record, memberships: &Memberships) -> SnapshotOf<Role> {
    let outputs = Outputs {
        name: record.account().name,
        member_of: memberships.names(),
    };
    Snapshot::new(record.account().name, outputs).with_state(State {
        identity: record.identity(),
    })
}
