//! A PostgreSQL server on loopback, with passwords and TLS.

mod home;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::files::{self, PASSABLE, PRIVATE};
use crate::logins::Credentials;
use crate::{Authority, Login, Port, Process, Shutdown, Signal, Tool};
use home::Home;

/// SIGTERM would wait for every client to leave, and SIGKILL would leak shared memory.
const SHUTDOWN: Shutdown = Shutdown {
    orderly: Signal::SIGINT,
    immediate: Signal::SIGQUIT,
};

const SETTINGS: [&str; 8] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "ssl=on",
    "ssl_cert_file=../server.crt",
    "ssl_key_file=../server.key",
    "max_connections=200",
    // Containers have a small /dev/shm.
    "dynamic_shared_memory_type=mmap",
    // Data survives the death of the server, but not that of the machine.
    "fsync=off",
];

/// A running server. Dropping it ends the server.
pub struct Postgres {
    process: Process,
    credentials: Credentials,
    psql: PathBuf,
    dir: PathBuf,
    data: PathBuf,
    _port: Port,
    _claim: File,
}

impl Postgres {
    /// Where it listens. Its certificate is valid for `localhost` too.
    pub const HOST: &str = "127.0.0.1";

    /// Starts a server with its state and its log in `dir`, which may hold those of an earlier
    /// run, and waits until it accepts logins.
    pub async fn start(dir: &Path) -> Result<Self> {
        Self::start_with_log(dir, &dir.join("postgresql.log")).await
    }

    /// Like [`Self::start`], with the log elsewhere.
    pub async fn start_with_log(dir: &Path, log: &Path) -> Result<Self> {
        let dir = files::own_directory(dir, PASSABLE)?;
        let claim = files::claim(&dir).await?;
        let program = Tool::Postgres.path().await?.canonicalize()?;
        let psql = Tool::Psql.path().await?;
        let home = Home::open(&dir)?;
        let (credentials, port) = credentials(&dir, &home)?;
        let data = home.path.join("data");
        if !data.exists() {
            initialize(&home, &program, &credentials.superuser, log).await?;
        }

        let mut command = home.command(&program);
        command
            .arg("-D")
            .arg(&data)
            .args(["-p", &port.number().to_string()]);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let server = Self {
            process: Process::spawn_with("postgresql", command, log, SHUTDOWN)?,
            credentials,
            psql,
            dir,
            data,
            _port: port,
            _claim: claim,
        };
        server.wait_until_ready().await?;
        server.create_admin().await?;
        Ok(server)
    }

    /// Removes the data of a stopped server. For root, it may be outside `dir`.
    pub fn remove_data(dir: &Path) -> Result<()> {
        home::remove(dir)
    }

    pub fn port(&self) -> u16 {
        self.credentials.port
    }

    /// The role `postgres`.
    pub fn superuser(&self) -> &Login {
        &self.credentials.superuser
    }

    /// The role `admin`: CREATEDB and CREATEROLE, but no superuser, as on managed clouds.
    pub fn admin(&self) -> &Login {
        &self.credentials.admin
    }

    /// The certificate of the authority that signed the server's.
    pub fn ca_pem(&self) -> &str {
        &self.credentials.authority_pem
    }

    /// A file that holds [`Self::ca_pem`].
    pub fn ca_path(&self) -> PathBuf {
        self.dir.join("ca.crt")
    }

    pub fn data_directory(&self) -> &Path {
        &self.data
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Closes all connections and stops. The port stays reserved.
    pub async fn stop(&self) {
        self.process.stop().await;
    }

    /// Starts a stopped server on the same port, and waits until it accepts logins.
    pub async fn start_again(&self) -> Result<()> {
        self.process.start()?;
        self.wait_until_ready().await
    }

    /// A `psql` command that logs in over verified TLS.
    pub fn psql_command(&self, login: &Login, database: &str) -> Command {
        let mut command = Command::new(&self.psql);
        // Variables such as PGSERVICE and PGHOSTADDR would lead to the user's real servers.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(name);
            }
        }
        command
            .args(["--no-psqlrc", "--no-password"])
            .env("PGHOST", Self::HOST)
            .env("PGPORT", self.port().to_string())
            .env("PGUSER", &login.username)
            .env("PGPASSWORD", &login.password)
            .env("PGDATABASE", database)
            .env("PGCLIENTENCODING", "UTF8")
            .env("PGGSSENCMODE", "disable")
            .env("PGSSLMODE", "verify-full")
            .env("PGSSLROOTCERT", self.ca_path());
        command
    }

    /// Runs statements up to the first error. Returns a line per row, with `|` between columns.
    pub async fn psql(&self, login: &Login, database: &str, sql: &str) -> Result<String> {
        let mut psql = self.psql_command(login, database);
        psql.args([
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--set=ON_ERROR_STOP=1",
        ]);
        crate::client::run(psql, sql).await
    }

    /// [`Self::psql`] as the superuser, in the database `postgres`.
    pub async fn sql(&self, sql: &str) -> Result<String> {
        self.psql(self.superuser(), "postgres", sql).await
    }

    async fn wait_until_ready(&self) -> Result<()> {
        self.process.wait_until(|| self.sql("SELECT 1")).await?;
        Ok(())
    }

    async fn create_admin(&self) -> Result<()> {
        if self
            .sql("SELECT 1 FROM pg_roles WHERE rolname = 'admin'")
            .await?
            .is_empty()
        {
            let password = self.admin().password.replace('\'', "''");
            self.sql(&format!(
                "CREATE ROLE admin LOGIN CREATEDB CREATEROLE PASSWORD '{password}'"
            ))
            .await?;
        }
        Ok(())
    }
}

/// Loads or makes the passwords, certificates and port.
fn credentials(dir: &Path, home: &Home) -> Result<(Credentials, Port)> {
    if home.path.join("server.key").exists()
        && let Some(saved) = Credentials::load(dir, "PostgreSQL")?
    {
        return Ok(saved);
    }

    let authority = Authority::new("windlass PostgreSQL")?;
    let (certificate, key) = authority.server()?.write(&home.path, "server")?;
    home.hand_over(&certificate)?;
    home.hand_over(&key)?;
    Credentials::create(dir, "postgres", &authority)
}

/// Makes the data directory under another name first, so that it is whole or absent.
async fn initialize(home: &Home, server: &Path, superuser: &Login, log: &Path) -> Result<()> {
    let (draft, password) = (home.path.join("data.new"), home.path.join("password"));
    files::remove_directory(&draft)?;
    files::make_directory(&draft, PRIVATE)?;
    files::write_private(&password, &superuser.password)?;
    home.hand_over(&draft)?;
    home.hand_over(&password)?;

    let mut command = home.command(&server.with_file_name("initdb"));
    command
        .arg("--pgdata")
        .arg(&draft)
        .arg("--pwfile")
        .arg(&password);
    command.args(["--username", &superuser.username]);
    command.args([
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--locale=C",
        "--no-sync",
    ]);
    let initdb = Process::spawn("initdb", command, log)?;
    if !initdb.wait().await?.success() {
        return Err(initdb.failure("failed"));
    }
    fs::remove_file(password)?;
    Ok(fs::rename(draft, home.path.join("data"))?)
}
