//! Reaches a provider. A config's secrets cross this connection, so it is local or mutual TLS.

use std::{fs, net::IpAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use windlass_proto::v1::provider_service_client::ProviderServiceClient;

pub type Client = ProviderServiceClient<Channel>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_mins(2);
/// The contract's limit for a schema.
const MAX_ANSWER_BYTES: usize = 32 << 20;
const FORMS: &str = "write unix:///path, https://host:port, or http://127.0.0.1:port";

#[derive(clap::Args)]
pub struct Tls {
    /// For https: the authority of the provider's certificate, as PEM.
    #[arg(long = "tls-ca", value_name = "FILE", requires_all = ["cert", "key", "endpoint"])]
    ca: Option<PathBuf>,
    /// For https: your certificate chain, as PEM.
    #[arg(long = "tls-cert", value_name = "FILE", requires = "ca")]
    cert: Option<PathBuf>,
    /// For https: your private key, as PEM.
    #[arg(long = "tls-key", value_name = "FILE", requires = "ca")]
    key: Option<PathBuf>,
    /// The name to verify, if it is not the endpoint's host, as with a forwarded port.
    #[arg(long = "tls-server-name", value_name = "NAME", requires = "ca")]
    server_name: Option<String>,
}

pub async fn connect(address: &str, tls: &Tls) -> Result<Client> {
    let mut endpoint = parse(address, tls.ca.is_some()).context("--endpoint")?;
    if let (Some(ca), Some(cert), Some(key)) = (&tls.ca, &tls.cert, &tls.key) {
        let pem = |path: &PathBuf| {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut config = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(pem(ca)?))
            .identity(Identity::from_pem(pem(cert)?, pem(key)?));
        if let Some(name) = &tls.server_name {
            config = config.domain_name(name);
        }
        endpoint = (endpoint.tls_config(config))
            .context("the TLS flags must name PEM certificates and their key")?;
    }
    let endpoint = endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(CALL_TIMEOUT);
    let channel = (endpoint.connect().await)
        .with_context(|| format!("cannot reach a provider at {address}"))?;
    Ok(Client::new(channel).max_decoding_message_size(MAX_ANSWER_BYTES))
}

fn parse(address: &str, has_tls: bool) -> Result<Endpoint> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("http", address));
    let endpoint = Endpoint::from_shared(format!("{scheme}://{rest}"))
        .ok()
        .context(FORMS)?;
    match (scheme, has_tls) {
        ("https", true) => {}
        ("https", false) => bail!("https needs --tls-ca, --tls-cert and --tls-key"),
        ("unix" | "http", true) => bail!("the TLS flags need an https address"),
        ("unix", false) if rest.starts_with('/') => {}
        ("http", false) => {
            let host = endpoint
                .uri()
                .host()
                .context(FORMS)?
                .trim_matches(['[', ']']);
            ensure!(
                host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
                "plain text is for loopback only; use https with the TLS flags"
            );
        }
        _ => bail!(FORMS),
    }
    Ok(endpoint)
}

#[cfg(test)]
mod tests {
    #[test]
    fn plain_text_stays_on_this_host() {
        for (address, has_tls, is_allowed) in [
            ("unix:///run/p.sock", false, true),
            ("127.0.0.1:9000", false, true),
            ("http://[::1]:9000", false, true),
            ("https://provider.example:9000", true, true),
            ("https://provider.example:9000", false, false),
            ("provider.example:9000", false, false),
            ("http://localhost@provider.example", false, false),
            ("http://127.0.0.1:9000", true, false),
            ("unix://relative", false, false),
            ("", false, false),
        ] {
            assert_eq!(
                super::parse(address, has_tls).is_ok(),
                is_allowed,
                "{address}"
            );
        }
    }
}
