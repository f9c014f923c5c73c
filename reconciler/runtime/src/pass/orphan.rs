//! A state Secret whose object is gone. Its finalizer would hold its namespace for ever.

use std::time::Duration;

use tracing::warn;
use windlass_core::{api::Key, queue::Next, record::Record};

use crate::{cluster::ApiError, context::Context, store::state};

pub async fn reconcile(context: &Context, owner: &Key) -> Next {
    match let_go(context, owner).await {
        Ok(()) => Next::Forget,
        Err(error) => {
            if !error.is_stale() {
                warn!(%error, "the state Secret of a deleted object cannot be removed");
            }
            Next::Retry(Duration::ZERO)
        }
    }
}

async fn let_go(context: &Context, owner: &Key) -> Result<(), ApiError> {
    let Some(secret) = context.source(&owner.state_secret(), Some(owner)).await? else {
        return Ok(());
    };
    // State that leads to a resource stays until a person deletes it: its object may be on its
    // way back from a backup.
    let record = state::read(&secret).record.map(Record::decode);
    let is_spent = record.is_none_or(|record| record.is_ok_and(|record| !record.holds_resource()));
    let watched = context.kinds.of(owner).ok_or(ApiError::NotFound)?;
    if (is_spent || secret.is_deleting()) && watched.refresh(context, owner).await?.is_none() {
        state::remove(context, owner, &secret).await?;
    }
    Ok(())
}
