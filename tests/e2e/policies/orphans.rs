//! Deleting an object without its resource, and adopting that again.

use serde_json::{Value, json};

use crate::{
    postgresql::tenant::{API, Tenant},
    support::{Namespace, Object, Sandbox, World, tests},
};

tests![
    state_is_kept_with_the_provider_down_and_another_object_adopts_with_it,
    a_namesake_stops_before_it_would_overwrite_orphaned_state,
    state_that_is_out_of_date_gives_a_namesake_no_ownership,
    an_orphaned_role_is_adopted_again_with_a_password_that_works,
];

const KEEP: [&str; 3] = ["Observe", "Create", "Update"];

async fn state_secret(namespace: &Namespace) -> Object {
    let secrets = namespace.list("v1", "Secret").await;
    let state = secrets.iter().find(|s| s["type"] == "windlass.io/state");
    namespace.secret(state.unwrap()["metadata"]["name"].as_str().unwrap())
}

/// Without waiting for the garbage collector to take the connection Secret.
async fn remove(object: &Object, connection_secret: &Object) {
    object.delete().await;
    object.gone().await;
    connection_secret.delete_if_there().await;
    connection_secret.gone().await;
}

async fn state_is_kept_with_the_provider_down_and_another_object_adopts_with_it(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({
        "managementPolicies": KEEP, "approval": "Destroy", "writeConnectionSecretToRef": {"name": "out"},
    });
    let (first, out) = (
        sandbox.apply("Ticket", "first", spec).await,
        sandbox.namespace.secret("out"),
    );
    let name = first.ready().await["status"]["externalName"].clone();
    let token = out.values().await;

    sandbox.process.kill();
    remove(&first, &out).await;
    let state = state_secret(&sandbox.namespace).await;
    assert_eq!(state.get().await["metadata"]["finalizers"], Value::Null);
    sandbox.process.start().unwrap();

    let spec = json!({
        "externalName": name, "adoptionPolicy": "Adopt", "adoptStateFrom": {"name": state.name},
        "writeConnectionSecretToRef": {"name": "out"},
    });
    sandbox.apply("Ticket", "second", spec).await.ready().await;
    assert_eq!(out.values().await, token);
    assert_eq!(
        (sandbox.tap.create.count(), sandbox.tap.delete.count()),
        (1, 0)
    );
}

async fn a_namesake_stops_before_it_would_overwrite_orphaned_state(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({"managementPolicies": KEEP, "writeConnectionSecretToRef": {"name": "out"}});
    let (ticket, out) = (
        sandbox.apply("Ticket", "t", spec.clone()).await,
        sandbox.namespace.secret("out"),
    );
    let name = ticket.ready().await["status"]["externalName"].clone();
    let (token, state) = (out.values().await, state_secret(&sandbox.namespace).await);
    let declare_again = async || {
        remove(&ticket, &out).await;
        sandbox.apply("Ticket", "t", spec.clone()).await;
        ticket
            .condition_saying("Stalled=True/StateMissing", name.as_str().unwrap())
            .await
    };

    // Deleting the stopped object leaves the state too.
    declare_again().await;
    declare_again().await;
    let adopt = json!({"externalName": name, "adoptionPolicy": "Adopt"});
    ticket.patch(json!({"spec": adopt})).await;
    ticket.ready().await;
    assert_eq!(out.values().await, token);
    assert_eq!(
        state.get().await["metadata"]["finalizers"],
        json!(["windlass.io/finalizer"])
    );

    let message = declare_again().await;
    world.shell(message.rsplit_once("run: ").unwrap().1).await;
    assert_ne!(ticket.ready().await["status"]["externalName"], name);
    assert_eq!(sandbox.files("Ticket").len(), 2);
}

async fn state_that_is_out_of_date_gives_a_namesake_no_ownership(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({"approval": "Never", "forProvider": {"zone": "a"}});
    let ticket = sandbox.apply("Ticket", "t", spec).await;
    ticket.ready().await;
    let state = state_secret(&sandbox.namespace).await;
    let old = state.get().await["data"].clone();
    ticket.set(json!({"zone": "b"})).await;
    ticket.ready().await;
    state.patch(json!({"data": old})).await;
    ticket.condition("Stalled=True/StateMissing").await;

    super::allow(&ticket, &KEEP).await;
    ticket.delete().await;
    ticket.gone().await;
    assert_eq!(state.get().await["metadata"]["finalizers"], Value::Null);
    sandbox.apply("Ticket", "t", json!({})).await;
    ticket
        .condition_saying("Stalled=True/StateMissing", "orphaned")
        .await;
}

async fn an_orphaned_role_is_adopted_again_with_a_password_that_works(world: &World) {
    let tenant = Tenant::start(world).await;
    let mut spec =
        json!({"managementPolicies": KEEP, "writeConnectionSecretToRef": {"name": "login"}});
    let (user, login) = (
        tenant.apply("User", spec.clone()).await,
        tenant.namespace.secret("login"),
    );
    user.ready().await;
    let first = tenant.log_in("postgres").await;

    remove(&user, &login).await;
    tenant
        .namespace
        .apply(API, "User", &user.name, spec.clone())
        .await;
    user.condition("Stalled=True/AlreadyExists").await;

    spec["adoptionPolicy"] = json!("Adopt");
    for state_is_lost in [false, true] {
        remove(&user, &login).await;
        if state_is_lost {
            state_secret(&tenant.namespace).await.delete().await;
        }
        tenant
            .namespace
            .apply(API, "User", &user.name, spec.clone())
            .await;
        user.ready().await;
        let password = tenant.log_in("postgres").await.password;
        assert_eq!(password != first.password, state_is_lost);
    }
}
