use super::*;
use crate::{schema::Schema, testing::kind};

fn managed(kind: &Kind) -> Result<Crd, String> {
    let api = Api {
        group: "g.io",
        version: "v1",
        neighbours: &Neighbours::default(),
    };
    super::managed(api, kind)
}

fn part<'a>(crd: &'a Crd, section: &str, field: &str) -> &'a Value {
    let root = &crd.manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    &root["properties"][section]["properties"][field]
}

#[test]
fn inputs_keep_constraints_and_refuse_secrets_while_outputs_are_loose() {
    let crd = managed(&kind()).unwrap();
    let inputs = &part(&crd, "spec", "forProvider")["properties"];
    assert_eq!(
        inputs["size"],
        json!({"type": "integer", "minimum": 0, "description": "How big."})
    );
    assert_eq!(
        inputs["password"]["x-kubernetes-validations"][0]["rule"],
        "false"
    );
    assert_eq!(
        inputs["doc"],
        json!({"x-kubernetes-preserve-unknown-fields": true})
    );
    let outputs = &part(&crd, "status", "atProvider")["properties"];
    assert_eq!(
        outputs["size"],
        json!({"type": "integer", "description": "How big."})
    );
    let secret = part(&crd, "spec", "writeConnectionSecretToRef")["description"].to_string();
    assert!(secret.contains("token: Opens it."), "{secret}");
}

#[test]
fn init_provider_has_the_fields_and_rules_of_for_provider_without_their_descriptions() {
    let crd = managed(&kind()).unwrap();
    let initial = &part(&crd, "spec", "initProvider")["properties"];
    assert_eq!(initial["size"], json!({"type": "integer", "minimum": 0}));
    assert!(initial["password"]["x-kubernetes-validations"].is_array());
}

#[test]
fn a_kind_has_only_the_fields_that_it_can_use() {
    for (keeps_state, read_only, expected) in [
        (false, false, [true, false]),
        (true, false, [true, true]),
        (true, true, [false, false]),
    ] {
        let crd = managed(&Kind {
            keeps_state,
            read_only,
            ..kind()
        })
        .unwrap();
        let has = |field| part(&crd, "spec", field).is_object();
        assert_eq!(["initProvider", "adoptStateFrom"].map(has), expected);
    }
}

#[test]
fn a_large_schema_loses_deep_descriptions_then_the_depth_of_init_provider_then_the_rest() {
    let with = |leaf: Value| {
        let fields: Value = (0..300)
            .map(|n| (format!("field{n}"), leaf.clone()))
            .collect();
        let schema =
            json!({"properties": {"outer": {"description": "Kept.", "properties": fields}}});
        let crd = managed(&Kind {
            inputs: Schema::parse(&schema.to_string()).unwrap(),
            ..kind()
        })
        .unwrap();
        assert!(crd.manifest.to_string().len() <= 1 << 20);
        let outer = |section| &part(&crd, "spec", section)["properties"]["outer"];
        assert_eq!(outer("forProvider")["description"], "Kept.");
        let is_cut = ["initProvider", "forProvider"]
            .map(|section| outer(section)["x-kubernetes-preserve-unknown-fields"] == true);
        assert_eq!(is_cut, [crd.losses.depth, crd.losses.input_depth]);
        (crd.losses.descriptions, is_cut)
    };
    let text = |keyword: &str, value: Value| json!({"type": "string", keyword: value});
    let wordy = |bytes| text("description", json!("x".repeat(bytes)));
    let wide = |bytes| text("enum", json!(["x".repeat(bytes)]));
    assert_eq!(with(wordy(3000)), (false, [false, false]));
    assert_eq!(with(wordy(4000)), (true, [false, false]));
    assert_eq!(with(wide(3000)), (false, [true, false]));
    assert_eq!(with(wide(4000)), (false, [true, true]));
}

#[test]
fn a_name_that_cannot_be_a_kind_is_refused() {
    for name in ["ProviderConfig", "lower", "With/Slash", &"A".repeat(60)] {
        assert!(
            managed(&Kind {
                name: name.into(),
                ..kind()
            })
            .is_err(),
            "{name}"
        );
    }
}
