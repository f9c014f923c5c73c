//! The attributes that put a role above the server's rules. No User can declare them.

use tokio_postgres::Row;
use windlass_sdk::{Change, Code, Error, Result};

use crate::postgresql::names::identifier;
use crate::postgresql::session::Session;
use crate::requests::refusal;

/// Each one's keyword, column in `pg_roles`, and path in a diff.
const ALL: [(&str, &str, &str); 3] = [
    ("SUPERUSER", "rolsuper", "superuser"),
    ("REPLICATION", "rolreplication", "replication"),
    ("BYPASSRLS", "rolbypassrls", "bypassRls"),
];

/// The keyword and path of each that a role has.
pub struct Powers(Vec<(&'static str, &'static str)>);

impl Powers {
    pub fn of(row: &Row) -> Self {
        let held = ALL.into_iter().filter(|(_, column, _)| row.get(column));
        Self(held.map(|(keyword, _, path)| (keyword, path)).collect())
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.0
            .iter()
            .map(|(_, path)| Change::new(*path, true, false))
    }

    /// What is wrong and how a person puts it right, if the role has any.
    pub fn complaint(&self, role: &str) -> Option<String> {
        let keywords: Vec<_> = self.0.iter().map(|(keyword, _)| *keyword).collect();
        (!keywords.is_empty()).then(|| {
            format!(
                "role {role:?} has {}, which no User may have; \
                 have a superuser run `ALTER ROLE {} NO{}`",
                keywords.join(" and "),
                identifier(role),
                keywords.join(" NO"),
            )
        })
    }

    /// Takes away those that the admin may, and returns the failure for the rest.
    pub async fn remove(&self, session: &mut Session, role: &str) -> Result<Option<Error>> {
        let mut left = Vec::new();
        for &(keyword, path) in &self.0 {
            let sql = format!("ALTER ROLE {} NO{keyword}", identifier(role));
            if session.attempt(&sql).await?.is_err() {
                left.push((keyword, path));
            }
        }
        let complaint = Self(left).complaint(role);
        Ok(complaint.map(|complaint| refusal(Code::PermissionDenied, complaint)))
    }
}
