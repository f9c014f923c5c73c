//! What one pass hands to the next because a write failed. It lives only as long as the process.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;
use windlass_core::{answer::Report, api::Key, exports::Target};

#[derive(Default)]
pub(super) struct Memory {
    pub uid: String,
    /// A record that `status` has no copy of yet, in case `kubectl replace` drops the annotation.
    pub unreported_record: Option<String>,
    /// An outcome that is not stored yet, with its operation's id. The provider may not repeat it.
    pub outcome: Option<(String, Report)>,
    /// Secret outputs that are not in the connection Secret yet.
    pub unpublished: BTreeMap<String, String>,
    /// The targets of exports, if `status` lists others.
    pub exported: Option<BTreeSet<Target>>,
    /// Why the observed resource is not ready, for the report of this pass.
    pub not_ready: Option<String>,
    pub unverified: bool,
    pub stale_passes: u8,
}

impl Memory {
    pub fn of(uid: &str) -> Self {
        Self {
            uid: uid.to_owned(),
            ..Self::default()
        }
    }

    fn is_empty(&self) -> bool {
        self.unreported_record.is_none()
            && self.outcome.is_none()
            && self.unpublished.is_empty()
            && self.exported.is_none()
            && !self.unverified
            && self.stale_passes == 0
    }
}

#[derive(Default)]
pub struct Memories(Mutex<HashMap<Key, Memory>>);

impl Memories {
    pub(super) fn take(&self, key: &Key) -> Option<Memory> {
        self.0.lock().remove(key)
    }

    pub(super) fn keep(&self, key: &Key, memory: Memory) {
        if !memory.is_empty() {
            self.0.lock().insert(key.clone(), memory);
        }
    }
}
