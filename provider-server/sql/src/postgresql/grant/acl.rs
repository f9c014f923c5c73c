//! Reads access control lists.

use std::collections::{BTreeMap, BTreeSet};

use tokio_postgres::types::Type;
use windlass_sdk::{Error, Result};

use super::target::Target;
use crate::postgresql::inputs::{ObjectType, Privilege};
use crate::postgresql::names::PUBLIC;
use crate::postgresql::session::Session;
use crate::postgresql::{roles, schema};
use crate::privileges::{Holdings, Right, Rights, rights};
use crate::requests::missing;

/// What a role holds on the objects of a target. Default privileges count as one object, which has
/// the schema's name and belongs to the creator.
pub struct Acl {
    /// Each object's owner.
    pub owners: BTreeMap<String, String>,
    pub oids: BTreeMap<String, u32>,
    /// Who gave each revocable right: the owner, the admin, or both.
    pub grantors: BTreeMap<Right<Privilege>, BTreeSet<String>>,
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

/// A query for each object's OID, name, owner and list. A NULL list stands for the built-in default.
fn objects_query(target: &Target) -> String {
    let (default_code, code, relation_kinds) = match target.object_type {
        ObjectType::Database => {
            return "SELECT oid, datname, datdba, coalesce(datacl, acldefault('d', datdba))
                    FROM pg_database WHERE datname = $2"
                .into();
        }
        ObjectType::Schema => {
            return "SELECT oid, nspname, nspowner, coalesce(nspacl, acldefault('n', nspowner))
                    FROM pg_namespace WHERE nspname = $2"
                .into();
        }
        ObjectType::Table => ('r', 'r', "'r', 'p', 'v', 'm', 'f'"),
        ObjectType::Sequence => ('S', 's', "'S'"),
    };
    if target.creator().is_some() {
        return format!(
            "SELECT n.oid, nspname, r.oid, defaclacl FROM pg_namespace n CROSS JOIN pg_roles r
             LEFT JOIN pg_default_acl ON defaclnamespace = n.oid AND defaclrole = r.oid
                 AND defaclobjtype = '{default_code}'
             WHERE nspname = $2 AND rolname = $3"
        );
    }
    // What an extension brings usually belongs to a superuser, so "all" leaves it out.
    format!(
        "SELECT c.oid, relname, relowner, coalesce(relacl, acldefault('{code}', relowner))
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
                    a.grantor = o.owner OR pg_get_userbyid(a.grantor) = current_user,
                    pg_get_userbyid(a.grantor)::text, o.id
             FROM ({}) AS o (id, name, owner, acl)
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
        let (mut owners, mut oids) = (BTreeMap::new(), BTreeMap::new());
        let mut held = Rights::new();
        let mut grantors: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for row in session.query(&sql, &parameters).await? {
            let (object, owner): (&str, &str) = (row.get(0), row.get(1));
            owners.insert(object.to_owned(), owner.to_owned());
            oids.insert(object.to_owned(), row.get(6));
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
                for right in found() {
                    grantors.entry(right).or_default().insert(row.get(5));
                }
            }
        }
        let revocable = grantors.keys().cloned().collect();
        Ok(Self {
            owners,
            oids,
            grantors,
            holdings: Holdings { held, revocable },
        })
    }
}
