//! Checks a config and turns it into connection settings.

use std::num::NonZeroU16;
use std::time::Duration;

use rustls::pki_types::ServerName;
use sha2::{Digest, Sha256};
use tokio_postgres::config::SslMode as Negotiation;
use tokio_postgres_rustls::MakeRustlsConnect;
use windlass_sdk::{Code, Error, Result};

use super::inputs::{Config, SslMode};
use super::{names, tls};
use crate::requests::{Faults, refusal};

/// Marks our sessions in `pg_stat_activity`.
pub const APPLICATION_NAME: &str = "windlass";

/// Differs whenever any field does, so that a changed password is really tried.
pub type Fingerprint = [u8; 32];

impl Config {
    pub(super) fn port(&self) -> u16 {
        self.port.map_or(5432, NonZeroU16::get)
    }

    pub(super) fn database(&self) -> &str {
        self.database.as_deref().unwrap_or("postgres")
    }

    pub(super) fn server_id(&self) -> String {
        let address = || format!("{}:{}", self.host.to_lowercase(), self.port());
        self.server_id.clone().unwrap_or_else(address)
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        // `Debug` shows every field but the password.
        Sha256::new()
            .chain_update(format!("{self:?}"))
            .chain_update(self.password.expose())
            .finalize()
            .into()
    }

    pub(super) fn settings(
        &self,
        database: &str,
    ) -> Result<(tokio_postgres::Config, MakeRustlsConnect)> {
        let mut faults = Faults::default();
        faults.check("host", Some(self.host.as_str()), check_host);
        faults.check("serverId", self.server_id.as_deref(), check_server_id);
        faults.check("username", Some(self.username.as_str()), names::check);
        faults.check("database", self.database.as_deref(), names::check);
        if self.password.expose().contains('\0') {
            faults.add("password", "holds a NUL character; remove it");
        }
        let roots = self.ssl_root_cert.as_deref().map(tls::parse_roots);
        if matches!(roots, Some(None)) {
            faults.add(
                "sslRootCert",
                "is not a list of PEM certificates; give the text of the CA file, not its path",
            );
        }
        if !faults.0.is_empty() {
            return Err(Error::from_violations(Code::FailedPrecondition, faults.0).no_effect());
        }

        let mode = self.ssl_mode.unwrap_or_default();
        let tls = tls::connector(mode, roots.flatten())
            .map_err(|error| refusal(Code::Internal, format!("cannot set up TLS: {error}")))?;
        let mut settings = tokio_postgres::Config::new();
        settings
            .host(&self.host)
            .port(self.port())
            .user(&self.username)
            .password(self.password.expose())
            .dbname(database)
            .application_name(APPLICATION_NAME)
            .connect_timeout(Duration::from_secs(5))
            .keepalives_idle(Duration::from_secs(30))
            .ssl_mode(match mode {
                SslMode::Disable => Negotiation::Disable,
                _ => Negotiation::Require,
            });
        Ok((settings, tls))
    }
}

fn check_server_id(id: &str) -> Result<(), String> {
    if id.is_empty() || id.contains(char::is_control) {
        return Err(
            "is empty or holds a control character, such as a newline at its end; \
                    correct it, or leave it out"
                .into(),
        );
    }
    Ok(())
}

fn check_host(host: &str) -> Result<(), String> {
    if host.contains(|c: char| c.is_whitespace() || c.is_control()) {
        Err(
            "holds whitespace or a control character; if it comes from a Secret, \
             remove the newline at the end of that value"
                .into(),
        )
    } else if ServerName::try_from(host).is_err() {
        // This also keeps a config away from the unix sockets beside the provider.
        Err("must be a DNS name or an IP address, with no port, scheme or socket path".into())
    } else {
        Ok(())
    }
}
