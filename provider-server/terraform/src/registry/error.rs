//! Why a plugin cannot be had. No error holds a token, or the query of a URL.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Text is not what it should be. The message says what is expected, and does not repeat the text.
#[derive(Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct ParseError(pub(super) &'static str);

/// Why a plugin was not installed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Error {
    #[error(
        "{0} names no registry, and there is no default; write HOST/{0}, as in .terraform.lock.hcl, or pass --registry HOST"
    )]
    NoHost(String),
    #[error(
        "{0} names no registry, and its host is part of a mirror's paths; write HOST/{0}, as in .terraform.lock.hcl, or pass --registry HOST"
    )]
    NoHostForMirror(String),
    #[error("cannot set up HTTPS; check the trusted certificates")]
    Tls(#[source] reqwest::Error),
    #[error("{variable} cannot be sent in a header; set it to the token alone")]
    Token { variable: String },
    #[error("cannot get {url} (check the address, HTTPS_PROXY and SSL_CERT_FILE, or use --mirror)")]
    Network { url: String, source: reqwest::Error },
    #[error("refusing {url}: use https; plain http is only for a registry or mirror on loopback")]
    Insecure { url: String },
    #[error("{url} answered {status}; {remedy}")]
    Refused {
        url: String,
        status: http::StatusCode,
        remedy: String,
    },
    #[error("{url} {fault}; check that it is the address of a plugin registry or mirror")]
    Protocol { url: String, fault: String },
    #[error("{server} has no plugin {address}; check its spelling")]
    NoPlugin { server: String, address: String },
    #[error("{address} has no version {version}; {choices}")]
    NoVersion {
        address: String,
        version: String,
        choices: String,
    },
    #[error("{address} {version} has no build for {platform}; choose another version{others}")]
    NoPlatform {
        address: String,
        version: String,
        platform: String,
        others: String,
    },
    #[error("this version speaks plugin protocol {0}; choose a version that speaks 5 or 6")]
    Incompatible(String),
    #[error(
        "the server gives no checksum to verify the plugin with; pass --checksum with a hash from .terraform.lock.hcl"
    )]
    NoChecksum,
    #[error(
        "the download is {found}, which is not what its server announced; it is damaged or was tampered with, so try again or use another mirror"
    )]
    Damaged { found: String },
    #[error(
        "the download is {found}, which matches no --checksum; pin a hash of this version for {platform}, and if you did, do not trust this server"
    )]
    NotPinned { found: String, platform: String },
    #[error(
        "{what} is over the limit of {limit}; if that is right, get it yourself and pass --plugin"
    )]
    TooLarge { what: String, limit: String },
    #[error("the plugin's archive {0}; use another version or mirror")]
    Archive(String),
    #[error("the cached plugin {fault}; to download it again, remove {}", path.display())]
    Cached { path: PathBuf, fault: String },
    #[error("cannot use {} (--cache-dir must be writable, and have room)", path.display())]
    Disk { path: PathBuf, source: io::Error },
    #[error("the install was interrupted")]
    Interrupted,
}

impl Error {
    pub(super) fn disk(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Disk {
            path: path.to_owned(),
            source,
        }
    }

    pub(super) fn too_large(what: impl Into<String>, bytes: u64) -> Self {
        Self::TooLarge {
            what: what.into(),
            limit: format!("{bytes} bytes"),
        }
    }
}

/// The first few of a server's words, fit for a terminal.
pub(super) fn few<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> String {
    let shown = words.into_iter().take(12).map(|word| {
        let start: String = word.as_ref().chars().take(100).collect();
        start.escape_debug().to_string()
    });
    shown.collect::<Vec<_>>().join(", ")
}
