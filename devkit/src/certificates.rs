//! A private certificate authority.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use crate::files::write_private;

/// A new certificate authority that nothing trusts yet.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
}

/// A certificate and its PKCS #8 private key.
#[derive(Clone)]
pub struct Identity {
    pub certificate_pem: String,
    pub key_pem: String,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer })
    }

    /// The certificate that peers must trust.
    pub fn certificate_pem(&self) -> String {
        self.issuer.pem()
    }

    /// A server's identity, valid for `localhost` and 127.0.0.1.
    pub fn server(&self) -> Result<Identity> {
        self.server_for(&["localhost", "127.0.0.1"])
    }

    /// A server's identity, valid for these DNS names and IP addresses.
    pub fn server_for(&self, hosts: &[&str]) -> Result<Identity> {
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        self.issue("server", hosts, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client's identity, for mutual TLS.
    pub fn client(&self, name: &str) -> Result<Identity> {
        self.issue(name, Vec::new(), ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        name: &str,
        hosts: Vec<String>,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Identity> {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Identity {
            certificate_pem: params.signed_by(&key, &self.issuer)?.pem(),
            key_pem: key.serialize_pem(),
        })
    }
}

impl Identity {
    /// Writes `dir/name.crt` and `dir/name.key`, and returns those two paths.
    pub fn write(&self, dir: &Path, name: &str) -> Result<(PathBuf, PathBuf)> {
        let certificate = dir.join(format!("{name}.crt"));
        let key = dir.join(format!("{name}.key"));
        write_private(&certificate, &self.certificate_pem)?;
        write_private(&key, &self.key_pem)?;
        Ok((certificate, key))
    }
}
