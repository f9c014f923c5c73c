//! A cached status, compressed. Most of one is the same in every object, or repeats its record.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

/// As the API server orders the fields. Other text only takes more room.
const USUAL: &str = concat!(
    r#"{"atProvider":{},"conditions":[{"lastTransitionTime":"Z","observedGeneration":1,"#,
    r#""reason":"Available","status":"True","type":"Ready"},{"lastTransitionTime":"Z","#,
    r#""observedGeneration":1,"reason":"ReconcileSuccess","status":"True","type":"Synced"}],"#,
    r#""connectionSecret":{"keys":[],"name":""},"externalName":"","observedGeneration":1,"record":"#,
);

pub(super) struct PackedStatus(Box<[u8]>);

impl PackedStatus {
    pub fn new(json: &str, record: Option<&str>) -> Self {
        let packed = compress_prepend_size_with_dict(json.as_bytes(), &dictionary(record));
        // A copy, as shrinking in place would leave a gap in the heap beside every object.
        Self(packed.as_slice().into())
    }

    /// Takes the `record` that it was made with.
    pub fn unpack(&self, record: Option<&str>) -> String {
        let json = decompress_size_prepended_with_dict(&self.0, &dictionary(record)).ok();
        let json = json.and_then(|bytes| String::from_utf8(bytes).ok());
        json.expect("a status unpacks with its own record")
    }
}

fn dictionary(record: Option<&str>) -> Vec<u8> {
    let copy = serde_json::Value::from(record);
    format!("{USUAL}{copy}").into_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };
    use serde_json::json;
    use windlass_core::json::digest;

    use super::*;

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn any_status_unpacks_as_it_was(
            record in proptest::option::of(any::<String>()),
            text in any::<String>(),
            repeats in prop_oneof![0..3_usize, Just(3_000)],
        ) {
            let status = json!({"atProvider": text.repeat(repeats), "record": record}).to_string();
            for json in [&status, &text] {
                let packed = PackedStatus::new(json, record.as_deref());
                prop_assert_eq!(&packed.unpack(record.as_deref()), json);
            }
        }
    }

    #[test]
    fn the_copy_of_the_record_takes_next_to_no_room() {
        let record = json!((0..30).map(|it| digest(&it)).collect::<Vec<_>>()).to_string();
        let status = json!({"observedGeneration": 1, "record": record}).to_string();
        let packed = PackedStatus::new(&status, Some(&record));
        assert!(
            status.len() > 600 && packed.0.len() < 40,
            "{}",
            packed.0.len()
        );
    }
}
