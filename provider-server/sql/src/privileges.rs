//! Works out which privileges to grant and to revoke, and remembers whose they are.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// One privilege on one object. Holding it with the grant option is two rights.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Right<P> {
    pub object: String,
    pub privilege: P,
    /// This is the right to pass the privilege on, rather than to use it.
    pub grant_option: bool,
}

impl<P: Clone> Right<P> {
    /// The one or the other right of the same privilege on the same object.
    pub fn with_grant_option(&self, grant_option: bool) -> Self {
        Self {
            grant_option,
            ..self.clone()
        }
    }
}

pub type Rights<P> = BTreeSet<Right<P>>;

/// The rights that make up one privilege on one object.
pub fn rights<P: Copy>(
    object: &str,
    privilege: P,
    with_grant_option: bool,
) -> impl Iterator<Item = Right<P>> {
    [Some(false), with_grant_option.then_some(true)]
        .into_iter()
        .flatten()
        .map(move |grant_option| Right {
            object: object.to_owned(),
            privilege,
            grant_option,
        })
}

/// What a role holds now.
#[derive(Clone, Debug)]
pub struct Holdings<P> {
    /// From any grantor.
    pub held: Rights<P>,
    /// The part of `held` that could have come from us.
    pub revocable: Rights<P>,
}

/// What one grant has done. A server does not record who asked for a privilege.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Ledger<P: Ord> {
    /// Rights that we granted, and so may revoke.
    pub granted: Rights<P>,
    /// Rights that were wanted, and that the role had without us.
    pub found: Rights<P>,
}

impl<P: Ord> Default for Ledger<P> {
    fn default() -> Self {
        Self {
            granted: Rights::new(),
            found: Rights::new(),
        }
    }
}

/// The least change that gives a role what is wanted.
#[derive(Debug)]
pub struct Plan<P: Ord> {
    pub grant: Rights<P>,
    pub revoke: Rights<P>,
    /// The ledger once the change is made.
    pub ledger: Ledger<P>,
}

impl<P: Ord> Plan<P> {
    pub fn is_empty(&self) -> bool {
        self.grant.is_empty() && self.revoke.is_empty()
    }
}

impl<P: Clone + Ord> Plan<P> {
    /// Keeps only what is still to do now that the role holds `after`, and corrects the ledger.
    pub fn settle(&mut self, after: &Holdings<P>) {
        self.grant = &self.grant - &after.held;
        self.revoke = &self.revoke & &after.revocable;
        self.ledger.granted = &(&self.ledger.granted - &self.grant) | &self.revoke;
    }
}

impl<P: Clone + Ord> Ledger<P> {
    pub fn plan(&self, wanted: &Rights<P>, now: &Holdings<P>) -> Plan<P> {
        let ours = &self.granted & &now.revocable;
        let mut grant = wanted - &now.held;
        // A grant option comes with the privilege itself, even if another grantor gave that too.
        let implied: Vec<_> = grant
            .iter()
            .map(|right| right.with_grant_option(false))
            .filter(|right| !now.revocable.contains(right))
            .collect();
        grant.extend(implied);
        let granted = &(&ours & wanted) | &grant;
        Plan {
            revoke: &ours - wanted,
            ledger: Self {
                found: wanted - &granted,
                granted,
            },
            grant,
        }
    }

    /// Accounts for a change whose answer was lost. It is known to have landed only if
    /// nothing is left to do. Then what it would have granted is taken to be ours.
    pub fn recover(&mut self, wanted: &Rights<P>, now: &Holdings<P>) {
        if self.plan(wanted, now).is_empty() {
            self.granted
                .extend(&(wanted & &now.revocable) - &self.found);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_rights() -> impl Strategy<Value = Rights<u8>> {
        prop::collection::vec(("[ab]", 0..3_u8, any::<bool>()), 0..6).prop_map(|entries| {
            entries
                .iter()
                .flat_map(|(object, privilege, option)| rights(object, *privilege, *option))
                .collect()
        })
    }

    fn holding(held: &Rights<u8>) -> Holdings<u8> {
        Holdings {
            held: held.clone(),
            revocable: held.clone(),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn edits_send_only_differences_and_a_delete_restores_what_was_there(
            before in any_rights(),
            edits in prop::collection::vec(any_rights(), 1..5),
        ) {
            let mut held = before.clone();
            let mut ledger = Ledger::default();
            for wanted in edits.iter().chain([&Rights::new()]) {
                let plan = ledger.plan(wanted, &holding(&held));
                prop_assert!(plan.grant.is_disjoint(&held));
                prop_assert!(plan.revoke.is_subset(&held) && plan.revoke.is_disjoint(wanted));
                held = &(&held - &plan.revoke) | &plan.grant;
                ledger = plan.ledger;
                prop_assert_eq!(&held, &(&before | wanted));
                prop_assert!(ledger.plan(wanted, &holding(&held)).is_empty());
            }
        }

        #[test]
        fn recovery_rebuilds_the_ledger_of_a_lost_update(
            before in any_rights(),
            more in any_rights(),
            landed in any::<bool>(),
        ) {
            let mut ledger = Ledger::default().plan(&before, &holding(&before)).ledger;
            let wanted = &before | &more;
            let lost = ledger.plan(&wanted, &holding(&before));
            let now = holding(if landed { &wanted } else { &before });
            ledger.recover(&wanted, &now);
            prop_assert_eq!(ledger.plan(&wanted, &now).ledger, lost.ledger);
        }
    }
}
