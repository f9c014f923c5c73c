//! The schemas of the fields that name other objects.

use serde_json::{Value, json};

use super::envelope::{flag, name, object, text};
use crate::{
    api::lists::{MAX_DEPENDENCIES, MAX_VALUES_FROM},
    readiness,
};

pub(super) fn values_from(namespaced: bool) -> Value {
    let key_ref = |kind: &str| {
        let properties = json!({
            "name": name(&format!("The {kind}'s name.")),
            "key": text("The key in it."),
            "optional": flag("The same as `optional` on the entry."),
        });
        reference(
            &format!("A key of a {kind}"),
            &["name", "key"],
            properties,
            namespaced,
        )
    };
    let mut properties = object_ref();
    properties["fieldPath"] = text("The path of the value, such as `status.atProvider.id`.");
    properties["secretKey"] = text("A key of the object's connection Secret.");
    let mut resource_ref = reference(
        "A value of another object",
        &["kind", "name"],
        properties,
        namespaced,
    );
    resource_ref["x-kubernetes-validations"] = json!([{
        "rule": "has(self.fieldPath) != has(self.secretKey)",
        "message": "set exactly one of fieldPath and secretKey",
    }]);

    let properties = json!({
        "to": text("The path in forProvider to fill, such as `password` or `labels[x.y/z]`."),
        "as": text("A name for the value, in later expressions and in exports."),
        "secretKeyRef": key_ref("Secret"),
        "configMapKeyRef": key_ref("ConfigMap"),
        "resourceRef": resource_ref,
        "expression": text("CEL, over the values that earlier entries name with `as`."),
        "optional": flag("Go on without the value if it is missing. Its name then stands for null."),
    });
    let mut entry = object("One value and where it comes from.", &[], &properties);
    let count = [
        "secretKeyRef",
        "configMapKeyRef",
        "resourceRef",
        "expression",
    ]
    .map(|source| format!("(has(self.{source}) ? 1 : 0)"));
    entry["x-kubernetes-validations"] = json!([
        {
            "rule": format!("{} == 1", count.join(" + ")),
            "message": "set exactly one of secretKeyRef, configMapKeyRef, resourceRef and expression",
        },
        // `as` is a word of CEL's own.
        {"rule": "has(self.to) || has(self.__as__)", "message": "set `to`, `as` or both"},
    ]);
    json!({
        "type": "array", "maxItems": MAX_VALUES_FROM, "items": entry,
        "description": "Values to set in forProvider, in order. A field that is not text takes JSON.",
    })
}

pub(super) fn depends_on() -> Value {
    let mut properties = object_ref();
    properties["readinessChecks"] =
        readiness::schema("What must hold of it. Ready=True unless set.");
    json!({
        "type": "array", "maxItems": MAX_DEPENDENCIES,
        "items": reference("An object", &["kind", "name"], properties, true),
        "description": "Objects that must be ready before this one's resource is created or changed. \
                        The resource of a managed one is deleted only after this object has gone.",
    })
}

fn object_ref() -> Value {
    json!({
        "apiVersion": {
            "type": "string", "maxLength": 320, "pattern": "^([a-z0-9][-a-z0-9.]*/)?[a-z][a-z0-9]*$",
            "description": "That of this object unless set.",
        },
        "kind": {"type": "string", "maxLength": 63, "pattern": "^[A-Z][A-Za-z0-9]*$", "description": "Its kind."},
        "name": name("Its name."),
    })
}

/// A cluster-scoped object has to say in which namespace.
fn reference(what: &str, required: &[&str], mut properties: Value, namespaced: bool) -> Value {
    if namespaced {
        return object(&format!("{what} in this namespace."), required, &properties);
    }
    properties["namespace"] = name("Its namespace.");
    object(
        &format!("{what}."),
        &[&["namespace"], required].concat(),
        &properties,
    )
}
