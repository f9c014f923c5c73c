//! The traits that a provider's author implements.

use std::{future::ready, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Code, Column, Error, Events, Kinds, Observation, Owner, Page, Progress, Request, Result,
    SecretOutput, Snapshot, Validation, typed, untyped,
};

/// The kinds of one API group, and the config that they share.
pub trait Provider: Send + Sync + Sized + 'static {
    /// A DNS name with at least one dot, such as `postgresql.windlass.io`.
    const GROUP: &'static str;
    /// The API version of the kinds.
    const VERSION: &'static str = "v1";
    /// The provider's own release, for people to read.
    const RELEASE: &'static str = "";
    /// A config can make the provider act with its own process's identity.
    const AMBIENT_IDENTITY: bool = false;

    /// How to reach the target and sign in. `()` if the provider takes no config.
    type Config: DeserializeOwned + JsonSchema + Send + Sync + 'static;

    /// Every kind. Called once. Hand each one what it shares with the others, such as a pool.
    fn kinds(&self) -> Kinds<Self::Config>;

    /// Checks a config, and may sign in to prove it. An error that names fields is reported as
    /// faults in those fields of the config.
    fn check_config(&self, _config: &Self::Config) -> impl Future<Output = Result<()>> + Send {
        ready(Ok(()))
    }

    /// Called once before serving, for a provider that can tell when its resources change.
    fn start(&self, _events: Events) {}

    /// This provider with its types erased, for [`Overrides`](crate::Overrides) and for tests.
    fn into_untyped(self) -> Arc<dyn untyped::Provider> {
        Arc::new(typed::Adapter::new(self))
    }
}

/// The [`Snapshot`] of the kind `K`.
pub type SnapshotOf<K> = Snapshot<<K as Kind>::Outputs, <K as Kind>::State>;

/// The [`Observation`] of the kind `K`.
pub type ObservationOf<K> = Observation<<K as Kind>::Outputs, <K as Kind>::State>;

/// One kind of resource. Implement the calls as `async fn`.
///
/// A create, update or delete runs in a task of its own and is never cancelled, and a resource has
/// one at a time. Try once and report: only the reconciler retries.
pub trait Kind: Send + Sync + Sized + 'static {
    /// UpperCamelCase, such as `Database`.
    const KIND: &'static str;
    /// Lower case, such as `databases`.
    const PLURAL: &'static str;
    /// A create that repeats [`Request::operation_id`] makes no second resource and answers with
    /// the first, even after the provider has restarted.
    const CREATE_REPEATABLE: bool = false;
    /// How long an observation may lag behind a change.
    const SETTLE_WINDOW: Duration = Duration::ZERO;
    /// The kind is a query: the SDK refuses to create, update or delete it.
    const READ_ONLY: bool = false;
    /// The format of [`Kind::State`]. Raise it together with [`Kind::upgrade_state`].
    const STATE_VERSION: i64 = 1;

    /// The provider's config.
    type Config: Send + Sync + 'static;
    /// `spec.forProvider`. Its doc comments reach `kubectl explain`. See [`marks`](crate::marks).
    type Inputs: DeserializeOwned + JsonSchema + Send + Sync + 'static;
    /// `status.atProvider`. An output with the path of an input is that input's current value.
    type Outputs: Serialize + JsonSchema + Send + 'static;
    /// What cannot be read back from the target. It is kept in a Secret, unless it is `()`.
    type State: Serialize + DeserializeOwned + Send + Sync + 'static;

    /// The keys that can go to the connection Secret.
    fn secret_outputs(&self) -> Vec<SecretOutput> {
        Vec::new()
    }

    /// Outputs to show in `kubectl get`.
    fn columns(&self) -> Vec<Column> {
        Vec::new()
    }

    /// Reads the resource and changes nothing. Answer "absent" only when the target said so.
    /// While [`Request::deleting`], do without the inputs.
    fn observe(
        &self,
        request: &Request<Self>,
    ) -> impl Future<Output = Result<ObservationOf<Self>>> + Send;

    /// Makes the resource. It must not take over one that exists: fail with
    /// [`Code::AlreadyExists`] and [`Error::no_effect`].
    fn create(
        &self,
        request: &Request<Self>,
    ) -> impl Future<Output = Result<Progress<SnapshotOf<Self>>>> + Send;

    /// Brings the resource in line with its inputs. It must be safe to run again.
    fn update(
        &self,
        request: &Request<Self>,
    ) -> impl Future<Output = Result<Progress<SnapshotOf<Self>>>> + Send;

    /// Removes the resource, using only the config, the external name and the state. Removing
    /// what is absent succeeds.
    fn delete(&self, request: &Request<Self>) -> impl Future<Output = Result<Progress<()>>> + Send;

    /// Follows a change that answered [`Progress::Pending`], perhaps in an earlier process. The
    /// inputs may be missing.
    ///
    /// `Err` says that the question failed, and it is asked again. A change that the target has
    /// given up is [`Resumed::Failed`].
    fn resume(
        &self,
        _request: &Request<Self>,
        _token: &str,
    ) -> impl Future<Output = Result<Resumed<SnapshotOf<Self>>>> + Send {
        ready(Ok(Resumed::Unknown))
    }

    /// Checks inputs without reaching the target. The SDK also calls it before each create and
    /// update, and refuses them if it finds a fault.
    fn validate(&self, _inputs: &Self::Inputs, _owner: &Owner) -> Validation {
        Validation::default()
    }

    /// Whether [`Kind::list`] is implemented.
    const LISTABLE: bool = false;

    /// Lists the resources that exist, for import. Set [`Kind::LISTABLE`] too.
    fn list(
        &self,
        _config: &Self::Config,
        _page_token: Option<&str>,
    ) -> impl Future<Output = Result<Page>> + Send {
        let message = format!("{} cannot be listed", Self::KIND);
        ready(Err(Error::new(Code::Unimplemented, message)))
    }

    /// Converts state of another version to [`Kind::STATE_VERSION`].
    fn upgrade_state(&self, version: i64, _state: Value) -> Result<Value> {
        let message = format!(
            "the stored state has version {version}, and this provider reads version {}; \
             run the provider release that wrote it",
            Self::STATE_VERSION
        );
        Err(Error::new(Code::DataLoss, message))
    }
}

/// What became of a change that answered [`Progress::Pending`].
#[derive(Clone, Debug)]
pub enum Resumed<T> {
    /// It goes on.
    Running {
        /// The same token, or one that replaces it.
        token: String,
        /// When to look again.
        poll_after: Duration,
    },
    /// It is complete. A delete has no snapshot.
    Done(Option<T>),
    /// It has ended and did not succeed.
    Failed(Error),
    /// The target does not know the token.
    Unknown,
}
