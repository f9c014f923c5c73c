//! A provider behind a real server, and the calls that a reconciler makes to it.

use std::path::Path;

use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};
pub use windlass_proto::v1::get_operation_response::Status as Stands;
use windlass_proto::v1::{
    self, outcome::Result as Outcome, provider_service_client::ProviderServiceClient,
};
use windlass_sdk::Server;

pub struct Served {
    pub client: Client,
    pub stop: CancellationToken,
    pub task: JoinHandle<()>,
}

#[derive(Clone)]
pub struct Client(pub ProviderServiceClient<Channel>);

pub fn address(folder: &Path) -> String {
    format!("unix://{}", folder.join("provider").display())
}

pub fn channel(folder: &Path) -> Channel {
    Endpoint::new(address(folder)).unwrap().connect_lazy()
}

pub async fn serve(server: Server, folder: &Path) -> Served {
    let listening = server.bind(&address(folder).parse().unwrap()).await;
    let stop = CancellationToken::new();
    let serving = listening.unwrap().serve(stop.clone().cancelled_owned());
    Served {
        client: Client::new(folder),
        stop,
        task: tokio::spawn(async { serving.await.unwrap() }),
    }
}

pub fn resource(kind: &str, name: &str, inputs: &Value) -> v1::Resource {
    v1::Resource {
        kind: kind.into(),
        config_json: json!({}).to_string(),
        owner: Some(v1::Owner {
            namespace: "shop".into(),
            name: name.into(),
            uid: name.into(),
        }),
        inputs_json: inputs.to_string(),
        ..Default::default()
    }
}

impl Client {
    pub fn new(folder: &Path) -> Self {
        Self(ProviderServiceClient::new(channel(folder)))
    }

    /// The operation is named after the resource's owner.
    pub async fn create(&self, resource: v1::Resource) -> Result<Outcome, Status> {
        let operation = v1::Operation {
            operation_id: resource.owner.clone().unwrap().name,
            attempt: 1,
            ..Default::default()
        };
        let request = v1::CreateRequest {
            resource: Some(resource),
            operation: Some(operation),
        };
        let response = self.0.clone().create(request).await?;
        Ok(response.into_inner().outcome.unwrap().result.unwrap())
    }

    pub async fn stands(&self, operation_id: &str) -> Stands {
        let request = v1::GetOperationRequest {
            operation_id: operation_id.into(),
            ..Default::default()
        };
        let response = self.0.clone().get_operation(request).await.unwrap();
        response.into_inner().status.unwrap()
    }

    /// How an operation ends.
    pub async fn collect(&self, operation_id: &str) -> Stands {
        let watch = self.0.clone().watch(v1::WatchRequest {}).await;
        let mut events = watch.unwrap().into_inner();
        loop {
            match self.stands(operation_id).await {
                Stands::Running(_) => events.message().await.unwrap().unwrap(),
                ended => return ended,
            };
        }
    }

    /// Creates, and waits for the end.
    pub async fn create_and_collect(&self, resource: v1::Resource) -> Stands {
        let operation_id = resource.owner.clone().unwrap().name;
        self.create(resource).await.unwrap();
        self.collect(&operation_id).await
    }
}
