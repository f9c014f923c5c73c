//! Shows which changes may still land.
//!
//! A backend finishes its statement even after the provider has died. That can take minutes for a
//! CREATE DATABASE, and for ever for a COMMIT that waits for a standby. To call the resource absent
//! meanwhile would make the reconciler forget that it is ours.

use sha2::{Digest, Sha256};
use tokio_postgres::types::Type;
use windlass_sdk::{Code, Kind, Result};

use super::session::Session;
use crate::requests::refusal;

/// The key of an advisory lock that a session holds from before it sends the statement that makes a
/// change to one resource last, until that statement has ended. It is shared, so nobody waits for it.
#[derive(Clone, Copy)]
pub struct Mark(pub i64);

impl Mark {
    pub fn of<K: Kind>(external_name: &str) -> Self {
        let digest = Sha256::digest(format!("{}/{external_name}", K::KIND));
        Self(i64::from_be_bytes(std::array::from_fn(|i| digest[i])))
    }

    /// Call this before reading the resource. An advisory lock belongs to one database, but
    /// `pg_locks` shows those of all.
    pub async fn require_unheld(self, session: &mut Session) -> Result<()> {
        let sql = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
            AND pid IS NOT NULL AND (classid::int8 << 32 | objid::int8) = $1";
        let holders = session.query(sql, &[(&self.0, Type::INT8)]).await?;
        let Some(holder) = holders.first() else {
            return Ok(());
        };
        let message = format!(
            "an earlier change to this resource is still running in PostgreSQL, as process {}; \
             wait for it to end",
            holder.get::<_, i32>(0)
        );
        Err(refusal(Code::Unavailable, message))
    }
}
