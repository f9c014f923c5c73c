//! What the bridge stores for one resource: version 1 is JSON, with the parts of an instance in a
//! Terraform state file.

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use windlass_sdk::{Code, Error, Result, untyped::State};

const VERSION: i64 = 1;
/// The contract's limits, less room for what an apply adds to its plan.
const MAX_PACKED_BYTES: usize = 900_000;
const MAX_BYTES: usize = 3 << 19;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stored {
    #[serde(rename = "type")]
    pub type_name: String,
    pub schema_version: i64,
    /// In the form of `schema_version`, which only the plugin can read.
    pub attributes: Box<RawValue>,
    /// The plugin's own notes, in base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub private: String,
    /// Its create failed half way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tainted: bool,
    /// Its external name, if that does not follow from its `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// It comes from a state file, and no object has adopted it yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offered: bool,
}

impl Stored {
    pub(crate) fn decode(state: &State, type_name: &str) -> Result<Self> {
        if state.version > VERSION {
            let message = format!(
                "its state has version {}, which only a newer windlass can read; upgrade this provider",
                state.version
            );
            return Err(Error::new(Code::Unimplemented, message));
        }
        let stored: Self = serde_json::from_slice(&state.data).map_err(|_| damaged())?;
        if stored.type_name != type_name {
            let message = format!(
                "its state is that of a {:?}, not of a {type_name}; serve the plugin that made it",
                stored.type_name
            );
            return Err(Error::new(Code::DataLoss, message));
        }
        Ok(stored)
    }

    pub(crate) fn private_bytes(&self) -> Result<Vec<u8>> {
        STANDARD.decode(&self.private).map_err(|_| damaged())
    }

    pub(crate) fn encode(&self) -> State {
        State {
            version: VERSION,
            data: serde_json::to_vec(self).expect("it has no map"),
        }
    }

    /// State that cannot be kept would leave a resource that nothing manages.
    pub(crate) fn check_size(&self) -> Result<()> {
        let data = self.encode().data;
        let packed_size = || {
            let mut packed = GzEncoder::new(&data[..], Compression::default());
            std::io::copy(&mut packed, &mut std::io::sink()).unwrap_or(u64::MAX)
        };
        if data.len() <= MAX_PACKED_BYTES
            || (data.len() <= MAX_BYTES && packed_size() <= MAX_PACKED_BYTES as u64)
        {
            return Ok(());
        }
        let message = format!(
            "its state would be {} bytes, and the limit is {MAX_BYTES}, or {MAX_PACKED_BYTES} once \
             gzipped; make its largest inputs smaller",
            data.len()
        );
        Err(Error::new(Code::InvalidArgument, message))
    }
}

fn damaged() -> Error {
    let message = "its state is damaged; restore the state Secret from a backup";
    Error::new(Code::DataLoss, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(version: i64, text: &str) -> State {
        let data = text.into();
        State { version, data }
    }

    #[test]
    fn version_1_reads_and_writes_back_unchanged() {
        let text = concat!(
            r#"{"type":"x_thing","schemaVersion":3,"#,
            r#""attributes":{"n":123456789012345678901234567890},"private":"AP8=","#,
            r#""tainted":true,"name":"windlass:ns/a","offered":true}"#,
        );
        let stored = Stored::decode(&state(1, text), "x_thing").unwrap();
        assert_eq!(stored.private_bytes().unwrap(), [0, 0xff]);
        assert_eq!(stored.encode(), state(1, text));
    }

    #[test]
    fn state_that_is_not_this_kinds_is_refused_with_its_remedy() {
        let text = r#"{"type":"x_thing","schemaVersion":0,"attributes":{}}"#;
        for (state, type_name, says) in [
            (state(2, text), "x_thing", "upgrade"),
            (state(1, text), "x_other", "serve the plugin that made it"),
            (state(1, &text[..20]), "x_thing", "backup"),
        ] {
            let error = Stored::decode(&state, type_name).err().unwrap();
            assert!(error.message().contains(says), "{error}");
        }
    }
}
