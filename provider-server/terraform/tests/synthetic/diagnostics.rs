//! A plugin's complaints, as the user reads them.

use serde_json::{Value, json};
use windlass_sdk::{
    Code,
    untyped::{Provider, Request},
};
use windlass_terraform::wire::diagnostic::Severity;

use crate::{
    plugin::{Call, Method, Reply, Schemas},
    rig::{MARKER, Rig, deleting, done, schemas, state_of, thing},
};

crate::trials![
    a_field_is_named_as_the_user_wrote_it,
    a_path_that_the_schema_lacks_loses_no_message,
    a_warning_fails_nothing,
    a_flag_makes_an_unmarked_attribute_sensitive,
    a_refused_config_is_not_blamed_on_the_inputs,
    secrets_in_a_diagnostic_are_masked,
    secrets_in_a_failed_call_are_masked,
    secrets_in_state_of_an_older_schema_are_masked,
    a_secret_that_an_apply_has_just_made_is_masked,
];

async fn a_field_is_named_as_the_user_wrote_it() {
    let rig = Rig::new().await;
    let request = thing(json!({"networkRule": {}, "extraDisk": [{}, {}]}));
    for (steps, path) in [
        (json!(["token_wo"]), "tokenWo"),
        (json!(["network_rule"]), "networkRule"),
        (json!(["network_rule", 0]), "networkRule"),
        (
            json!(["network_rule", 0, "port_range"]),
            "networkRule.portRange",
        ),
        (
            json!(["network_rule", 0, "header_values", ["x_y.z/w"]]),
            "networkRule.headerValues[x_y.z/w]",
        ),
        (json!(["tags", ["cost_centre"]]), "tags.cost_centre"),
        (
            json!(["extra_disk", 1, "disk_size"]),
            "extraDisk[1].diskSize",
        ),
        (json!(["aliases", 2]), "aliases[2]"),
        (json!(["anything", "snake_key"]), "anything.snake_key"),
    ] {
        rig.plugin.on(Method::Validate, move |_, reply| {
            reply.fail_at(&steps, "it is too plain");
        });
        let validation = rig.bridge.validate(request.clone()).await.unwrap();
        let error = rig.bridge.create(request.clone()).await.unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        assert!(error.had_no_effect());
        assert!(error.message().contains(path), "{error}");
        for violations in [&validation.violations, error.violations()] {
            let [violation] = violations else {
                panic!("{violations:?}");
            };
            assert_eq!(violation.path, path);
            assert!(violation.message.contains("it is too plain"));
        }
    }
}

async fn a_path_that_the_schema_lacks_loses_no_message() {
    let rig = Rig::new().await;
    rig.plugin.on(Method::Plan, |_, reply| {
        reply.fail_at(&json!(["no_such", 3, ["key"]]), "first");
        reply.fail_at(&json!(["name", -1]), "second");
        reply.fail("third");
    });
    let error = rig.bridge.create(thing(json!({}))).await.unwrap_err();
    for detail in ["first", "second", "third"] {
        assert!(error.message().contains(detail), "{error}");
    }
}

async fn a_warning_fails_nothing() {
    use Method::{Apply, Configure, Plan, Read, Upgrade, Validate, ValidateProvider};
    let rig = Rig::new().await;
    for method in [
        ValidateProvider,
        Configure,
        Validate,
        Plan,
        Apply,
        Upgrade,
        Read,
    ] {
        rig.plugin.on(method, |_, reply| {
            reply.fail_at(&json!(["name"]), "it is deprecated");
            reply.diagnostics[0].set_severity(Severity::Warning);
        });
    }
    let request = rig.existing(json!({"name": "a"})).await;
    assert_eq!(rig.observe(&request).await.1, []);
    done(rig.bridge.delete(deleting(&request)).await);
}

async fn a_refused_config_is_not_blamed_on_the_inputs() {
    for method in [Method::ValidateProvider, Method::Configure] {
        let rig = Rig::new().await;
        rig.plugin.on(method, |call, reply| {
            let detail = format!("{} has expired", call.config["access_key"]);
            reply.fail_at(&json!(["access_key"]), &detail);
        });
        let request = Request {
            config: json!({"accessKey": MARKER}),
            ..thing(json!({}))
        };
        let error = rig.bridge.create(request.clone()).await.unwrap_err();
        assert_eq!(error.code(), Code::FailedPrecondition);
        assert!(error.had_no_effect());
        let message = error.message();
        assert!(message.contains("accessKey") && message.contains("has expired"));
        assert!(!format!("{error:?}").contains(MARKER), "{error:?}");

        rig.plugin.behave();
        rig.create_in_the_end(&request).await;
    }
}

/// Complains with all that the call held.
fn quote(call: &Call, reply: &mut Reply) {
    let (provider, config, prior) = (&call.provider, &call.config, &call.prior);
    let detail = format!("quoting {provider} {config} {prior} {}", call.text);
    reply.fail_at(&json!(["name"]), &detail);
    reply.diagnostics[0].summary = detail;
}

async fn secrets_in_a_diagnostic_are_masked() {
    assert_masked(quote).await;
}

async fn secrets_in_a_failed_call_are_masked() {
    assert_masked(|call, reply| {
        quote(call, reply);
        reply.status = reply.diagnostics.pop().map(|quoted| quoted.detail);
    })
    .await;
}

async fn assert_masked(quote: fn(&Call, &mut Reply)) {
    let inputs = |age: &str| -> Value {
        let secret = |which: &str| format!("{MARKER}-{age}-{which}");
        json!({
            "name": "in-the-open",
            "password": secret("with \"quotes\"\nand lines"),
            "tokenWo": secret("token"),
            "networkRule": {"apiKey": secret("api")},
            "extraDisk": [{"unlockKey": secret("disk")}],
        })
    };
    let rig = Rig::new().await;
    let request = Request {
        config: json!({"accessKey": format!("{MARKER}-config")}),
        inputs: inputs("new"),
        ..rig.existing(inputs("old")).await
    };
    // What the read finds was in neither the inputs nor the state.
    let rotate = |_: &Call, reply: &mut Reply| {
        reply.state["issued_key"] = format!("{MARKER}-rotated").into();
    };
    for method in [
        Method::Upgrade,
        Method::Read,
        Method::Validate,
        Method::Plan,
        Method::Apply,
    ] {
        rig.plugin.behave();
        rig.plugin.on(Method::Read, rotate);
        rig.plugin.on(method, quote);
        let errors = [
            rig.bridge.observe(request.clone()).await.err(),
            rig.bridge.update(request.clone()).await.err(),
            rig.bridge.delete(deleting(&request)).await.err(),
        ];
        let errors: Vec<_> = errors.into_iter().flatten().collect();
        assert!(!errors.is_empty(), "{method:?}");
        for error in errors {
            let shown = format!("{error:?}");
            assert!(shown.contains("in-the-open"), "{method:?}: {shown}");
            assert!(!shown.contains(MARKER), "{method:?}: {shown}");
        }
    }

    rig.plugin.on(Method::Validate, quote);
    let shown = format!("{:?}", rig.bridge.validate(request).await);
    assert!(
        shown.contains("quoting") && !shown.contains(MARKER),
        "{shown}"
    );
}

async fn secrets_in_state_of_an_older_schema_are_masked() {
    let schemas = Schemas {
        version: 1,
        ..schemas()
    };
    let rig = Rig::with(schemas, |_| ()).await;
    rig.plugin.on(Method::Upgrade, quote);
    // The secret has since been renamed, so no schema says that it is one.
    let attributes =
        json!({"id": "thing-9", "passphrase": MARKER, "logins": [{"key": format!("{MARKER}-2")}]});
    let stored = json!({"type": "synthetic_thing", "schemaVersion": 0, "attributes": attributes});
    let request = Request {
        state: Some(state_of(&stored)),
        ..thing(json!({}))
    };
    let error = rig.bridge.observe(request).await.unwrap_err();
    assert!(error.message().contains("quoting"), "{error}");
    assert!(!format!("{error:?}").contains(MARKER), "{error:?}");
}

async fn a_secret_that_an_apply_has_just_made_is_masked() {
    let rig = Rig::new().await;
    rig.plugin.on(Method::Apply, |_, reply| {
        reply.state["issued_key"] = MARKER.into();
        reply.fail(&format!("cannot sign in with {MARKER}"));
    });
    let error = rig.bridge.create(thing(json!({}))).await.unwrap_err();
    assert!(error.message().contains("cannot sign in"), "{error}");
    assert!(!format!("{error:?}").contains(MARKER), "{error:?}");
}

async fn a_flag_makes_an_unmarked_attribute_sensitive() {
    let mark = |options: &mut windlass_terraform::Options| {
        options.sensitive = vec!["synthetic_thing.name".into()];
    };
    let rig = Rig::with(crate::rig::schemas(), mark).await;
    let (seen, _) = rig
        .observe(&rig.existing(json!({"name": MARKER})).await)
        .await;
    assert_eq!(seen.secret_outputs["name"].expose(), MARKER);
    assert!(!seen.outputs.unwrap().to_string().contains(MARKER));

    let mut options = rig.plugin.options();
    options.sensitive = vec!["synthetic_thing.nmae".into()];
    let refusal = windlass_terraform::Bridge::start(options)
        .await
        .err()
        .unwrap();
    assert!(
        refusal.to_string().contains("synthetic_thing.nmae"),
        "{refusal}"
    );
}
