//! An object's own `readinessChecks`.

use serde_json::json;

use crate::support::{Object, Sandbox, World, tests};

tests![
    an_object_is_ready_only_while_its_checks_pass_and_publishes_meanwhile,
    a_drifted_object_is_judged_by_its_checks_and_still_exports,
    a_check_or_an_export_without_its_fields_is_refused_when_applied,
];

const NOT_READY: &str = "Ready=False/Unavailable";

async fn an_object_is_ready_only_while_its_checks_pass_and_publishes_meanwhile(world: &World) {
    let sandbox = Sandbox::start(world, &["Ticket"]).await;
    let spec = json!({
        "forProvider": {"size": 0, "zone": "a"},
        "writeConnectionSecretToRef": {"name": "out"},
        "readinessChecks": [
            {"type": "None"},
            {"type": "NonEmpty", "fieldPath": "status.atProvider.id"},
            {"type": "MatchInteger", "fieldPath": "status.atProvider.size", "matchInteger": 0},
            {"type": "MatchCondition"},
            {"type": "CEL", "expression": "self.status.atProvider.zone == self.spec.forProvider.zone"},
            {"type": "MatchString", "fieldPath": "status.atProvider.labels[x.y/state]", "matchString": "up"},
        ],
    });
    let ticket = sandbox.apply("Ticket", "t", spec).await;
    assert_eq!(
        ticket.condition(NOT_READY).await,
        "readinessChecks[5] (MatchString): status.atProvider.labels[x.y/state] is not set"
    );
    assert!(ticket.has("Synced=True/ReconcileSuccess").await);
    assert!(
        sandbox
            .namespace
            .secret("out")
            .values()
            .await
            .contains_key("token")
    );

    // Nothing announces this, so it is the quicker poll of an object that is not Ready.
    sandbox.tap.observe.rewrite(|_, answer| {
        let outputs = &mut answer.snapshot.as_mut().unwrap().outputs_json;
        let mut observed: serde_json::Value = serde_json::from_str(outputs).unwrap();
        observed["labels"] = json!({"x.y/state": "up"});
        *outputs = observed.to_string();
    });
    ticket.ready().await;

    ticket.set(json!({"size": 1})).await;
    let expected = "readinessChecks[2] (MatchInteger): status.atProvider.size is 1, not 0";
    ticket.condition_saying(NOT_READY, expected).await;
}

async fn a_drifted_object_is_judged_by_its_checks_and_still_exports(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    let spec = json!({
        "forProvider": {"size": 1},
        "managementPolicies": ["Observe", "Create", "Delete"],
        "readinessChecks": [{"type": "CEL", "expression": "self.status.atProvider.size < 5"}],
        "exports": [{"configMap": "facts", "key": "size", "expression": "self.status.atProvider.size"}],
    });
    let bucket = sandbox.apply("Bucket", "b", spec).await;
    bucket.ready().await;
    let facts = sandbox.namespace.object("v1", "ConfigMap", "facts");
    for (size, ready) in [
        (2, "Ready=True/Available"),
        (9, NOT_READY),
        (3, "Ready=True/Available"),
    ] {
        sandbox.tamper("Bucket", "size", json!(size));
        bucket.nudge().await;
        bucket.conditions(&["Synced=False/Drifted", ready]).await;
        assert_eq!(facts.get().await["data"]["size"], size.to_string());
    }
}

async fn a_check_or_an_export_without_its_fields_is_refused_when_applied(world: &World) {
    let sandbox = Sandbox::start(world, &["Bucket"]).await;
    sandbox.apply("Bucket", "served", json!({})).await;
    let check = |check| json!({"readinessChecks": [check]});
    let export = |export| json!({"exports": [export]});
    for (spec, expected) in [
        (check(json!({"type": "NonEmpty"})), "set fieldPath"),
        (
            check(json!({"type": "MatchString", "fieldPath": "a"})),
            "set matchString",
        ),
        (
            check(json!({"type": "MatchInteger", "fieldPath": "a"})),
            "set matchInteger",
        ),
        (
            check(json!({"type": "MatchTrue", "fieldPath": "a", "matchString": "b"})),
            "set matchString",
        ),
        (
            check(json!({"type": "None", "matchCondition": {}})),
            "set matchCondition",
        ),
        (check(json!({"type": "CEL"})), "set expression"),
        (check(json!({"type": "Sometimes"})), "Unsupported value"),
        (
            json!({"dependsOn": [{"kind": "Bucket", "name": "a", "readinessChecks": [{"type": "CEL"}]}]}),
            "set expression",
        ),
        (
            export(json!({"key": "k", "expression": "1"})),
            "exactly one of secret and configMap",
        ),
        (
            export(json!({"secret": "a", "configMap": "a", "key": "k", "expression": "1"})),
            "exactly one",
        ),
        (
            export(json!({"secret": "../a", "key": "k", "expression": "1"})),
            "exports[0].secret",
        ),
        (
            export(json!({"secret": "a", "key": "a,b", "expression": "1"})),
            "exports[0].key",
        ),
    ] {
        let manifest = sandbox
            .namespace
            .manifest(&sandbox.api_version(), "Bucket", "b", spec);
        let refusal = Object::try_apply(&world.client, &manifest).await.err();
        let refusal = refusal.map(|error| error.to_string()).unwrap_or_default();
        assert!(refusal.contains(expected), "{manifest}: {refusal}");
    }
}
