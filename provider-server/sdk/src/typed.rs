//! Builds an untyped provider from typed kinds.

use std::{any::TypeId, collections::BTreeMap, future::ready};

use futures::future::BoxFuture;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Code, Error, Events, Kind, Page, Progress, Provider, Request, Result, Resumed, SnapshotOf,
    Validation, parse,
    untyped::{self, Description, KindSchema, KindSummary, ListRequest, Observation, Snapshot},
};

/// The kinds of a provider whose config is `C`.
pub struct Kinds<C>(BTreeMap<&'static str, Box<dyn ErasedKind<C>>>);

impl<C> Kinds<C> {
    /// No kinds yet.
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Adds a kind.
    #[must_use]
    pub fn with<K: Kind<Config = C>>(mut self, kind: K) -> Self {
        self.0.insert(K::KIND, Box::new(kind));
        self
    }
}

impl<C> Default for Kinds<C> {
    fn default() -> Self {
        Self::new()
    }
}

type Answer<'a, T> = BoxFuture<'a, Result<T>>;

trait ErasedKind<C>: Send + Sync {
    fn plural(&self) -> &'static str;
    fn listable(&self) -> bool;
    fn schema(&self) -> KindSchema;
    fn observe(&self, config: C, request: untyped::Request) -> Answer<'_, Observation>;
    fn create(&self, config: C, request: untyped::Request) -> Answer<'_, Progress<Snapshot>>;
    fn update(&self, config: C, request: untyped::Request) -> Answer<'_, Progress<Snapshot>>;
    fn delete(&self, config: C, request: untyped::Request) -> Answer<'_, Progress<()>>;
    fn resume(
        &self,
        config: C,
        request: untyped::Request,
        token: String,
    ) -> Answer<'_, Resumed<Snapshot>>;
    fn validate(&self, request: &untyped::Request) -> Validation;
    fn list(&self, config: C, page_token: Option<String>) -> Answer<'_, Page>;
}

impl<K: Kind> ErasedKind<K::Config> for K {
    fn plural(&self) -> &'static str {
        K::PLURAL
    }

    fn listable(&self) -> bool {
        K::LISTABLE
    }

    fn schema(&self) -> KindSchema {
        KindSchema {
            inputs: schema_of::<K::Inputs>(),
            outputs: schema_of::<K::Outputs>(),
            secret_outputs: self.secret_outputs(),
            columns: self.columns(),
            keeps_state: !is_unit::<K::State>(),
            create_repeatable: K::CREATE_REPEATABLE,
            settle_window: K::SETTLE_WINDOW,
            read_only: K::READ_ONLY,
        }
    }

    fn observe(&self, config: K::Config, request: untyped::Request) -> Answer<'_, Observation> {
        Box::pin(async move {
            let is_enforced = request.enforces();
            let mut found = Kind::observe(self, &decode(self, config, request)?).await?;
            if let Some(changes) = &mut found.diff {
                changes.retain(is_enforced);
            }
            Ok(Observation {
                exists: found.exists,
                snapshot: found.snapshot.map(encode::<K>).transpose()?,
                scope: found.scope,
                scope_is_partial: found.scope_is_partial,
                not_ready_reason: found.not_ready_reason,
                diff: found.diff,
            })
        })
    }

    fn create(
        &self,
        config: K::Config,
        mut request: untyped::Request,
    ) -> Answer<'_, Progress<Snapshot>> {
        Box::pin(async move {
            request.inputs = request.creation_inputs();
            let request = decode_change(self, config, request)?;
            check_inputs(self, &request)?;
            encode_progress::<K>(Kind::create(self, &request).await?)
        })
    }

    fn update(
        &self,
        config: K::Config,
        request: untyped::Request,
    ) -> Answer<'_, Progress<Snapshot>> {
        Box::pin(async move {
            let request = decode_change(self, config, request)?;
            check_inputs(self, &request)?;
            encode_progress::<K>(Kind::update(self, &request).await?)
        })
    }

    fn delete(&self, config: K::Config, request: untyped::Request) -> Answer<'_, Progress<()>> {
        Box::pin(async move { Kind::delete(self, &decode_change(self, config, request)?).await })
    }

    fn resume(
        &self,
        config: K::Config,
        request: untyped::Request,
        token: String,
    ) -> Answer<'_, Resumed<Snapshot>> {
        Box::pin(async move {
            let request = decode(self, config, request)?;
            Ok(match Kind::resume(self, &request, &token).await? {
                Resumed::Running { token, poll_after } => Resumed::Running { token, poll_after },
                Resumed::Done(snapshot) => match snapshot.map(encode::<K>).transpose() {
                    Ok(snapshot) => Resumed::Done(snapshot),
                    Err(error) => Resumed::Failed(error),
                },
                Resumed::Failed(error) => Resumed::Failed(error),
                Resumed::Unknown => Resumed::Unknown,
            })
        })
    }

    fn validate(&self, request: &untyped::Request) -> Validation {
        let mut validation = match parse::inputs(&request.creation_inputs()) {
            Ok(inputs) => Kind::validate(self, &inputs, &request.owner),
            Err(error) => error.violations.into(),
        };
        validation.violations.retain(|violation| {
            let unknown = |path: &String| crate::path::overlap(path, &violation.path);
            !request.unknown_paths.iter().any(unknown)
        });
        validation
    }

    fn list(&self, config: K::Config, page_token: Option<String>) -> Answer<'_, Page> {
        Box::pin(async move { Kind::list(self, &config, page_token.as_deref()).await })
    }
}

fn is_unit<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<()>()
}

fn schema_of<T: JsonSchema>() -> Value {
    // Inlined, so that a field's marks stand beside its "type" and not beside a "$ref".
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

fn decode<K: Kind>(kind: &K, config: K::Config, untyped: untyped::Request) -> Result<Request<K>> {
    let state = untyped
        .state
        .as_ref()
        .filter(|state| !is_unit::<K::State>() && !state.data.is_empty())
        .map(|state| decode_state(kind, state))
        .transpose()?;
    Ok(Request {
        config,
        inputs: untyped.typed_inputs(),
        state,
        untyped,
    })
}

fn decode_change<K: Kind>(
    kind: &K,
    config: K::Config,
    request: untyped::Request,
) -> Result<Request<K>> {
    if K::READ_ONLY {
        let message = format!("{} is a query, and can only be observed", K::KIND);
        return Err(Error::new(Code::Unimplemented, message).no_effect());
    }
    decode(kind, config, request).map_err(Error::no_effect)
}

fn check_inputs<K: Kind>(kind: &K, request: &Request<K>) -> Result<()> {
    let inputs = request.inputs().map_err(Error::no_effect)?;
    let violations = Kind::validate(kind, inputs, request.owner()).violations;
    if violations.is_empty() {
        return Ok(());
    }
    Err(Error::from_violations(Code::InvalidArgument, violations).no_effect())
}

fn decode_state<K: Kind>(kind: &K, state: &untyped::State) -> Result<K::State> {
    let damaged = |_| {
        let message = "the stored state cannot be read; restore its Secret from a backup";
        Error::new(Code::DataLoss, message)
    };
    let mut value = serde_json::from_slice(&state.data).map_err(damaged)?;
    if state.version != K::STATE_VERSION {
        value = kind.upgrade_state(state.version, value)?;
    }
    serde_json::from_value(value).map_err(damaged)
}

pub(crate) fn encode_state<K: Kind>(state: &K::State) -> Result<untyped::State> {
    Ok(untyped::State {
        version: K::STATE_VERSION,
        data: serde_json::to_vec(state).map_err(|_| not_json("state"))?,
    })
}

fn not_json(what: &str) -> Error {
    let message = format!("the provider's {what} cannot be written as JSON");
    Error::new(Code::Internal, message)
}

/// A failure still carries what could be encoded, as the resource exists by now.
fn encode<K: Kind>(typed: SnapshotOf<K>) -> Result<Snapshot> {
    let mut snapshot = Snapshot::named(typed.external_name);
    snapshot.secret_outputs = typed.secret_outputs;
    let state = typed.state.filter(|_| !is_unit::<K::State>());
    match state.as_ref().map(encode_state::<K>).transpose() {
        Ok(state) => snapshot.state = state,
        Err(error) => return Err(error.with_partial_snapshot(snapshot)),
    }
    match typed.outputs.map(serde_json::to_value).transpose() {
        Ok(outputs) => snapshot.outputs = outputs,
        Err(_) => return Err(not_json("outputs").with_partial_snapshot(snapshot)),
    }
    Ok(snapshot)
}

fn encode_progress<K: Kind>(progress: Progress<SnapshotOf<K>>) -> Result<Progress<Snapshot>> {
    Ok(match progress {
        Progress::Done(snapshot) => Progress::Done(encode::<K>(snapshot)?),
        Progress::Pending { token, poll_after } => Progress::Pending { token, poll_after },
    })
}

fn decode_config<C: DeserializeOwned + 'static>(config: &Value) -> Result<C> {
    if is_unit::<C>() {
        return C::deserialize(Value::Null).map_err(|_| not_json("config"));
    }
    parse::config(config)
}

pub(crate) struct Adapter<P: Provider> {
    provider: P,
    kinds: Kinds<P::Config>,
}

impl<P: Provider> Adapter<P> {
    pub(crate) fn new(provider: P) -> Self {
        Self {
            kinds: provider.kinds(),
            provider,
        }
    }

    fn kind(&self, name: &str) -> Result<&dyn ErasedKind<P::Config>> {
        let kind = self.kinds.0.get(name).map(Box::as_ref);
        kind.ok_or_else(|| Error::new(Code::Unimplemented, format!("no kind is named {name:?}")))
    }

    fn prepare(
        &self,
        kind: &str,
        config: &Value,
    ) -> Result<(&dyn ErasedKind<P::Config>, P::Config)> {
        let kind = self.kind(kind).map_err(Error::no_effect)?;
        Ok((kind, decode_config(config).map_err(Error::no_effect)?))
    }
}

impl<P: Provider> untyped::Provider for Adapter<P> {
    fn describe(&self) -> Description {
        let summaries = self.kinds.0.iter().map(|(name, kind)| KindSummary {
            kind: (*name).into(),
            plural: kind.plural().into(),
            schema_digest: kind.schema().digest(),
        });
        Description {
            group: P::GROUP.into(),
            version: P::VERSION.into(),
            release: P::RELEASE.into(),
            config_schema: (!is_unit::<P::Config>()).then(schema_of::<P::Config>),
            kinds: summaries.collect(),
            list: self.kinds.0.values().any(|kind| kind.listable()),
            ambient_identity: P::AMBIENT_IDENTITY,
        }
    }

    fn schema<'a>(&'a self, kind: &'a str) -> Answer<'a, KindSchema> {
        Box::pin(ready(self.kind(kind).map(ErasedKind::schema)))
    }

    fn observe(&self, request: untyped::Request) -> Answer<'_, Observation> {
        Box::pin(async move {
            let (kind, config) = self.prepare(&request.kind, &request.config)?;
            kind.observe(config, request).await
        })
    }

    fn create(&self, request: untyped::Request) -> Answer<'_, Progress<Snapshot>> {
        Box::pin(async move {
            let (kind, config) = self.prepare(&request.kind, &request.config)?;
            kind.create(config, request).await
        })
    }

    fn update(&self, request: untyped::Request) -> Answer<'_, Progress<Snapshot>> {
        Box::pin(async move {
            let (kind, config) = self.prepare(&request.kind, &request.config)?;
            kind.update(config, request).await
        })
    }

    fn delete(&self, request: untyped::Request) -> Answer<'_, Progress<()>> {
        Box::pin(async move {
            let (kind, config) = self.prepare(&request.kind, &request.config)?;
            kind.delete(config, request).await
        })
    }

    fn resume(&self, request: untyped::Request, token: String) -> Answer<'_, Resumed<Snapshot>> {
        Box::pin(async move {
            let (kind, config) = self.prepare(&request.kind, &request.config)?;
            kind.resume(config, request, token).await
        })
    }

    fn validate(&self, request: untyped::Request) -> Answer<'_, Validation> {
        Box::pin(async move {
            if !request.kind.is_empty() {
                return Ok(self.kind(&request.kind)?.validate(&request));
            }
            let checked = match decode_config(&request.config) {
                Ok(config) => self.provider.check_config(&config).await,
                Err(error) => Err(error),
            };
            match checked {
                Ok(()) => Ok(Validation::default()),
                Err(error) if error.violations.is_empty() => Err(error),
                Err(error) => Ok(error.violations.into()),
            }
        })
    }

    fn list(&self, request: ListRequest) -> Answer<'_, Page> {
        Box::pin(async move {
            let (kind, config) = self.prepare(&request.kind, &request.config)?;
            kind.list(config, request.page_token).await
        })
    }

    fn start(&self, events: Events) {
        self.provider.start(events);
    }
}
