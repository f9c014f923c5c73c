//! Installs CRDs. None is ever deleted, as that would delete its objects and their resources.

use kube::api::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tracing::info;
use windlass_core::{
    api::{MANAGED_BY, annotation},
    crd::Crd,
};

use crate::context::Context;

const COLLECTION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Deserialize)]
struct Live {
    metadata: ObjectMeta,
}

pub async fn install(context: &Context, crd: &Crd) -> Result<(), String> {
    if context.kinds.crd_digest(&crd.name).as_ref() == Some(&crd.digest) {
        return Ok(());
    }
    let failed = |error| format!("writing the CRD {} failed: {error}", crd.name);
    let url = format!("{COLLECTION}/{}", crd.name);
    let Some(Live { metadata }) = context.api.get(&url).await.map_err(failed)? else {
        context
            .api
            .create::<IgnoredAny>(COLLECTION, &crd.manifest)
            .await
            .map_err(failed)?;
        info!(crd = crd.name, "installed");
        return Ok(());
    };

    if metadata
        .labels
        .unwrap_or_default()
        .get(MANAGED_BY.0)
        .is_none_or(|owner| owner != MANAGED_BY.1)
    {
        return Err(format!(
            "the CRD {} exists and lacks the label {}={}, so it is left alone; remove it, or label it",
            crd.name, MANAGED_BY.0, MANAGED_BY.1
        ));
    }
    if metadata
        .annotations
        .unwrap_or_default()
        .get(annotation::DIGEST)
        != Some(&crd.digest)
    {
        let patch = json!({
            "metadata": {
                "resourceVersion": metadata.resource_version,
                "annotations": crd.manifest["metadata"]["annotations"],
            },
            "spec": crd.manifest["spec"],
        });
        context
            .api
            .merge_patch::<IgnoredAny>(&url, &patch)
            .await
            .map_err(failed)?;
        info!(crd = crd.name, "updated");
    }
    Ok(())
}
