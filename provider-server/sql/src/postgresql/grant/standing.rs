//! What a Grant on all tables or sequences claims on those that appear later.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::acl::Acl;
use crate::postgresql::inputs::Privilege;
use crate::privileges::{Ledger, Rights};

/// Default privileges can give a new object its rights before the Grant sees it. They are the
/// Grant's all the same, or nothing would ever revoke them.
#[derive(Clone, Deserialize, Serialize)]
pub struct Standing {
    /// The name and OID of each object that was there when the Grant was created.
    pub older: BTreeMap<String, u32>,
    /// As last applied, since a delete has no inputs.
    pub privileges: BTreeSet<Privilege>,
    pub with_grant_option: bool,
}

impl Standing {
    pub fn claim(&self, ledger: &mut Ledger<Privilege>, acl: &Acl) {
        // A rename keeps the OID, and a restore from a dump keeps the name.
        let older_oids: BTreeSet<_> = self.older.values().collect();
        let is_newer = |object: &String| {
            !self.older.contains_key(object) && !older_oids.contains(&acl.oids[object])
        };
        let claimed: Rights<_> = (acl.holdings.revocable.iter())
            .filter(|right| self.privileges.contains(&right.privilege))
            .filter(|right| self.with_grant_option || !right.grant_option)
            .filter(|right| is_newer(&right.object))
            .cloned()
            .collect();
        ledger.granted.extend(claimed);
    }
}
