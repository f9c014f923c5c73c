//! The `Database` kind.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use windlass_sdk::{
    Change, Code, Column, Error, Kind, Listed, Observation, ObservationOf, Owner, Page, Progress,
    Request, Result, Snapshot, SnapshotOf, Validation,
};

use super::inputs::{Config, DatabaseInputs};
use super::names::{self, identifier, literal};
use super::servers::{Leased, Servers};
use super::session::Session;
use crate::requests::{
    Faults, already_exists, checked_inputs, missing, name_in, name_to_delete, refusal, replaces,
};

const SELECT: &str = "SELECT SCHEMA_NAME, DEFAULT_CHARACTER_SET_NAME, DEFAULT_COLLATION_NAME
    FROM information_schema.SCHEMATA";

pub struct Database(pub Servers);

/// The database as the server has it.
#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outputs {
    /// Its name.
    name: String,
    /// The character set of new tables.
    character_set: String,
    /// The collation of new tables.
    collation: String,
}

impl From<(String, String, String)> for Outputs {
    fn from((name, character_set, collation): (String, String, String)) -> Self {
        Self {
            name,
            character_set,
            collation,
        }
    }
}

impl Kind for Database {
    const KIND: &'static str = "Database";
    const PLURAL: &'static str = "databases";
    const LISTABLE: bool = true;

    type Config = Config;
    type Inputs = DatabaseInputs;
    type Outputs = Outputs;
    type State = ();

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Collation", "collation")]
    }

    fn validate(&self, inputs: &DatabaseInputs, owner: &Owner) -> Validation {
        let mut faults = Faults::default();
        let name = inputs.name.as_ref().unwrap_or(&owner.name);
        faults.check("name", Some(name.as_str()), check_name);
        let character_set = inputs.character_set.as_deref();
        faults.check("characterSet", character_set, names::check_word);
        faults.check("collation", inputs.collation.as_deref(), names::check_word);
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
        let force = request
            .inputs()
            .is_ok_and(|inputs| inputs.force_delete == Some(true));
        let act = async |session: &mut Session| delete(session, name, force).await;
        self.0.change(request, name, act).await
    }

    async fn list(&self, config: &Config, _page_token: Option<&str>) -> Result<Page> {
        let mut session = self.0.open(config).await?;
        let rows = session.query(&format!("{SELECT} ORDER BY 1"), &[]).await?;
        let resources = (rows.into_iter())
            .map(<Outputs as From<(_, _, _)>>::from)
            .filter(|database| check_name(&database.name).is_ok())
            .filter(|database| names::check_case(&session.facts, "name", &database.name).is_ok())
            .map(|database| Listed {
                inputs: json!(database),
                external_name: database.name,
            });
        Ok(Page {
            resources: resources.collect(),
            next_page_token: None,
        })
    }
}

impl Database {
    fn name(&self, request: &Request<Self>) -> Result<String> {
        let declared = checked_inputs(self, request)?.name;
        Ok(name_in(request, declared.as_deref()).to_owned())
    }
}

fn check_name(name: &str) -> Result<(), String> {
    if names::is_system_database(name) {
        return Err("is that of one of the server's own databases; use another".into());
    }
    names::check_object(name)
}

pub async fn exists(session: &mut Session, name: &str) -> Result<bool> {
    Ok(find(session, name).await?.is_some())
}

async fn find(session: &mut Session, name: &str) -> Result<Option<Outputs>> {
    let sql = format!("{SELECT} WHERE SCHEMA_NAME = ?");
    let rows: Vec<(String, _, _)> = session.query(&sql, &[name]).await?;
    // The column's collation may be blind to case and accents where the server is not.
    let found = rows
        .into_iter()
        .find(|row| same_name(session, &row.0, name));
    if found.is_none() {
        session.facts.require_sight_of(name)?;
    }
    Ok(found.map(Outputs::from))
}

fn same_name(session: &Session, stored: &str, name: &str) -> bool {
    stored == name || (session.facts.folds_case && stored.to_lowercase() == name)
}

/// Finds a database that an object may manage.
async fn read(session: &mut Session, name: &str) -> Result<Option<Outputs>> {
    names::external(check_name(name))?;
    names::check_case(&session.facts, "name", name)?;
    find(session, name).await
}

async fn look(
    request: &Request<Database>,
    mut session: Leased,
    name: String,
) -> Result<ObservationOf<Database>> {
    let Some(found) = read(&mut session, &name).await? else {
        return Ok(Observation::absent_named(name));
    };
    let mut changes = Vec::new();
    if !request.deleting() {
        changes.extend(replaces("name", &name, request.inputs()?.name.as_deref()));
        changes.extend(found.changes(request.inputs()?));
    }
    Ok(Observation::found(Snapshot::new(name, found)).with_diff(changes))
}

async fn create(
    request: &Request<Database>,
    session: &mut Session,
    name: &str,
) -> Result<SnapshotOf<Database>> {
    if read(session, name).await?.is_some() {
        return Err(already_exists("database", name));
    }
    let options = options(request.inputs()?);
    let sql = format!("CREATE DATABASE {} {options}", identifier(name));
    session.run(&sql).await.map_err(blame_options)?;
    Ok(read_back(session, name).await)
}

async fn update(
    request: &Request<Database>,
    session: &mut Session,
    name: &str,
) -> Result<SnapshotOf<Database>> {
    let found = read(session, name).await?;
    let found = found.ok_or_else(|| missing("database", name))?;
    if !found.changes(request.inputs()?).is_empty() {
        let options = options(request.inputs()?);
        let sql = format!("ALTER DATABASE {} {options}", identifier(name));
        session.run(&sql).await.map_err(blame_options)?;
    }
    Ok(read_back(session, name).await)
}

/// The change is made, so a failure to read it back must not fail the call.
async fn read_back(session: &mut Session, name: &str) -> SnapshotOf<Database> {
    match find(session, name).await {
        Ok(Some(found)) => Snapshot::new(name, found),
        _ => Snapshot::named(name),
    }
}

async fn delete(session: &mut Session, name: &str, force: bool) -> Result<()> {
    if read(session, name).await?.is_none() {
        return Ok(());
    }
    // The server would drop a database from under the sessions that use it.
    let purpose = "see who uses a database before it is dropped";
    session.facts.require(&["PROCESS"], purpose)?;
    let visitors = visitors(session, name).await?;
    if !force && !visitors.is_empty() {
        let count = visitors.len();
        let sessions = if count == 1 { "session" } else { "sessions" };
        let message = format!(
            "database {name:?} has {count} open {sessions}; close every connection to it, \
             or set forceDelete: true to end them"
        );
        return Err(refusal(Code::FailedPrecondition, message));
    }
    for visitor in visitors {
        match session.attempt(&format!("KILL {visitor}")).await? {
            Err(error) if error.code() == Code::PermissionDenied => {
                let message = format!(
                    "cannot end a session in database {name:?}: {error}; close it, or grant the \
                     admin CONNECTION_ADMIN (on MariaDB, CONNECTION ADMIN)"
                );
                return Err(refusal(Code::PermissionDenied, message));
            }
            // Any other refusal means that it has ended by itself.
            _ => {}
        }
    }
    let sql = format!("DROP DATABASE IF EXISTS {}", identifier(name));
    // A drop that fails may have removed some tables.
    let dropped = session.run_long(&sql).await;
    dropped.map_err(|error| Error::new(error.code(), error.message()))
}

/// The sessions whose current database this is.
async fn visitors(session: &mut Session, name: &str) -> Result<Vec<u64>> {
    let sql = "SELECT ID, DB FROM information_schema.PROCESSLIST
        WHERE DB = ? AND ID <> CONNECTION_ID() AND USER <> 'system user'";
    let mut rows: Vec<(u64, String)> = session.query(sql, &[name]).await?;
    rows.retain(|(_, database)| same_name(session, database, name));
    Ok(rows.into_iter().map(|(id, _)| id).collect())
}

fn options(inputs: &DatabaseInputs) -> String {
    let options = [
        ("CHARACTER SET", &inputs.character_set),
        ("COLLATE", &inputs.collation),
    ];
    let set = options.into_iter().filter_map(|(keyword, value)| {
        Some(format!(
            "{keyword} {}",
            literal(&canonical(value.as_ref()?))
        ))
    });
    set.collect::<Vec<_>>().join(" ")
}

fn blame_options(error: Error) -> Error {
    if error.code() != Code::InvalidArgument {
        return error;
    }
    let message = format!("{error}; check name, characterSet and collation");
    refusal(Code::InvalidArgument, message)
}

/// Case means nothing here, and `utf8` is the old name of `utf8mb3`.
fn canonical(word: &str) -> String {
    let word = word.to_lowercase();
    match word.strip_prefix("utf8") {
        Some(rest) if rest.is_empty() || rest.starts_with('_') => format!("utf8mb3{rest}"),
        _ => word,
    }
}

impl Outputs {
    fn changes(&self, inputs: &DatabaseInputs) -> Vec<Change> {
        let fields = [
            ("characterSet", &self.character_set, &inputs.character_set),
            ("collation", &self.collation, &inputs.collation),
        ];
        let change = |(path, now, wanted): (&str, &String, &Option<String>)| {
            let wanted = wanted.as_deref()?;
            // MariaDB lets a collation's name leave out the character set.
            let in_full = format!("{}_{wanted}", self.character_set);
            (![canonical(wanted), canonical(&in_full)].contains(&canonical(now)))
                .then(|| Change::new(path, now.as_str(), wanted))
        };
        fields.into_iter().filter_map(change).collect()
    }
}
