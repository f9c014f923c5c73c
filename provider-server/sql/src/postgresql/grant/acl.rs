//! Reads access control lists, and sends the statements that change them.

use std::collections::{BTreeMap, BTreeSet};

use tokio_postgres::types::Type;
use windlass_sdk::{Code, Error, Result};

use super::target::Target;
use crate::postgresql::inputs::{ObjectType, Privilege};
use crate::postgresql::names::{PUBLIC, identifier};
use crate::postgresql::session::Session;
use crate::postgresql::{roles, schema};
use crate::privileges::{Holdings, Plan, Right, Rights, rights};
use crate::requests::{missing, refusal};

/// What a role holds on the objects of a target. Default privileges count as one object, which has
/// the schema's name and belongs to the creator.
pub struct Acl {
    /// Each object's owner.
    pub owners: BTreeMap<String, String>,
    pub holdings: Holdings<Privilege>,
}

/// Names what the target needs and the server lacks, if anything.
pub async fn lacking(session: &mut Session, target: &Target) -> Result<Option<Error>> {
    let grantee = Some(&*target.role).filter(|role| *role != PUBLIC);
    for role in grantee.into_iter().chain(target.creator()) {
        if !roles::exists(session, role).await? {
            return Ok(Some(missing("role", role)));
        }
    }
    Ok(if let Some(schema) = &target.schema {
        let owner = schema::owner_of(session, schema).await?;
        owner.is_none().then(|| missing("schema", schema))
    } else {
        let sql = "SELECT FROM pg_database WHERE datname = $1";
        let found = session.find(sql, &[&target.database]).await?;
        found
            .is_none()
            .then(|| missing("database", &target.database))
    })
}

/// The privileges that this server has for a type of object.
pub async fn supported(session: &mut Session, of: ObjectType) -> Result<BTreeSet<Privilege>> {
    let code = match of {
        ObjectType::Database => "d",
        ObjectType::Schema => "n",
        ObjectType::Table => "r",
        ObjectType::Sequence => "s",
    };
    let sql = format!("SELECT array_agg(privilege_type) FROM aclexplode(acldefault('{code}', 10))");
    let row = session.one(&sql, &[]).await?;
    let keywords: Vec<&str> = row.get(0);
    Ok(keywords
        .iter()
        .filter_map(|keyword| privilege(of, keyword))
        .collect())
}

fn privilege(of: ObjectType, keyword: &str) -> Option<Privilege> {
    of.privileges()
        .iter()
        .copied()
        .find(|known| known.keyword() == keyword)
}

/// A query for each object's name, owner and list. A NULL list stands for the built-in default.
fn objects_query(target: &Target) -> String {
    let (default_code, code, relation_kinds) = match target.object_type {
        ObjectType::Database => {
            return "SELECT datname, datdba, coalesce(datacl, acldefault('d', datdba))
                    FROM pg_database WHERE datname = $2"
                .into();
        }
        ObjectType::Schema => {
            return "SELECT nspname, nspowner, coalesce(nspacl, acldefault('n', nspowner))
                    FROM pg_namespace WHERE nspname = $2"
                .into();
        }
        ObjectType::Table => ('r', 'r', "'r', 'p', 'v', 'm', 'f'"),
        ObjectType::Sequence => ('S', 's', "'S'"),
    };
    if target.creator().is_some() {
        return format!(
            "SELECT nspname, r.oid, defaclacl FROM pg_namespace n CROSS JOIN pg_roles r
             LEFT JOIN pg_default_acl ON defaclnamespace = n.oid AND defaclrole = r.oid
                 AND defaclobjtype = '{default_code}'
             WHERE nspname = $2 AND rolname = $3"
        );
    }
    // What an extension brings usually belongs to a superuser, so "all" leaves it out.
    format!(
        "SELECT relname, relowner, coalesce(relacl, acldefault('{code}', relowner))
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE nspname = $2 AND relkind IN ({relation_kinds})
             AND (relname = ANY ($4) OR $5 AND NOT EXISTS (
                 SELECT FROM pg_depend
                 WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'))"
    )
}

impl Acl {
    /// Of tables and sequences, reads the `named` ones, and the others too if `all`.
    pub async fn read(
        session: &mut Session,
        target: &Target,
        named: &[&str],
        all: bool,
    ) -> Result<Self> {
        let sql = format!(
            "SELECT o.name::text, pg_get_userbyid(o.owner)::text, a.privilege_type, a.is_grantable,
                    a.grantor = o.owner OR pg_get_userbyid(a.grantor) = current_user
             FROM ({}) AS o (name, owner, acl)
             LEFT JOIN LATERAL aclexplode(o.acl) a ON a.grantee = CASE WHEN $1 = '{PUBLIC}' THEN 0
                 ELSE (SELECT oid FROM pg_roles WHERE rolname = $1) END",
            objects_query(target)
        );
        let container = target.schema.as_ref().unwrap_or(&target.database);
        let creator = target.creator();
        let parameters = [
            (&target.role as _, Type::TEXT),
            (container as _, Type::TEXT),
            (&creator as _, Type::TEXT),
            (&named as _, Type::TEXT_ARRAY),
            (&all as _, Type::BOOL),
        ];
        let mut owners = BTreeMap::new();
        let (mut held, mut revocable) = (Rights::new(), Rights::new());
        for row in session.query(&sql, &parameters).await? {
            let (object, owner): (&str, &str) = (row.get(0), row.get(1));
            owners.insert(object.to_owned(), owner.to_owned());
            let keyword: Option<&str> = row.get(2);
            let Some(privilege) = keyword.and_then(|word| privilege(target.object_type, word))
            else {
                continue;
            };
            // An owner can always grant, and what it holds on its own object is never ours.
            let is_owner = owner == target.role && creator.is_none();
            let found = || rights(object, privilege, is_owner || row.get(3));
            held.extend(found());
            if !is_owner && row.get(4) {
                revocable.extend(found());
            }
        }
        Ok(Self {
            owners,
            holdings: Holdings { held, revocable },
        })
    }

    /// Sends the plan's statements, and fails unless each one took full effect.
    pub async fn change(
        &self,
        session: &mut Session,
        target: &Target,
        plan: &Plan<Privilege>,
    ) -> Result<()> {
        if plan.is_empty() {
            return Ok(());
        }
        for (owner, statements) in self.statements(target, plan) {
            // Acting as the owner fixes who the grantor is, and only the grantor can revoke.
            let as_owner =
                !owner_is_implied(session).await? && roles::act_for(session, owner).await?;
            if as_owner {
                session
                    .run(&format!("SET LOCAL ROLE {}", identifier(owner)))
                    .await?;
            }
            for statement in statements {
                session.run(&statement).await?;
            }
            if as_owner {
                session.run("SET LOCAL role TO DEFAULT").await?;
            }
        }

        // Without the right to grant, the server only warns that "no privileges were granted".
        let named: Vec<&str> = self.owners.keys().map(String::as_str).collect();
        let after = Self::read(session, target, &named, false).await?.holdings;
        let ungranted = plan
            .grant
            .difference(&after.held)
            .map(|right| ("grant", right));
        let unrevoked = plan
            .revoke
            .intersection(&after.revocable)
            .map(|right| ("revoke", right));
        match ungranted.chain(unrevoked).next() {
            None => Ok(()),
            Some((verb, right)) => Err(refusal(
                Code::PermissionDenied,
                format!(
                    "the admin may not {verb} {} on {} {:?}; make it a member of the owner, {:?}",
                    right.privilege.keyword(),
                    target.object_type.word(),
                    right.object,
                    self.owners[&right.object],
                ),
            )),
        }
    }

    /// The statements for each owner's objects. Objects that need the same change share one.
    fn statements(&self, target: &Target, plan: &Plan<Privilege>) -> BTreeMap<&str, Vec<String>> {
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
        for (
            verb,
            Right {
                object, privilege, ..
            },
        ) in grants.chain(revokes)
        {
            by_object
                .entry((verb, object))
                .or_default()
                .push(privilege.keyword());
        }
        let mut by_change: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for ((verb, object), privileges) in by_object {
            let change = (&*self.owners[object], verb, privileges.join(", "));
            by_change.entry(change).or_default().push(object);
        }
        let mut by_owner: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for ((owner, verb, privileges), objects) in by_change {
            let statement = statement(target, verb, &privileges, &objects);
            by_owner.entry(owner).or_default().push(statement);
        }
        by_owner
    }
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

fn statement(target: &Target, verb: Verb, privileges: &str, objects: &[&str]) -> String {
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
