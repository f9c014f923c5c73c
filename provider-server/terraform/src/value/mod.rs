//! Terraform's values. Null, unknown and empty are three different things.

pub(crate) mod json;
pub(crate) mod msgpack;
mod number;
mod order;
#[cfg(test)]
mod tests;
mod types;

use std::collections::BTreeMap;

pub(crate) use number::Number;
pub(crate) use types::Type;

/// A value nests at most this deep.
const MAX_DEPTH: usize = 128;

pub(crate) type Members = BTreeMap<String, Value>;

/// It may hold secrets, so only tests can print it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Value {
    Null,
    /// Decided by the apply.
    Unknown,
    Bool(bool),
    Number(Number),
    String(String),
    List(Vec<Value>),
    /// Made by [`Value::set`], so that equal sets are equal vectors.
    Set(Vec<Value>),
    Tuple(Vec<Value>),
    Map(Members),
    Object(Members),
    /// A value with its type, where the schema allows any. Made by [`Value::dynamic`].
    Dynamic(Type, Box<Value>),
}

/// One step of a path, in Terraform's own names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Name(String),
    Index(usize),
}

/// Why bytes are not a value of their type. It quotes none of them.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(pub String);

impl Malformed {
    fn expected(ty: &Type) -> Self {
        Self(format!("it is not {}", ty.noun()))
    }

    fn within(self, name: &str) -> Self {
        Self(format!("{name}: {}", self.0))
    }
}

impl Value {
    pub(crate) fn set(mut items: Vec<Self>) -> Self {
        order::sort(&mut items);
        // Two unknowns may turn out to differ.
        items.dedup_by(|a, b| a == b && a.is_known());
        Self::Set(items)
    }

    /// As in Terraform, only the outermost value keeps a type, which covers those inside it.
    pub(crate) fn dynamic(ty: &Type, value: Self) -> Self {
        match ty.absorb(value) {
            (Type::Dynamic, value) => value,
            (ty, value) => Self::Dynamic(ty, Box::new(value)),
        }
    }

    /// Without a dynamic value's type.
    pub(crate) fn bare(&self) -> &Self {
        match self {
            Self::Dynamic(_, value) => value,
            value => value,
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.bare(), Self::Null)
    }

    /// Whether it has no unknown part.
    pub(crate) fn is_known(&self) -> bool {
        *self.bare() != Self::Unknown && self.children().all(Self::is_known)
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match self.bare() {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The items of a list, set or tuple. Anything else has none.
    pub(crate) fn items(&self) -> &[Self] {
        match self.bare() {
            Self::List(items) | Self::Set(items) | Self::Tuple(items) => items,
            _ => &[],
        }
    }

    pub(crate) fn members(&self) -> Option<&Members> {
        match self.bare() {
            Self::Map(members) | Self::Object(members) => Some(members),
            _ => None,
        }
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Self> {
        let members = self.members().into_iter().flat_map(Members::values);
        self.items().iter().chain(members)
    }

    /// A member, or null.
    pub(crate) fn get(&self, name: &str) -> &Self {
        let member = self.members().and_then(|members| members.get(name));
        member.unwrap_or(&Self::Null)
    }

    /// What is at `path`, or null. A path ends early at an unknown, and at a set, whose items have
    /// no address.
    pub(crate) fn at(&self, path: &[Step]) -> &Self {
        match (self.bare(), path) {
            (Self::Unknown | Self::Set(_), _) | (_, []) => self,
            (_, [Step::Name(name), rest @ ..]) => self.get(name).at(rest),
            (_, [Step::Index(index), rest @ ..]) => {
                self.items().get(*index).unwrap_or(&Self::Null).at(rest)
            }
        }
    }

    /// The same collection, with each child converted.
    pub(crate) fn map_children(&self, mut convert: impl FnMut(Step, &Self) -> Self) -> Self {
        let mut items = |items: &[Self]| -> Vec<Self> {
            let indexed = items.iter().enumerate();
            indexed
                .map(|(index, item)| convert(Step::Index(index), item))
                .collect()
        };
        match self {
            Self::List(old) => Self::List(items(old)),
            Self::Set(old) => Self::set(items(old)),
            Self::Tuple(old) => Self::Tuple(items(old)),
            Self::Map(old) | Self::Object(old) => {
                let members = old
                    .iter()
                    .map(|(name, member)| (name.clone(), convert(Step::Name(name.clone()), member)))
                    .collect();
                match self {
                    Self::Map(_) => Self::Map(members),
                    _ => Self::Object(members),
                }
            }
            other => other.clone(),
        }
    }

    /// With null in place of each unknown, as state can hold none.
    pub(crate) fn without_unknowns(&self) -> Self {
        match self {
            Self::Unknown => Self::Null,
            Self::Dynamic(ty, value) => Self::dynamic(ty, value.without_unknowns()),
            value => value.map_children(|_, child| child.without_unknowns()),
        }
    }
}
