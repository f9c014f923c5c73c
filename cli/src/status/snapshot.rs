//! What has been read of the cluster.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use windlass_core::api::Key;

use crate::cluster::{Kind, Kinds};

/// The objects of one kind in one namespace, or in all if that is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collection {
    pub kind: Kind,
    pub namespace: String,
}

#[derive(Default)]
pub struct Contents {
    pub objects: BTreeMap<Key, Arc<Value>>,
    /// Why the objects are not known.
    pub fault: Option<Fault>,
}

#[derive(Clone)]
pub enum Fault {
    Forbidden,
    Failed(String),
}

#[derive(Default)]
pub struct Snapshot {
    pub kinds: Kinds,
    /// Empty for all namespaces.
    pub namespace: String,
    pub collections: BTreeMap<Collection, Contents>,
}

pub enum Lookup<'a> {
    Found(&'a Arc<Value>),
    Absent,
    Unreadable(&'a Fault),
    /// This has to be read first.
    Unread(Collection),
}

impl Snapshot {
    /// Where the objects of `kind` in `namespace` are kept.
    pub fn collection(&self, kind: &Kind, namespace: &str) -> Collection {
        let is_wide = self.namespace.is_empty() || !kind.is_namespaced;
        Collection {
            kind: kind.clone(),
            namespace: if is_wide { "" } else { namespace }.into(),
        }
    }

    pub fn look_up(&self, key: &Key) -> Lookup<'_> {
        let Some(kind) = self.kinds.of(key) else {
            return Lookup::Absent;
        };
        let collection = self.collection(kind, &key.namespace);
        let Some(contents) = self.collections.get(&collection) else {
            return Lookup::Unread(collection);
        };
        match (contents.objects.get(key), &contents.fault) {
            (Some(object), _) => Lookup::Found(object),
            (None, Some(fault)) => Lookup::Unreadable(fault),
            (None, None) => Lookup::Absent,
        }
    }
}

impl Kind {
    /// Only the names of such objects are read.
    pub fn holds_data(&self) -> bool {
        self.group.is_empty() && matches!(&*self.name, "Secret" | "ConfigMap")
    }
}
