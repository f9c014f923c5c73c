//! The provider: it finds each request its kind and its plugin process.

use std::{path::PathBuf, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value as Json;
use windlass_sdk::{
    Code, Error, Progress, Result, Validation, Violation,
    untyped::{Description, KindSchema, Observation, Provider, Request, Snapshot},
};

use crate::{
    GROUP_SUFFIX, Options,
    configure::{configure, prepare},
    conventions,
    plugin::{Lease, Pool, Program, Purpose, Setup},
    resource::{Session, Stage, failure},
    schema::{Catalog, Mode, Shape, input_schema, kind_schema, names},
    scope::Scopes,
    user::{inputs, secrets::Secrets},
    value::msgpack,
    wire,
};

/// Why a plugin cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The program cannot be run, or does not give its schemas.
    #[error("cannot use the plugin {}: {reason}", path.display())]
    Plugin {
        /// The program.
        path: PathBuf,
        /// What went wrong.
        reason: String,
    },
    /// The name cannot be part of an API group.
    #[error("{0:?} cannot name an API group; set --name to lower-case letters, digits and dashes")]
    Name(String),
    /// A repeatable type is not one of the plugin's.
    #[error(
        "--repeatable: the plugin has no type {0:?}; use Terraform's name, such as tls_private_key"
    )]
    Repeatable(String),
    /// An attribute that is to be sensitive is not one of the plugin's.
    #[error(
        "--sensitive: the plugin has no attribute {0:?}; use Terraform's names, as in http.response_body"
    )]
    Sensitive(String),
}

/// One Terraform plugin, as a provider. Its processes stop when it is dropped.
pub struct Bridge {
    name: String,
    release: String,
    catalog: Arc<Catalog>,
    pool: Arc<Pool>,
    scopes: Scopes,
    options: Options,
}

impl Bridge {
    /// Runs the plugin once, to read its schemas.
    pub async fn start(options: Options) -> Result<Arc<Self>, StartError> {
        let unusable = |reason: &dyn std::fmt::Display| StartError::Plugin {
            path: options.plugin.clone(),
            reason: reason.to_string(),
        };
        let program = Program::new(&options).map_err(|error| unusable(&error))?;
        let release = program.file_name();
        let pool = Pool::new(program, options.clone());
        let catalog = read_catalog(&pool, &options)
            .await
            .map_err(|error| unusable(&error))?;

        if let Some(stray) = options
            .repeatable
            .iter()
            .find(|name| !catalog.has_type(name))
        {
            return Err(StartError::Repeatable(stray.clone()));
        }
        let name = (options.name.as_deref())
            .or_else(|| names::of_program(&release))
            .or_else(|| catalog.type_names().next().map(conventions::plugin_of))
            .unwrap_or_default()
            .to_owned();
        if !names::is_dns_label(&name) {
            return Err(StartError::Name(name));
        }
        if let Some(stray) = options
            .sensitive
            .iter()
            .find(|name| !catalog.has_attribute(name))
        {
            return Err(StartError::Sensitive(stray.clone()));
        }
        let plugin = catalog
            .type_names()
            .next()
            .map_or("", conventions::plugin_of);
        Ok(Arc::new(Self {
            scopes: Scopes::new(plugin, &options.env),
            name,
            release,
            catalog: Arc::new(catalog),
            pool,
            options,
        }))
    }

    /// The API group of its kinds.
    pub fn group(&self) -> String {
        format!("{}{GROUP_SUFFIX}", self.name)
    }

    /// The resource type or data source that a kind stands for.
    pub fn type_name(&self, kind: &str) -> Option<&str> {
        self.catalog.type_name(kind)
    }

    /// The kind of a resource type.
    pub fn kind_of(&self, type_name: &str) -> Option<&str> {
        self.catalog.kind_of(Mode::Managed, type_name)
    }

    /// The ids of the plugin processes that are in use.
    pub fn processes(&self) -> Vec<u32> {
        self.pool
            .plugins()
            .iter()
            .map(|plugin| plugin.pid)
            .collect()
    }

    /// A session on a process that has no config, and so reaches no target.
    pub(crate) async fn offline_session(&self, request: Request) -> Result<Session> {
        let setup: Setup = Arc::new(|plugin| async move { prepare(&plugin).await }.boxed());
        Ok(Session {
            kind: self.catalog.kind(&request.kind)?,
            plugin: self.pool.lease(&[], Purpose::Read, setup).await?,
            catalog: self.catalog.clone(),
            secrets: Secrets::default(),
            kept_name: None,
            request,
        })
    }

    async fn session(&self, request: Request, purpose: Purpose) -> Result<Session> {
        let kind = self.catalog.kind(&request.kind)?;
        if purpose == Purpose::Change && kind.mode == Mode::Data {
            return Err(Error::new(
                Code::Unimplemented,
                "a data source can only be read",
            ));
        }
        let (plugin, secrets) =
            self.configured(&request.config, purpose)
                .await
                .map_err(|error| {
                    if !is_about_config(&error) {
                        return error;
                    }
                    // From a delete, that code would mean that the resource is in use.
                    let is_delete = request.deleting && purpose == Purpose::Change;
                    let code = if is_delete {
                        Code::Unknown
                    } else {
                        Code::FailedPrecondition
                    };
                    Error::new(code, format!("the plugin refused its config: {error}"))
                })?;
        Ok(Session {
            catalog: self.catalog.clone(),
            plugin,
            kind,
            request,
            secrets,
            kept_name: None,
        })
    }

    async fn configured(&self, document: &Json, purpose: Purpose) -> Result<(Lease, Secrets)> {
        let root = &self.catalog.config.root;
        let config = inputs::config(root, document, &[])
            .map_err(|fault| Error::from_violations(Code::InvalidArgument, vec![fault]))?;
        let mut secrets = Secrets::default();
        secrets.learn(root, &config);

        let key = msgpack::encode(&config);
        let parts = Arc::new((self.catalog.clone(), config, secrets.clone()));
        let setup: Setup = Arc::new(move |plugin| {
            let parts = parts.clone();
            async move { configure(&plugin, &parts.0, &parts.1, &parts.2).await }.boxed()
        });
        Ok((self.pool.lease(&key, purpose, setup).await?, secrets))
    }

    async fn change_session(&self, request: Request) -> Result<Session> {
        let session = self.session(request, Purpose::Change).await;
        session.map_err(Error::no_effect)
    }
}

async fn read_catalog(pool: &Pool, options: &Options) -> Result<Catalog> {
    let plugin = pool.launch(None).await?;
    let answer: wire::get_provider_schema::Response = plugin.schemas().await?;
    let nothing = Shape::Object(Vec::new());
    failure(
        &answer.diagnostics,
        Stage::Call,
        &nothing,
        &Secrets::default(),
    )
    .map_or(Ok(()), Err)?;
    Catalog::new(answer, plugin.protocol, options)
        .map_err(|fault| Error::new(Code::Internal, format!("its schema is faulty: {fault}")))
}

fn is_about_config(error: &Error) -> bool {
    matches!(
        error.code(),
        Code::InvalidArgument | Code::FailedPrecondition
    )
}

impl Provider for Bridge {
    fn describe(&self) -> Description {
        let intro = format!("The provider block of the Terraform plugin {}.", self.name);
        let mut types = self.catalog.type_names();
        Description {
            group: self.group(),
            version: "v1".into(),
            release: self.release.clone(),
            config_schema: Some(input_schema(&self.catalog.config, &intro)),
            kinds: self.catalog.summaries(),
            list: false,
            // Plugins look for credentials in their environment and their files.
            ambient_identity: !types.all(conventions::has_no_outside_effect),
        }
    }

    fn schema<'a>(&'a self, kind: &'a str) -> BoxFuture<'a, Result<KindSchema>> {
        async move { Ok(kind_schema(&*self.catalog.kind(kind)?)) }.boxed()
    }

    fn observe(&self, request: Request) -> BoxFuture<'_, Result<Observation>> {
        async move {
            let session = self.session(request, Purpose::Read).await?;
            let scope = self
                .scopes
                .of(&session.request.config, session.plugin.account.get());
            Ok(session.observe().await?.in_partial_scope(scope))
        }
        .boxed()
    }

    fn create(&self, request: Request) -> BoxFuture<'_, Result<Progress<Snapshot>>> {
        async move {
            let session = self.change_session(request).await?;
            session.create(&self.pool).await.map(Progress::Done)
        }
        .boxed()
    }

    fn update(&self, request: Request) -> BoxFuture<'_, Result<Progress<Snapshot>>> {
        async move {
            let session = self.change_session(request).await?;
            session.update(&self.pool).await.map(Progress::Done)
        }
        .boxed()
    }

    fn delete(&self, request: Request) -> BoxFuture<'_, Result<Progress<()>>> {
        async move {
            let session = self.change_session(request).await?;
            session.delete(&self.pool).await.map(Progress::Done)
        }
        .boxed()
    }

    fn validate(&self, request: Request) -> BoxFuture<'_, Result<Validation>> {
        async move {
            let checked = if request.kind.is_empty() {
                self.configured(&request.config, Purpose::Read)
                    .await
                    .map(drop)
            } else {
                self.offline_session(request)
                    .await?
                    .config()
                    .await
                    .map(drop)
            };
            match checked {
                Ok(()) => Ok(Validation::default()),
                Err(error) if error.code() == Code::InvalidArgument => {
                    Ok(Vec::<Violation>::from(error.violations()).into())
                }
                Err(error) => Err(error),
            }
        }
        .boxed()
    }

    fn draining(&self) -> BoxFuture<'_, ()> {
        async {
            tokio::time::sleep(self.options.drain_timeout).await;
            tracing::info!("asking the plugin to wind up any applies that still run");
            self.pool.interrupt().await;
        }
        .boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.pool.close().boxed()
    }
}
