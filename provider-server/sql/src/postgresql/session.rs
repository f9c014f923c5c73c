//! One connection: its settings, its transactions, and what its errors mean.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};
use windlass_sdk::{Code, Error, Result};

use super::inputs::Config;
use super::mark::Mark;
use crate::pool::Connection;
use crate::requests::{refusal, silence};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// Each is a little longer than the server's own timeout, for a server that has stopped answering.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(70);
const LONG_STATEMENT_TIMEOUT: Duration = Duration::from_mins(31);

/// The search path keeps a database's owner from making us run its functions.
const SETTINGS: &str = "SET search_path = pg_catalog, pg_temp; SET statement_timeout = '60s'; \
    SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '60s'";

/// Two sessions that edit one catalog row fail with "tuple concurrently updated", so writers in a
/// database take turns. The key spells "windlass".
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SELECT pg_advisory_xact_lock(x'77696e646c617373'::bigint)";

pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Every error from a session says whether it is certain that nothing changed.
pub struct Session {
    client: Client,
    driver: AbortHandle,
    /// Such a connection is closed rather than reused, and that rolls its transaction back.
    unfinished: bool,
    /// The server's major version.
    pub version: i32,
}

impl Session {
    pub async fn open(config: &Config, database: &str) -> Result<Self> {
        let (settings, tls) = config.settings(database)?;
        let (client, connection) = timeout(SIGN_IN_TIMEOUT, settings.connect(tls))
            .await
            .map_err(|_| silence("PostgreSQL").no_effect())?
            .map_err(|error| sign_in_failure(&error, config).no_effect())?;
        let mut session = Self {
            client,
            driver: tokio::spawn(connection).abort_handle(),
            unfinished: false,
            version: 0,
        };
        session.run(SETTINGS).await?;
        let facts = session
            .one(
                "SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery()",
                &[],
            )
            .await?;
        session.version = facts.get(0);
        if facts.get(1) {
            // A standby lags, so it could call absent what exists.
            let message = "the server is a standby; set the config's host to the primary";
            return Err(refusal(Code::Unavailable, message));
        }
        Ok(session)
    }

    /// Names the server. The system identifier alone would not tell it from a clone.
    pub async fn scope(&mut self, config: &Config) -> Result<String> {
        let sql = "SELECT system_identifier::text FROM pg_control_system()";
        match self.one(sql, &[]).await {
            Ok(row) => Ok(format!("{}/{}", row.get::<_, &str>(0), config.server_id())),
            Err(error) if error.code() == Code::PermissionDenied => Err(refusal(
                Code::FailedPrecondition,
                "the admin cannot identify the server; in the config's database, \
                 grant it EXECUTE on the function pg_control_system()",
            )),
            Err(error) => Err(error),
        }
    }

    pub async fn query(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        let before = std::mem::replace(&mut self.unfinished, true);
        let answer = self.client.query_typed(sql, parameters);
        let rows = self.wait(STATEMENT_TIMEOUT, answer).await;
        let rows = rows.map_err(Error::no_effect)?;
        self.unfinished = before;
        Ok(rows)
    }

    /// The first row of a query whose parameters are all text.
    pub async fn find(&mut self, sql: &str, texts: &[&str]) -> Result<Option<Row>> {
        let parameters: Vec<Parameter<'_>> =
            texts.iter().map(|text| (text as _, Type::TEXT)).collect();
        Ok(self.query(sql, &parameters).await?.into_iter().next())
    }

    /// Like [`Session::find`], for a row that has to be there.
    pub async fn one(&mut self, sql: &str, texts: &[&str]) -> Result<Row> {
        self.find(sql, texts).await?.ok_or_else(|| {
            refusal(
                Code::Aborted,
                "another session changed the catalog meanwhile",
            )
        })
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.unfinished = true;
        self.run(BEGIN).await
    }

    /// Runs a statement that has no lasting effect before [`Session::commit`].
    pub async fn run(&mut self, sql: &str) -> Result<()> {
        self.execute(sql, STATEMENT_TIMEOUT)
            .await
            .map_err(Error::no_effect)
    }

    /// Like [`Session::run`], but the transaction outlives a refusal, which is the inner error.
    pub async fn attempt(&mut self, sql: &str) -> Result<Result<()>> {
        self.run("SAVEPOINT attempt").await?;
        let Err(refused) = self.run(sql).await else {
            return self.run("RELEASE attempt").await.map(Ok);
        };
        match self.run("ROLLBACK TO attempt; RELEASE attempt").await {
            Ok(()) => Ok(Err(refused)),
            Err(_) => Err(refused),
        }
    }

    /// Commits a change to the resource that has this mark.
    pub async fn commit(&mut self, mark: Mark) -> Result<()> {
        self.run(&format!("SELECT pg_advisory_xact_lock_shared({})", mark.0))
            .await?;
        self.execute("COMMIT", STATEMENT_TIMEOUT).await?;
        self.unfinished = false;
        Ok(())
    }

    /// Runs a statement that cannot be in a transaction and may copy or remove many files.
    pub async fn run_alone(&mut self, mark: Mark, sql: &str) -> Result<()> {
        // Neither the timeouts nor the lock may pass to the connection's next user.
        self.unfinished = true;
        // The idle timeout frees the lock if our host vanishes without closing the connection.
        let prepare = format!(
            "SET statement_timeout = '30min'; SET idle_session_timeout = '60s'; \
             SELECT pg_advisory_lock_shared({})",
            mark.0
        );
        self.run(&prepare).await?;
        let outcome = self.execute(sql, LONG_STATEMENT_TIMEOUT).await;
        // Closing frees it too, but maybe only after the next observation has looked.
        let _ = self.run("SELECT pg_advisory_unlock_all()").await;
        outcome
    }

    async fn execute(&mut self, sql: &str, patience: Duration) -> Result<()> {
        let before = std::mem::replace(&mut self.unfinished, true);
        self.wait(patience, self.client.batch_execute(sql)).await?;
        self.unfinished = before;
        Ok(())
    }

    async fn wait<T>(
        &self,
        patience: Duration,
        answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let Ok(answer) = timeout(patience, answer).await else {
            self.driver.abort();
            return Err(silence("PostgreSQL"));
        };
        answer.map_err(|error| match error.as_db_error() {
            // The server has rolled the statement back. A FATAL can come after the commit.
            Some(db) if db.parsed_severity() == Some(Severity::Error) => {
                refusal(code_of(db.code()), explain(db))
            }
            _ => Error::new(
                Code::Unavailable,
                format!("lost the connection to PostgreSQL: {}", cause(&error)),
            ),
        })
    }
}

impl Connection for Session {
    const PRODUCT: &str = "PostgreSQL";

    fn is_reusable(&self) -> bool {
        !self.unfinished && !self.client.is_closed()
    }

    async fn is_alive(&self) -> bool {
        let ping = self.client.check_connection();
        self.wait(PING_TIMEOUT, ping).await.is_ok()
    }
}

fn code_of(state: &SqlState) -> Code {
    match *state {
        SqlState::INSUFFICIENT_PRIVILEGE => Code::PermissionDenied,
        SqlState::QUERY_CANCELED => Code::DeadlineExceeded,
        SqlState::LOCK_NOT_AVAILABLE | SqlState::T_R_DEADLOCK_DETECTED => Code::Aborted,
        SqlState::INVALID_PARAMETER_VALUE
        | SqlState::RESERVED_NAME
        | SqlState::WRONG_OBJECT_TYPE => Code::InvalidArgument,
        SqlState::DISK_FULL | SqlState::OUT_OF_MEMORY => Code::ResourceExhausted,
        SqlState::INTERNAL_ERROR => Code::Unknown,
        _ => Code::FailedPrecondition,
    }
}

/// The server's hints are left out: they advise SQL, such as CASCADE, that no field can ask for.
fn explain(error: &DbError) -> String {
    match error.detail() {
        Some(detail) => format!("{} ({})", error.message(), detail.replace('\n', "; ")),
        None => error.message().to_owned(),
    }
}

fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(db), _) => explain(db),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

fn sign_in_failure(error: &tokio_postgres::Error, config: &Config) -> Error {
    let io = error.source().and_then(|e| e.downcast_ref::<io::Error>());
    let in_handshake = io
        .and_then(io::Error::get_ref)
        .is_some_and(<dyn std::error::Error + Send + Sync>::is::<rustls::Error>);
    let (code, advice) = match error.code() {
        Some(&SqlState::INVALID_PASSWORD) if config.password.expose().ends_with('\n') => (
            Code::Unauthenticated,
            "the config's password ends in a newline, which may be a mistake",
        ),
        Some(&SqlState::INVALID_PASSWORD) => (
            Code::Unauthenticated,
            "check the config's username and password",
        ),
        Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) => (
            Code::Unauthenticated,
            "check the config's username and sslMode, and the server's pg_hba.conf",
        ),
        Some(&SqlState::INVALID_CATALOG_NAME) => {
            (Code::FailedPrecondition, "check the config's database")
        }
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => (
            Code::FailedPrecondition,
            "grant the admin CONNECT on that database",
        ),
        Some(_) => (Code::Unavailable, "check the server"),
        None if in_handshake => (
            Code::FailedPrecondition,
            "check the config's sslRootCert, sslMode and host",
        ),
        None => (
            Code::Unavailable,
            "check the server, and the config's host, port and sslMode",
        ),
    };
    let message = format!("cannot sign in to PostgreSQL: {}; {advice}", cause(error));
    Error::new(code, message)
}
