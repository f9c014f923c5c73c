//! A provider that does what its inputs say, and a server around it.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use tonic::{Status, transport::Channel};
use windlass_proto::v1::{self, provider_service_client::ProviderServiceClient};
pub use windlass_proto::v1::{
    get_operation_response::Status as Stands, outcome::Result as Outcome,
};
use windlass_sdk::{
    Address, Code, Error, Events, Kind, Kinds, Observation, ObservationOf, Progress, Provider,
    Request, Result, Resumed, Secret, Server, Snapshot, SnapshotOf, marks,
};

pub type Client = ProviderServiceClient<Channel>;

#[derive(Clone)]
pub struct Things {
    /// The operation id of each handler that started.
    pub runs: Arc<Mutex<Vec<String>>>,
    pub started: Arc<Semaphore>,
    /// Holds back handlers whose inputs say `wait`.
    pub gate: Arc<Semaphore>,
    pub events: Arc<Mutex<Option<Events>>>,
}

impl Things {
    pub fn new() -> Self {
        Self {
            runs: Arc::default(),
            started: Arc::new(Semaphore::new(0)),
            gate: Arc::new(Semaphore::new(0)),
            events: Arc::default(),
        }
    }

    /// A server that never answers `pending` by itself.
    pub fn patient(&self) -> Server {
        Server::new(self.clone()).pending_after(Duration::from_hours(1))
    }

    /// A server that answers `pending` at once.
    pub fn hasty(&self) -> Server {
        Server::new(self.clone()).pending_after(Duration::ZERO)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Config {
    port: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Inputs {
    #[schemars(transform = marks::immutable)]
    act: String,
    #[schemars(transform = marks::set)]
    tags: Option<Vec<String>>,
    password: Option<Secret>,
}

impl Provider for Things {
    const GROUP: &'static str = "things.example.com";
    type Config = Config;

    fn kinds(&self) -> Kinds<Config> {
        Kinds::new().with(self.clone())
    }

    async fn check_config(&self, config: &Config) -> Result<()> {
        match config.port {
            Some(0) => Err(Error::new(Code::Unavailable, "nothing listens")),
            _ => Ok(()),
        }
    }

    fn start(&self, events: Events) {
        *self.events.lock() = Some(events);
    }
}

impl Kind for Things {
    const KIND: &'static str = "Thing";
    const PLURAL: &'static str = "things";
    const STATE_VERSION: i64 = 2;
    type Config = Config;
    type Inputs = Inputs;
    type Outputs = Value;
    type State = String;

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        assert!(
            request.deleting() || request.inputs()?.act != "panic",
            "hunter2"
        );
        let outputs = json!({"state": request.state()});
        Ok(Observation::found(Snapshot::new("thing", outputs)))
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        self.runs.lock().push(request.operation_id().into());
        self.started.add_permits(1);
        let inputs = request.inputs()?;
        let broken = Error::new(Code::Unavailable, "broken");
        match inputs.act.as_str() {
            "wait" => self.gate.acquire().await.unwrap().forget(),
            "fail" => return Err(broken.retry_after(Duration::from_secs(7))),
            "half" => {
                let partial = broken.no_effect().with_partial("thing");
                return Err(partial.with_partial_state::<Self>(&"half".into()));
            }
            "panic" => panic!("hunter2"),
            "delegate" => {
                let (token, poll_after) = ("first".into(), Duration::from_secs(3));
                return Ok(Progress::Pending { token, poll_after });
            }
            _ => {}
        }
        let mut snapshot = Snapshot::new("thing", json!({"tags": inputs.tags}));
        snapshot
            .secret_outputs
            .extend(inputs.password.clone().map(|p| ("password".into(), p)));
        Ok(Progress::Done(snapshot))
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        self.create(request).await
    }

    async fn delete(&self, _: &Request<Self>) -> Result<Progress<()>> {
        Ok(Progress::Done(()))
    }

    async fn resume(&self, _: &Request<Self>, token: &str) -> Result<Resumed<SnapshotOf<Self>>> {
        Ok(match token {
            "first" => Resumed::Running {
                token: "second".into(),
                poll_after: Duration::from_secs(3),
            },
            "second" => Resumed::Done(Some(Snapshot::named("thing"))),
            _ => Resumed::Unknown,
        })
    }

    fn upgrade_state(&self, version: i64, state: Value) -> Result<Value> {
        Ok(format!("{state} from {version}").into())
    }
}

pub struct Running {
    pub address: Address,
    pub stop: CancellationToken,
    pub task: JoinHandle<()>,
}

pub async fn serve(server: Server, address: &str) -> Running {
    let listening = server.bind(&address.parse().unwrap()).await.unwrap();
    let (address, stop) = (listening.address().clone(), CancellationToken::new());
    let serving = listening.serve(stop.clone().cancelled_owned());
    let task = tokio::spawn(async { serving.await.unwrap() });
    Running {
        address,
        stop,
        task,
    }
}

impl Running {
    pub async fn channel(&self) -> Channel {
        let uri = match &self.address {
            Address::Unix(_) => self.address.to_string(),
            Address::Tcp(address) => format!("http://{address}"),
        };
        tonic::transport::Endpoint::new(uri)
            .unwrap()
            .connect()
            .await
            .unwrap()
    }
}

pub async fn connect(server: Server) -> Client {
    Client::new(serve(server, "127.0.0.1:0").await.channel().await)
}

pub fn thing(act: &str) -> v1::Resource {
    v1::Resource {
        kind: "Thing".into(),
        owner: Some(v1::Owner {
            name: "one".into(),
            ..Default::default()
        }),
        inputs_json: json!({"act": act}).to_string(),
        ..Default::default()
    }
}

pub fn operation(id: &str, attempt: u32) -> v1::Operation {
    v1::Operation {
        operation_id: id.into(),
        attempt,
        ..Default::default()
    }
}

pub async fn create(
    client: &Client,
    resource: v1::Resource,
    operation: v1::Operation,
) -> Result<Outcome, Status> {
    let (resource, operation) = (Some(resource), Some(operation));
    let response = client
        .clone()
        .create(v1::CreateRequest {
            resource,
            operation,
        })
        .await?;
    Ok(response.into_inner().outcome.unwrap().result.unwrap())
}

pub async fn failure(client: &Client, resource: v1::Resource) -> v1::Failed {
    match create(client, resource, v1::Operation::default())
        .await
        .unwrap()
    {
        Outcome::Failed(failed) => failed,
        other => panic!("{other:?}"),
    }
}

pub async fn stands(client: &Client, id: &str, token: &str) -> Stands {
    let request = v1::GetOperationRequest {
        operation_id: id.into(),
        token: token.into(),
        resource: Some(thing("")),
    };
    client
        .clone()
        .get_operation(request)
        .await
        .unwrap()
        .into_inner()
        .status
        .unwrap()
}

pub async fn release(client: &Client, id: &str) -> Result<(), Status> {
    let request = v1::DeleteOperationRequest {
        operation_id: id.into(),
    };
    client.clone().delete_operation(request).await.map(drop)
}

pub async fn watch(client: &Client) -> tonic::Streaming<v1::WatchResponse> {
    client
        .clone()
        .watch(v1::WatchRequest {})
        .await
        .unwrap()
        .into_inner()
}
