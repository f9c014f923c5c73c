//! Reaches a provider. A config's secrets cross this connection, so it is local or mutual TLS.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use windlass_proto::v1::provider_service_client::ProviderServiceClient;
use windlass_runtime::endpoint_address;

pub type Client = ProviderServiceClient<Channel>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_mins(2);
/// The contract's limit for a schema.
const MAX_ANSWER_BYTES: usize = 32 << 20;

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
    let url = endpoint_address(address, tls.ca.is_some())
        .map_err(|why| anyhow!("--endpoint and the --tls flags: {why}"))?;
    let mut endpoint = Endpoint::from_shared(url).context("--endpoint")?;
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
