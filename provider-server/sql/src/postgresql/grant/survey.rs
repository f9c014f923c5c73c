//! Compares a Grant's inputs with the server.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use windlass_sdk::{Change, Code, Error, Result};

use super::State;
use super::acl::{self, Acl};
use super::standing::Standing;
use super::target::{Reach, Target};
use crate::postgresql::inputs::{GrantInputs, Privilege};
use crate::postgresql::session::Session;
use crate::privileges::{Ledger, Plan, Rights, rights};
use crate::requests::{missing, refusal};

/// The grant as the server has it.
#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outputs {
    /// The role that has the privileges.
    role: String,
    /// The database that they are on, or in.
    database: String,
    /// The declared privileges that the role holds on every object, with ALL spelled out.
    privileges: BTreeSet<Privilege>,
    /// Those that the role had without this Grant, on some object. There, a delete leaves them.
    already_held: BTreeSet<Privilege>,
    /// How many objects the grant covers.
    object_count: usize,
}

pub fn objects_of(rights: &Rights<Privilege>) -> BTreeSet<&str> {
    rights.iter().map(|right| &*right.object).collect()
}

/// The inputs, spelled out against what the server has.
pub struct Survey {
    pub acl: Acl,
    /// The declared objects that exist.
    objects: BTreeSet<String>,
    privileges: BTreeSet<Privilege>,
    /// A declared privilege that this version of the server does not have.
    unsupported: Option<Privilege>,
    wanted: Rights<Privilege>,
    /// The stored ledger, with what it claims on new objects.
    ledger: Ledger<Privilege>,
    standing: Option<Standing>,
}

impl Survey {
    pub async fn take(
        session: &mut Session,
        target: &Target,
        inputs: &GrantInputs,
        stored: Option<&State>,
    ) -> Result<Self> {
        let mut ledger = stored.map(|state| state.ledger.clone()).unwrap_or_default();
        let supported = acl::supported(session, target.object_type).await?;
        let mut privileges = BTreeSet::from_iter(inputs.privileges.clone());
        if privileges.remove(&Privilege::All) {
            privileges.extend(&supported);
        }
        let unsupported = privileges.difference(&supported).next().copied();
        privileges.retain(|privilege| supported.contains(privilege));

        let listed: BTreeSet<&str> = inputs.objects().iter().map(String::as_str).collect();
        let named = Vec::from_iter(&listed | &objects_of(&ledger.granted));
        let acl = Acl::read(session, target, &named, target.reach == Reach::Whole).await?;
        let covered = |name: &&String| inputs.objects.is_none() || listed.contains(name.as_str());
        let objects: BTreeSet<String> = acl.owners.keys().filter(covered).cloned().collect();
        let with_option = inputs.with_grant_option == Some(true);
        let mut wanted = Rights::new();
        for object in &objects {
            wanted.extend(
                privileges
                    .iter()
                    .flat_map(|p| rights(object, *p, with_option)),
            );
        }
        let earlier = stored.and_then(|state| state.standing.as_ref());
        let standing =
            (target.reach == Reach::Whole && target.is_on_relations()).then(|| Standing {
                older: earlier.map_or(&acl.oids, |earlier| &earlier.older).clone(),
                privileges: privileges.clone(),
                with_grant_option: with_option,
            });
        for declared in earlier.into_iter().chain(&standing) {
            declared.claim(&mut ledger, &acl);
        }
        Ok(Self {
            acl,
            objects,
            privileges,
            unsupported,
            wanted,
            ledger,
            standing,
        })
    }

    pub fn plan(&self) -> Plan<Privilege> {
        self.ledger.plan(&self.wanted, &self.acl.holdings)
    }

    /// See [`Ledger::recover`].
    pub fn recover(&mut self) {
        self.ledger.recover(&self.wanted, &self.acl.holdings);
    }

    pub fn state(&self, target: &Target, ledger: Ledger<Privilege>) -> State {
        State {
            target: target.external_name(),
            ledger,
            standing: self.standing.clone(),
        }
    }

    /// Why the inputs cannot be met as things stand, if they cannot.
    pub fn obstacle(&self, inputs: &GrantInputs) -> Option<Error> {
        if let Some(privilege) = self.unsupported {
            let message = format!(
                "this version of PostgreSQL has no {} privilege; remove it from privileges",
                privilege.keyword()
            );
            return Some(refusal(Code::FailedPrecondition, message));
        }
        let absent = inputs
            .objects()
            .iter()
            .find(|name| !self.objects.contains(*name))?;
        Some(missing(inputs.object_type.word(), absent))
    }

    /// The declared privileges that no object lacks.
    fn held(&self, lacking: &Rights<Privilege>) -> BTreeSet<Privilege> {
        let lacking = lacking.iter().filter(|right| !right.grant_option);
        &self.privileges - &lacking.map(|right| right.privilege).collect()
    }

    pub fn outputs(&self, target: &Target, plan: &Plan<Privilege>) -> Outputs {
        Outputs {
            role: target.role.clone(),
            database: target.database.clone(),
            privileges: self.held(&plan.grant),
            already_held: plan
                .ledger
                .found
                .iter()
                .map(|right| right.privilege)
                .collect(),
            object_count: self.objects.len(),
        }
    }

    pub fn changes(&self, inputs: &GrantInputs, plan: &Plan<Privilege>) -> Vec<Change> {
        let mut changes = Vec::new();
        let (surplus, unlisted): (Rights<_>, Rights<_>) =
            (plan.revoke.iter().cloned()).partition(|right| self.objects.contains(&right.object));
        if !unlisted.is_empty()
            || inputs
                .objects()
                .iter()
                .any(|name| !self.objects.contains(name))
        {
            let mut before = objects_of(&unlisted);
            before.extend(self.objects.iter().map(String::as_str));
            changes.push(Change::new("objects", json!(before), inputs.objects()));
        }
        let mut before = self.held(&plan.grant);
        before.extend(surplus.iter().map(|right| right.privilege));
        if before != self.privileges || self.unsupported.is_some() {
            changes.push(Change::new(
                "privileges",
                json!(before),
                json!(
                    self.privileges
                        .iter()
                        .chain(&self.unsupported)
                        .collect::<Vec<_>>()
                ),
            ));
        }
        // An option that comes or goes together with its privilege is no change of its own.
        let option_alone = |rights: &Rights<Privilege>| {
            rights
                .iter()
                .any(|right| !rights.contains(&right.with_grant_option(false)))
        };
        if option_alone(&plan.grant) || option_alone(&surplus) {
            let wanted = inputs.with_grant_option == Some(true);
            changes.push(Change::new("withGrantOption", !wanted, wanted));
        }
        changes
    }
}
