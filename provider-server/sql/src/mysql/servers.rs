//! Hands out sessions, and shows which changes may still land.
//!
//! The server finishes a statement even after the provider has died. To call the resource absent
//! meanwhile would make the reconciler forget that it is ours. So a session holds a named lock for
//! as long as it changes a resource, and an observation gives no answer while that lock is held.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use windlass_sdk::{Code, Kind, Observation, ObservationOf, Progress, Request, Result};

use super::inputs::Config;
use super::session::Session;
use crate::endpoint::{self, Fingerprint};
use crate::pool::{Lease, Pool};
use crate::requests::refusal;

pub type Leased = Lease<Fingerprint, Session>;

#[derive(Clone, Default)]
pub struct Servers(Arc<Pool<Fingerprint, Session>>);

impl Servers {
    /// A session that is in no database, and so holds up no drop.
    pub async fn open(&self, config: &Config) -> Result<Leased> {
        let key = endpoint::fingerprint(config, &config.password);
        self.0
            .lease(&key, "", Box::pin(Session::open(config)))
            .await
    }

    /// Observes with `look`, unless a change to the resource may still land, and adds the scope.
    /// `name` is the external name that a request with valid inputs means. A delete needs none.
    pub async fn observe<K, F>(
        &self,
        request: &Request<K>,
        name: Result<String>,
        look: impl FnOnce(Leased, String) -> F,
    ) -> Result<ObservationOf<K>>
    where
        K: Kind<Config = Config>,
        F: Future<Output = Result<ObservationOf<K>>>,
    {
        let name = if request.deleting() {
            request.external_name().map(str::to_owned)
        } else {
            Some(name?)
        };
        let config = request.config();
        let mut session = self.open(config).await?;
        let own_uuid = session.facts.uuid.clone();
        let observation = match name {
            Some(name) => {
                let sql = "SELECT IS_USED_LOCK(?)";
                let holder: Option<u64> = session.one(sql, &[&lock::<K>(&name)]).await?;
                if let Some(holder) = holder {
                    let message = format!(
                        "an earlier change to this resource is still running in MySQL, \
                         as connection {holder}; wait for it to end"
                    );
                    return Err(refusal(Code::Unavailable, message));
                }
                look(session, name).await?
            }
            None => Observation::absent(),
        };
        let id = endpoint::server_id(config.server_id.as_deref(), &config.host, config.port());
        Ok(match (&config.server_uuid, own_uuid) {
            (None, Some(uuid)) => observation.in_scope(format!("{uuid}/{id}")),
            (Some(uuid), Some(_)) => {
                observation.in_partial_scope(format!("{}/{id}", uuid.to_lowercase()))
            }
            (_, None) => observation.in_partial_scope(format!("mariadb/{id}")),
        })
    }

    /// Runs `act` in a session that holds the lock of this resource.
    pub async fn change<K: Kind<Config = Config>, T>(
        &self,
        request: &Request<K>,
        name: &str,
        act: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<Progress<T>> {
        let (mut session, lock) = (self.open(request.config()).await?, lock::<K>(name));
        session.locking = true;
        let sql = "SELECT GET_LOCK(?, 10) <=> 1";
        if !session.one::<bool>(sql, &[&lock]).await? {
            let message = "an earlier change to this resource is still running in MySQL";
            return Err(refusal(Code::Aborted, message));
        }
        let outcome = act(&mut session).await;
        // Closing the connection would free it too, but maybe only after the next observation.
        if !session.is_broken() {
            let sql = "SELECT RELEASE_LOCK(?) <=> 1";
            session.locking = session.one::<bool>(sql, &[&lock]).await.is_err();
        }
        outcome.map(Progress::Done)
    }
}

/// A lock's name has at most 64 characters.
fn lock<K: Kind>(external_name: &str) -> String {
    let digest = Sha256::digest(format!("{}/{external_name}", K::KIND));
    format!("windlass/{}", hex::encode(&digest[..20]))
}
