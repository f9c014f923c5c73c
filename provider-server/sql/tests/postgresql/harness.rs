//! A server, a provider, and objects that remember what a reconciler would.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Handle;
use tonic::transport::Channel;
use windlass_devkit::{Login, Postgres};
use windlass_proto::v1::provider_service_client::ProviderServiceClient;
use windlass_proto::v1::{self, Code, get_operation_response::Status, outcome};
use windlass_sdk::Server;
use windlass_sql::postgresql::PostgreSql;

pub type Client = ProviderServiceClient<Channel>;

/// Fits in 63 bytes with a short prefix.
pub const AWKWARD: &str = r#"a"b'c.d/e\f%2F; --é😀 $1"#;

pub struct World {
    pub postgres: Postgres,
    pub client: Client,
    /// Signs in as the admin who is no superuser, over verified TLS.
    pub config: Value,
    dir: TempDir,
}

impl World {
    pub async fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let postgres = Postgres::start(dir.path()).await.unwrap();
        let logged = "ALTER ROLE admin SET log_statement = 'all'";
        postgres.sql(logged).await.unwrap();
        Self {
            client: serve(dir.path(), &Handle::current()).await,
            config: json!({
                "host": Postgres::HOST,
                "port": postgres.port(),
                "username": postgres.admin().username,
                "password": postgres.admin().password,
                "sslRootCert": postgres.ca_pem(),
            }),
            postgres,
            dir,
        }
    }

    /// Another provider, which dies with its runtime.
    pub async fn provider_on(&self, runtime: &Handle) -> Client {
        serve(self.dir.path(), runtime).await
    }

    pub fn use_superuser(&mut self) {
        self.config["username"] = json!(self.postgres.superuser().username);
        self.config["password"] = json!(self.postgres.superuser().password);
    }

    pub fn object(&self, kind: &str, name: &str, inputs: Value) -> Object {
        Object {
            client: self.client.clone(),
            config: self.config.clone(),
            inputs,
            secrets: BTreeMap::new(),
            outputs: Value::Null,
            resource: v1::Resource {
                kind: kind.into(),
                owner: Some(v1::Owner {
                    namespace: "test".into(),
                    name: name.into(),
                    uid: "uid".into(),
                }),
                ..Default::default()
            },
        }
    }

    /// An object that is created and at rest.
    pub async fn ready(&self, kind: &str, name: &str, inputs: Value) -> Object {
        let mut object = self.object(kind, name, inputs);
        let before = object.observe().await.unwrap();
        assert!(!before.exists);
        object.create().await.unwrap();
        let predicted = before.snapshot.unwrap().external_name;
        assert_eq!(predicted, object.resource.external_name);
        assert_eq!(object.drift().await, [""; 0]);
        object
    }

    /// Runs SQL as the superuser.
    pub async fn sql(&self, database: &str, sql: &str) -> String {
        let superuser = self.postgres.superuser();
        self.postgres.psql(superuser, database, sql).await.unwrap()
    }

    pub async fn can_log_in(&self, username: &str, password: &str) -> bool {
        let login = Login::new(username, password);
        self.postgres
            .psql(&login, "postgres", "SELECT 1")
            .await
            .is_ok()
    }

    /// Opens a session that stays until the client is dropped.
    pub async fn connect(&self, login: &Login, database: &str) -> tokio_postgres::Client {
        let (client, connection) = tokio_postgres::Config::new()
            .host(Postgres::HOST)
            .port(self.postgres.port())
            .user(&login.username)
            .password(&login.password)
            .dbname(database)
            .connect(tokio_postgres::NoTls)
            .await
            .unwrap();
        tokio::spawn(connection);
        client
    }

    pub async fn wait_for(&self, sql: &str, answer: &str) {
        wait_until(async || self.sql("postgres", sql).await == answer).await;
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("postgresql.log")).unwrap()
    }

    /// The changing statements that the admin sent during `work`, from the server's log.
    pub async fn statements(&self, work: impl Future<Output = ()>) -> Vec<String> {
        let start = self.log().len();
        work.await;
        let changes = ["CREATE", "ALTER", "DROP", "GRANT", "REVOKE"];
        self.log()[start..]
            .lines()
            .filter_map(|line| Some(line.split_once("LOG:  statement: ")?.1.to_owned()))
            .filter(|sql| changes.iter().any(|verb| sql.starts_with(verb)))
            .collect()
    }

    pub async fn validate(&self, config: &Value) -> Result<Vec<v1::Violation>, tonic::Status> {
        let request = v1::ValidateRequest {
            resource: Some(v1::Resource {
                config_json: config.to_string(),
                ..Default::default()
            }),
            unknown_paths: Vec::new(),
        };
        let answer = self.client.clone().validate(request).await?;
        Ok(answer.into_inner().violations)
    }

    /// Each resource's external name and inputs.
    pub async fn list(&self, kind: &str) -> Vec<(String, Value)> {
        let request = v1::ListRequest {
            kind: kind.into(),
            config_json: self.config.to_string(),
            page_token: String::new(),
        };
        let page = self
            .client
            .clone()
            .list(request)
            .await
            .unwrap()
            .into_inner();
        let parse = |r: v1::Listed| (r.external_name, r.inputs_json.parse().unwrap());
        page.resources.into_iter().map(parse).collect()
    }
}

async fn serve(dir: &Path, runtime: &Handle) -> Client {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let socket = dir.join(format!("{}.sock", NEXT.fetch_add(1, Ordering::Relaxed)));
    let address = format!("unix://{}", socket.display());
    let parsed = address.parse().unwrap();
    let bind = async move { Server::new(PostgreSql::default()).bind(&parsed).await };
    let listening = runtime.spawn(bind).await.unwrap().unwrap();
    runtime.spawn(listening.serve(std::future::pending()));
    Client::connect(address).await.unwrap()
}

impl Drop for World {
    fn drop(&mut self) {
        self.postgres.process().kill();
        let _ = Postgres::remove_data(self.dir.path());
    }
}

#[derive(Clone)]
pub struct Object {
    pub client: Client,
    pub config: Value,
    pub inputs: Value,
    pub resource: v1::Resource,
    pub secrets: BTreeMap<String, String>,
    pub outputs: Value,
}

impl Object {
    fn request(&self, with_inputs: bool) -> v1::Resource {
        v1::Resource {
            config_json: self.config.to_string(),
            inputs_json: if with_inputs {
                self.inputs.to_string()
            } else {
                String::new()
            },
            ..self.resource.clone()
        }
    }

    pub async fn observe(&self) -> Result<v1::ObserveResponse, tonic::Status> {
        let request = v1::ObserveRequest {
            resource: Some(self.request(true)),
            deleting: false,
        };
        Ok(self.client.clone().observe(request).await?.into_inner())
    }

    /// Whether an observation for a delete, which has no inputs, finds it.
    pub async fn remains(&self) -> bool {
        let request = v1::ObserveRequest {
            resource: Some(self.request(false)),
            deleting: true,
        };
        let answer = self.client.clone().observe(request).await.unwrap();
        answer.into_inner().exists
    }

    /// The paths that differ. A `!` marks one that needs a replacement.
    pub async fn drift(&self) -> Vec<String> {
        let observed = self.observe().await.unwrap();
        assert!(observed.exists);
        let mark = |change: v1::Change| change.path + if change.replace { "!" } else { "" };
        observed
            .diff
            .unwrap()
            .changes
            .into_iter()
            .map(mark)
            .collect()
    }

    pub async fn create(&mut self) -> Result<(), v1::Failed> {
        let operation = operation();
        let request = v1::CreateRequest {
            resource: Some(self.request(true)),
            operation: Some(operation.clone()),
        };
        let answer = self.client.create(request).await;
        self.settle(&operation, answer.map(|a| a.into_inner().outcome))
            .await
    }

    pub async fn update(&mut self) -> Result<(), v1::Failed> {
        self.send_update(self.drift().await).await
    }

    pub async fn send_update(&mut self, changed_paths: Vec<String>) -> Result<(), v1::Failed> {
        let operation = operation();
        let request = v1::UpdateRequest {
            resource: Some(self.request(true)),
            operation: Some(operation.clone()),
            changed_paths,
        };
        let answer = self.client.update(request).await;
        self.settle(&operation, answer.map(|a| a.into_inner().outcome))
            .await
    }

    /// Expects exactly these paths to differ, and one update to put them right.
    pub async fn repair(&mut self, paths: &[&str]) {
        assert_eq!(self.drift().await, paths);
        self.update().await.unwrap();
        assert_eq!(self.drift().await, [""; 0]);
    }

    pub async fn try_delete(&mut self, with_inputs: bool) -> Result<(), v1::Failed> {
        let operation = operation();
        let request = v1::DeleteRequest {
            resource: Some(self.request(with_inputs)),
            operation: Some(operation.clone()),
        };
        let answer = self.client.delete(request).await;
        self.settle(&operation, answer.map(|a| a.into_inner().outcome))
            .await
    }

    /// Deletes with no inputs, and then again, as deleting what is gone has to succeed.
    pub async fn delete(&mut self) {
        self.try_delete(false).await.unwrap();
        assert!(!self.remains().await);
        self.try_delete(false).await.unwrap();
    }

    async fn settle(
        &mut self,
        operation: &v1::Operation,
        answer: Result<Option<v1::Outcome>, tonic::Status>,
    ) -> Result<(), v1::Failed> {
        let mut status = match answer.unwrap().unwrap().result.unwrap() {
            outcome::Result::Done(done) => Status::Done(done),
            outcome::Result::Failed(failed) => Status::Failed(failed),
            outcome::Result::Pending(pending) => Status::Running(pending),
        };
        let done = loop {
            match status {
                Status::Done(done) => break done,
                Status::Failed(failed) => {
                    let partial = failed.partial.clone().unwrap_or_default();
                    self.resource.state = partial.state.or(self.resource.state.take());
                    self.secrets.extend(partial.secret_outputs);
                    return Err(failed);
                }
                Status::Unknown(_) => panic!("the provider forgot a running operation"),
                Status::Running(_) => {}
            }
            let request = v1::GetOperationRequest {
                operation_id: operation.operation_id.clone(),
                ..Default::default()
            };
            let answer = self.client.get_operation(request).await.unwrap();
            status = answer.into_inner().status.unwrap();
        };
        if let Some(snapshot) = done.snapshot {
            self.resource.external_name = snapshot.external_name;
            self.resource.state = snapshot.state.or(self.resource.state.take());
            self.resource.changed_secret_paths.clear();
            self.secrets.extend(snapshot.secret_outputs);
            self.outputs = snapshot.outputs_json.parse().unwrap();
        }
        Ok(())
    }
}

fn operation() -> v1::Operation {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    v1::Operation {
        operation_id: format!("operation-{}", NEXT.fetch_add(1, Ordering::Relaxed)),
        not_after: Some((SystemTime::now() + Duration::from_mins(10)).into()),
        instance_id: String::new(),
        attempt: 1,
    }
}

#[track_caller]
pub fn assert_refused(result: Result<(), v1::Failed>, code: Code, text: &str) {
    let failed = result.unwrap_err();
    assert_eq!(failed.code(), code, "{failed:?}");
    assert!(
        failed.no_effect && failed.message.contains(text),
        "{failed:?}"
    );
}

#[track_caller]
pub fn assert_partly_done(result: Result<(), v1::Failed>, texts: &[&str]) {
    let failed = result.unwrap_err();
    let explains = texts.iter().all(|text| failed.message.contains(text));
    assert!(!failed.no_effect && explains, "{failed:?}");
}

pub async fn wait_until(holds: impl AsyncFn() -> bool) {
    let held = async { while !holds().await {} };
    tokio::time::timeout(Duration::from_mins(1), held)
        .await
        .unwrap();
}
