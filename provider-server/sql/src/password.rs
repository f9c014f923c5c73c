//! Passwords for database users.

use rand::distr::{Alphanumeric, SampleString};

/// The longest password that is accepted, in bytes.
pub const MAX_BYTES: usize = 1024;

/// About 190 random bits, in characters that need no escaping in a URL or a shell.
pub fn generate() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}

/// Says why clients could not log in with this password, without quoting it.
pub fn check(password: &str) -> Result<(), String> {
    if password.is_empty() {
        Err("is empty; give a password, or leave the field out to have one generated".into())
    } else if password.len() > MAX_BYTES {
        Err(format!("is too long; use at most {MAX_BYTES} bytes"))
    } else if password.contains('\0') {
        Err("holds a NUL character, which clients cannot send; remove it".into())
    } else {
        Ok(())
    }
}
