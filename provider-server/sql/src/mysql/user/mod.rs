//! The `User` kind.

mod attributes;
mod change;
mod credential;
mod entra;
mod hash;

use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_sdk::{
    Change, Column, Kind, Listed, Observation, ObservationOf, Owner, Page, Progress, Request,
    Result, SecretOutput, Snapshot, SnapshotOf, Validation,
};

use super::accounts::{Account, Record, Sort};
use super::inputs::{Config, EntraId, UserInputs};
use super::memberships::{self, Memberships};
use super::names::{self, ANY_HOST};
use super::powers::{Powers, refuse_powerful_stranger};
use super::servers::{Leased, Servers};
use super::session::Session;
use crate::password::Password;
use crate::requests::{Faults, checked_inputs, name_to_delete, replaces};
use attributes::{Outputs, Wanted};
use credential::LastSet;

pub struct User(pub Servers);

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct State {
    /// The account that this object made, or has seen without powers.
    identity: Option<String>,
    password: Option<LastSet>,
    /// Who the account was declared to be when `identity` was noted.
    entra_id: Option<EntraId>,
}

impl Kind for User {
    const KIND: &'static str = "User";
    const PLURAL: &'static str = "users";
    const LISTABLE: bool = true;

    type Config = Config;
    type Inputs = UserInputs;
    type Outputs = Outputs;
    type State = State;

    fn secret_outputs(&self) -> Vec<SecretOutput> {
        vec![
            SecretOutput::plain("host", "The server's host, from the config."),
            SecretOutput::plain("port", "The server's port, from the config."),
            SecretOutput::plain("username", "The user name, without the account's host."),
            SecretOutput::secret("password", "The account's password, once it is set."),
        ]
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Host", "host"), Column::new("Login", "login")]
    }

    fn validate(&self, inputs: &UserInputs, owner: &Owner) -> Validation {
        let mut faults = Faults::default();
        let name = inputs.name.as_ref().unwrap_or(&owner.name);
        faults.check("name", Some(name.as_str()), names::check_user);
        faults.check("host", inputs.host.as_deref(), names::check_host);
        faults.check("password", inputs.password.as_ref(), credential::check);
        entra::check(&mut faults, inputs);
        memberships::check(&mut faults, inputs.member_of.as_deref());
        faults.0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let look = |session, name| look(request, session, name);
        self.0.observe(request, self.name(request), look).await
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let act = async |session: &mut Session| change::create(request, session, &name).await;
        self.0.change(request, &name, act).await
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let act = async |session: &mut Session| change::update(request, session, &name).await;
        self.0.change(request, &name, act).await
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let name = name_to_delete(request)?;
        let act = async |session: &mut Session| change::delete(request, session, name).await;
        self.0.change(request, name, act).await
    }

    async fn list(&self, config: &Config, _page_token: Option<&str>) -> Result<Page> {
        let mut session = self.0.open(config).await?;
        let (powers, mut page) = (Powers::read(&mut session).await?, Page::default());
        for record in Record::all(&mut session).await? {
            let external_name = record.account().to_string();
            if record.sort() != Sort::User
                || account(&session, &external_name).is_err()
                || powers.of(&record.account(), &[]).is_some()
            {
                continue;
            }
            let memberships = Memberships::read(&mut session, &record).await?;
            let mut inputs = json!(Outputs::new(&record, &memberships));
            // Its clients have a password that cannot be read back.
            inputs["generatePassword"] = false.into();
            if memberships.can_be_declared(&session.facts, Sort::User)
                && UserInputs::deserialize(&inputs).is_ok()
            {
                page.resources.push(Listed {
                    external_name,
                    inputs,
                });
            }
        }
        Ok(page)
    }
}

impl User {
    /// The recorded name if there is one, and otherwise the declared one.
    fn name(&self, request: &Request<Self>) -> Result<String> {
        let inputs = checked_inputs(self, request)?;
        let declared = Account::new(
            inputs.name.as_ref().unwrap_or(&request.owner().name),
            inputs.host.as_deref().unwrap_or(ANY_HOST),
        );
        let recorded = request.external_name();
        Ok(recorded.map_or_else(|| declared.to_string(), str::to_owned))
    }
}

/// The account of a user that an object may manage.
fn account(session: &Session, external_name: &str) -> Result<Account> {
    let account = Account::parse(external_name)?;
    account.refuse_reserved(&session.facts)?;
    Ok(account)
}

async fn guard(request: &Request<User>, session: &mut Session, record: &Record) -> Result<()> {
    let declared = request.creation_inputs().ok();
    let declared = declared.and_then(|inputs| inputs.member_of);
    let known = request.state().and_then(|state| state.identity.as_deref());
    refuse_powerful_stranger(session, record, known, &declared.unwrap_or_default()).await
}

async fn look(
    request: &Request<User>,
    mut session: Leased,
    name: String,
) -> Result<ObservationOf<User>> {
    let account = account(&session, &name)?;
    let Some(record) = account.read(&mut session, Sort::User).await? else {
        return Ok(Observation::absent_named(name));
    };
    if request.deleting() {
        return Ok(Observation::found(Snapshot::named(name)));
    }
    guard(request, &mut session, &record).await?;
    let (declared, all) = (request.inputs()?, request.creation_inputs()?);
    let wanted = Wanted::new(&session.facts, declared, &all)?;
    let memberships = Memberships::read(&mut session, &record).await?;
    let outputs = Outputs::new(&record, &memberships);
    let mut state = request.state().cloned().unwrap_or_default();
    let is_known = state.identity == Some(record.identity());

    let mut changes = Vec::from_iter(replaces("name", &account.name, declared.name.as_deref()));
    changes.extend(replaces("host", &account.host, declared.host.as_deref()));
    if !request.is_initial(&["entraId"]) {
        let made_for = state.entra_id.as_ref().filter(|_| is_known);
        changes.extend(entra::replacement(&record, made_for, &all));
    }
    changes.extend(wanted.changes(&outputs));
    changes.extend(
        wanted
            .roles
            .and_then(|roles| memberships.difference(&roles)),
    );

    let mut snapshot = with_address(request, &account, Snapshot::new(name, outputs));
    match credential::judge(request, &record)? {
        Password::Current(password) => snapshot = snapshot.with_secret("password", password),
        Password::Due => changes.push(Change::secret("password")),
        Password::Unneeded => {}
    }
    if !is_known {
        (state.identity, state.entra_id) = (Some(record.identity()), all.entra_id);
        snapshot = snapshot.with_state(state);
    }
    Ok(Observation::found(snapshot).with_diff(changes))
}

fn with_address(
    request: &Request<User>,
    account: &Account,
    snapshot: SnapshotOf<User>,
) -> SnapshotOf<User> {
    snapshot
        .with_secret("host", request.config().host.as_str())
        .with_secret("port", request.config().port().to_string())
        .with_secret("username", account.name.as_str())
}
