//! The CRD of `Rotation`, and the admission policy that must be in force before it.

use serde_json::{Value, json};

use super::{
    Api, Crd, Names, Neighbours, age_column, assemble, column, condition_column,
    envelope::{self, object, root, text},
};
use crate::{
    api::{GROUP, MANAGED_BY, annotation::DIGEST, lists::MAX_EXPORTS},
    exports, json,
    rotation::{KIND, MAX_NAME_LEN, PLURAL, annotation::REQUESTED_AT},
};

/// Of the policy and of its binding.
pub const POLICY_NAME: &str = "rotations.windlass.io";

/// Fields of a managed object that cannot be the same for every child, and what to do instead.
const NOT_IN_A_TEMPLATE: [(&str, &str); 6] = [
    ("externalName", "each child makes a new resource; remove it"),
    (
        "adoptionPolicy",
        "each child makes a new resource; remove it",
    ),
    (
        "adoptStateFrom",
        "each child makes a new resource; remove it",
    ),
    ("garbageCollectionDeadline", "use spec.overlap"),
    ("writeConnectionSecretToRef", "use spec.target"),
    ("exports", "use spec.target.exports"),
];

pub fn crd() -> Crd {
    let period = |description: &str| {
        json!({
            "type": "string", "description": description, "minLength": 2, "maxLength": 32,
            "pattern": "^([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?$",
        })
    };
    let spec = json!({
        "template": template(),
        "interval": period("How long the target holds one credential, such as 12h or 30d. Left out, \
                            it rotates only on request and when the template changes."),
        "overlap": period("How long the old credential still works after the target has moved. \
                           Allow for the slowest client to read the Secret again."),
        "target": target(),
    });
    let time = |description: &str| json!({"type": "string", "format": "date-time", "description": description});
    let status = json!({
        "epoch": {"type": "integer", "format": "int64", "description": "The number of the credential in the target."},
        "current": text("The name of the child that the target holds."),
        "lastRotationTime": time("When the target last moved."),
        "nextRotationTime": time("When the next credential is made."),
        "connectionSecret": envelope::published(),
    });
    let mut schema = root(
        "Makes a new managed object each period, and keeps its outputs in one Secret.",
        &["template", "overlap", "target"],
        &spec,
        status,
    );
    schema["properties"]["metadata"] = json!({
        "type": "object", "properties": {"name": {"type": "string", "maxLength": MAX_NAME_LEN}},
    });
    let columns = [
        condition_column("Ready", "Ready", "status", 0),
        condition_column("Synced", "Synced", "status", 0),
        condition_column("Reason", "Synced", "reason", 0),
        column("Current", "string", ".status.current", 0),
        column("Rotated", "date", ".status.lastRotationTime", 0),
        age_column(),
        condition_column("Message", "Synced", "message", 1),
    ];
    let names = Names {
        kind: KIND,
        plural: PLURAL,
        category: "windlass",
        namespaced: true,
    };
    let api = Api {
        group: GROUP,
        version: "v1",
        neighbours: &Neighbours::default(),
    };
    assemble(api, names, &schema, &columns)
}

fn template() -> Value {
    let mut spec = envelope::any_managed_spec();
    spec["description"] = "Each child's spec. Its expressions can name `epoch`.".into();
    let mut rules = vec![json!({
        "rule": "!has(self.managementPolicies) || 'Create' in self.managementPolicies",
        "fieldPath": ".managementPolicies",
        "message": "each child makes a new resource; add Create",
    })];
    for (field, remedy) in NOT_IN_A_TEMPLATE {
        spec["properties"][field]["description"] = format!("Not in a template: {remedy}.").into();
        rules.push(json!({
            "rule": format!("!has(self.{field})"),
            "fieldPath": format!(".{field}"),
            "message": format!("not in a template: {remedy}"),
        }));
    }
    spec["x-kubernetes-validations"] = rules.into();
    let word = |description: &str, pattern: &str, most: u16| json!({"type": "string", "description": description, "pattern": pattern, "maxLength": most});
    let metadata = json!({
        "labels": envelope::text_map("Labels for each new child."),
        "annotations": envelope::text_map("Annotations for each new child."),
    });
    let properties = json!({
        "apiVersion": word("The child's GROUP/VERSION.", "^[a-z0-9][-a-z0-9.]*/[a-z][a-z0-9]*$", 320),
        "kind": word("Any managed kind that you may create in this namespace.", "^[A-Z][A-Za-z0-9]+$", 63),
        "resource": word("The kind's plural. Needed only if it is not the regular English one.", "^[a-z][-a-z0-9]*$", 63),
        "metadata": object("Each child's metadata. Its name is the Rotation's, a dash and the epoch.", &[], &metadata),
        "spec": spec,
    });
    let mut template = object(
        "The managed object to make each period. A change to its spec makes a new one at once.",
        &["apiVersion", "kind"],
        &properties,
    );
    // Children are looked for in one kind, so that the right to create another gives no way in.
    template["x-kubernetes-validations"] = json!([{
            "rule": "self.kind == oldSelf.kind && self.apiVersion.split('/')[0] == oldSelf.apiVersion.split('/')[0]",
            "message": "the group and kind cannot change; make another Rotation",
    }]);
    template
}

fn target() -> Value {
    let mut target = envelope::secret_to_write(
        "The Secret in this namespace that holds the current child's outputs, and the exports.",
    );
    let export = exports::entry_properties(
        "CEL over `outputs`, `epoch` and `self`, which is the child. What is not a string is written as JSON.",
    );
    target["properties"]["exports"] = json!({
        "type": "array", "maxItems": MAX_EXPORTS,
        "description": "More keys. One that has an output's name takes its place.",
        "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["key"],
        "items": object("One key.", &["key", "expression"], &export),
    });
    target
}

/// A policy and its binding, each with its plural. The reconciler may create any managed kind, so
/// the API server has to ask whether a Rotation's author may.
pub fn admission() -> [(&'static str, Value); 2] {
    let request =
        |object: &str| format!("{object}.metadata.?annotations[?'{REQUESTED_AT}'].orValue('')");
    let policy = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [GROUP], "apiVersions": ["*"], "resources": [PLURAL],
            "operations": ["CREATE", "UPDATE"],
        }]},
        "matchConditions": [{
            "name": "may-cause-a-create",
            "expression": format!(
                "oldObject == null || object.spec != oldObject.spec || {} != {}",
                request("object"), request("oldObject"),
            ),
        }],
        "variables": [
            {"name": "group", "expression": "object.spec.template.apiVersion.split('/')[0]"},
            {"name": "word", "expression": "object.spec.template.kind.lowerAscii()"},
            // The same guess as `Template::checked_plural`.
            {"name": "plural", "expression": "has(object.spec.template.resource) ? object.spec.template.resource \
                : variables.word.matches('[^aeiou]y$') ? variables.word.substring(0, size(variables.word) - 1) + 'ies' \
                : variables.word + (variables.word.matches('(s|x|z|ch|sh)$') ? 'es' : 's')"},
        ],
        "validations": [{
            "expression": "authorizer.group(variables.group).resource(variables.plural)\
                           .namespace(request.namespace).check('create').allowed()",
            "reason": "Forbidden",
            "messageExpression": "'spec.template: you may not create ' + variables.plural + '.' + variables.group \
                + ' in this namespace, so neither may your Rotation; ask for that right, or set \
                spec.template.resource if the kind has another plural'",
        }],
    });
    let binding = json!({"policyName": POLICY_NAME, "validationActions": ["Deny"]});
    let manifest = |kind: &str, spec: &Value| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {
                "name": POLICY_NAME,
                "labels": {MANAGED_BY.0: MANAGED_BY.1},
                "annotations": {DIGEST: json::digest(spec)},
            },
            "spec": spec,
        })
    };
    [
        (
            "validatingadmissionpolicies",
            manifest("ValidatingAdmissionPolicy", &policy),
        ),
        (
            "validatingadmissionpolicybindings",
            manifest("ValidatingAdmissionPolicyBinding", &binding),
        ),
    ]
}
