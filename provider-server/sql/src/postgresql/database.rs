//! The `Database` kind.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use windlass_sdk::{
    Change, Code, Column, Error, Kind, Listed, Observation, ObservationOf, Owner, Page, Progress,
    Request, Result, Snapshot, SnapshotOf, Validation,
};

use super::config::APPLICATION_NAME;
use super::inputs::{Config, DatabaseInputs};
use super::listing;
use super::mark::Mark;
use super::names::{self, identifier, literal};
use super::roles;
use super::servers::Servers;
use super::session::Session;
use crate::requests::{
    Faults, already_exists, checked_inputs, differs, enforced, missing, name_to_delete, refusal,
    replaces,
};

const SELECT: &str = "SELECT datname::text, pg_get_userbyid(datdba)::text,
    pg_encoding_to_char(encoding)::text, datcollate::text, datctype::text, datconnlimit
    FROM pg_database";

/// The connection limit that marks a database whose drop was interrupted.
const HALF_DROPPED: i32 = -2;

pub struct Database(pub Servers);

/// The database as the server has it.
#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outputs {
    /// Its name.
    name: String,
    /// The role that owns it.
    owner: String,
    /// Its character set.
    encoding: String,
    /// Its locale for sorting.
    lc_collate: String,
    /// Its locale for character classes.
    lc_ctype: String,
    /// How many sessions it takes at once; -1 is no limit.
    connection_limit: i32,
}

impl From<Row> for Outputs {
    fn from(row: Row) -> Self {
        Self {
            name: row.get(0),
            owner: row.get(1),
            encoding: row.get(2),
            lc_collate: row.get(3),
            lc_ctype: row.get(4),
            connection_limit: row.get(5),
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
        vec![Column::new("Owner", "owner")]
    }

    fn validate(&self, inputs: &DatabaseInputs, owner: &Owner) -> Validation {
        let mut faults = Faults::default();
        let name = inputs.name.as_ref().unwrap_or(&owner.name);
        faults.check("name", Some(name.as_str()), names::check);
        for (path, value) in [
            ("owner", &inputs.owner),
            ("encoding", &inputs.encoding),
            ("lcCollate", &inputs.lc_collate),
            ("lcCtype", &inputs.lc_ctype),
            ("template", &inputs.template),
        ] {
            faults.check(path, value.as_deref(), names::check);
        }
        let limit = inputs.connection_limit;
        faults.check("connectionLimit", limit, names::check_connection_limit);
        faults.0.into()
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let look = |name| self.look(request, name);
        self.0.observe(request, self.name(request), look).await
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let (name, inputs) = (self.name(request)?, request.inputs()?);
        let mut session = self.0.open(request.config()).await?;
        if read(&mut session, &name).await?.is_some() {
            return Err(already_exists("database", &name));
        }
        // Only template0 can be copied into another encoding or locale.
        let localized = [&inputs.encoding, &inputs.lc_collate, &inputs.lc_ctype];
        let template = match &inputs.template {
            Some(template) => template,
            None if localized.iter().any(|field| field.is_some()) => "template0",
            None => "template1",
        };
        let mut sql = vec![format!(
            "CREATE DATABASE {} TEMPLATE {}",
            identifier(&name),
            identifier(template)
        )];
        if let Some(encoding) = &inputs.encoding {
            let encoding = canonical_encoding(&mut session, encoding).await?;
            sql.push(format!("ENCODING {}", literal(&encoding)));
        }
        sql.extend(
            inputs
                .lc_collate
                .as_deref()
                .map(|l| format!("LC_COLLATE {}", literal(l))),
        );
        sql.extend(
            inputs
                .lc_ctype
                .as_deref()
                .map(|l| format!("LC_CTYPE {}", literal(l))),
        );
        sql.extend(
            inputs
                .connection_limit
                .map(|n| format!("CONNECTION LIMIT {n}")),
        );
        if read(&mut session, template).await?.is_none() {
            return Err(missing("template database", template));
        }
        let mark = Mark::of::<Self>(&name);
        if let Some(owner) = &inputs.owner {
            session.begin().await?;
            roles::act_for(&mut session, owner).await?;
            session.commit(mark).await.map_err(Error::no_effect)?;
            sql.push(format!("OWNER {}", identifier(owner)));
        }
        self.0.leave(template);
        session.run_alone(mark, &sql.join(" ")).await?;
        // The database is made, so a failure to read it back must not fail the create.
        Ok(Progress::Done(match read(&mut session, &name).await {
            Ok(Some(found)) => Snapshot::new(name, found),
            _ => Snapshot::named(name),
        }))
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let name = self.name(request)?;
        let mut session = self.0.open(request.config()).await?;
        session.begin().await?;
        let found = read(&mut session, &name).await?;
        let mut found = found.ok_or_else(|| missing("database", &name))?;
        let limit = limit(request)?.filter(|limit| *limit != found.connection_limit);
        let owner = request
            .inputs()?
            .owner
            .as_ref()
            .filter(|owner| **owner != found.owner);
        if limit.is_some() || owner.is_some() {
            roles::act_for(&mut session, &found.owner).await?;
        }
        let alter = format!("ALTER DATABASE {}", identifier(&name));
        if let Some(limit) = limit {
            session
                .run(&format!("{alter} CONNECTION LIMIT {limit}"))
                .await?;
            found.connection_limit = limit;
        }
        if let Some(owner) = owner {
            roles::act_for(&mut session, owner).await?;
            session
                .run(&format!("{alter} OWNER TO {}", identifier(owner)))
                .await?;
            found.owner.clone_from(owner);
        }
        session.commit(Mark::of::<Self>(&name)).await?;
        Ok(Progress::Done(Snapshot::new(name, found)))
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        let name = names::external(name_to_delete(request)?)?;
        if name == request.config().database() {
            let message = format!(
                "the config signs in to database {name:?}; set its `database` to another one"
            );
            return Err(refusal(Code::FailedPrecondition, message));
        }
        let force = request
            .inputs()
            .is_ok_and(|inputs| inputs.force_delete == Some(true));
        let mut session = self.0.open(request.config()).await?;
        let Some(found) = read(&mut session, name).await? else {
            return Ok(Progress::Done(()));
        };
        // Asking first matters: a DROP that waits for sessions keeps new ones out meanwhile.
        let visitors = visitors(&mut session, name).await?;
        if !force && !visitors.is_empty() {
            let count: i64 = visitors.iter().map(|visitor| visitor.sessions).sum();
            let sessions = if count == 1 { "session" } else { "sessions" };
            let message = format!(
                "database {name:?} has {count} open {sessions}; close every connection to it, \
                 or set forceDelete: true to end them"
            );
            return Err(refusal(Code::FailedPrecondition, message));
        }
        session.begin().await?;
        roles::act_for(&mut session, &found.owner).await?;
        for visitor in visitors.iter().filter(|visitor| !visitor.can_be_ended) {
            roles::act_for(&mut session, &visitor.role).await?;
        }
        let mark = Mark::of::<Self>(name);
        session.commit(mark).await?;
        self.0.leave(name);
        let options = if force { " WITH (FORCE)" } else { "" };
        let sql = format!("DROP DATABASE IF EXISTS {}{options}", identifier(name));
        session.run_alone(mark, &sql).await.map(Progress::Done)
    }

    async fn list(&self, config: &Config, _page_token: Option<&str>) -> Result<Page> {
        let sql = format!(
            "{SELECT} WHERE NOT datistemplate AND datname <> current_database()
             AND datconnlimit <> {HALF_DROPPED} ORDER BY datname"
        );
        let rows = self.0.open(config).await?.query(&sql, &[]).await?;
        let found = rows.into_iter().map(Outputs::from);
        let resources = found
            .filter(|database| names::check(&database.name).is_ok())
            .filter(|database| database.name != "postgres")
            .filter(|database| !listing::is_service_database(&database.name))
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
    async fn look(&self, request: &Request<Self>, name: String) -> Result<ObservationOf<Self>> {
        names::external(&name)?;
        let mut session = self.0.open(request.config()).await?;
        let Some(found) = read(&mut session, &name).await? else {
            return Ok(Observation::absent_named(name));
        };
        let half_dropped = found.connection_limit == HALF_DROPPED;
        let mut changes = Vec::new();
        if !request.deleting() && !half_dropped {
            changes = replacements(&mut session, &found, request.inputs()?).await?;
            changes.extend(differs(
                "owner",
                &*found.owner,
                request.inputs()?.owner.as_deref(),
            ));
            changes.extend(differs(
                "connectionLimit",
                found.connection_limit,
                limit(request)?,
            ));
        }
        let observation = Observation::found(Snapshot::new(name, found)).with_diff(changes);
        Ok(if half_dropped {
            observation.not_ready("a DROP DATABASE was interrupted; drop the database again")
        } else {
            observation
        })
    }

    fn name(&self, request: &Request<Self>) -> Result<String> {
        names::resolve(request, checked_inputs(self, request)?.name.as_deref())
    }
}

async fn read(session: &mut Session, name: &str) -> Result<Option<Outputs>> {
    let sql = format!("{SELECT} WHERE datname = $1");
    Ok(session.find(&sql, &[name]).await?.map(Outputs::from))
}

fn limit(request: &Request<Database>) -> Result<Option<i32>> {
    let initial = request.creation_inputs()?.connection_limit;
    Ok(enforced(
        request.inputs()?.connection_limit,
        initial.as_ref(),
        -1,
    ))
}

async fn replacements(
    session: &mut Session,
    found: &Outputs,
    inputs: &DatabaseInputs,
) -> Result<Vec<Change>> {
    let mut changes = Vec::from_iter(replaces("name", &found.name, inputs.name.as_deref()));
    if let Some(encoding) = &inputs.encoding {
        let encoding = canonical_encoding(session, encoding).await?;
        changes.extend(replaces("encoding", &found.encoding, Some(&encoding)));
    }
    for (path, now, wanted) in [
        ("lcCollate", &found.lc_collate, &inputs.lc_collate),
        ("lcCtype", &found.lc_ctype, &inputs.lc_ctype),
    ] {
        let wanted = wanted.as_deref().filter(|wanted| !same_locale(now, wanted));
        changes.extend(replaces(path, now, wanted));
    }
    Ok(changes)
}

async fn canonical_encoding(session: &mut Session, spelling: &str) -> Result<String> {
    let sql = "SELECT pg_encoding_to_char(pg_char_to_encoding($1::name))::text";
    let encoding: String = session.one(sql, &[spelling]).await?.get(0);
    if encoding.is_empty() {
        let message = "is not an encoding that the server knows; use one such as UTF8";
        return Err(Error::invalid("encoding", message).no_effect());
    }
    Ok(encoding)
}

/// `en_US.UTF-8` is `en_US.utf8`, and `POSIX` is `C`.
fn same_locale(a: &str, b: &str) -> bool {
    let normal = |locale: &str| match locale.to_lowercase().replace(['-', '_'], "") {
        posix if posix == "posix" => "c".to_owned(),
        other => other,
    };
    normal(a) == normal(b)
}

/// A role with sessions in a database.
struct Visitor {
    role: String,
    sessions: i64,
    can_be_ended: bool,
}

/// Leaves out our own sessions, which end by themselves, and autovacuum, which has no role.
async fn visitors(session: &mut Session, database: &str) -> Result<Vec<Visitor>> {
    let sql = "SELECT usename::text, count(*), pg_has_role('pg_signal_backend', 'USAGE')
        FROM pg_stat_activity
        WHERE datname = $1 AND usename IS NOT NULL AND application_name <> $2
        GROUP BY usename";
    let parameters = [
        (&database as _, Type::TEXT),
        (&APPLICATION_NAME as _, Type::TEXT),
    ];
    let rows = session.query(sql, &parameters).await?;
    let visitors = rows.iter().map(|row| Visitor {
        role: row.get(0),
        sessions: row.get(1),
        can_be_ended: row.get(2),
    });
    Ok(visitors.collect())
}

#[cfg(test)]
mod tests {
    use super::same_locale;

    #[test]
    fn spellings_of_one_locale_are_the_same() {
        assert!(same_locale("en_US.UTF-8", "en_US.utf8"));
        assert!(same_locale("POSIX", "C"));
        assert!(!same_locale("C", "C.UTF-8"));
        assert!(!same_locale("en_US.UTF-8", "en_GB.UTF-8"));
    }
}
