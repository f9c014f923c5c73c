//! The bridge as a library.

use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;
use windlass_sdk::{Overrides, Server};
use windlass_terraform::{Bridge, Options};

use crate::served::{Stands, resource, serve};

crate::trials![one_call_of_one_kind_of_a_real_plugin_can_be_overridden];

async fn one_call_of_one_kind_of_a_real_plugin_can_be_overridden() {
    let random = windlass_devkit::terraform_plugin("random").await.unwrap();
    let bridge = Bridge::start(Options::new(random)).await.unwrap();
    let with_url = Overrides::new(bridge).on_create("String", |request, inner| async move {
        let made = inner.create(request).await?;
        Ok(made.map(|snapshot| {
            let result = &snapshot.outputs.as_ref().unwrap()["result"];
            let url = format!("https://example.test/{}", result.as_str().unwrap());
            snapshot.with_secret("url", url)
        }))
    });
    let folder = TempDir::new().unwrap();
    let served = serve(Server::untyped(Arc::new(with_url)), folder.path()).await;

    let create = async |kind: &str| {
        let resource = resource(kind, kind, &json!({"length": 12, "special": false}));
        match served.client.create_and_collect(resource).await {
            Stands::Done(done) => done.snapshot.unwrap().secret_outputs,
            other => panic!("{other:?}"),
        }
    };
    let url = &create("String").await["url"];
    assert_eq!(url.strip_prefix("https://example.test/").unwrap().len(), 12);
    let untouched = create("Password").await;
    assert_eq!(untouched["result"].len(), 12);
    assert!(!untouched.contains_key("url"));

    served.stop.cancel();
    served.task.await.unwrap();
}
