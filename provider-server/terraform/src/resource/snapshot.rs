//! What the reconciler is told of a resource.

use base64::{Engine, engine::general_purpose::STANDARD};
use windlass_sdk::untyped::Snapshot;

use super::{Session, session::Instance};
use crate::{
    state::Stored,
    user::{outputs, secrets::connection_details},
    value::{Value, json},
};

impl Session {
    pub(crate) fn stored(&self, value: &Value, private: &[u8], tainted: bool) -> Stored {
        Stored {
            type_name: self.type_name(),
            schema_version: self.kind.schema.version,
            attributes: json::encode(value),
            private: STANDARD.encode(private),
            tainted,
            name: None,
            offered: false,
        }
    }

    /// What may be shown of `value`, and what goes to the connection Secret.
    pub(super) fn outputs(&self, value: &Value) -> Snapshot {
        Snapshot {
            secret_outputs: connection_details(self.root(), value),
            ..Snapshot::new("", outputs::observed(self.root(), value))
        }
    }

    pub(super) fn snapshot(&self, instance: &Instance) -> Snapshot {
        let name = self.name(&instance.value);
        let stored = Stored {
            name: name.kept(),
            ..self.stored(&instance.value, &instance.private, instance.tainted)
        };
        Snapshot {
            external_name: name.text().into(),
            state: Some(stored.encode()),
            ..self.outputs(&instance.value)
        }
    }
}
