//! What windlass may do: `managementPolicies` and observe-only.

mod late;
mod limited;
mod observe_only;
mod orphans;
mod terraform;

use serde_json::json;

use crate::support::{Object, Test};

pub fn tests() -> Vec<Test> {
    let suites = [
        late::tests(),
        limited::tests(),
        observe_only::tests(),
        orphans::tests(),
        terraform::tests(),
    ];
    suites.into_iter().flatten().collect()
}

async fn allow(object: &Object, policies: &[&str]) {
    object
        .patch(json!({"spec": {"managementPolicies": policies}}))
        .await;
}
