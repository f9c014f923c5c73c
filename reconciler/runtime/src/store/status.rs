//! The one status writer.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use windlass_core::json::{same, to_value};

use crate::{
    cluster::{ApiError, Object},
    context::Context,
};

const ATTEMPTS: usize = 3;

/// Writes only a change. An edit in between does not void the status, which names the generation
/// that it is about, but a new object of the same name does.
pub async fn write(
    context: &Context,
    object: &Arc<Object>,
    status: &impl Serialize,
) -> Result<(), ApiError> {
    let watched = context.kinds.of(&object.key).ok_or(ApiError::NotFound)?;
    let (url, status) = (
        format!("{}/status", watched.url(&object.key)),
        to_value(status),
    );
    let mut latest = object.clone();
    for _ in 0..ATTEMPTS {
        if same(&status, &latest.status::<Value>()) {
            return Ok(());
        }
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": latest.version.to_string()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        match context.api.json_patch(&url, &patch).await {
            Ok(written) => {
                watched.learn(context, written);
                return Ok(());
            }
            Err(error) if error.is_stale() => {
                let live = watched.refresh(context, &object.key).await?;
                latest = live
                    .filter(|live| live.uid == object.uid)
                    .ok_or(ApiError::NotFound)?;
            }
            Err(error) => return Err(error),
        }
    }
    Err(ApiError::Conflict)
}
