//! Sends the statements that change access control lists.

use std::collections::BTreeMap;

use windlass_sdk::{Code, Error, Result};

use super::acl::Acl;
use super::target::Target;
use crate::postgresql::inputs::{ObjectType, Privilege};
use crate::postgresql::names::identifier;
use crate::postgresql::session::Session;
use crate::postgresql::{roles, schema};
use crate::privileges::{Plan, Right};
use crate::requests::refusal;

impl Acl {
    /// Carries out as much of the plan as it can. Leaves the rest in the plan, with the ledger as it
    /// really is, and returns why there is a rest.
    pub async fn change(
        &self,
        session: &mut Session,
        target: &Target,
        plan: &mut Plan<Privilege>,
    ) -> Result<Option<Error>> {
        if plan.is_empty() {
            return Ok(None);
        }
        let mut failure = None;
        for (grantor, statements) in self.statements(plan) {
            failure = failure.or(run_as(session, target, grantor, &statements).await?);
        }

        // Without the right to grant, the server only warns that "no privileges were granted".
        let named: Vec<&str> = self.owners.keys().map(String::as_str).collect();
        plan.settle(&Self::read(session, target, &named, false).await?.holdings);
        let ungranted = plan.grant.iter().map(|right| ("grant", right));
        let unrevoked = plan.revoke.iter().map(|right| ("revoke", right));
        let shortfall = ungranted.chain(unrevoked).next().map(|(verb, right)| {
            let message = format!(
                "the admin may not {verb} {} on {} {:?}; make it a member of the owner, {:?}",
                right.privilege.keyword(),
                target.object_type.word(),
                right.object,
                self.owners[&right.object],
            );
            refusal(Code::PermissionDenied, message)
        });
        Ok(failure.or(shortfall))
    }

    /// The statements for each grantor. Objects that need the same change share one.
    fn statements<'a>(
        &'a self,
        plan: &'a Plan<Privilege>,
    ) -> BTreeMap<&'a str, Vec<Statement<'a>>> {
        // Granting the option grants the privilege, and revoking the privilege revokes the option.
        let grants = plan
            .grant
            .iter()
            .filter_map(|right| match right.grant_option {
                true => Some((Verb::GrantWithOption, right)),
                false if plan.grant.contains(&right.with_grant_option(true)) => None,
                false => Some((Verb::Grant, right)),
            });
        let revokes = plan
            .revoke
            .iter()
            .filter_map(|right| match right.grant_option {
                false => Some((Verb::Revoke, right)),
                true if plan.revoke.contains(&right.with_grant_option(false)) => None,
                true => Some((Verb::RevokeOption, right)),
            });
        let mut by_object: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (verb, right @ Right { object, .. }) in grants.chain(revokes) {
            // Only its grantor can revoke a right.
            let grantors = match verb {
                Verb::Grant | Verb::GrantWithOption => vec![&self.owners[object]],
                Verb::Revoke | Verb::RevokeOption => self.grantors[right].iter().collect(),
            };
            for grantor in grantors {
                let privileges = by_object.entry((verb, object, grantor)).or_default();
                privileges.push(right.privilege.keyword());
            }
        }
        let mut by_change: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for ((verb, object, grantor), privileges) in by_object {
            let change = (grantor.as_str(), verb, privileges.join(", "));
            by_change.entry(change).or_default().push(object);
        }
        let mut by_grantor: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((grantor, verb, privileges), objects) in by_change {
            let statement = Statement {
                verb,
                privileges,
                objects,
            };
            by_grantor.entry(grantor).or_default().push(statement);
        }
        by_grantor
    }
}

/// Runs the statements as `grantor` if the admin can become it, which fixes whose grants they are,
/// and otherwise as the admin. Returns the first refusal.
async fn run_as(
    session: &mut Session,
    target: &Target,
    grantor: &str,
    statements: &[Statement<'_>],
) -> Result<Option<Error>> {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    if !owner_is_implied(session).await? && roles::act_for(session, grantor).await? {
        let switch = |role: &str| format!("SET LOCAL ROLE {}", identifier(role));
        match closed_schema(session, target, grantor).await? {
            None => before.push(switch(grantor)),
            // Naming a table takes USAGE on its schema. No other session ever sees this loan of it.
            Some((schema, keeper)) if roles::act_for(session, &keeper).await? => {
                let usage = format!("USAGE ON SCHEMA {}", identifier(schema));
                let role = identifier(grantor);
                before = vec![
                    switch(&keeper),
                    format!("GRANT {usage} TO {role}"),
                    switch(grantor),
                ];
                after = vec![switch(&keeper), format!("REVOKE {usage} FROM {role}")];
            }
            // The admin may have USAGE itself, and it inherits the grantor's rights.
            Some(_) => {}
        }
        after.push("SET LOCAL role TO DEFAULT".into());
    }
    for statement in before {
        session.run(&statement).await?;
    }
    let mut failure = None;
    for statement in statements {
        failure = failure.or(statement.attempt(session, target).await?);
    }
    for statement in after {
        session.run(&statement).await?;
    }
    Ok(failure)
}

/// The schema and its owner, if the statements name objects in one that `role` may not use.
async fn closed_schema<'a>(
    session: &mut Session,
    target: &'a Target,
    role: &str,
) -> Result<Option<(&'a str, String)>> {
    let Some(schema) = target
        .schema
        .as_deref()
        .filter(|_| target.is_on_relations())
    else {
        return Ok(None);
    };
    let sql = "SELECT has_schema_privilege($1::name, $2, 'USAGE')";
    if session.one(sql, &[role, schema]).await?.get(0) {
        return Ok(None);
    }
    let owner = schema::owner_of(session, schema).await?;
    Ok(owner.map(|owner| (schema, owner)))
}

/// A superuser's grants are recorded as the owner's anyway.
async fn owner_is_implied(session: &mut Session) -> Result<bool> {
    let sql = "SELECT rolsuper FROM pg_roles WHERE rolname = current_user";
    Ok(session.one(sql, &[]).await?.get(0))
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Verb {
    Grant,
    GrantWithOption,
    Revoke,
    RevokeOption,
}

struct Statement<'a> {
    verb: Verb,
    privileges: String,
    objects: Vec<&'a str>,
}

impl Statement<'_> {
    /// Returns the refusal, if any. One object's dependent privileges must not hold up the others.
    async fn attempt(&self, session: &mut Session, target: &Target) -> Result<Option<Error>> {
        let sql = |objects| sql(target, self.verb, &self.privileges, objects);
        let Err(refused) = session.attempt(&sql(&self.objects)).await? else {
            return Ok(None);
        };
        // After a timeout, each object could take as long again.
        let timed_out = matches!(refused.code(), Code::Aborted | Code::DeadlineExceeded);
        if timed_out || self.objects.len() == 1 {
            return Ok(Some(refused));
        }
        let mut failure = None;
        for object in self.objects.chunks(1) {
            failure = failure.or(session.attempt(&sql(object)).await?.err());
        }
        Ok(failure)
    }
}

fn sql(target: &Target, verb: Verb, privileges: &str, objects: &[&str]) -> String {
    let kind = target.object_type.word().to_uppercase();
    let schema = target.schema.as_deref().map(identifier).unwrap_or_default();
    let (prefix, on) = if let Some(creator) = target.creator().map(identifier) {
        (
            format!("ALTER DEFAULT PRIVILEGES FOR ROLE {creator} IN SCHEMA {schema} "),
            format!("{kind}S"),
        )
    } else {
        let objects = objects.iter().map(|object| match target.object_type {
            ObjectType::Database | ObjectType::Schema => identifier(object),
            ObjectType::Table | ObjectType::Sequence => format!("{schema}.{}", identifier(object)),
        });
        (
            String::new(),
            format!("{kind} {}", objects.collect::<Vec<_>>().join(", ")),
        )
    };
    let role = identifier(&target.role);
    match verb {
        Verb::Grant => format!("{prefix}GRANT {privileges} ON {on} TO {role}"),
        Verb::GrantWithOption => {
            format!("{prefix}GRANT {privileges} ON {on} TO {role} WITH GRANT OPTION")
        }
        Verb::Revoke => format!("{prefix}REVOKE {privileges} ON {on} FROM {role}"),
        Verb::RevokeOption => {
            format!("{prefix}REVOKE GRANT OPTION FOR {privileges} ON {on} FROM {role}")
        }
    }
}
