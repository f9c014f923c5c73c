//! Turns gRPC requests into [`Call`]s, and [`Reply`]s into responses.

use std::sync::Arc;

use prost::Message;
use serde_json::Value;
use tonic::{Status, body::Body, server::Grpc, transport::server::UdsConnectInfo};
use tonic_prost::ProstCodec;
use windlass_terraform::wire::{self, diagnostic::Severity};

use super::{
    Shared,
    values::{pack, path, unpack},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    #[default]
    Schema,
    ValidateProvider,
    Configure,
    Validate,
    Upgrade,
    Read,
    Plan,
    Apply,
    Import,
    Stop,
    Shutdown,
}

/// Each call's name in protocols 5 and 6.
const NAMES: [(Method, [&str; 2]); 10] = [
    (Method::Schema, ["GetSchema", "GetProviderSchema"]),
    (
        Method::ValidateProvider,
        ["PrepareProviderConfig", "ValidateProviderConfig"],
    ),
    (Method::Configure, ["Configure", "ConfigureProvider"]),
    (
        Method::Validate,
        ["ValidateResourceTypeConfig", "ValidateResourceConfig"],
    ),
    (Method::Upgrade, ["UpgradeResourceState"; 2]),
    (Method::Read, ["ReadResource"; 2]),
    (Method::Plan, ["PlanResourceChange"; 2]),
    (Method::Apply, ["ApplyResourceChange"; 2]),
    (Method::Import, ["ImportResourceState"; 2]),
    (Method::Stop, ["Stop", "StopProvider"]),
];

/// What a plugin was sent. What the method does not have is null or empty.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub method: Method,
    pub pid: u32,
    /// What the process had been configured with.
    pub provider: Value,
    pub type_name: String,
    pub config: Value,
    pub prior: Value,
    /// The proposed state in a plan, and the planned one in an apply.
    pub wanted: Value,
    pub private: Vec<u8>,
    /// The stored attributes in an upgrade, and the id in an import.
    pub text: String,
    pub version: i64,
    pub write_only_allowed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub state: Value,
    /// Sent in place of `state`.
    pub raw_state: Option<wire::DynamicValue>,
    pub private: Vec<u8>,
    pub diagnostics: Vec<wire::Diagnostic>,
    /// Steps, as [`path`] takes them.
    pub replace: Vec<Value>,
    pub legacy: bool,
    /// The call itself fails, with this message.
    pub status: Option<String>,
    /// Written to stderr first.
    pub log: Option<String>,
    /// The process exits as after a panic, and does not answer.
    pub crash: bool,
}

impl Reply {
    pub fn fail(&mut self, detail: &str) {
        self.fail_at(&Value::Array(Vec::new()), detail);
    }

    pub fn fail_at(&mut self, steps: &Value, detail: &str) {
        self.diagnostics.push(wire::Diagnostic {
            severity: Severity::Error.into(),
            summary: "Refused".into(),
            detail: detail.into(),
            attribute: Some(path(steps)),
        });
    }

    fn packed(&self) -> wire::DynamicValue {
        self.raw_state.clone().unwrap_or_else(|| pack(&self.state))
    }
}

fn method(protocol: u8, route: &str) -> Option<Method> {
    if route == "/plugin.GRPCController/Shutdown" {
        return Some(Method::Shutdown);
    }
    let name = route.strip_prefix(&format!("/tfplugin{protocol}.Provider/"))?;
    let mut known = NAMES.iter();
    let found = known.find(|(_, names)| names[usize::from(protocol - 5)] == name);
    found.map(|(method, _)| *method)
}

pub async fn route(shared: Arc<Shared>, http: http::Request<Body>) -> http::Response<Body> {
    let Some(method) = method(shared.schemas.protocol, http.uri().path()) else {
        return Status::unimplemented("").into_http();
    };
    let peer = http.extensions().get::<UdsConnectInfo>().unwrap().peer_cred;
    let call = Call {
        method,
        pid: peer.unwrap().pid().unwrap().cast_unsigned(),
        ..Call::default()
    };
    let exchange = Exchange { shared, http, call };
    match method {
        Method::Schema => exchange.schema().await,
        Method::ValidateProvider => exchange.validate_provider().await,
        Method::Configure => exchange.configure().await,
        Method::Validate => exchange.validate().await,
        Method::Upgrade => exchange.upgrade().await,
        Method::Read => exchange.read().await,
        Method::Plan => exchange.plan().await,
        Method::Apply => exchange.apply().await,
        Method::Import => exchange.import().await,
        Method::Stop | Method::Shutdown => exchange.run(|(), _| (), |_| ()).await,
    }
}

struct Exchange {
    shared: Arc<Shared>,
    http: http::Request<Body>,
    call: Call,
}

impl Exchange {
    async fn run<Q, A>(
        self,
        read: fn(Q, &mut Call),
        write: impl Fn(Reply) -> A + Send + Sync,
    ) -> http::Response<Body>
    where
        Q: Message + Default + 'static,
        A: Message + 'static,
    {
        let (shared, write) = (&self.shared, &write);
        let service = tower::service_fn(|request: tonic::Request<Q>| {
            let mut call = self.call.clone();
            read(request.into_inner(), &mut call);
            async move {
                let mut reply = shared.answer(call).await;
                match reply.status.take() {
                    Some(message) => Err(Status::unknown(message)),
                    None => Ok(tonic::Response::new(write(reply))),
                }
            }
        });
        let mut grpc = Grpc::new(ProstCodec::<A, Q>::default());
        grpc.unary(service, self.http).await
    }

    async fn schema(self) -> http::Response<Body> {
        let schemas = self.shared.schemas.to_wire();
        let write = |reply: Reply| wire::get_provider_schema::Response {
            diagnostics: reply.diagnostics,
            ..schemas.clone()
        };
        self.run(|(), _| (), write).await
    }

    async fn validate_provider(self) -> http::Response<Body> {
        use wire::validate_provider_config::{Request, Response};
        let read = |sent: Request, call: &mut Call| call.config = unpack(sent.config);
        self.run(read, |Reply { diagnostics, .. }| Response { diagnostics })
            .await
    }

    async fn configure(self) -> http::Response<Body> {
        use wire::configure_provider::{Request, Response};
        let read = |sent: Request, call: &mut Call| call.config = unpack(sent.config);
        self.run(read, |Reply { diagnostics, .. }| Response { diagnostics })
            .await
    }

    async fn validate(self) -> http::Response<Body> {
        use wire::validate_resource_config::{Request, Response};
        let read = |sent: Request, call: &mut Call| {
            let capabilities = sent.client_capabilities.unwrap_or_default();
            call.write_only_allowed = capabilities.write_only_attributes_allowed;
            call.type_name = sent.type_name;
            call.config = unpack(sent.config);
        };
        self.run(read, |Reply { diagnostics, .. }| Response { diagnostics })
            .await
    }

    async fn upgrade(self) -> http::Response<Body> {
        use wire::upgrade_resource_state::{Request, Response};
        let read = |sent: Request, call: &mut Call| {
            call.type_name = sent.type_name;
            call.version = sent.version;
            call.text = String::from_utf8(sent.raw_state.unwrap().json).unwrap();
        };
        let write = |reply: Reply| Response {
            upgraded_state: Some(reply.packed()),
            diagnostics: reply.diagnostics,
        };
        self.run(read, write).await
    }

    async fn read(self) -> http::Response<Body> {
        use wire::read_resource::{Request, Response};
        let read = |sent: Request, call: &mut Call| {
            call.type_name = sent.type_name;
            call.prior = unpack(sent.current_state);
            call.private = sent.private;
        };
        let write = |reply: Reply| Response {
            new_state: Some(reply.packed()),
            diagnostics: reply.diagnostics,
            private: reply.private,
        };
        self.run(read, write).await
    }

    async fn plan(self) -> http::Response<Body> {
        use wire::plan_resource_change::{Request, Response};
        let read = |sent: Request, call: &mut Call| {
            call.type_name = sent.type_name;
            call.config = unpack(sent.config);
            call.prior = unpack(sent.prior_state);
            call.wanted = unpack(sent.proposed_new_state);
            call.private = sent.prior_private;
        };
        let write = |reply: Reply| Response {
            planned_state: Some(reply.packed()),
            requires_replace: reply.replace.iter().map(path).collect(),
            planned_private: reply.private,
            diagnostics: reply.diagnostics,
            legacy_type_system: reply.legacy,
        };
        self.run(read, write).await
    }

    async fn apply(self) -> http::Response<Body> {
        use wire::apply_resource_change::{Request, Response};
        let read = |sent: Request, call: &mut Call| {
            call.type_name = sent.type_name;
            call.config = unpack(sent.config);
            call.prior = unpack(sent.prior_state);
            call.wanted = unpack(sent.planned_state);
            call.private = sent.planned_private;
        };
        let write = |reply: Reply| Response {
            new_state: Some(reply.packed()),
            private: reply.private,
            diagnostics: reply.diagnostics,
        };
        self.run(read, write).await
    }

    async fn import(self) -> http::Response<Body> {
        use wire::import_resource_state::{ImportedResource, Request, Response};
        let read = |sent: Request, call: &mut Call| {
            call.type_name = sent.type_name;
            call.text = sent.id;
        };
        // Only plugins with one resource type are asked to import.
        let type_name = self.shared.schemas.resources.keys().next().unwrap().clone();
        let write = |reply: Reply| Response {
            imported_resources: vec![ImportedResource {
                type_name: type_name.clone(),
                state: Some(reply.packed()),
                private: reply.private,
            }],
            diagnostics: reply.diagnostics,
        };
        self.run(read, write).await
    }
}
