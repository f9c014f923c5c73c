//! Gets a plugin from its registry or from a network mirror, and keeps it in a cache.
//!
//! Checksums are verified, and signatures are not.

mod archive;
mod cache;
mod checksum;
mod error;
mod locate;
mod source;
mod transport;

use std::{env::consts, fmt, path::PathBuf, time::Duration};

use tokio_util::sync::CancellationToken;

use cache::Slot;
pub use checksum::Checksum;
use checksum::Expected;
pub use error::{Error, ParseError};
pub use source::{Host, Mirror, Source, Version};
pub use transport::Tokens;
use transport::Transport;

/// What to install, and from where. Start from [`Request::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The plugin's address.
    pub source: Source,
    /// Its exact version.
    pub version: Version,
    /// Where plugins are kept. Whoever can write there decides what is run.
    pub cache: PathBuf,
    /// The host of a source that names none.
    pub registry: Option<Host>,
    /// Asked instead of the source's host.
    pub mirror: Option<Mirror>,
    /// The plugin must match one of these, if there are any.
    pub checksums: Vec<Checksum>,
    /// By default, those in the environment.
    pub tokens: Tokens,
    /// Authorities to trust beside the system's, as PEM.
    pub authorities: Option<String>,
    /// What a server may cost.
    pub limits: Limits,
}

impl Request {
    /// A request to the source's own registry, with no checksum pinned.
    pub fn new(source: Source, version: Version, cache: impl Into<PathBuf>) -> Self {
        Self {
            source,
            version,
            cache: cache.into(),
            registry: None,
            mirror: None,
            checksums: Vec::new(),
            tokens: Tokens::from_env(),
            authorities: None,
            limits: Limits::default(),
        }
    }
}

/// Bounds on a download.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// How long a connection may take.
    pub connect: Duration,
    /// How long a server may send nothing.
    pub stall: Duration,
    /// The size of a JSON answer.
    pub json_bytes: u64,
    /// The size of the archive.
    pub archive_bytes: u64,
    /// The size of the archive's files together.
    pub unpacked_bytes: u64,
    /// The number of the archive's entries.
    pub entries: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(15),
            stall: Duration::from_mins(1),
            json_bytes: 8 << 20,
            archive_bytes: 2 << 30,
            unpacked_bytes: 4 << 30,
            entries: 10_000,
        }
    }
}

/// An operating system and an architecture, by Go's names. It is shown as `linux_amd64`.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    /// Such as `linux`.
    pub os: &'static str,
    /// Such as `amd64`.
    pub arch: &'static str,
}

impl Platform {
    /// That of this program.
    pub fn current() -> Self {
        Self {
            os: match consts::OS {
                "macos" => "darwin",
                same => same,
            },
            arch: match consts::ARCH {
                "x86_64" => "amd64",
                "x86" => "386",
                "aarch64" => "arm64",
                same => same,
            },
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.os, self.arch)
    }
}

/// One version of one plugin, with its host settled.
#[derive(Clone)]
struct Release {
    host: Host,
    namespace: String,
    name: String,
    version: Version,
}

impl Release {
    fn of(request: &Request) -> Result<Self, Error> {
        let source = &request.source;
        let host = source.host().or(request.registry.as_ref());
        let host = host.ok_or_else(|| match request.mirror {
            Some(_) => Error::NoHostForMirror(source.to_string()),
            None => Error::NoHost(source.to_string()),
        })?;
        Ok(Self {
            host: host.clone(),
            namespace: source.namespace().to_owned(),
            name: source.name().to_owned(),
            version: request.version.clone(),
        })
    }

    fn address(&self) -> String {
        format!("{}/{}/{}", self.host, self.namespace, self.name)
    }
}

/// Returns the path of the plugin's program. One that is in the cache needs no network.
///
/// Processes may share a cache. Dropping the future stops the work and leaves no partial install.
pub async fn install(request: &Request) -> Result<PathBuf, Error> {
    let release = Release::of(request)?;
    let slot = Slot::new(&request.cache, &release)?;
    if !slot.is_filled() {
        let lock = slot.lock().await?;
        if !slot.is_filled() {
            return download(request, release, slot.stage(lock)?).await;
        }
    }
    let pinned = request.checksums.clone();
    blocking(move |cancelled| slot.program(&pinned, cancelled)).await
}

async fn download(
    request: &Request,
    release: Release,
    staging: cache::Staging,
) -> Result<PathBuf, Error> {
    let base = match &request.mirror {
        Some(mirror) => mirror.url().clone(),
        None => release.host.url().clone(),
    };
    let transport = Transport::new(request, &base)?;
    let package = match request.mirror {
        Some(_) => locate::in_mirror(&transport, &base, &release).await?,
        None => locate::in_registry(&transport, &release).await?,
    };
    let expected = Expected::new(request.checksums.clone(), package.checksums)?;

    let (source, version) = (release.address(), release.version.to_string());
    tracing::info!(source, version, "downloading the plugin");
    let zip = transport.save(package.url, &staging.archive()).await?;
    expected.check_archive(zip)?;

    let limits = request.limits;
    blocking(move |cancelled| {
        let unpacked = archive::unpack(&staging.archive(), &staging.files(), limits, cancelled)?;
        let contents = unpacked.checksum();
        expected.check(&[zip, contents])?;
        let program = staging.commit(unpacked.make_runnable(&release.name)?, [zip, contents])?;
        let checksum = contents.to_string();
        tracing::info!(source, version, checksum, "installed the plugin");
        Ok(program)
    })
    .await
}

/// Runs work on files, and tells it when the caller has gone: a runtime that shuts down waits for it.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let cancelled = CancellationToken::new();
    let _guard = cancelled.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(&cancelled))
        .await
        .map_err(|_| Error::Interrupted)?
}
