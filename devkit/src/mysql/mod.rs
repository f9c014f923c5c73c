//! A MySQL or MariaDB server on loopback, with passwords and TLS.

mod flavor;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::files::{self, PRIVATE};
use crate::logins::Credentials;
use crate::{Authority, Login, Port, Process};
pub use flavor::Flavor;

/// A running server. Dropping it ends the server.
pub struct MySql {
    process: Process,
    flavor: Flavor,
    credentials: Credentials,
    client: PathBuf,
    dir: PathBuf,
    _port: Port,
    _claim: File,
}

impl MySql {
    /// Where it listens. Its certificate is valid for `localhost` too.
    pub const HOST: &str = "127.0.0.1";

    /// Starts MySQL with its state and its log in `dir`, which may hold those of an earlier run,
    /// and waits until it accepts logins.
    pub async fn start(dir: &Path) -> Result<Self> {
        Self::start_with_log(dir, &dir.join("mysql.log")).await
    }

    /// Like [`Self::start`], with the log elsewhere.
    pub async fn start_with_log(dir: &Path, log: &Path) -> Result<Self> {
        Self::start_flavor(Flavor::MySql, dir, log).await
    }

    /// Like [`Self::start_with_log`], for either server.
    pub async fn start_flavor(flavor: Flavor, dir: &Path, log: &Path) -> Result<Self> {
        let dir = files::own_directory(dir, PRIVATE)?;
        let claim = files::claim(&dir).await?;
        let client = flavor.client().await?;
        let (credentials, port) = credentials(&dir)?;
        // Neither server may open the other's files.
        let data = dir.join(format!("{}-data", flavor.name()));
        if !data.exists() {
            initialize(flavor, &data, log).await?;
        }
        let accounts = flavor.accounts(&credentials.superuser, &credentials.admin);
        files::write_private(&dir.join("accounts.sql"), accounts)?;

        let mut command = flavor.server(&data).await?;
        for (option, file) in [
            ("init-file", "accounts.sql"),
            ("ssl-cert", "server.crt"),
            ("ssl-key", "server.key"),
            ("ssl-ca", "ca.crt"),
        ] {
            command.arg(format!("--{option}={}", dir.join(file).display()));
        }
        command
            .arg(format!("--bind-address={}", Self::HOST))
            .arg(format!("--port={}", port.number()))
            .args(["--socket=", "--max-connections=300"]);
        let server = Self {
            process: Process::spawn(flavor.name(), command, log)?,
            flavor,
            credentials,
            client,
            dir,
            _port: port,
            _claim: claim,
        };
        server.wait_until_ready().await?;
        Ok(server)
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn port(&self) -> u16 {
        self.credentials.port
    }

    /// The account `root@%`.
    pub fn superuser(&self) -> &Login {
        &self.credentials.superuser
    }

    /// The account `admin@%`. It manages databases and accounts but lacks SUPER, as on managed clouds.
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

    /// A `mysql` or `mariadb` command that logs in over verified TLS.
    pub fn client_command(&self, login: &Login) -> Command {
        let mut command = Command::new(&self.client);
        // Option files and variables such as MYSQL_HOST would lead to the user's real servers.
        command.env_clear().env("MYSQL_PWD", &login.password);
        command.envs(std::env::var_os("TERM").map(|term| ("TERM", term)));
        command
            .args(["--no-defaults", "--protocol=TCP", "--host", Self::HOST])
            .arg(format!("--port={}", self.port()))
            .arg(format!("--user={}", login.username))
            .arg("--default-character-set=utf8mb4")
            .arg(format!("--ssl-ca={}", self.ca_path().display()))
            .arg(match self.flavor {
                Flavor::MySql => "--ssl-mode=VERIFY_IDENTITY",
                Flavor::MariaDb => "--ssl-verify-server-cert",
            });
        command
    }

    /// Runs statements up to the first error. Returns a line per row, with a tab between columns.
    pub async fn query(&self, login: &Login, sql: &str) -> Result<String> {
        let mut client = self.client_command(login);
        client.args(["--batch", "--raw", "--skip-column-names", "--binary-mode"]);
        crate::client::run(client, sql).await
    }

    /// [`Self::query`] as the superuser.
    pub async fn sql(&self, sql: &str) -> Result<String> {
        self.query(self.superuser(), sql).await
    }

    async fn wait_until_ready(&self) -> Result<()> {
        self.process.wait_until(|| self.sql("SELECT 1")).await?;
        Ok(())
    }
}

/// Loads or makes the passwords, certificates and port.
fn credentials(dir: &Path) -> Result<(Credentials, Port)> {
    if let Some(saved) = Credentials::load(dir, "MySQL")? {
        return Ok(saved);
    }

    let authority = Authority::new("windlass MySQL")?;
    authority.server()?.write(dir, "server")?;
    Credentials::create(dir, "root", &authority)
}

/// Makes the data directory under another name first, so that it is whole or absent.
async fn initialize(flavor: Flavor, data: &Path, log: &Path) -> Result<()> {
    let draft = data.with_extension("new");
    files::remove_directory(&draft)?;
    files::make_directory(&draft, PRIVATE)?;
    let name = format!("{}'s initialization", flavor.name());
    let initializer = Process::spawn(&name, flavor.initializer(&draft).await?, log)?;
    if !initializer.wait().await?.success() {
        return Err(initializer.failure("failed"));
    }
    Ok(fs::rename(draft, data)?)
}
