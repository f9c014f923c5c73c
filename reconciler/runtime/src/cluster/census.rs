//! Looks through the live objects of a kind. The cache will not do: it lags, and it has no specs
//! from other replicas' namespaces.

use kube::api::{ListMeta, ObjectMeta};
use serde::Deserialize;
use serde_json::value::RawValue;
use windlass_core::api::Key;

use super::{
    ApiError, PAGE,
    raw::{RawObject, place},
};
use crate::context::Context;

/// How many objects a message names.
pub const SHOWN: usize = 5;

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<RawObject>,
}

/// What `pick` makes of objects' metadata and specs, up to one more than is shown. A kind that the
/// API server does not serve is [`ApiError::NotFound`].
pub async fn find<T>(
    context: &Context,
    collection: &str,
    mut pick: impl FnMut(&ObjectMeta, &str) -> Option<T>,
) -> Result<Vec<T>, ApiError> {
    let (mut found, mut token) = (Vec::new(), String::new());
    loop {
        let url = format!("{collection}?limit={PAGE}&continue={token}");
        let page: Page = context.api.get(&url).await?.ok_or(ApiError::NotFound)?;
        let picked = page.items.iter().filter_map(|object| {
            let spec = object.spec.as_deref().map_or("{}", RawValue::get);
            pick(&object.metadata, spec)
        });
        found.extend(picked.take(SHOWN + 1 - found.len()));
        token = page.metadata.continue_.unwrap_or_default();
        if token.is_empty() || found.len() > SHOWN {
            return Ok(found);
        }
    }
}

pub fn key(group: &str, kind: &str, metadata: &ObjectMeta) -> Key {
    let [namespace, name] = place(metadata);
    Key::new(group, kind, namespace, name)
}
