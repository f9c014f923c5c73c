//! One connection: its settings, what it knows of the server, and what its errors mean.

use std::time::Duration;

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, Params};
use tokio::sync::Mutex;
use tokio::time::timeout;
use windlass_sdk::{Code, Error, Result};

use super::config::cause;
use super::inputs::Config;
use super::names::identifier;
use crate::pool::Connection;
use crate::requests::{refusal, silence};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const STATEMENT_TIMEOUT: Duration = Duration::from_mins(1);
const LONG_STATEMENT_TIMEOUT: Duration = Duration::from_mins(30);

/// The server's own modes would change how text is quoted. With autocommit off, a reused session
/// would read a stale catalog. The idle timeout frees our locks if our host vanishes.
const SETTINGS: &str = "SET NAMES utf8mb4, autocommit = 1, lock_wait_timeout = 10, \
    wait_timeout = 60, sql_quote_show_create = 1, sql_select_limit = 18446744073709551615, \
    sql_mode = 'NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'";

/// Without it, MariaDB makes an account with no password for a GRANT to one that is missing.
const MARIADB_SETTINGS: &str = "SET sql_mode = CONCAT(@@sql_mode, ',NO_AUTO_CREATE_USER')";

/// What the server said when the session opened.
#[derive(Default)]
pub struct Facts {
    pub mariadb: bool,
    /// MariaDB has none.
    pub uuid: Option<String>,
    /// The user name of the account that we are signed in as.
    pub admin: String,
    /// The names of databases and tables are compared in lower case.
    pub folds_case: bool,
    /// `_` and `%` are wildcards in the database of a GRANT, as they are without `partial_revokes`.
    pub wildcards: bool,
    /// A session with an active role cannot enter a database that a pattern with an escape covers.
    pub roles_misread_escapes: bool,
    /// The admin's privileges on `*.*`, those of its roles included.
    privileges: Vec<String>,
    /// The lines of `SHOW GRANTS` that take `SELECT` away in one database (`partial_revokes`).
    walls: Vec<String>,
}

impl Facts {
    /// Call this before taking a database for absent.
    pub fn require_sight_of(&self, database: &str) -> Result<()> {
        let on = format!(" ON {}.* FROM ", identifier(database));
        if !self.walls.iter().any(|line| line.contains(&on)) {
            return Ok(());
        }
        let message = format!(
            "the admin cannot tell whether database {database:?} exists, as SELECT on it was \
             revoked; grant that again, or use another config"
        );
        Err(refusal(Code::PermissionDenied, message))
    }

    /// The server hides what the admin has no privilege on, so without these we could not tell
    /// hidden from absent.
    pub fn require(&self, privileges: &[&str], purpose: &str) -> Result<()> {
        let holds = |privilege: &str| self.privileges.iter().any(|held| held == privilege);
        if holds("ALL PRIVILEGES") || privileges.iter().all(|privilege| holds(privilege)) {
            return Ok(());
        }
        let privileges = privileges.join(", ");
        let message = format!("the admin cannot {purpose}; grant it {privileges} on *.*");
        Err(refusal(Code::PermissionDenied, message))
    }
}

/// Every error from a session says whether it is certain that nothing changed.
pub struct Session {
    /// Behind a lock only because the pool pings through a shared reference.
    conn: Mutex<Conn>,
    /// A statement got no answer.
    broken: bool,
    /// It has a setting that must not pass to the connection's next user.
    retired: bool,
    /// It may hold the lock of a resource.
    pub locking: bool,
    pub facts: Facts,
}

impl Session {
    pub async fn open(config: &Config) -> Result<Self> {
        let conn = timeout(SIGN_IN_TIMEOUT, config.sign_in()).await;
        let mut session = Self {
            conn: Mutex::new(conn.map_err(|_| silence("MySQL").no_effect())??),
            broken: false,
            retired: false,
            locking: false,
            facts: Facts::default(),
        };
        session.facts = session.prepare().await.map_err(Error::no_effect)?;
        let purpose = "see all databases and accounts";
        session.facts.require(&["SELECT"], purpose)?;
        Ok(session)
    }

    async fn prepare(&mut self) -> Result<Facts> {
        self.run(SETTINGS).await?;
        let sql = "SELECT @@version, CURRENT_USER(), @@lower_case_table_names <> 0,
            CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF')";
        let (version, account, folds_case, read_only): (String, String, bool, bool) =
            self.one(sql, &[]).await?;
        if read_only {
            // A replica lags, so it could call absent what exists.
            let message = "the server is read-only; set the config's host to the primary";
            return Err(refusal(Code::Unavailable, message));
        }
        let mut facts = Facts {
            mariadb: version.contains("MariaDB"),
            admin: account.rsplit_once('@').unwrap_or_default().0.to_owned(),
            folds_case,
            wildcards: true,
            ..Facts::default()
        };
        if facts.mariadb {
            self.run(MARIADB_SETTINGS).await?;
        } else if version.starts_with("5.") {
            let message = format!("the server is MySQL {version}; use 8.0.16 or later");
            return Err(refusal(Code::FailedPrecondition, message));
        } else {
            let sql = "SELECT @@server_uuid, NOT @@partial_revokes";
            (facts.uuid, facts.wildcards) = self.one(sql, &[]).await?;
            let patch = (version.strip_prefix("8.0.")).and_then(|rest| rest.get(..2));
            facts.roles_misread_escapes = facts.wildcards && patch.is_some_and(|n| n <= "33");
        }
        for grant in self.query::<String>("SHOW GRANTS", &[]).await? {
            let global = grant.strip_prefix("GRANT ").and_then(|rest| {
                let (privileges, _) = rest.split_once(" ON *.* TO ")?;
                Some(privileges.split(',').map(|word| word.trim().to_owned()))
            });
            facts.privileges.extend(global.into_iter().flatten());
            if grant.starts_with("REVOKE SELECT") {
                facts.walls.push(grant);
            }
        }
        Ok(facts)
    }

    /// The rows of a query whose parameters are all text.
    pub async fn query<T: FromRow>(&mut self, sql: &str, texts: &[&str]) -> Result<Vec<T>> {
        self.broken = true;
        let conn = self.conn.get_mut();
        let answer = if texts.is_empty() {
            conn.query(sql)
        } else {
            let values = texts.iter().map(|text| (*text).into()).collect();
            conn.exec(sql, Params::Positional(values))
        };
        let answer = timeout(STATEMENT_TIMEOUT, answer).await.ok();
        let rows: Vec<mysql_async::Row> = self.judge(answer).map_err(Error::no_effect)?;
        let rows: Result<Vec<T>, _> = rows.into_iter().map(T::from_row_opt).collect();
        // The driver's message would quote the row, which may hold a password's hash.
        rows.map_err(|_| {
            let message = format!("the server gave an unexpected answer to: {sql}");
            refusal(Code::Internal, message)
        })
    }

    /// Like [`Session::query`], for one that always has a row.
    pub async fn one<T: FromRow>(&mut self, sql: &str, texts: &[&str]) -> Result<T> {
        let row = self.query(sql, texts).await?.pop();
        row.ok_or_else(|| {
            refusal(
                Code::Aborted,
                "another session changed the catalog meanwhile",
            )
        })
    }

    /// Runs one statement, which the server commits at once.
    pub async fn run(&mut self, sql: &str) -> Result<()> {
        self.execute(sql, STATEMENT_TIMEOUT).await
    }

    /// Like [`Session::run`], for a statement that may remove many files.
    pub async fn run_long(&mut self, sql: &str) -> Result<()> {
        self.execute(sql, LONG_STATEMENT_TIMEOUT).await
    }

    /// Like [`Session::run`], but a refusal that changed nothing is the inner error.
    pub async fn attempt(&mut self, sql: &str) -> Result<Result<()>> {
        match self.run(sql).await {
            Err(error) if !error.had_no_effect() => Err(error),
            outcome => Ok(outcome),
        }
    }

    /// Keeps the connection from being reused.
    pub fn retire(&mut self) {
        self.retired = true;
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    async fn execute(&mut self, sql: &str, patience: Duration) -> Result<()> {
        self.broken = true;
        let answer = timeout(patience, self.conn.get_mut().query_drop(sql)).await;
        self.judge(answer.ok())
    }

    fn judge<T>(&mut self, answer: Option<mysql_async::Result<T>>) -> Result<T> {
        let error = match answer.ok_or_else(|| silence("MySQL"))? {
            Ok(value) => {
                self.broken = false;
                return Ok(value);
            }
            Err(error) => error,
        };
        match &error {
            mysql_async::Error::Server(server) if !may_follow_commit(server.code) => {
                self.broken = false;
                Err(refusal(code_of(server.code), cause(&error)))
            }
            _ => Err(Error::new(
                Code::Unavailable,
                format!("lost the connection to MySQL: {}", cause(&error)),
            )),
        }
    }
}

impl Connection for Session {
    const PRODUCT: &str = "MySQL";

    fn is_reusable(&self) -> bool {
        !self.broken && !self.retired && !self.locking
    }

    async fn is_alive(&self) -> bool {
        let mut conn = self.conn.lock().await;
        matches!(timeout(PING_TIMEOUT, conn.ping()).await, Ok(Ok(())))
    }
}

/// A shutdown, a failed commit, a KILL, or a connection that the server has given up.
fn may_follow_commit(number: u16) -> bool {
    matches!(
        number,
        1053 | 1152..=1161 | 1180 | 1317 | 1927 | 1969 | 3100 | 4031
    )
}

fn code_of(number: u16) -> Code {
    match number {
        1007 => Code::AlreadyExists,
        1044 | 1045 | 1095 | 1142 | 1143 | 1227 | 1370 | 1410 | 1698 => Code::PermissionDenied,
        // A lock wait ran out, or there was a deadlock.
        1205 | 1213 => Code::Aborted,
        // A name, a character set or a collation is wrong.
        1059 | 1102 | 1103 | 1115 | 1253 | 1273 | 1470 | 1959 => Code::InvalidArgument,
        // The server does not know the syntax or the variable.
        1064 | 1193 => Code::Unimplemented,
        1021 | 1037 | 1041 | 1114 | 1226 => Code::ResourceExhausted,
        _ => Code::FailedPrecondition,
    }
}
