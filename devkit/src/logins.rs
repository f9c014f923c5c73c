//! The passwords, authority and port of a database server, which are kept between runs.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{Authority, Port, files, random_secret};

const FILE: &str = "credentials.json";

/// A role's name and password.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub username: String,
    pub password: String,
}

impl Login {
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self {
            username: username.into(),
            password: password.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Credentials {
    pub port: u16,
    pub superuser: Login,
    pub admin: Login,
    pub authority_pem: String,
}

impl Credentials {
    /// Those of an earlier run. Objects remember their server, so the port must not change.
    pub fn load(dir: &Path, product: &str) -> Result<Option<(Self, Port)>> {
        let path = dir.join(FILE);
        let Some(saved) = files::read_json::<Self>(&path)? else {
            return Ok(None);
        };
        let taken = || {
            format!(
                "{product} needs the port that {} names; free it",
                path.display()
            )
        };
        let port = Port::reserve_number(saved.port).with_context(taken)?;
        Ok(Some((saved, port)))
    }

    pub fn create(dir: &Path, superuser: &str, authority: &Authority) -> Result<(Self, Port)> {
        files::write_private(&dir.join("ca.crt"), authority.certificate_pem())?;
        let port = Port::reserve()?;
        let credentials = Self {
            port: port.number(),
            superuser: Login::new(superuser, random_secret()),
            admin: Login::new("admin", random_secret()),
            authority_pem: authority.certificate_pem(),
        };
        files::write_private(&dir.join(FILE), serde_json::to_vec(&credentials)?)?;
        Ok((credentials, port))
    }
}
