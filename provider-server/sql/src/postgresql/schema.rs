//! The `Schema` kind.

use schemars::JsonSchema;
use serde::Serialize;
use windlass_sdk::{
    Column, Kind, Observation, ObservationOf, Owner, Progress, Request, Result, Snapshot,
    SnapshotOf, Validation,
};

use super::inputs::{Config, SchemaInputs};
use super::names::{self, InDatabase, identifier};
use super::roles;
use super::servers::Servers;
use super::session::Session;
use crate::requests::{
    Faults, already_exists, checked_inputs, differs, missing, name_to_delete, replaces,
};

pub struct Schema(pub Servers);

/// The schema as the server has it.
#[derive(JsonSchema, Serialize)]
pub struct Outputs {
    /// The database that holds it.
    database: String,
    /// Its name.
    name: String,
    /// The role that owns it.
    owner: String,
}

impl Kind for Schema {
    const KIND: &'static str = "Schema";
    const PLURAL: &'static str = "schemas";

    type Config = Config;
    type Inputs = SchemaInputs;
    type Outputs = Outputs;
    type State = ();

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Owner", "owner")]
    }

    fn validate(&self, inputs: &SchemaInputs, owner: &Owner) -> Validation {
        let mut faults = Faults::default();
        let name = inputs.name.as_ref().unwrap_or(&owner.name);
        faults.check("database", Some(inputs.database.as_str()), names::check);
        faults.check("name", Some(name.as_str()), names::check);
        faults.check("owner", inputs.owner.as_deref(), names::check);
        faults.0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let scope = self.0.scope(request.config()).await?;
        let id = match request.external_name() {
            None if request.deleting() => return Ok(Observation::absent().in_scope(scope)),
            Some(name) if request.deleting() => InDatabase::parse(name)?,
            _ => self.id(request)?,
        };
        let owner = match self.0.enter(request.config(), &id.database).await? {
            Some(mut session) => owner_of(&mut session, &id.name).await?,
            None => None,
        };
        let Some(owner) = owner else {
            return Ok(Observation::absent_named(id.external_name()).in_scope(scope));
        };
        let mut changes = Vec::new();
        if !request.deleting() {
            let inputs = request.inputs()?;
            changes.extend(replaces("database", &id.database, Some(&inputs.database)));
            changes.extend(replaces("name", &id.name, inputs.name.as_deref()));
            changes.extend(differs("owner", &*owner, inputs.owner.as_deref()));
        }
        Ok(Observation::found(snapshot(id, owner))
            .in_scope(scope)
            .with_diff(changes))
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let id = self.id(request)?;
        let mut session = self.0.begin_in(request.config(), &id.database).await?;
        if owner_of(&mut session, &id.name).await?.is_some() {
            return Err(already_exists("schema", &id.name));
        }
        let owner = request.inputs()?.owner.as_ref();
        let owner = owner.unwrap_or(&request.config().username);
        roles::act_for(&mut session, owner).await?;
        roles::allow_create(&mut session).await?;
        let sql = format!(
            "CREATE SCHEMA {} AUTHORIZATION {}",
            identifier(&id.name),
            identifier(owner)
        );
        session.run(&sql).await?;
        session.commit().await?;
        Ok(Progress::Done(snapshot(id, owner.clone())))
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let id = self.id(request)?;
        let mut session = self.0.begin_in(request.config(), &id.database).await?;
        let now = owner_of(&mut session, &id.name).await?;
        let now = now.ok_or_else(|| missing("schema", &id.name))?;
        let owner = request.inputs()?.owner.as_ref().unwrap_or(&now);
        if *owner != now {
            roles::act_for(&mut session, owner).await?;
            roles::act_for(&mut session, &now).await?;
            roles::allow_create(&mut session).await?;
            let sql = format!(
                "ALTER SCHEMA {} OWNER TO {}",
                identifier(&id.name),
                identifier(owner)
            );
            session.run(&sql).await?;
        }
        session.commit().await?;
        Ok(Progress::Done(snapshot(id, owner.clone())))
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let id = InDatabase::parse(name_to_delete(request)?)?;
        if let Some(mut session) = self.0.enter(request.config(), &id.database).await? {
            session.begin().await?;
            if let Some(owner) = owner_of(&mut session, &id.name).await? {
                roles::act_for(&mut session, &owner).await?;
                let sql = format!("DROP SCHEMA {} RESTRICT", identifier(&id.name));
                session.run(&sql).await?;
            }
            session.commit().await?;
        }
        Ok(Progress::Done(()))
    }
}

impl Schema {
    fn id(&self, request: &Request<Self>) -> Result<InDatabase> {
        let inputs = checked_inputs(self, request)?;
        let name = inputs.name.as_ref().unwrap_or(&request.owner().name);
        InDatabase::resolve(request.external_name(), &inputs.database, name)
    }
}

/// `None` if there is no such schema.
pub async fn owner_of(session: &mut Session, schema: &str) -> Result<Option<String>> {
    let sql = "SELECT pg_get_userbyid(nspowner)::text FROM pg_namespace WHERE nspname = $1";
    Ok(session.find(sql, &[schema]).await?.map(|row| row.get(0)))
}

fn snapshot(id: InDatabase, owner: String) -> SnapshotOf<Schema> {
    let external_name = id.external_name();
    let outputs = Outputs {
        database: id.database,
        name: id.name,
        owner,
    };
    Snapshot::new(external_name, outputs)
}
