//! The `Extension` kind.

use schemars::JsonSchema;
use serde::Serialize;
use windlass_sdk::{
    Code, Column, Kind, Observation, ObservationOf, Owner, Page, Progress, Request, Result,
    Snapshot, SnapshotOf, Validation,
};

use super::inputs::{Config, ExtensionInputs};
use super::listing;
use super::mark::Mark;
use super::names::{self, InDatabase, identifier, literal};
use super::servers::Servers;
use super::session::Session;
use super::{roles, schema};
use crate::requests::{already_exists, checked_inputs, differs, missing, name_to_delete, refusal};

/// Without the version, so that an upgrade by hand is not drift.
const LISTED: &str = "SELECT extname::text AS name, nspname::text AS schema
    FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname <> 'plpgsql'";

pub struct Extension(pub Servers);

/// The extension as the server has it.
#[derive(JsonSchema, Serialize)]
pub struct Outputs {
    /// The database that holds it.
    database: String,
    /// Its name.
    name: String,
    /// The schema that holds its objects.
    schema: String,
    /// The installed version.
    version: String,
    /// The role that installed it.
    owner: String,
}

impl Kind for Extension {
    const KIND: &'static str = "Extension";
    const PLURAL: &'static str = "extensions";
    const LISTABLE: bool = true;

    type Config = Config;
    type Inputs = ExtensionInputs;
    type Outputs = Outputs;
    type State = ();

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Version", "version")]
    }

    fn validate(&self, inputs: &ExtensionInputs, owner: &Owner) -> Validation {
        let mut faults = InDatabase::faults(&inputs.database, inputs.name.as_deref(), owner);
        faults.check("schema", inputs.schema.as_deref(), names::check);
        faults.check("version", inputs.version.as_deref(), names::check);
        faults.0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let look = |name| self.look(request, name);
        self.0
            .observe(request, self.id(request).map(|id| id.external_name()), look)
            .await
    }

    async fn list(&self, config: &Config, page_token: Option<&str>) -> Result<Page> {
        listing::next_database(&self.0, config, page_token, LISTED).await
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let (id, inputs) = (self.id(request)?, request.inputs()?);
        let mut session = self.0.begin_in(request.config(), &id.database).await?;
        if read(&mut session, &id).await?.is_some() {
            return Err(already_exists("extension", &id.name));
        }
        let sql = "SELECT schema::text FROM pg_available_extension_versions WHERE name = $1";
        let Some(available) = session.find(sql, &[&id.name]).await? else {
            let message = format!(
                "the server has no extension {:?}; install its package there, or correct the name",
                id.name
            );
            return Err(refusal(Code::FailedPrecondition, message));
        };
        let own_schema: Option<&str> = available.get(0);
        let mut sql = vec![format!("CREATE EXTENSION {}", identifier(&id.name))];
        // With no schema named it would go to pg_catalog, the first on our search path.
        let schema = inputs.schema.as_deref();
        if let Some(schema) = schema.or(own_schema.is_none().then_some("public")) {
            require_schema(&mut session, schema).await?;
            sql.push(format!("SCHEMA {}", identifier(schema)));
        }
        sql.extend(
            inputs
                .version
                .as_deref()
                .map(|v| format!("VERSION {}", literal(v))),
        );
        roles::allow_create(&mut session).await?;
        session.run(&sql.join(" ")).await?;
        commit(&mut session, &id).await
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let (id, inputs) = (self.id(request)?, request.inputs()?);
        let mut session = self.0.begin_in(request.config(), &id.database).await?;
        let found = read(&mut session, &id).await?;
        let found = found.ok_or_else(|| missing("extension", &id.name))?;
        let mut actions = Vec::new();
        if let Some(version) = inputs.version.as_ref().filter(|v| **v != found.version) {
            actions.push(format!("UPDATE TO {}", literal(version)));
        }
        if let Some(schema) = inputs.schema.as_ref().filter(|s| **s != found.schema) {
            require_schema(&mut session, schema).await?;
            actions.push(format!("SET SCHEMA {}", identifier(schema)));
        }
        for action in actions {
            roles::act_for(&mut session, &found.owner).await?;
            let sql = format!("ALTER EXTENSION {} {action}", identifier(&id.name));
            session.run(&sql).await?;
        }
        commit(&mut session, &id).await
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let id = InDatabase::parse(name_to_delete(request)?)?;
        if let Some(mut session) = self.0.enter(request.config(), &id.database).await? {
            session.begin().await?;
            if let Some(found) = read(&mut session, &id).await? {
                roles::act_for(&mut session, &found.owner).await?;
                let sql = format!("DROP EXTENSION {} RESTRICT", identifier(&id.name));
                session.run(&sql).await?;
            }
            session
                .commit(Mark::of::<Self>(&id.external_name()))
                .await?;
        }
        Ok(Progress::Done(()))
    }
}

impl Extension {
    async fn look(&self, request: &Request<Self>, name: String) -> Result<ObservationOf<Self>> {
        let id = InDatabase::parse(&name)?;
        let found = match self.0.enter(request.config(), &id.database).await? {
            Some(mut session) => read(&mut session, &id).await?,
            None => None,
        };
        let Some(found) = found else {
            return Ok(Observation::absent_named(name));
        };
        let mut changes = Vec::new();
        if !request.deleting() {
            let inputs = request.inputs()?;
            changes = id.replacements(&inputs.database, inputs.name.as_deref());
            changes.extend(differs("schema", &*found.schema, inputs.schema.as_deref()));
            changes.extend(differs(
                "version",
                &*found.version,
                inputs.version.as_deref(),
            ));
        }
        Ok(Observation::found(Snapshot::new(id.external_name(), found)).with_diff(changes))
    }

    fn id(&self, request: &Request<Self>) -> Result<InDatabase> {
        let inputs = checked_inputs(self, request)?;
        InDatabase::resolve(request, &inputs.database, inputs.name.as_deref())
    }
}

async fn read(session: &mut Session, id: &InDatabase) -> Result<Option<Outputs>> {
    let sql = "SELECT nspname::text, extversion, pg_get_userbyid(extowner)::text
        FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = $1";
    Ok(session.find(sql, &[&id.name]).await?.map(|row| Outputs {
        database: id.database.clone(),
        name: id.name.clone(),
        schema: row.get(0),
        version: row.get(1),
        owner: row.get(2),
    }))
}

async fn require_schema(session: &mut Session, name: &str) -> Result<()> {
    match schema::owner_of(session, name).await? {
        Some(_) => Ok(()),
        None => Err(missing("schema", name)),
    }
}

async fn commit(session: &mut Session, id: &InDatabase) -> Result<Progress<SnapshotOf<Extension>>> {
    let found = read(session, id).await?;
    let found = found.ok_or_else(|| missing("extension", &id.name))?;
    session
        .commit(Mark::of::<Extension>(&id.external_name()))
        .await?;
    Ok(Progress::Done(Snapshot::new(id.external_name(), found)))
}
