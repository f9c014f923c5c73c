//! The `Schema` kind.

use schemars::JsonSchema;
use serde::Serialize;
use windlass_sdk::{
    Column, Kind, Observation, ObservationOf, Owner, Page, Progress, Request, Result, Snapshot,
    SnapshotOf, Validation,
};

use super::inputs::{Config, SchemaInputs};
use super::listing;
use super::mark::Mark;
use super::names::{self, InDatabase, identifier};
use super::roles;
use super::servers::Servers;
use super::session::Session;
use crate::requests::{already_exists, checked_inputs, differs, missing, name_to_delete};

/// Those that neither the server nor an extension made.
const LISTED: &str = "SELECT nspname::text AS name, pg_get_userbyid(nspowner)::text AS owner
    FROM pg_namespace n
    WHERE nspname !~ '^pg_' AND nspname NOT IN ('public', 'information_schema')
    AND NOT EXISTS (SELECT FROM pg_depend
        WHERE classid = 'pg_namespace'::regclass AND objid = n.oid AND deptype = 'e')";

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
    const LISTABLE: bool = true;

    type Config = Config;
    type Inputs = SchemaInputs;
    type Outputs = Outputs;
    type State = ();

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Owner", "owner")]
    }

    fn validate(&self, inputs: &SchemaInputs, owner: &Owner) -> Validation {
        let mut faults = InDatabase::faults(&inputs.database, inputs.name.as_deref(), owner);
        faults.check("owner", inputs.owner.as_deref(), names::check);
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
        session
            .commit(Mark::of::<Self>(&id.external_name()))
            .await?;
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
        session
            .commit(Mark::of::<Self>(&id.external_name()))
            .await?;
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
            session
                .commit(Mark::of::<Self>(&id.external_name()))
                .await?;
        }
        Ok(Progress::Done(()))
    }
}

impl Schema {
    async fn look(&self, request: &Request<Self>, name: String) -> Result<ObservationOf<Self>> {
        let id = InDatabase::parse(&name)?;
        let owner = match self.0.enter(request.config(), &id.database).await? {
            Some(mut session) => owner_of(&mut session, &id.name).await?,
            None => None,
        };
        let Some(owner) = owner else {
            return Ok(Observation::absent_named(name));
        };
        let mut changes = Vec::new();
        if !request.deleting() {
            let inputs = request.inputs()?;
            changes = id.replacements(&inputs.database, inputs.name.as_deref());
            changes.extend(differs("owner", &*owner, inputs.owner.as_deref()));
        }
        Ok(Observation::found(snapshot(id, owner)).with_diff(changes))
    }

    fn id(&self, request: &Request<Self>) -> Result<InDatabase> {
        let inputs = checked_inputs(self, request)?;
        InDatabase::resolve(request, &inputs.database, inputs.name.as_deref())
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
