//! Which names are accepted, and how they are written in SQL.

pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};
use windlass_sdk::{Change, Code, Error, Kind, Owner, Request, Result};

use crate::compound;
use crate::requests::{Faults, name_in, refusal, replaces};

/// The server cuts longer names short, so two of them could mean one thing.
const MAX_BYTES: usize = 63;

/// Even in quotes, this role name means every role.
pub const PUBLIC: &str = "public";

pub fn check(name: &str) -> Result<(), String> {
    if name.is_empty() {
        Err("is empty; give a value".into())
    } else if name.len() > MAX_BYTES {
        Err(format!(
            "is {} bytes long, and PostgreSQL keeps only {MAX_BYTES}; use a shorter one",
            name.len()
        ))
    } else if name.contains(char::is_control) {
        Err("holds a control character, such as a newline at its end; remove it".into())
    } else {
        Ok(())
    }
}

pub fn check_connection_limit(limit: i32) -> Result<(), String> {
    if limit < -1 {
        return Err("is negative; use 0 or more, or -1 for no limit".into());
    }
    Ok(())
}

/// Users can set an external name to any text.
pub fn external(name: &str) -> Result<&str> {
    check(name)
        .map_err(|why| refusal(Code::InvalidArgument, format!("the external name {why}")))?;
    Ok(name)
}

/// Names a database or a role.
pub fn resolve<K: Kind>(request: &Request<K>, declared: Option<&str>) -> Result<String> {
    Ok(external(name_in(request, declared))?.to_owned())
}

pub fn malformed(form: &str) -> Error {
    refusal(
        Code::InvalidArgument,
        format!(
            "the external name must have the form {form}, with `/`, `%` and characters outside \
             ASCII percent-encoded in upper case"
        ),
    )
}

/// Names a schema or an extension.
pub struct InDatabase {
    pub database: String,
    pub name: String,
}

impl InDatabase {
    pub fn parse(external_name: &str) -> Result<Self> {
        match compound::split(external_name).as_deref() {
            Some([database, name]) => Ok(Self {
                database: external(database)?.to_owned(),
                name: external(name)?.to_owned(),
            }),
            _ => Err(malformed("DATABASE/NAME")),
        }
    }

    /// The recorded name if there is one, and otherwise the declared one.
    pub fn resolve<K: Kind>(
        request: &Request<K>,
        database: &str,
        name: Option<&str>,
    ) -> Result<Self> {
        let declared = compound::join(&[database, name.unwrap_or(&request.owner().name)]);
        Self::parse(request.external_name().unwrap_or(&declared))
    }

    pub fn faults(database: &str, name: Option<&str>, owner: &Owner) -> Faults {
        let mut faults = Faults::default();
        faults.check("database", Some(database), check);
        faults.check("name", name.or(Some(&owner.name)), check);
        faults
    }

    /// How the inputs name something else.
    pub fn replacements(&self, database: &str, name: Option<&str>) -> Vec<Change> {
        let database = replaces("database", &self.database, Some(database));
        database
            .into_iter()
            .chain(replaces("name", &self.name, name))
            .collect()
    }

    pub fn external_name(&self) -> String {
        compound::join(&[&self.database, &self.name])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Reads one quoted token as the server does. `None` if it ends before the text does.
    fn unquote(sql: &str, quote: char, backslashes: bool) -> Option<String> {
        let mut characters = sql.strip_prefix(quote)?.strip_suffix(quote)?.chars();
        let mut text = String::new();
        while let Some(character) = characters.next() {
            let escapes = character == quote || (backslashes && character == '\\');
            if escapes && characters.next() != Some(character) {
                return None;
            }
            text.push(character);
        }
        Some(text)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn text_stays_one_token(text in "[a\"'\\\\;$ ./*é😀-]{0,12}") {
            prop_assert_eq!(unquote(&identifier(&text), '"', false), Some(text.clone()));
            let literal = literal(&text);
            let token = literal.strip_prefix(" E").unwrap_or(&literal);
            prop_assert_eq!(unquote(token, '\'', true), Some(text));
        }
    }

    #[test]
    fn the_limit_counts_bytes() {
        assert!(check(&"a".repeat(63)).is_ok());
        for name in ["", "a\0b", "a\n", &"a".repeat(64), &"é".repeat(32)] {
            assert!(check(name).is_err(), "{name:?}");
        }
    }
}
