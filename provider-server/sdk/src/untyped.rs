//! Providers whose kinds and schemas are known only at run time.
//!
//! The server speaks to this trait alone; [`crate::Provider`] is built on it. The calls have the
//! meaning that [`crate::Kind`] documents.

use std::{fmt, future::ready, time::Duration};

pub use futures::future::BoxFuture;
use serde_json::Value;

use crate::{
    Code, Column, Error, Events, Owner, Page, Progress, Result, Resumed, SecretOutput, Validation,
};

/// A snapshot with JSON outputs and opaque state.
pub type Snapshot = crate::Snapshot<Value, State>;

/// An observation with JSON outputs and opaque state.
pub type Observation = crate::Observation<Value, State>;

/// An object-safe provider. The server passes it only kinds that it described.
pub trait Provider: Send + Sync + 'static {
    /// Who the provider is. Called once, before serving.
    fn describe(&self) -> Description;

    /// One kind in full. Called only for the kinds that are asked for.
    fn schema<'a>(&'a self, kind: &'a str) -> BoxFuture<'a, Result<KindSchema>>;

    /// Reads a resource.
    fn observe(&self, request: Request) -> BoxFuture<'_, Result<Observation>>;

    /// Makes a resource.
    fn create(&self, request: Request) -> BoxFuture<'_, Result<Progress<Snapshot>>>;

    /// Changes a resource in place.
    fn update(&self, request: Request) -> BoxFuture<'_, Result<Progress<Snapshot>>>;

    /// Removes a resource.
    fn delete(&self, request: Request) -> BoxFuture<'_, Result<Progress<()>>>;

    /// Follows a change that answered [`Progress::Pending`].
    fn resume(
        &self,
        _request: Request,
        _token: String,
    ) -> BoxFuture<'_, Result<Resumed<Snapshot>>> {
        Box::pin(ready(Ok(Resumed::Unknown)))
    }

    /// Checks inputs, or the config alone if the request's kind is empty.
    fn validate(&self, _request: Request) -> BoxFuture<'_, Result<Validation>> {
        Box::pin(ready(Ok(Validation::default())))
    }

    /// Lists the resources of one kind.
    fn list(&self, request: ListRequest) -> BoxFuture<'_, Result<Page>> {
        let message = format!("{} cannot be listed", request.kind);
        Box::pin(ready(Err(Error::new(Code::Unimplemented, message))))
    }

    /// Called once before serving.
    fn start(&self, _events: Events) {}

    /// Runs while a stopping server waits for changes to end, and is dropped once they have. A
    /// provider whose work can be wound up early does that here.
    fn draining(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }

    /// Called last, when no change runs any more.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}

/// Who a provider is.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// The API group of its kinds.
    pub group: String,
    /// The API version of its kinds.
    pub version: String,
    /// Its own release, for people to read.
    pub release: String,
    /// The JSON Schema of its config, if it takes one.
    pub config_schema: Option<Value>,
    /// Every kind.
    pub kinds: Vec<KindSummary>,
    /// At least one kind can be listed.
    pub list: bool,
    /// A config can make it act with its own process's identity.
    pub ambient_identity: bool,
}

/// One kind, in brief.
#[derive(Clone, Debug, Default)]
pub struct KindSummary {
    /// UpperCamelCase.
    pub kind: String,
    /// Lower case.
    pub plural: String,
    /// Any text that changes whenever the kind's schema does, such as [`KindSchema::digest`].
    pub schema_digest: String,
}

/// One kind, in full.
#[derive(Clone, Debug, Default)]
pub struct KindSchema {
    /// The JSON Schema of `spec.forProvider`.
    pub inputs: Value,
    /// The JSON Schema of `status.atProvider`.
    pub outputs: Value,
    /// The keys that can go to the connection Secret.
    pub secret_outputs: Vec<SecretOutput>,
    /// Outputs to show in `kubectl get`.
    pub columns: Vec<Column>,
    /// The kind returns [`State`].
    pub keeps_state: bool,
    /// See [`Kind::CREATE_REPEATABLE`](crate::Kind::CREATE_REPEATABLE).
    pub create_repeatable: bool,
    /// How long an observation may lag behind a change.
    pub settle_window: Duration,
    /// The kind is a query.
    pub read_only: bool,
}

impl KindSchema {
    /// A digest of all of it.
    pub fn digest(&self) -> String {
        crate::wire::digest(self.clone())
    }
}

/// What a provider remembers about a resource. It may hold secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct State {
    /// The provider's own format version.
    pub version: i64,
    /// Opaque to the reconciler.
    pub data: Vec<u8>,
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}

/// Everything that is known about one resource. A document that was not sent is null.
#[derive(Clone, Default)]
pub struct Request {
    /// The kind.
    pub kind: String,
    /// The config, with its secrets filled in.
    pub config: Value,
    /// The object that declares the resource.
    pub owner: Owner,
    /// What is wanted, with its secrets filled in.
    pub inputs: Value,
    /// Values to lay under the inputs when creating.
    pub initial_inputs: Value,
    /// Which resource is meant, once it has been named.
    pub external_name: Option<String>,
    /// The state that was last returned.
    pub state: Option<State>,
    /// The paths of inputs from Secrets that may have changed.
    pub changed_secret_paths: Vec<String>,
    /// In an update, the paths that were seen to differ.
    pub changed_paths: Vec<String>,
    /// In a validation, inputs whose values are not known yet.
    pub unknown_paths: Vec<String>,
    /// This is a delete, or an observation for one.
    pub deleting: bool,
    /// Names the change. Empty in calls that change nothing.
    pub operation_id: String,
}

/// Asks for one page of existing resources.
#[derive(Clone, Default)]
pub struct ListRequest {
    /// The kind.
    pub kind: String,
    /// The config, with its secrets filled in.
    pub config: Value,
    /// From the previous page.
    pub page_token: Option<String>,
}
