//! HTTP, within limits. Redirects are followed here, so that each step is checked alike.

use std::{collections::BTreeMap, fmt, net::IpAddr, path::Path, time::Duration};

use http::{HeaderValue, StatusCode, header};
use reqwest::{Certificate, Client, Response, Url, redirect};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

use super::{Checksum, Error, Host, Limits, Request};

const TOKEN_PREFIX: &str = "TF_TOKEN_";
const MAX_REDIRECTS: usize = 10;
/// A whole JSON answer, so that a trickle ends too.
const JSON_TIMEOUT: Duration = Duration::from_mins(2);

/// Bearer tokens, by host.
#[derive(Clone, Default)]
pub struct Tokens(BTreeMap<String, String>);

impl Tokens {
    /// Those in this process's environment.
    pub fn from_env() -> Self {
        Self::from_variables(std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        }))
    }

    /// Those in variables named `TF_TOKEN_<host>`, where `_` stands for a dot and `__` for a hyphen.
    pub fn from_variables(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let tokens = variables.into_iter().filter_map(|(name, token)| {
            let host = name.strip_prefix(TOKEN_PREFIX)?.replace("__", "-");
            let host: Host = host.replace('_', ".").parse().ok()?;
            let token = token.trim();
            (!token.is_empty()).then(|| (host.to_string(), token.to_owned()))
        });
        Self(tokens.collect())
    }

    fn header(&self, url: &Url) -> Result<Option<HeaderValue>, Error> {
        let Some(token) = self.0.get(url.authority()) else {
            return Ok(None);
        };
        let mut value = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
            let variable = token_variable(url);
            Error::Token { variable }
        })?;
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

fn token_variable(url: &Url) -> String {
    let host = host_and_port(url).replace('-', "__").replace('.', "_");
    format!("{TOKEN_PREFIX}{host}")
}

/// A JSON answer, and where it came from after redirects.
pub(super) struct Document<T> {
    pub(super) body: T,
    url: Url,
}

impl<T> Document<T> {
    /// The target of a link in the document.
    pub(super) fn resolve(&self, link: &str) -> Result<Url, Error> {
        resolve(&self.url, link)
    }

    pub(super) fn fault(&self, fault: impl Into<String>) -> Error {
        protocol_error(&self.url, fault)
    }
}

pub(super) struct Transport<'a> {
    client: Client,
    tokens: &'a Tokens,
    limits: Limits,
    /// Whether the user chose a server on loopback. No other may send us to plain HTTP.
    is_local: bool,
}

impl<'a> Transport<'a> {
    pub(super) fn new(request: &'a Request, base: &Url) -> Result<Self, Error> {
        let (limits, is_local) = (request.limits, is_loopback(base));
        let mut builder = Client::builder()
            .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(limits.connect)
            .read_timeout(limits.stall);
        if is_local {
            builder = builder.no_proxy();
        }
        if let Some(pem) = &request.authorities {
            let authorities = Certificate::from_pem_bundle(pem.as_bytes()).map_err(Error::Tls)?;
            builder = builder.tls_certs_merge(authorities);
        }
        Ok(Self {
            client: builder.build().map_err(Error::Tls)?,
            tokens: &request.tokens,
            limits,
            is_local,
        })
    }

    /// Gets a document. `None` is "not found".
    pub(super) async fn json<T: DeserializeOwned>(
        &self,
        url: Url,
    ) -> Result<Option<Document<T>>, Error> {
        let response = self.get(url, Wanted::Json).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let (url, mut bytes) = (response.url().clone(), Vec::new());
        self.receive(response, Wanted::Json, &mut bytes, Path::new("memory"))
            .await?;
        // serde's message would quote the answer, which may quote the token.
        let body = serde_json::from_slice(&bytes)
            .map_err(|_| protocol_error(&url, "did not answer with the expected JSON"))?;
        Ok(Some(Document { body, url }))
    }

    /// Streams an archive to `path`.
    pub(super) async fn save(&self, url: Url, path: &Path) -> Result<Checksum, Error> {
        let response = self.get(url, Wanted::Archive).await?;
        // Made here and now: a task that did it could outlive the lock on its directory.
        let file = std::fs::File::create_new(path).map_err(Error::disk(path))?;
        let mut file = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file));
        let digest = self
            .receive(response, Wanted::Archive, &mut file, path)
            .await?;
        Ok(Checksum::Archive(digest))
    }

    async fn get(&self, mut url: Url, wanted: Wanted) -> Result<Response, Error> {
        for _ in 0..=MAX_REDIRECTS {
            if !is_allowed(&url, self.is_local) {
                return Err(Error::Insecure { url: show(&url) });
            }
            let mut request = self.client.get(url.clone());
            // The protocols send no token for an archive: its URL carries what it needs.
            if wanted == Wanted::Json {
                request = request.timeout(JSON_TIMEOUT);
                if let Some(token) = self.tokens.header(&url)? {
                    request = request.header(header::AUTHORIZATION, token);
                }
            }
            let response = request.send().await.map_err(network_error(&url))?;
            let location = response.headers().get(header::LOCATION);
            match location.and_then(|location| location.to_str().ok()) {
                Some(link) if response.status().is_redirection() => url = resolve(&url, link)?,
                _ => return Ok(response),
            }
        }
        Err(protocol_error(&url, "redirects without end"))
    }

    /// Copies a good answer to `sink`, and returns its SHA-256.
    async fn receive(
        &self,
        mut response: Response,
        wanted: Wanted,
        sink: &mut (impl AsyncWrite + Unpin),
        sink_path: &Path,
    ) -> Result<[u8; 32], Error> {
        let url = response.url().clone();
        if response.status() != StatusCode::OK {
            return Err(refusal(&url, response.status(), wanted));
        }
        let limit = match wanted {
            Wanted::Json => self.limits.json_bytes,
            Wanted::Archive => self.limits.archive_bytes,
        };
        if response.content_length().is_some_and(|size| size > limit) {
            return Err(Error::too_large(show(&url), limit));
        }
        let (mut size, mut digest) = (0, Sha256::new());
        while let Some(chunk) = response.chunk().await.map_err(network_error(&url))? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(Error::too_large(show(&url), limit));
            }
            digest.update(&chunk);
            let written = sink.write_all(&chunk).await;
            written.map_err(Error::disk(sink_path))?;
        }
        sink.flush().await.map_err(Error::disk(sink_path))?;
        Ok(digest.finalize().into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Json,
    Archive,
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn is_allowed(url: &Url, is_local: bool) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_local && is_loopback(url))
}

fn resolve(base: &Url, link: &str) -> Result<Url, Error> {
    let url = base.join(link).ok().filter(Url::has_host);
    url.ok_or_else(|| protocol_error(base, "gave a link that is not a web address"))
}

fn host_and_port(url: &Url) -> &str {
    url.authority().rsplit('@').next().unwrap_or_default()
}

/// A URL without the parts that can hold a secret.
pub(super) fn show(url: &Url) -> String {
    let host = host_and_port(url);
    format!("{}://{host}{:.300}", url.scheme(), url.path())
}

pub(super) fn protocol_error(url: &Url, fault: impl Into<String>) -> Error {
    Error::Protocol {
        url: show(url),
        fault: fault.into(),
    }
}

fn network_error(url: &Url) -> impl Fn(reqwest::Error) -> Error {
    move |error| Error::Network {
        url: show(url),
        source: error.without_url(),
    }
}

fn refusal(url: &Url, status: StatusCode, wanted: Wanted) -> Error {
    let remedy = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if wanted == Wanted::Json => format!(
            "set {} to a token that may read this plugin",
            token_variable(url)
        ),
        _ => "try again later, or use another registry or mirror".to_owned(),
    };
    Error::Refused {
        url: show(url),
        status,
        remedy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_stays_on_loopback_and_needs_a_start_there() {
        for (url, from_afar, from_loopback) in [
            ("https://example.test/", true, true),
            ("http://127.0.0.1:1/", false, true),
            ("http://[::1]/", false, true),
            ("http://localhost/", false, true),
            ("http://example.test/", false, false),
            ("http://localhost.example.test/", false, false),
            ("http://127.0.0.1@example.test/", false, false),
            ("ftp://localhost/", false, false),
        ] {
            let allowed = [false, true].map(|local| is_allowed(&url.parse().unwrap(), local));
            assert_eq!(allowed, [from_afar, from_loopback], "{url}");
        }
    }

    #[test]
    fn a_token_is_for_one_host_and_port_and_is_never_shown() {
        let url: Url = "https://my-registry.example.test/v1/".parse().unwrap();
        let variable = token_variable(&url);
        assert_eq!(variable, "TF_TOKEN_my__registry_example_test");
        let tokens = Tokens::from_variables([(variable, "hush\n".into())]);
        assert_eq!(tokens.header(&url).unwrap().unwrap(), "Bearer hush");
        for other in ["example.test", "my-registry.example.test:8443"] {
            let url = format!("https://{other}/").parse().unwrap();
            assert_eq!(tokens.header(&url).unwrap(), None);
        }
        assert!(!format!("{tokens:?}").contains("hush"));
    }
}
