//! The calls of the plugin protocol, under their names in each version.

use std::time::Duration;

use http::uri::PathAndQuery;
use prost::Message;
use tonic::{Request, Status, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;
use windlass_sdk::{Code, Error, Result};

use super::Plugin;
use crate::wire::{self, Empty};

/// What plugins themselves allow.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// For every call but an apply, so that a stuck one frees its object in the end.
const TIMEOUT: Duration = Duration::from_mins(10);
/// How many calls other than applies one process gets at once, as in Terraform.
pub(super) const PARALLELISM: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    V5,
    V6,
}

/// A request, with its answer and the call that takes it.
pub(crate) trait Call: Message + 'static {
    type Answer: Message + Default + 'static;
    const IN_5: &str;
    const IN_6: &str;
}

macro_rules! calls {
    ($($module:ident: $in_5:literal $(or $in_6:literal)?,)*) => {$(
        impl Call for wire::$module::Request {
            type Answer = wire::$module::Response;
            const IN_5: &str = concat!("/tfplugin5.Provider/", $in_5);
            const IN_6: &str = [$(concat!("/tfplugin6.Provider/", $in_6),)? concat!("/tfplugin6.Provider/", $in_5)][0];
        }
    )*};
}

calls! {
    validate_provider_config: "PrepareProviderConfig" or "ValidateProviderConfig",
    configure_provider: "Configure" or "ConfigureProvider",
    validate_resource_config: "ValidateResourceTypeConfig" or "ValidateResourceConfig",
    validate_data_resource_config: "ValidateDataSourceConfig" or "ValidateDataResourceConfig",
    upgrade_resource_state: "UpgradeResourceState",
    read_resource: "ReadResource",
    plan_resource_change: "PlanResourceChange",
    apply_resource_change: "ApplyResourceChange",
    import_resource_state: "ImportResourceState",
    read_data_source: "ReadDataSource",
}

impl Plugin {
    pub(crate) async fn call<C: Call>(&self, request: C) -> Result<C::Answer> {
        let _turn = self.turns.acquire().await;
        self.timed(self.path(C::IN_5, C::IN_6), request).await
    }

    /// It has no deadline. A cancelled apply can leave a resource that no state describes.
    pub(crate) async fn apply(
        &self,
        request: wire::apply_resource_change::Request,
    ) -> Result<wire::apply_resource_change::Response> {
        type Apply = wire::apply_resource_change::Request;
        self.send(self.path(Apply::IN_5, Apply::IN_6), request)
            .await
    }

    /// The first call to any process: some plugins set themselves up in it.
    pub(crate) async fn schemas<Answer: Message + Default + 'static>(&self) -> Result<Answer> {
        let path = self.path(
            "/tfplugin5.Provider/GetSchema",
            "/tfplugin6.Provider/GetProviderSchema",
        );
        self.timed(path, Empty {}).await
    }

    /// Asks every running apply to return now, with the state that it has reached.
    pub(super) async fn interrupt(&self) {
        let path = self.path(
            "/tfplugin5.Provider/Stop",
            "/tfplugin6.Provider/StopProvider",
        );
        // An apply that does not hear it simply runs on.
        let _ = self.timed::<_, Empty>(path, Empty {}).await;
    }

    fn path(&self, in_5: &'static str, in_6: &'static str) -> &'static str {
        match self.protocol {
            Protocol::V5 => in_5,
            Protocol::V6 => in_6,
        }
    }

    async fn timed<Q, A>(&self, path: &'static str, request: Q) -> Result<A>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let answer = tokio::time::timeout(TIMEOUT, self.send(path, request)).await;
        answer.unwrap_or_else(|_| {
            let message = format!("the plugin did not answer {path} within {TIMEOUT:?}");
            Err(Error::new(Code::DeadlineExceeded, message))
        })
    }

    async fn send<Q, A>(&self, path: &'static str, request: Q) -> Result<A>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        match unary(self.channel.clone(), path, request).await {
            Ok(answer) => Ok(answer),
            Err(status) => Err(self.explain(&status).await),
        }
    }
}

async fn ready(channel: Channel) -> Result<Grpc<Channel>, Status> {
    let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    grpc.ready()
        .await
        .map_err(|e| Status::from_error(e.into()))?;
    Ok(grpc)
}

async fn unary<Q, A>(channel: Channel, path: &'static str, request: Q) -> Result<A, Status>
where
    Q: Message + 'static,
    A: Message + Default + 'static,
{
    let (mut grpc, path) = (ready(channel).await?, PathAndQuery::from_static(path));
    let answer = grpc.unary(Request::new(request), path, ProstCodec::default());
    Ok(answer.await?.into_inner())
}

/// The plugin often exits before it answers.
pub(super) async fn shut_down(channel: Channel) {
    let _ = unary::<_, Empty>(channel, "/plugin.GRPCController/Shutdown", Empty {}).await;
}

/// A Go plugin sends what its code prints down this stream, and blocks if nobody reads it.
pub(super) async fn drain_stdio(channel: Channel) -> Result<(), Status> {
    let path = PathAndQuery::from_static("/plugin.GRPCStdio/StreamStdio");
    let (mut grpc, codec) = (ready(channel).await?, ProstCodec::<Empty, Empty>::default());
    let call = grpc.server_streaming(Request::new(Empty {}), path, codec);
    let mut stream = call.await?.into_inner();
    while stream.message().await?.is_some() {}
    Ok(())
}
