//! CustomResourceDefinitions, made from a provider's schemas.

mod envelope;
mod provider;
mod structural;

use serde_json::{Value, json};
use structural::{Detail, Side};

pub use provider::provider;

use crate::{
    api::{ConfigKind, MANAGED_BY, annotation},
    json,
    path::{Path, Segment},
    schema::{Form, Kind, Shape},
};

/// etcd takes 1.5 MiB, and the API server adds to what it is sent.
const MAX_BYTES: usize = 1024 * 1024;

#[derive(Clone, Debug)]
pub struct Crd {
    pub name: String,
    pub kind: String,
    /// Also in an annotation, so that an unchanged CRD need not be read or written.
    pub digest: String,
    pub manifest: Value,
}

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub group: &'a str,
    pub version: &'a str,
}

pub fn managed(api: Api<'_>, kind: &Kind) -> Result<Crd, String> {
    check_kind_name(&kind.name)?;
    let mut columns = vec![
        condition_column("Ready", "Ready", "status", 0),
        condition_column("Synced", "Synced", "status", 0),
        condition_column("Reason", "Synced", "reason", 0),
        column("External-Name", "string", ".status.externalName", 0),
    ];
    columns.extend(
        kind.columns
            .iter()
            .filter_map(|c| output_column(&c.name, &c.path, &kind.outputs)),
    );
    columns.extend([
        age_column(),
        condition_column("Message", "Synced", "message", 1),
    ]);

    let names = Names {
        kind: &kind.name,
        plural: &kind.plural,
        category: "windlass",
        namespaced: true,
    };
    fit(|detail| {
        let inputs = structural::convert(&kind.inputs.shape, Side::Input, detail);
        let outputs = structural::convert(&kind.outputs, Side::Output, detail);
        assemble(
            api,
            names,
            &envelope::managed(kind, inputs, outputs),
            &columns,
        )
    })
}

pub fn config(api: Api<'_>, kind: ConfigKind, shape: &Shape) -> Result<Crd, String> {
    let plural = format!("{}s", kind.name().to_lowercase());
    let namespaced = kind == ConfigKind::ProviderConfig;
    let names = Names {
        kind: kind.name(),
        plural: &plural,
        category: "windlass-config",
        namespaced,
    };
    fit(|detail| {
        let inputs = structural::convert(shape, Side::Input, detail);
        assemble(
            api,
            names,
            &envelope::config(inputs, namespaced),
            &ready_columns(),
        )
    })
}

fn check_kind_name(name: &str) -> Result<(), String> {
    if ConfigKind::is_config(name) {
        return Err("this name is taken by the configs; the provider must rename the kind".into());
    }
    let is_valid = name.len() <= 59
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric());
    is_valid.then_some(()).ok_or_else(|| {
        "a kind's name is a capital and then up to 58 letters and digits; the provider must rename it".into()
    })
}

/// The most detailed CRD that is small enough: descriptions go first, then depth.
fn fit(build: impl Fn(Detail) -> Crd) -> Result<Crd, String> {
    let full = Detail {
        descriptions: true,
        depth: usize::MAX,
    };
    let reduced = [usize::MAX, 8, 6, 4, 3, 2, 1, 0].map(|depth| Detail {
        descriptions: false,
        depth,
    });
    std::iter::once(full)
        .chain(reduced)
        .map(build)
        .find(|crd| crd.manifest.to_string().len() <= MAX_BYTES)
        .ok_or_else(|| "its descriptions alone are larger than a CRD can be".into())
}

#[derive(Clone, Copy)]
struct Names<'a> {
    kind: &'a str,
    plural: &'a str,
    category: &'a str,
    namespaced: bool,
}

fn assemble(api: Api<'_>, names: Names<'_>, schema: &Value, columns: &[Value]) -> Crd {
    let name = format!("{}.{}", names.plural, api.group);
    let spec = json!({
        "group": api.group,
        "scope": if names.namespaced { "Namespaced" } else { "Cluster" },
        "names": {
            "kind": names.kind,
            "plural": names.plural,
            "singular": names.kind.to_lowercase(),
            "categories": [names.category],
        },
        "versions": [{
            "name": api.version,
            "served": true,
            "storage": true,
            "subresources": {"status": {}},
            "additionalPrinterColumns": columns,
            "schema": {"openAPIV3Schema": schema},
        }],
    });
    let digest = json::digest(&spec);
    let manifest = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": name,
            "labels": {MANAGED_BY.0: MANAGED_BY.1},
            "annotations": {
                annotation::KIND: names.kind,
                annotation::VERSION: api.version,
                annotation::DIGEST: digest,
            },
        },
        "spec": spec,
    });
    Crd {
        name,
        kind: names.kind.to_owned(),
        digest,
        manifest,
    }
}

fn column(name: &str, kind: &str, path: &str, priority: u8) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path, "priority": priority})
}

fn condition_column(name: &str, condition: &str, field: &str, priority: u8) -> Value {
    column(
        name,
        "string",
        &format!(".status.conditions[?(@.type=='{condition}')].{field}"),
        priority,
    )
}

fn age_column() -> Value {
    column("Age", "date", ".metadata.creationTimestamp", 0)
}

fn ready_columns() -> Vec<Value> {
    vec![
        condition_column("Ready", "Ready", "status", 0),
        condition_column("Reason", "Ready", "reason", 0),
        age_column(),
        condition_column("Message", "Ready", "message", 1),
    ]
}

/// `None` for a path that names no scalar, or that JSONPath could not take as it is.
fn output_column(name: &str, path: &Path, outputs: &Shape) -> Option<Value> {
    let kind = match outputs.at(path)?.form {
        Form::String => "string",
        Form::Integer => "integer",
        Form::Number => "number",
        Form::Boolean => "boolean",
        _ => return None,
    };
    let is_plain = |segment: &Segment| match segment {
        Segment::Key(key) => key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        Segment::Index(_) => true,
    };
    (path.0.iter().all(is_plain) && !name.is_empty())
        .then(|| column(name, kind, &format!(".status.atProvider.{path}"), 0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{schema::Schema, testing::kind};

    const API: Api<'_> = Api {
        group: "g.io",
        version: "v1",
    };

    fn part<'a>(crd: &'a Crd, section: &str, field: &str) -> &'a Value {
        let root = &crd.manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        &root["properties"][section]["properties"][field]
    }

    #[test]
    fn inputs_keep_constraints_and_refuse_secrets_while_outputs_are_loose() {
        let crd = managed(API, &kind()).unwrap();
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
    fn a_large_schema_loses_descriptions_before_depth() {
        let with = |count: usize, leaf: Value| {
            let fields: Value = (0..count)
                .map(|n| (format!("field{n}"), leaf.clone()))
                .collect();
            let schema = json!({"properties": {"outer": {"properties": fields}}});
            let kind = Kind {
                inputs: Schema::parse(&schema.to_string()).unwrap(),
                ..kind()
            };
            part(&managed(API, &kind).unwrap(), "spec", "forProvider")["properties"]["outer"]
                .clone()
        };
        let wordy = with(
            300,
            json!({"type": "string", "description": "x".repeat(4000)}),
        );
        assert_eq!(wordy["properties"]["field0"], json!({"type": "string"}));
        let wide = with(300, json!({"type": "string", "enum": ["x".repeat(4000)]}));
        assert_eq!(
            wide,
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
        );
    }

    #[test]
    fn a_name_that_cannot_be_a_kind_is_refused() {
        for name in ["ProviderConfig", "lower", "With/Slash", &"A".repeat(60)] {
            assert!(
                managed(
                    API,
                    &Kind {
                        name: name.into(),
                        ..kind()
                    }
                )
                .is_err(),
                "{name}"
            );
        }
    }
}
