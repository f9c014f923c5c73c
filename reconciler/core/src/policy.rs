//! `managementPolicies`: what windlass may do to a resource.

use serde::Deserialize;
use serde_json::{Value, json};

const NEEDS_OBSERVE: &str = "must include Observe, as every change starts from an observation; \
                             to stop all calls, use the annotation windlass.io/paused";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Policy {
    Observe,
    Create,
    Update,
    Delete,
    LateInitialize,
    #[serde(rename = "*")]
    All,
}

/// A list that includes `Observe`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<Policy>")]
pub struct Policies(Vec<Policy>);

impl Default for Policies {
    fn default() -> Self {
        use Policy::{Create, Delete, Observe, Update};
        Self(vec![Observe, Create, Update, Delete])
    }
}

impl TryFrom<Vec<Policy>> for Policies {
    type Error = &'static str;

    fn try_from(list: Vec<Policy>) -> Result<Self, Self::Error> {
        Some(Self(list))
            .filter(|policies| policies.has(Policy::Observe))
            .ok_or(NEEDS_OBSERVE)
    }
}

impl Policies {
    fn has(&self, policy: Policy) -> bool {
        self.0.contains(&policy) || self.0.contains(&Policy::All)
    }

    pub fn may_create(&self) -> bool {
        self.has(Policy::Create)
    }

    pub fn may_update(&self) -> bool {
        self.has(Policy::Update)
    }

    pub fn may_delete(&self) -> bool {
        self.has(Policy::Delete)
    }

    /// Whoever forbids updates does not mean to allow the most drastic one.
    pub fn may_replace(&self) -> bool {
        self.may_create() && self.may_update() && self.may_delete()
    }

    /// Nothing outside may be changed, so there is no need to own it.
    pub fn only_observes(&self) -> bool {
        !(self.may_create() || self.may_update() || self.may_delete())
    }

    pub fn late_initializes(&self) -> bool {
        self.has(Policy::LateInitialize)
    }

    /// Which of `Create`, `Update` and `Delete` are left out, for a message.
    pub fn lacking(&self) -> String {
        let changes = [Policy::Create, Policy::Update, Policy::Delete].into_iter();
        let lacking = changes.filter(|policy| !self.has(*policy));
        let names: Vec<_> = lacking.map(|policy| format!("{policy:?}")).collect();
        names.join(", ")
    }
}

/// The CRD's schema of `spec.managementPolicies`.
pub fn schema() -> Value {
    let names = [
        "Observe",
        "Create",
        "Update",
        "Delete",
        "LateInitialize",
        "*",
    ];
    json!({
        "type": "array",
        "description": "What windlass may do: Observe, Create, Update and Delete unless set. Observe \
                        alone owns nothing. Without Delete, the resource outlives this object. \
                        LateInitialize writes observed values to unset fields of forProvider. `*` is all five.",
        "maxItems": names.len(),
        "items": {"type": "string", "enum": names},
        "x-kubernetes-validations": [
            {"rule": "'Observe' in self || '*' in self", "message": NEEDS_OBSERVE},
        ],
    })
}

#[cfg(test)]
mod tests {
    use crate::api::{ManagedSpec, parse_spec};

    fn parse(list: &str) -> Result<super::Policies, String> {
        parse_spec::<ManagedSpec>(&format!(r#"{{"managementPolicies": {list}}}"#))
            .map(|spec| spec.management_policies)
            .map_err(|problem| problem.message)
    }

    #[test]
    fn the_default_never_writes_the_spec_and_a_star_allows_everything() {
        let (default, all) = (super::Policies::default(), parse(r#"["*"]"#).unwrap());
        assert!(default.may_replace() && !default.late_initializes());
        assert!(all.may_replace() && all.late_initializes());
        let importing = parse(r#"["LateInitialize", "Observe"]"#).unwrap();
        assert!(importing.only_observes());
    }

    #[test]
    fn a_list_that_is_empty_blind_or_misspelt_is_refused_by_name() {
        for (list, says) in [
            ("[]", "windlass.io/paused"),
            (r#"["Create", "Delete"]"#, "must include Observe"),
            (r#"["Observe", "delete"]"#, "`Delete`"),
        ] {
            let message = parse(list).unwrap_err();
            assert!(message.starts_with("spec.managementPolicies"), "{message}");
            assert!(message.contains(says), "{message}");
        }
    }
}
