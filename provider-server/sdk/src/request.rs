//! What a typed handler is asked.

use crate::{Kind, Result, parse, untyped};

/// The Kubernetes object that declares a resource, for default names and tags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID. A restore from backup changes this: find things by namespace and name.
    pub uid: String,
}

/// Everything that is known about one resource of the kind `K`.
pub struct Request<K: Kind> {
    pub(crate) untyped: untyped::Request,
    pub(crate) config: K::Config,
    pub(crate) inputs: Result<K::Inputs>,
    pub(crate) state: Option<K::State>,
}

impl<K: Kind> Request<K> {
    /// The config, with its secrets filled in.
    pub fn config(&self) -> &K::Config {
        &self.config
    }

    /// What is wanted. In a create, `spec.initProvider` is laid under it. In other calls it
    /// only fills in required fields, which [`Request::is_initial`] tells apart.
    ///
    /// It cannot fail in a create or an update, which the SDK refuses first. During a deletion
    /// the inputs may be missing or invalid.
    pub fn inputs(&self) -> Result<&K::Inputs> {
        self.inputs.as_ref().map_err(Clone::clone)
    }

    /// The inputs that a create would get. An observation needs them only to work out the name of
    /// a resource that has none yet.
    pub fn creation_inputs(&self) -> Result<K::Inputs> {
        parse::inputs(&self.untyped.creation_inputs())
    }

    /// Whether `spec.initProvider` alone sets the field that these keys lead to. An update must
    /// leave such a field as it is, and the SDK drops any change to it from an observation.
    pub fn is_initial(&self, keys: &[&str]) -> bool {
        self.untyped.is_initial(keys)
    }

    /// The object that declares the resource.
    pub fn owner(&self) -> &Owner {
        &self.untyped.owner
    }

    /// Which resource is meant, once it has been named. It beats any name in the inputs. Users can
    /// set it to any text.
    pub fn external_name(&self) -> Option<&str> {
        self.untyped.external_name.as_deref()
    }

    /// The state that was last returned.
    pub fn state(&self) -> Option<&K::State> {
        self.state.as_ref()
    }

    /// The paths of inputs from Secrets that were added, removed or may have changed since the
    /// last create or update that succeeded.
    pub fn changed_secret_paths(&self) -> &[String] {
        &self.untyped.changed_secret_paths
    }

    /// Whether `path` is one of [`Request::changed_secret_paths`].
    pub fn secret_changed(&self, path: &str) -> bool {
        self.changed_secret_paths().iter().any(|p| p == path)
    }

    /// In an update, the paths that were seen to differ. It can be empty when the update finishes
    /// a change that failed half way.
    pub fn changed_paths(&self) -> &[String] {
        &self.untyped.changed_paths
    }

    /// Whether this is a delete, or an observation for one.
    pub fn deleting(&self) -> bool {
        self.untyped.deleting
    }

    /// Names this change: use it as the target's idempotency key. Empty in an observation.
    pub fn operation_id(&self) -> &str {
        &self.untyped.operation_id
    }
}
