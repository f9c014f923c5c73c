//! What a grant is about, and its external name.

use windlass_sdk::{Change, Owner, Result};

use crate::compound;
use crate::postgresql::inputs::{GrantInputs, ObjectType, Privilege};
use crate::postgresql::names;
use crate::requests::{differs, replaces};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Target {
    pub role: String,
    pub database: String,
    pub object_type: ObjectType,
    /// Set unless the object is the database.
    pub schema: Option<String>,
    pub reach: Reach,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Reach {
    /// The database or the schema itself, or all the tables or sequences in the schema.
    Whole,
    /// The objects that this Grant lists. The name holds the Grant and not the list, so that the
    /// list can change in place.
    ListedBy { namespace: String, name: String },
    /// What this role creates in future.
    CreatedBy(String),
}

impl Target {
    pub fn declared(inputs: &GrantInputs, owner: &Owner) -> Self {
        Self {
            role: inputs.role.clone(),
            database: inputs.database.clone(),
            object_type: inputs.object_type,
            schema: inputs.schema.clone(),
            reach: match &inputs.default_privileges_for {
                Some(creator) => Reach::CreatedBy(creator.clone()),
                None if inputs.objects.is_none() => Reach::Whole,
                None => Reach::ListedBy {
                    namespace: owner.namespace.clone(),
                    name: owner.name.clone(),
                },
            },
        }
    }

    pub fn external_name(&self) -> String {
        let mut parts = vec![&*self.role, &self.database, self.object_type.word()];
        parts.extend(self.schema.as_deref());
        match &self.reach {
            Reach::Whole => {}
            Reach::ListedBy { namespace, name } => parts.extend(["listed-by", namespace, name]),
            Reach::CreatedBy(creator) => parts.extend(["created-by", creator]),
        }
        compound::join(&parts)
    }

    pub fn parse(external_name: &str) -> Result<Self> {
        let malformed = || {
            names::malformed(
                "ROLE/DATABASE/TYPE[/SCHEMA[/created-by/ROLE | /listed-by/NAMESPACE/NAME]]",
            )
        };
        let parts = compound::split(external_name).ok_or_else(malformed)?;
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        let (role, database, object_type, schema, rest) = match parts[..] {
            [role, database, "database"] => (role, database, ObjectType::Database, None, &[][..]),
            [role, database, "schema", schema] => {
                (role, database, ObjectType::Schema, Some(schema), &[][..])
            }
            [role, database, "table", schema, ref rest @ ..] => {
                (role, database, ObjectType::Table, Some(schema), rest)
            }
            [role, database, "sequence", schema, ref rest @ ..] => {
                (role, database, ObjectType::Sequence, Some(schema), rest)
            }
            _ => return Err(malformed()),
        };
        Ok(Self {
            role: names::external(role)?.into(),
            database: names::external(database)?.into(),
            object_type,
            schema: schema.map(names::external).transpose()?.map(Into::into),
            reach: match *rest {
                [] => Reach::Whole,
                ["created-by", creator] => Reach::CreatedBy(names::external(creator)?.into()),
                ["listed-by", namespace, name] => Reach::ListedBy {
                    namespace: namespace.into(),
                    name: name.into(),
                },
                _ => return Err(malformed()),
            },
        })
    }

    pub fn creator(&self) -> Option<&str> {
        match &self.reach {
            Reach::CreatedBy(creator) => Some(creator),
            _ => None,
        }
    }

    /// Whether it is about tables or sequences that exist.
    pub fn is_on_relations(&self) -> bool {
        matches!(self.object_type, ObjectType::Table | ObjectType::Sequence)
            && self.creator().is_none()
    }

    /// How the inputs name another target than this one.
    pub fn replacements(&self, inputs: &GrantInputs) -> Vec<Change> {
        let creator = inputs.default_privileges_for.as_deref();
        let listed = matches!(self.reach, Reach::ListedBy { .. });
        [
            replaces("role", &self.role, Some(&inputs.role)),
            replaces("database", &self.database, Some(&inputs.database)),
            replaces(
                "objectType",
                self.object_type.word(),
                Some(inputs.object_type.word()),
            ),
            differs(
                "schema",
                self.schema.as_deref(),
                Some(inputs.schema.as_deref()),
            ),
            differs("defaultPrivilegesFor", self.creator(), Some(creator)),
            (listed == inputs.objects.is_none())
                .then(|| Change::new("objects", (), inputs.objects())),
        ]
        .into_iter()
        .flatten()
        .map(Change::replacing)
        .collect()
    }
}

impl GrantInputs {
    pub fn objects(&self) -> &[String] {
        self.objects.as_deref().unwrap_or_default()
    }
}

impl ObjectType {
    pub fn word(self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::Schema => "schema",
            Self::Table => "table",
            Self::Sequence => "sequence",
        }
    }

    /// Those of the newest server. An older one may have fewer.
    pub fn privileges(self) -> &'static [Privilege] {
        use Privilege as P;
        match self {
            Self::Database => &[P::Connect, P::Create, P::Temporary],
            Self::Schema => &[P::Create, P::Usage],
            Self::Table => &[
                P::Delete,
                P::Insert,
                P::Maintain,
                P::References,
                P::Select,
                P::Trigger,
                P::Truncate,
                P::Update,
            ],
            Self::Sequence => &[P::Select, P::Update, P::Usage],
        }
    }
}

impl Privilege {
    pub fn keyword(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NAME: &str = "[a/%\"'.\\\\é]{1,5}|table|created-by|listed-by";

    fn any_target() -> impl Strategy<Value = Target> {
        let reach = prop_oneof![
            Just(Reach::Whole),
            NAME.prop_map(Reach::CreatedBy),
            (NAME, NAME).prop_map(|(namespace, name)| Reach::ListedBy { namespace, name }),
        ];
        let relation = prop_oneof![Just(ObjectType::Table), Just(ObjectType::Sequence)];
        let place = prop_oneof![
            Just((ObjectType::Database, None, Reach::Whole)),
            NAME.prop_map(|schema| (ObjectType::Schema, Some(schema), Reach::Whole)),
            (relation, NAME.prop_map(Some), reach),
        ];
        (NAME, NAME, place).prop_map(|(role, database, (object_type, schema, reach))| Target {
            role,
            database,
            object_type,
            schema,
            reach,
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_external_name_gives_the_target_back(target in any_target()) {
            prop_assert_eq!(Target::parse(&target.external_name()).unwrap(), target);
        }
    }
}
