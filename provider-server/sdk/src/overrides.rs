//! Replaces single calls of a provider.

use std::{collections::HashMap, sync::Arc};

use futures::future::BoxFuture;

use crate::{
    Events, Page, Progress, Result, Resumed, Validation,
    untyped::{Description, KindSchema, ListRequest, Observation, Provider, Request, Snapshot},
};

type Inner = Arc<dyn Provider>;
type Answer<'a, T> = BoxFuture<'a, Result<T>>;
type Handler<T> = Box<dyn Fn(Request, Inner) -> Answer<'static, T> + Send + Sync>;

/// A provider with some calls of some kinds replaced. A replacement gets the request and the inner
/// provider, which it may call.
///
/// ```
/// # use std::sync::Arc;
/// # use windlass_sdk::{Code, Error, Overrides, Server, untyped};
/// # fn guard(provider: Arc<dyn untyped::Provider>) -> Server {
/// let guarded = Overrides::new(provider).on_delete("Database", |request, inner| async move {
///     if request.owner.namespace == "production" {
///         return Err(Error::new(Code::PermissionDenied, "delete this one by hand").no_effect());
///     }
///     inner.delete(request).await
/// });
/// Server::untyped(Arc::new(guarded))
/// # }
/// ```
pub struct Overrides {
    inner: Inner,
    observe: ByKind<Observation>,
    create: ByKind<Progress<Snapshot>>,
    update: ByKind<Progress<Snapshot>>,
    delete: ByKind<Progress<()>>,
    validate: ByKind<Validation>,
}

struct ByKind<T>(HashMap<String, Handler<T>>);

impl<T> ByKind<T> {
    fn set<F>(&mut self, kind: &str, handler: impl Fn(Request, Inner) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let boxed: Handler<T> = Box::new(move |request, inner| Box::pin(handler(request, inner)));
        self.0.insert(kind.into(), boxed);
    }

    fn call<'a>(
        &self,
        inner: &'a Inner,
        request: Request,
        otherwise: fn(&'a dyn Provider, Request) -> Answer<'a, T>,
    ) -> Answer<'a, T> {
        match self.0.get(&request.kind) {
            Some(handler) => handler(request, inner.clone()),
            None => otherwise(inner.as_ref(), request),
        }
    }
}

/// Defines the method that replaces one call.
macro_rules! replaces {
    ($method:ident, $call:ident, $answer:ty) => {
        #[doc = concat!("Replaces `", stringify!($call), "` for one kind.")]
        #[must_use]
        pub fn $method<F>(
            mut self,
            kind: &str,
            handler: impl Fn(Request, Arc<dyn Provider>) -> F + Send + Sync + 'static,
        ) -> Self
        where
            F: Future<Output = Result<$answer>> + Send + 'static,
        {
            self.$call.set(kind, handler);
            self
        }
    };
}

impl Overrides {
    /// Wraps a provider. For a typed one, see [`crate::Provider::into_untyped`].
    pub fn new(inner: Arc<dyn Provider>) -> Self {
        Self {
            inner,
            observe: ByKind(HashMap::new()),
            create: ByKind(HashMap::new()),
            update: ByKind(HashMap::new()),
            delete: ByKind(HashMap::new()),
            validate: ByKind(HashMap::new()),
        }
    }

    replaces!(on_observe, observe, Observation);
    replaces!(on_create, create, Progress<Snapshot>);
    replaces!(on_update, update, Progress<Snapshot>);
    replaces!(on_delete, delete, Progress<()>);
    replaces!(on_validate, validate, Validation);
}

impl Provider for Overrides {
    fn describe(&self) -> Description {
        self.inner.describe()
    }

    fn schema<'a>(&'a self, kind: &'a str) -> Answer<'a, KindSchema> {
        self.inner.schema(kind)
    }

    fn observe(&self, request: Request) -> Answer<'_, Observation> {
        self.observe.call(&self.inner, request, Provider::observe)
    }

    fn create(&self, request: Request) -> Answer<'_, Progress<Snapshot>> {
        self.create.call(&self.inner, request, Provider::create)
    }

    fn update(&self, request: Request) -> Answer<'_, Progress<Snapshot>> {
        self.update.call(&self.inner, request, Provider::update)
    }

    fn delete(&self, request: Request) -> Answer<'_, Progress<()>> {
        self.delete.call(&self.inner, request, Provider::delete)
    }

    fn resume(&self, request: Request, token: String) -> Answer<'_, Resumed<Snapshot>> {
        self.inner.resume(request, token)
    }

    fn validate(&self, request: Request) -> Answer<'_, Validation> {
        self.validate.call(&self.inner, request, Provider::validate)
    }

    fn list(&self, request: ListRequest) -> Answer<'_, Page> {
        self.inner.list(request)
    }

    fn start(&self, events: Events) {
        self.inner.start(events);
    }

    fn draining(&self) -> BoxFuture<'_, ()> {
        self.inner.draining()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.inner.close()
    }
}
