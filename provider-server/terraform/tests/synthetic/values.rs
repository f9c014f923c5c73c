//! Values keep their meaning between inputs, the plugin, state and outputs.

use bigdecimal::BigDecimal;
use serde_json::{Value, json};
use windlass_sdk::untyped::{Provider, Request};
use windlass_terraform::wire;

use crate::{
    plugin::{Method, Schemas, values::UNKNOWN},
    rig::{MARKER, Rig, after, done, edited, schemas, stored, thing},
};

crate::trials![
    null_and_empty_stay_distinct,
    a_change_between_null_and_empty_is_a_change,
    what_is_planned_as_unknown_is_applied_as_unknown,
    inputs_that_are_not_known_yet_are_validated_as_unknown,
    big_numbers_are_exact_through_inputs_state_and_back,
    a_number_is_the_same_in_any_encoding,
    a_change_in_the_last_digit_is_a_change,
    a_dynamic_value_keeps_its_keys_and_types,
    a_reply_in_json_is_understood,
    write_only_values_reach_the_plugin_and_nothing_else,
    sensitive_values_are_secret_outputs_only,
];

async fn null_and_empty_stay_distinct() {
    let rig = Rig::new().await;
    let empty = json!({"name": "", "aliases": [], "tags": {}});
    let null = json!({"name": null, "aliases": null, "tags": null});
    for (inputs, expected) in [(&empty, &empty), (&null, &null), (&json!({}), &null)] {
        let request = rig.existing(inputs.clone()).await;
        let (snapshot, changes) = rig.observe(&request).await;
        assert_eq!(changes, []);
        let places = [
            rig.plugin.last(Method::Apply).config,
            rig.plugin.last(Method::Plan).prior,
            stored(&snapshot)["attributes"].take(),
            snapshot.outputs.unwrap(),
        ];
        for place in places {
            for (name, value) in expected.as_object().unwrap() {
                assert_eq!(&place[name], value, "{name} of {place}");
            }
        }
    }
}

async fn a_change_between_null_and_empty_is_a_change() {
    let rig = Rig::new().await;
    for (name, empty) in [
        ("name", json!("")),
        ("aliases", json!([])),
        ("tags", json!({})),
    ] {
        let both = [json!({}), json!({name: empty})];
        for (from, to) in [(&both[0], &both[1]), (&both[1], &both[0])] {
            let request = rig.existing(from.clone()).await;
            let (_, changes) = rig.observe(&edited(&request, to.clone())).await;
            let paths: Vec<_> = changes.iter().map(|change| &change.path).collect();
            assert_eq!(paths, [name], "{from} to {to}");
        }
    }
}

async fn what_is_planned_as_unknown_is_applied_as_unknown() {
    let rig = Rig::new().await;
    let request = rig.existing(json!({})).await;
    rig.plugin.on(Method::Plan, |_, reply| {
        reply.state["self_link"] = UNKNOWN.into();
    });
    rig.plugin.on(Method::Apply, |_, reply| {
        reply.state["self_link"] = "link".into();
    });
    let (_, changes) = rig.observe(&request).await;
    assert!(!changes.is_empty(), "null to unknown is a change");

    let updated = done(rig.bridge.update(request).await);
    let applied = rig.plugin.last(Method::Apply);
    assert_eq!(applied.prior["self_link"], Value::Null);
    assert_eq!(applied.wanted["self_link"], UNKNOWN);
    assert_eq!(applied.wanted["zone"], Value::Null);
    assert_eq!(updated.outputs.unwrap()["selfLink"], "link");
}

async fn inputs_that_are_not_known_yet_are_validated_as_unknown() {
    let rig = Rig::new().await;
    let request = Request {
        unknown_paths: ["name", "networkRule.portRange", "tags[a.b]"]
            .map(String::from)
            .into(),
        ..thing(json!({"aliases": [], "networkRule": {}}))
    };
    assert_eq!(rig.bridge.validate(request).await.unwrap().violations, []);
    let config = rig.plugin.last(Method::Validate).config;
    assert_eq!(config["name"], UNKNOWN);
    assert_eq!(config["network_rule"][0]["port_range"], UNKNOWN);
    assert_eq!(config["tags"], UNKNOWN);
    assert_eq!(config["aliases"], json!([]));
    assert_eq!(config["zone"], Value::Null);
}

/// As JSON text says it.
fn decimal(value: &Value) -> BigDecimal {
    value.to_string().trim_matches('"').parse().unwrap()
}

/// As a plugin reads it: a float is its exact binary value.
fn sent_decimal(value: &Value) -> BigDecimal {
    match value.as_f64().filter(|_| value.is_f64()) {
        Some(float) => float.try_into().unwrap(),
        None => decimal(value),
    }
}

async fn big_numbers_are_exact_through_inputs_state_and_back() {
    let rig = Rig::new().await;
    for size in [
        json!(1_u64 << 63),
        json!(u64::MAX),
        json!(i64::MIN),
        json!((1_u64 << 53) + 1),
        json!(1e30),
        json!(0.1),
        json!(-2.5e-30),
        json!("1234567890123456789012345678901234567891"),
        json!("-0.1234567890123456789012345678901234567891"),
    ] {
        let exact = decimal(&size);
        let request = rig.existing(json!({"size": size})).await;
        let sent = rig.plugin.last(Method::Apply).config["size"].take();
        assert_eq!(sent_decimal(&sent), exact);

        let (snapshot, changes) = rig.observe(&request).await;
        assert_eq!(changes, [], "{size}");
        // Outputs go to the API server, which has only 64-bit integers and doubles.
        let shown = &snapshot.outputs.as_ref().unwrap()["size"];
        match size.as_i64() {
            Some(whole) => assert_eq!(*shown, whole),
            None => assert_eq!(shown.as_f64(), exact.to_string().parse().ok()),
        }

        rig.observe(&after(&request, &snapshot)).await;
        let returned = rig.plugin.last(Method::Plan).prior["size"].take();
        assert_eq!(sent_decimal(&returned), exact);
    }
}

async fn a_number_is_the_same_in_any_encoding() {
    let rig = Rig::new().await;
    for (size, read) in [
        (json!(0.1), json!(0.1)),
        (json!(3), json!(3.0)),
        (json!(3), json!("3.00")),
        (json!("0.5"), json!(0.5)),
        (json!(1e30), json!("1e+30")),
    ] {
        let request = rig.existing(json!({"size": size})).await;
        rig.plugin.on(Method::Read, move |_, reply| {
            reply.state["size"] = read.clone();
        });
        assert_eq!(rig.observe(&request).await.1, [], "{size}");
    }
}

async fn a_change_in_the_last_digit_is_a_change() {
    let rig = Rig::new().await;
    let size = |last: u8| json!({"size": format!("{}{last}", "123456789".repeat(5))});
    let request = rig.existing(size(1)).await;
    let (_, changes) = rig.observe(&edited(&request, size(2))).await;
    assert_eq!(changes.len(), 1);
    let shown = changes[0].after.as_ref().unwrap();
    assert_eq!(decimal(shown), decimal(&size(2)["size"]));
}

async fn a_dynamic_value_keeps_its_keys_and_types() {
    let rig = Rig::new().await;
    let anything = json!({"snake_key": ["1", 1, true], "camelKey": {}});
    let of = json!(["object", {
        "snake_key": ["tuple", ["string", "number", "bool"]],
        "camelKey": ["object", {}],
    }]);
    let request = rig.existing(json!({"anything": anything})).await;
    let sent = rig.plugin.last(Method::Apply).config["anything"].take();
    assert_eq!(sent, json!([{"$type": of}, anything]));

    let (snapshot, changes) = rig.observe(&request).await;
    assert_eq!(changes, []);
    let kept = stored(&snapshot)["attributes"]["anything"].take();
    assert_eq!(kept, json!({"value": anything, "type": of}));
    assert_eq!(snapshot.outputs.unwrap()["anything"], anything);
}

async fn a_reply_in_json_is_understood() {
    let rig = Rig::new().await;
    let request = rig.existing(json!({"name": "a", "size": 0.1})).await;
    rig.plugin.on(Method::Upgrade, |call, reply| {
        reply.raw_state = Some(wire::DynamicValue {
            msgpack: Vec::new(),
            json: call.text.clone().into(),
        });
    });
    assert_eq!(rig.observe(&request).await.1, []);
    assert_eq!(rig.plugin.last(Method::Read).prior["name"], "a");
}

async fn write_only_values_reach_the_plugin_and_nothing_else() {
    let inputs = |name: &str| {
        let secret = format!("{MARKER}-{name}");
        json!({"name": name, "tokenWo": secret, "extraDisk": [{"seedWo": secret}]})
    };
    // One plugin forgets them, as it should. The other hands them back.
    for (protocol, forgets) in [(5, true), (6, true), (5, false), (6, false)] {
        let schemas = Schemas {
            protocol,
            ..schemas()
        };
        let rig = Rig::with(schemas, |_| ()).await;
        rig.plugin.on(Method::Plan, move |_, reply| {
            if forgets {
                reply.state["token_wo"] = Value::Null;
                reply.state["extra_disk"][0]["seed_wo"] = Value::Null;
            }
        });
        let made = done(rig.bridge.create(thing(inputs("a"))).await);
        assert!(rig.plugin.last(Method::Validate).write_only_allowed);
        let request = after(&thing(inputs("b")), &made);
        let (seen, changes) = rig.observe(&request).await;
        let updated = done(rig.bridge.update(request.clone()).await);

        let applies = rig.plugin.calls(Method::Apply);
        assert_eq!(applies.len(), 2);
        for (apply, name) in applies.iter().zip(["a", "b"]) {
            let secret = &inputs(name)["tokenWo"];
            assert_eq!(&apply.config["token_wo"], secret);
            assert_eq!(&apply.config["extra_disk"][0]["seed_wo"], secret);
        }
        assert!(!format!("{changes:?}").contains(MARKER), "{changes:?}");
        if forgets {
            assert_eq!(rig.observe(&after(&request, &updated)).await.1, []);
        }
        for snapshot in [made, seen, updated] {
            let shown = format!("{:?} {}", snapshot.outputs, stored(&snapshot));
            assert!(!shown.contains(MARKER), "{shown}");
            assert!(snapshot.secret_outputs.is_empty());
        }
    }
}

async fn sensitive_values_are_secret_outputs_only() {
    let rig = Rig::new().await;
    let inputs = |age: &str| {
        let secret = format!("{MARKER}-{age}");
        json!({
            "password": secret,
            "networkRule": {"apiKey": secret},
            "extraDisk": [{"diskSize": 1, "unlockKey": secret}],
        })
    };
    let request = rig.existing(inputs("old")).await;
    for wanted in [inputs("new"), json!({})] {
        let (snapshot, changes) = rig.observe(&edited(&request, wanted)).await;
        assert!(changes.iter().any(|change| change.path == "password"));
        let shown = format!("{:?} {changes:?}", snapshot.outputs);
        assert!(!shown.contains(MARKER), "{shown}");
        let keys: Vec<_> = snapshot.secret_outputs.keys().collect();
        let expected = ["extraDisk.0.unlockKey", "networkRule.apiKey", "password"];
        assert_eq!(keys, expected);
    }
}
