//! One test's share of the server: a namespace, an admin and a config.

use std::fs;

use serde_json::{Value, json};
use windlass_devkit::{Login, Postgres};

use crate::support::{MARKER, Namespace, Object, World, ensure, eventually};

pub const API: &str = "postgresql.windlass.io/v1";

pub struct Tenant<'a> {
    pub world: &'a World,
    pub server: &'a Postgres,
    pub namespace: Namespace,
    pub admin: Login,
}

impl<'a> Tenant<'a> {
    /// With a Ready config named `default`, which reads the Secret `admin`.
    pub async fn start(world: &'a World) -> Self {
        let tenant = Self::unconfigured(world).await;
        tenant.put_admin_secret(&[]).await;
        tenant.put_config().await.ready().await;
        tenant
    }

    pub async fn unconfigured(world: &'a World) -> Self {
        let tenant = Self {
            world,
            server: world.postgresql().await,
            namespace: world.namespace().await,
            admin: Login::new(world.unique("admin"), format!("{MARKER}-admin")),
        };
        tenant.create_admin(tenant.server).await;
        tenant
    }

    /// Makes the admin's role, whose statements the server logs under its name.
    pub async fn create_admin(&self, server: &Postgres) {
        let Login { username, password } = &self.admin;
        let sql = format!(
            "CREATE ROLE {username} LOGIN CREATEDB CREATEROLE PASSWORD '{password}';
             ALTER ROLE {username} SET log_statement = 'all';
             ALTER SYSTEM SET log_line_prefix = '%u ';
             SELECT pg_reload_conf();"
        );
        server.sql(&sql).await.unwrap();
    }

    /// Writes the admin's Secret, with `changes` in place of the values that work.
    pub async fn put_admin_secret(&self, changes: &[(&str, &str)]) -> Object {
        let port = self.server.port().to_string();
        let working = [
            ("db-host", Postgres::HOST),
            ("db-port", &port),
            ("db-password", &self.admin.password),
        ];
        self.namespace
            .put_secret("admin", &[&working, changes].concat())
            .await
    }

    pub fn config_spec(&self) -> Value {
        json!({
            "forProvider": {
                "username": self.admin.username,
                "sslMode": "verify-full",
                "sslRootCert": self.server.ca_pem(),
            },
            "valuesFrom": (["host", "port", "password"].map(|field| {
                json!({"to": field, "secretKeyRef": {"name": "admin", "key": format!("db-{field}")}})
            })),
        })
    }

    pub async fn put_config(&self) -> Object {
        self.namespace
            .apply(API, "ProviderConfig", "default", self.config_spec())
            .await
    }

    pub fn config(&self) -> Object {
        self.namespace.object(API, "ProviderConfig", "default")
    }

    /// Applies an object under a name that no other test has, and that SQL needs no quotes for.
    pub async fn apply(&self, kind: &str, spec: Value) -> Object {
        let name = self.world.unique(&kind.to_lowercase());
        self.namespace.apply(API, kind, &name, spec).await
    }

    /// An object with these fields, once it is Ready.
    pub async fn ready(&self, kind: &str, fields: Value) -> Object {
        let object = self
            .apply(kind, Value::from_iter([("forProvider", fields)]))
            .await;
        object.ready().await;
        object
    }

    /// A User whose password is in the Secret `password`, and that writes the Secret `login`.
    pub async fn user_with_password(&self, password: &str) -> Object {
        self.put_password(password).await;
        let spec = json!({
            "valuesFrom": [{"to": "password", "secretKeyRef": {"name": "password", "key": "password"}}],
            "writeConnectionSecretToRef": {"name": "login"},
        });
        self.apply("User", spec).await
    }

    pub async fn put_password(&self, password: &str) {
        self.namespace
            .put_secret("password", &[("password", password)])
            .await;
    }

    /// What the Secret `login` says, once psql has logged in with nothing else.
    pub async fn log_in(&self, database: &str) -> Login {
        let values = self.namespace.secret("login").values().await;
        let login = Login::new(&values["username"], &values["password"]);
        let mut psql = self.server.psql_command(&login, database);
        psql.env("PGHOST", &values["host"])
            .env("PGPORT", &values["port"]);
        psql.args(["-Atc", "SELECT current_user"]);
        let output = tokio::process::Command::from(psql).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(output.stdout, format!("{}\n", login.username).as_bytes());
        login
    }

    /// Runs SQL as the superuser.
    pub async fn sql(&self, database: &str, sql: &str) -> String {
        self.server
            .psql(self.server.superuser(), database, sql)
            .await
            .unwrap()
    }

    /// Whether the server has a database or a role of this name.
    pub async fn has(&self, name: &str) -> bool {
        let sql = "SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles";
        self.sql("postgres", sql)
            .await
            .lines()
            .any(|line| line == name)
    }

    /// What the admin has sent to `server` so far, from its log.
    pub fn statements(&self, server: &Postgres) -> Vec<String> {
        let log = fs::read(server.process().log_path()).unwrap();
        let log = String::from_utf8_lossy(&log).replace("\n\t", " ");
        let prefix = format!("{} LOG:  ", self.admin.username);
        let statement = |line: &str| {
            let (label, sql) = line.strip_prefix(&prefix)?.split_once(": ")?;
            (label == "statement" || label.starts_with("execute ")).then(|| sql.to_owned())
        };
        log.lines().filter_map(statement).collect()
    }

    /// Those of [`Self::statements`] that are not known to change nothing.
    pub fn changes(&self, server: &Postgres) -> Vec<String> {
        let is_harmless = |sql: &str| {
            sql.is_empty()
                || ["SELECT", "WITH", "SET"]
                    .iter()
                    .any(|verb| sql.starts_with(verb))
        };
        let mut statements = self.statements(server);
        statements.retain(|sql| !is_harmless(sql.trim()));
        statements
    }

    /// Waits until the admin has sent this many more statements that contain `text`.
    pub async fn reads(&self, text: &str, more: usize) {
        let count = || {
            let statements = self.statements(self.server);
            statements.iter().filter(|sql| sql.contains(text)).count()
        };
        let wanted = count() + more;
        eventually(async || ensure(count() >= wanted, format_args!("too few reads of {text}")))
            .await;
    }
}
