//! A resource has one external name, whoever asks, and it holds no secret.

use serde_json::{Value, json};
use windlass_sdk::{
    Code,
    untyped::{Provider, Request},
};

use crate::{
    plugin::Method,
    rig::{MARKER, Rig, after, deleting, done, state_of, stored, thing},
};

crate::trials![
    an_id_that_holds_a_secret_is_never_the_name,
    a_resource_with_no_id_keeps_the_name_that_it_was_imported_by,
    a_made_up_name_with_no_state_is_not_taken_for_absence,
    offered_state_must_be_that_of_the_named_resource,
];

fn named(name: &str, request: &Request) -> Request {
    Request {
        external_name: Some(name.into()),
        ..request.clone()
    }
}

async fn an_id_that_holds_a_secret_is_never_the_name() {
    let rig = Rig::new().await;
    rig.plugin.on(Method::Apply, |_, reply| {
        reply.state["id"] = format!("things/{MARKER}").into();
    });
    let mut request = thing(json!({"name": MARKER}));
    request.changed_secret_paths = vec!["name".into()];
    let made = done(rig.bridge.create(request.clone()).await);
    assert_eq!(made.external_name, "windlass:shop/one");

    // Later calls do not say which inputs are secret. And a copy of the state is the same resource.
    let mut later = named("windlass:shop/two", &after(&request, &made));
    (later.owner.name, later.changed_secret_paths) = ("two".into(), Vec::new());
    assert_eq!(
        rig.observe(&later).await.0.external_name,
        made.external_name
    );
}

async fn a_resource_with_no_id_keeps_the_name_that_it_was_imported_by() {
    let rig = Rig::new().await;
    rig.plugin
        .on(Method::Read, |_, reply| reply.state["id"] = Value::Null);
    let request = named("zone-a/disk", &thing(json!({})));
    let (adopted, _) = rig.observe(&request).await;
    let (later, _) = rig.observe(&after(&request, &adopted)).await;
    assert_eq!(
        [adopted.external_name, later.external_name],
        ["zone-a/disk"; 2]
    );
}

async fn a_made_up_name_with_no_state_is_not_taken_for_absence() {
    let rig = Rig::new().await;
    let request = named("windlass:shop/one", &thing(json!({})));
    for request in [deleting(&request), request] {
        let error = rig.bridge.observe(request).await.unwrap_err();
        assert!(error.message().contains("without its state"), "{error}");
    }
}

async fn offered_state_must_be_that_of_the_named_resource() {
    let rig = Rig::new().await;
    let mut request = thing(json!({}));
    let mut offered = stored(&done(rig.bridge.create(request.clone()).await));
    offered["offered"] = true.into();
    request.state = Some(state_of(&offered));

    let error = rig
        .bridge
        .observe(named("thing-12", &request))
        .await
        .unwrap_err();
    assert_eq!(error.code(), Code::InvalidArgument);
    let (adopted, _) = rig.observe(&named("thing-1", &request)).await;
    assert!(stored(&adopted).get("offered").is_none());
}
