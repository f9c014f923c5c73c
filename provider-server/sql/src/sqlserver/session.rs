//! One connection, which stays in one database, as Azure SQL has no USE.

use std::collections::BTreeMap;
use std::time::Duration;

use tiberius::error::Error as DriverError;
use tiberius::{Client, ColumnData};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use windlass_sdk::{Code, Error, Result};

use super::errors;
use super::inputs::Config;
use super::statements::{self, Statement};
use crate::pool::Connection;
use crate::requests::{refusal, silence};

/// What Microsoft advises for Azure SQL.
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(30);
const STATEMENT_TIMEOUT: Duration = Duration::from_mins(1);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

type Link = Client<Compat<TcpStream>>;

/// The columns that are not NULL, as text. Bytes are in upper-case hex.
pub struct Row(BTreeMap<String, String>);

impl Row {
    fn of(row: &tiberius::Row) -> Self {
        let cells = row.cells().filter_map(|(column, value)| {
            let text = match value {
                ColumnData::String(text) => text.as_deref()?.to_owned(),
                ColumnData::Binary(bytes) => hex::encode_upper(bytes.as_deref()?),
                ColumnData::Bit(bit) => u8::from((*bit)?).to_string(),
                ColumnData::I16(number) => (*number)?.to_string(),
                ColumnData::I32(number) => (*number)?.to_string(),
                _ => return None,
            };
            Some((column.name().to_owned(), text))
        });
        Self(cells.collect())
    }

    pub fn get(&self, column: &str) -> Option<&str> {
        self.0.get(column).map(String::as_str)
    }

    pub fn text(&self, column: &str) -> String {
        self.get(column).unwrap_or_default().to_owned()
    }

    pub fn is_set(&self, column: &str) -> bool {
        self.get(column) == Some("1")
    }
}

/// Every error from a session says whether it is certain that nothing changed.
pub struct Session {
    link: Mutex<Link>,
    /// Such a connection is closed rather than reused, and that rolls its transaction back.
    unfinished: bool,
}

impl Session {
    pub async fn open(config: &Config, database: &str) -> Result<Self> {
        let settings = config.settings(database)?;
        let sign_in = async {
            match connect(config, settings.clone(), &config.host, config.port()).await {
                // Azure's gateway sends clients on to the node that has the database.
                Err(DriverError::Routing { host, port }) => {
                    connect(config, settings, &host, port).await
                }
                other => other,
            }
        };
        let link = timeout(SIGN_IN_TIMEOUT, Box::pin(sign_in))
            .await
            .map_err(|_| silence("SQL Server").no_effect())?
            .map_err(|error| errors::of_sign_in(&error, config))?;
        let mut session = Self {
            link: Mutex::new(link),
            unfinished: false,
        };
        session.query(&statements::settings()).await?;
        Ok(session)
    }

    /// Sends what has no lasting effect.
    pub async fn query(&mut self, statement: &Statement) -> Result<Vec<Row>> {
        self.run(statement).await.map_err(Error::no_effect)
    }

    /// Like [`Session::query`], for a row that has to be there.
    pub async fn one(&mut self, statement: &Statement) -> Result<Row> {
        let row = self.query(statement).await?.pop();
        row.ok_or_else(|| refusal(Code::Internal, "SQL Server answered with no row"))
    }

    pub async fn run(&mut self, statement: &Statement) -> Result<Vec<Row>> {
        let before = std::mem::replace(&mut self.unfinished, true);
        let rows = send(self.link.get_mut(), statement, STATEMENT_TIMEOUT).await?;
        self.unfinished = before;
        Ok(rows)
    }

    /// Runs all of the statements or none. `user` is marked as long as they may still land.
    pub async fn transact(&mut self, user: &str, work: &[&Statement]) -> Result<()> {
        self.unfinished = true;
        let opening = [statements::begin(), statements::mark(user)];
        for statement in opening.iter().chain(work.iter().copied()) {
            if let Err(error) = self.query(statement).await {
                // Closing rolls back too, but maybe only after the next observation has looked.
                if error.code() != Code::Unavailable {
                    let _ = self.query(&statements::rollback()).await;
                }
                return Err(error);
            }
        }
        self.run(&statements::commit()).await?;
        self.unfinished = false;
        Ok(())
    }
}

impl Connection for Session {
    const PRODUCT: &str = "SQL Server";

    fn is_reusable(&self) -> bool {
        !self.unfinished
    }

    async fn is_alive(&self) -> bool {
        let mut link = self.link.lock().await;
        send(&mut link, &statements::ping(), PING_TIMEOUT)
            .await
            .is_ok()
    }
}

/// In a redirect, `server` may have the form `host\instance`.
async fn connect(
    config: &Config,
    mut settings: tiberius::Config,
    server: &str,
    port: u16,
) -> Result<Link, DriverError> {
    let host = server.split_once('\\').map_or(server, |(host, _)| host);
    settings.host(server);
    settings.port(port);
    settings.hostname_in_certificate(config.host_name_in_certificate.as_deref().unwrap_or(host));
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    Box::pin(Client::connect(settings, stream.compat_write())).await
}

async fn send(link: &mut Link, statement: &Statement, patience: Duration) -> Result<Vec<Row>> {
    // An error can follow any rows, so the answer is read to its end.
    let answer = async {
        link.simple_query(statement.sql())
            .await?
            .into_results()
            .await
    };
    let results = timeout(patience, Box::pin(answer))
        .await
        .map_err(|_| silence("SQL Server"))?
        .map_err(|error| errors::of_statement(&error, statement.holds_password))?;
    Ok(results.iter().flatten().map(Row::of).collect())
}
