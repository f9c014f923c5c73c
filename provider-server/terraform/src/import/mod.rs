//! Adopts the resources of a Terraform state file.
//!
//! A state file has no configuration, so inputs are worked out from the state: all that can be set,
//! less what the plugin refuses. No target is reached, and no credentials are needed.

mod derive;
mod extract;
mod state_file;

use serde_json::{Map, Value as Json};
use sha2::{Digest, Sha256};
pub use state_file::{BadStateFile, Resource, StateFile};
use windlass_sdk::{
    Code, Error, Owner, Result, Secret,
    untyped::{Request, State},
};

use crate::{Bridge, user::secrets::connection_details};

/// What an object needs to take over a resource with no change.
#[non_exhaustive]
pub struct Adoption {
    /// The resource's external name.
    pub external_name: String,
    /// Its state, which may hold secrets.
    pub state: State,
    /// The inputs, without secrets.
    pub inputs: Map<String, Json>,
    /// The inputs that the plugin may have chosen itself, and that are not to be enforced.
    pub initial_inputs: Map<String, Json>,
    /// The secret inputs, by path.
    pub secret_inputs: Vec<(String, Secret)>,
    /// It has values for a connection Secret.
    pub has_secret_outputs: bool,
    /// What a person should know.
    pub warnings: Vec<String>,
}

impl Resource {
    /// Such as `random_password`.
    pub fn type_name(&self) -> &str {
        &self.stored.type_name
    }
}

impl Bridge {
    /// Prepares `resource` to be adopted.
    pub async fn adopt(&self, resource: &Resource) -> Result<Adoption> {
        let kind = self.kind_of(resource.type_name()).ok_or_else(|| {
            let message = "the plugin has no such type; use the release that wrote the state";
            Error::new(Code::NotFound, message)
        })?;
        // A name that is made up must be the same wherever this resource is imported to.
        let digest = Sha256::digest(format!("{} {}", resource.lineage, resource.address));
        let owner = Owner {
            namespace: "imported".into(),
            name: hex::encode(&digest[..8]),
            uid: String::new(),
        };
        let request = Request {
            kind: kind.into(),
            owner,
            ..Request::default()
        };
        let mut session = self.offline_session(request).await?;
        let state = session.upgrade(&resource.stored).await?;
        let mut stored = session.stored(
            &state,
            &resource.stored.private_bytes()?,
            resource.stored.tainted,
        );
        stored.check_size()?;

        let kind = session.kind.clone();
        let root = &kind.schema.root;
        for path in &resource.sensitive {
            session.secrets.add_all(state.at(path));
        }
        let mut warnings = Vec::from_iter(derive::inputs(&mut session, &state).await?);
        if stored.tainted {
            warnings.push("it is tainted, so its object will ask to replace it".into());
        }

        let mut inputs = session.request.inputs.clone();
        let secret_inputs =
            extract::secrets(root, &mut inputs, &resource.sensitive, &session.secrets)?;
        let (initial_inputs, inputs) = derive::split(root, inputs, &secret_inputs);
        let name = session.name(&state);
        (stored.name, stored.offered) = (name.kept(), true);
        Ok(Adoption {
            external_name: name.text().into(),
            state: stored.encode(),
            has_secret_outputs: !connection_details(root, &state).is_empty(),
            inputs,
            initial_inputs,
            secret_inputs,
            warnings,
        })
    }
}
