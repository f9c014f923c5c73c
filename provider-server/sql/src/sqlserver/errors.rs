//! What the server's errors mean.

use tiberius::error::{Error as DriverError, TokenError};
use windlass_sdk::{Code, Error};

use super::inputs::Config;
use crate::requests::refusal;

/// Above this, the server itself is in trouble, and the statement may or may not have taken effect.
const HIGHEST_USER_SEVERITY: u8 = 16;

/// The code and the remedy for an error number. The text of each is known to quote no password.
fn meaning(number: u32) -> Option<(Code, &'static str)> {
    Some(match number {
        229 | 916 | 15151 | 15247 => (Code::PermissionDenied, "check the admin's rights"),
        1205 | 1222 => (Code::Aborted, "another session is in the way"),
        15006 => (Code::InvalidArgument, "choose another name"),
        15023 | 15025 => (Code::AlreadyExists, "choose another name, or adopt it"),
        15063 => (
            Code::FailedPrecondition,
            "a login can have one user in a database",
        ),
        15114..=15119 | 40630..=40632 => (
            Code::InvalidArgument,
            "give a password that meets the server's policy, or leave it out",
        ),
        15136 | 15138 | 15141 | 15154 | 15155 | 15170 | 15174 | 15183 | 15184 | 15421 => {
            (Code::FailedPrecondition, "drop that, or give it to another")
        }
        15434 => (
            Code::FailedPrecondition,
            "the login is disabled, and is dropped once its sessions have closed",
        ),
        33233 => (
            Code::FailedPrecondition,
            "make the database contained, or set type to login",
        ),
        33130 | 33131 | 33134 | 33159 => (
            Code::FailedPrecondition,
            "check the name and the admin, or give clientId, userObjectId or groupObjectId",
        ),
        40197 | 40501 | 40613 => (Code::Unavailable, "it is tried again"),
        _ => return None,
    })
}

fn quote(error: &TokenError) -> String {
    let text = error.message().trim_end_matches('.');
    format!("{text} (error {})", error.code())
}

pub fn of_statement(error: &DriverError, holds_password: bool) -> Error {
    let DriverError::Server(error) = error else {
        let message = format!("lost the connection to SQL Server: {error}");
        return Error::new(Code::Unavailable, message);
    };
    let (code, message) = match meaning(error.code()) {
        Some((code, remedy)) => (code, format!("{}; {remedy}", quote(error))),
        None if holds_password => (
            Code::FailedPrecondition,
            format!(
                "SQL Server answered with error {}, whose text is withheld as it could quote \
                 the password; look the number up in sys.messages",
                error.code()
            ),
        ),
        None => (Code::FailedPrecondition, quote(error)),
    };
    if error.class() > HIGHEST_USER_SEVERITY || code == Code::Unavailable {
        Error::new(Code::Unavailable, message)
    } else {
        refusal(code, message)
    }
}

pub fn of_sign_in(error: &DriverError, config: &Config) -> Error {
    let ends_in_newline = config
        .password
        .as_ref()
        .is_some_and(|p| p.expose().ends_with('\n'));
    let (code, advice) = match (error, error.code()) {
        (_, Some(18456)) if config.access_token.is_some() => (
            Code::Unauthenticated,
            "check that the config's accessToken is the admin's and has not expired",
        ),
        (_, Some(18456)) if ends_in_newline => (
            Code::Unauthenticated,
            "the config's password ends in a newline, which may be a mistake",
        ),
        (_, Some(18456 | 18470 | 18486..=18488)) => (
            Code::Unauthenticated,
            "check the config's username and password",
        ),
        (_, Some(916 | 4060)) => (
            Code::PermissionDenied,
            "check that the database is online and that the admin has a user in it",
        ),
        (_, Some(40615 | 40914 | 47073)) => (
            Code::FailedPrecondition,
            "let the provider through the server's firewall",
        ),
        (_, Some(_)) => (Code::Unavailable, "check the server"),
        (DriverError::Tls(_), _) => (
            Code::FailedPrecondition,
            "check the config's sslRootCert, hostNameInCertificate and host",
        ),
        _ => (
            Code::Unavailable,
            "check the server, and the config's host, port and sslMode",
        ),
    };
    let cause = match error {
        DriverError::Server(error) => quote(error),
        // The rest advises calls in the driver's own API.
        DriverError::Tls(text) => text.split(". ").next().unwrap_or(text).to_owned(),
        other => other.to_string(),
    };
    refusal(
        code,
        format!("cannot sign in to SQL Server: {cause}; {advice}"),
    )
}
