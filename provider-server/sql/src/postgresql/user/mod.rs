//! The `User` kind.

mod credential;
mod role;

use serde_json::json;
use windlass_sdk::{
    Change, Code, Column, Kind, Listed, Observation, ObservationOf, Owner, Page, Progress, Request,
    Result, SecretOutput, Snapshot, SnapshotOf, Validation,
};

use super::inputs::{Config, UserInputs};
use super::names::{self, identifier, literal};
use super::servers::Servers;
use super::session::Session;
use crate::password;
use crate::requests::{
    Faults, already_exists, checked_inputs, missing, name_to_delete, refusal, replaces,
};
use credential::{Credential, Password};
use role::{Outputs, Role, Wanted};

pub struct User(pub Servers);

impl Kind for User {
    const KIND: &'static str = "User";
    const PLURAL: &'static str = "users";
    const LISTABLE: bool = true;

    type Config = Config;
    type Inputs = UserInputs;
    type Outputs = Outputs;
    type State = credential::State;

    fn secret_outputs(&self) -> Vec<SecretOutput> {
        vec![
            SecretOutput::plain("host", "The server's host, from the config."),
            SecretOutput::plain("port", "The server's port, from the config."),
            SecretOutput::plain("username", "The role's name."),
            SecretOutput::secret("password", "The role's password, once it is set."),
        ]
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Login", "login")]
    }

    fn validate(&self, inputs: &UserInputs, owner: &Owner) -> Validation {
        let mut faults = Faults::default();
        let name = inputs.name.as_ref().unwrap_or(&owner.name);
        faults.check("name", Some(name.as_str()), names::check);
        if is_reserved(name) {
            let message = "is reserved; use one that is not public or none and has no pg_ prefix";
            faults.add("name", message);
        }
        faults.check("password", inputs.password.as_ref(), |given| {
            password::check(given.expose())
        });
        let limit = inputs.connection_limit;
        faults.check("connectionLimit", limit, names::check_connection_limit);
        faults.check("validUntil", inputs.valid_until.as_deref(), |time| {
            role::canonical_time(time).map(drop)
        });
        for (index, group) in inputs.member_of.iter().flatten().enumerate() {
            faults.check(
                &format!("memberOf[{index}]"),
                Some(group.as_str()),
                names::check,
            );
        }
        faults.0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let name = match request.external_name() {
            None if request.deleting() => {
                return Ok(Observation::absent().in_scope(self.0.scope(request.config()).await?));
            }
            Some(name) if request.deleting() => names::external(name)?.to_owned(),
            _ => self.name(request)?,
        };
        let mut session = self.0.open(request.config()).await?;
        let scope = session.scope().await?;
        let Some(role) = Role::read(&mut session, &name).await? else {
            return Ok(Observation::absent_named(name).in_scope(scope));
        };
        if request.deleting() {
            return Ok(Observation::found(Snapshot::named(name)).in_scope(scope));
        }
        let mut changes =
            Vec::from_iter(replaces("name", &name, request.inputs()?.name.as_deref()));
        changes.extend(role.changes(&Wanted::from_request(request)?));
        let mut snapshot = snapshot(request.config(), &role);
        match credential::judge(request, &mut session, &role).await? {
            Password::Current(password) => snapshot = snapshot.with_secret("password", password),
            Password::Due => changes.push(Change::secret("password")),
            Password::Unneeded => {}
        }
        Ok(Observation::found(snapshot)
            .in_scope(scope)
            .with_diff(changes))
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let wanted = Wanted::for_creation(request.inputs()?)?;
        let credential = if credential::is_needed(request.inputs()?) {
            Some(Credential::prepare(request, &name).await?)
        } else {
            None
        };
        let mut session = self.0.open(request.config()).await?;
        session.begin().await?;
        if Role::read(&mut session, &name).await?.is_some() {
            return Err(already_exists("role", &name));
        }
        session
            .run(&format!("CREATE ROLE {}", identifier(&name)))
            .await?;
        let role = read_existing(&mut session, &name).await?;
        let snapshot = apply(request, &mut session, &role, &wanted, credential).await?;
        Ok(Progress::Done(snapshot))
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let wanted = Wanted::from_request(request)?;
        let mut session = self.0.open(request.config()).await?;
        session.begin().await?;
        let role = read_existing(&mut session, &name).await?;
        let (credential, current) = match credential::judge(request, &mut session, &role).await? {
            Password::Due => (Some(Credential::prepare(request, &name).await?), None),
            Password::Current(password) => (None, Some(password)),
            Password::Unneeded => (None, None),
        };
        let snapshot = apply(request, &mut session, &role, &wanted, credential).await?;
        Ok(Progress::Done(match current {
            Some(password) => snapshot.with_secret("password", password),
            None => snapshot,
        }))
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let name = names::external(name_to_delete(request)?)?;
        refuse_admin(request.config(), name)?;
        let mut session = self.0.open(request.config()).await?;
        session.begin().await?;
        if Role::read(&mut session, name).await?.is_some() {
            let dropped = session
                .run(&format!("DROP ROLE {}", identifier(name)))
                .await;
            dropped.map_err(|error| match error.code() {
                Code::FailedPrecondition => refusal(
                    Code::FailedPrecondition,
                    format!("{error}; drop or reassign what it owns, and revoke its privileges"),
                ),
                _ => error,
            })?;
        }
        session.commit().await.map(Progress::Done)
    }

    async fn list(&self, config: &Config, _page_token: Option<&str>) -> Result<Page> {
        let roles = Role::read_all(&mut *self.0.open(config).await?).await?;
        let resources = roles
            .into_iter()
            .map(|role| role.outputs)
            .filter(|role| role.name != config.username && !is_reserved(&role.name))
            .filter(|role| names::check(&role.name).is_ok())
            .map(|role| Listed {
                inputs: json!(role),
                external_name: role.name,
            });
        Ok(Page {
            resources: resources.collect(),
            next_page_token: None,
        })
    }
}

impl User {
    fn name(&self, request: &Request<Self>) -> Result<String> {
        let declared = checked_inputs(self, request)?.name;
        let name = request.external_name().or(declared.as_deref());
        let name = names::external(name.unwrap_or(&request.owner().name))?;
        refuse_admin(request.config(), name)?;
        Ok(name.to_owned())
    }
}

fn is_reserved(name: &str) -> bool {
    name == names::PUBLIC || name == "none" || name.starts_with("pg_")
}

fn refuse_admin(config: &Config, name: &str) -> Result<()> {
    if name == config.username {
        let message = "this role is the config's own admin, and changing it could lock windlass \
                       out; manage it through a config with another admin";
        return Err(refusal(Code::FailedPrecondition, message));
    }
    Ok(())
}

async fn read_existing(session: &mut Session, name: &str) -> Result<Role> {
    Role::read(session, name)
        .await?
        .ok_or_else(|| missing("role", name))
}

/// Sends what differs, and commits.
async fn apply(
    request: &Request<User>,
    session: &mut Session,
    role: &Role,
    wanted: &Wanted,
    credential: Option<Credential>,
) -> Result<SnapshotOf<User>> {
    let name = &role.outputs.name;
    let mut options = role.options(wanted);
    options.extend(
        credential
            .as_ref()
            .map(|c| format!("PASSWORD {}", literal(c.verifier()))),
    );
    if !options.is_empty() {
        let sql = format!("ALTER ROLE {} {}", identifier(name), options.join(" "));
        session.run(&sql).await?;
    }
    role.change_memberships(session, wanted).await?;
    let role = read_existing(session, name).await?;
    // The server answers some changes that it did not make with a mere warning.
    if let Some(change) = role.changes(wanted).first() {
        let message = format!(
            "the server left {} as it was; check the admin's rights",
            change.path
        );
        return Err(refusal(Code::PermissionDenied, message));
    }
    session.commit().await?;
    let snapshot = snapshot(request.config(), &role);
    Ok(match credential {
        Some(credential) => snapshot
            .with_state(credential.state(&role))
            .with_secret("password", credential.password),
        None => snapshot.with_state(request.state().cloned().unwrap_or_default()),
    })
}

fn snapshot(config: &Config, role: &Role) -> SnapshotOf<User> {
    Snapshot::new(&role.outputs.name, role.outputs.clone())
        .with_secret("host", config.host.as_str())
        .with_secret("port", config.port().to_string())
        .with_secret("username", role.outputs.name.as_str())
}
