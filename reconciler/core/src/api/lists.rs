//! How long a spec's lists may be. A CRD checks that too, but a `Preview` holds any document.

use serde::{Deserialize, Deserializer, de::Error};

pub const MAX_VALUES_FROM: usize = 256;
pub const MAX_DEPENDENCIES: usize = 64;
pub const MAX_CHECKS: usize = 32;
pub const MAX_EXPORTS: usize = 64;

pub fn at_most<'de, D: Deserializer<'de>, T: Deserialize<'de>, const MOST: usize>(
    source: D,
) -> Result<Vec<T>, D::Error> {
    let list = Vec::deserialize(source)?;
    match list.len() {
        length if length <= MOST => Ok(list),
        length => Err(D::Error::custom(format!(
            "it has {length} entries; keep to {MOST}"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::api::{ManagedSpec, parse_spec};

    #[test]
    fn a_list_past_its_limit_is_refused_by_name() {
        let parse = |spec: Value| parse_spec::<ManagedSpec>(&spec.to_string());
        for (field, entry, most) in [
            ("valuesFrom", json!({"to": "a", "expression": "1"}), 256),
            ("dependsOn", json!({"kind": "Db", "name": "a"}), 64),
            ("readinessChecks", json!({"type": "None"}), 32),
            (
                "exports",
                json!({"secret": "a", "key": "a", "expression": "1"}),
                64,
            ),
        ] {
            parse(json!({field: vec![&entry; most]})).unwrap();
            let refusal = parse(json!({field: vec![&entry; most + 1]})).unwrap_err();
            let says = format!("spec.{field}: it has {} entries; keep to {most}", most + 1);
            assert!(refusal.message.starts_with(&says), "{}", refusal.message);
        }
        let checks = vec![json!({"type": "None"}); 33];
        let dependency = json!({"kind": "Db", "name": "a", "readinessChecks": checks});
        let refusal = parse(json!({"dependsOn": [dependency]})).unwrap_err();
        assert!(
            refusal.message.contains("33 entries"),
            "{}",
            refusal.message
        );
    }
}
