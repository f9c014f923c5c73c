//! Keeps the names that a CRD derives from its kind clear of those of the group's other kinds.

use std::collections::{HashMap, HashSet};

use crate::api::ConfigKind;

/// Every kind that a provider describes, switched on or not, so that switching one on renames nothing.
#[derive(Debug, Default)]
pub struct Neighbours {
    kinds: HashSet<String>,
    /// How many kinds have each text as their plural or their lower-case name.
    resources: HashMap<String, usize>,
}

/// A kind's other names. Unlike its plural, they can change once its CRD exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aliases {
    pub singular: String,
    pub list_kind: String,
}

impl Neighbours {
    /// From each kind's name and plural. The configs are always among them.
    pub fn new<'a>(kinds: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let configs = ConfigKind::ALL.map(|config| (config.name(), config.plural()));
        let mut all = Self::default();
        for (kind, plural) in kinds.into_iter().chain(configs) {
            all.kinds.insert(kind.to_owned());
            for resource in HashSet::from([kind.to_lowercase(), plural.to_owned()]) {
                *all.resources.entry(resource).or_default() += 1;
            }
        }
        all
    }

    pub fn aliases(&self, kind: &str, plural: &str) -> Aliases {
        let (singular, list_kind) = (kind.to_lowercase(), format!("{kind}List"));
        let is_shared = self.resources.get(&singular).is_some_and(|uses| *uses > 1);
        Aliases {
            // The API server would not let an installed CRD change it to the plural itself.
            singular: if is_shared {
                format!("{plural}-1")
            } else {
                singular
            },
            // No kind has a hyphen.
            list_kind: if self.kinds.contains(&list_kind) {
                format!("{kind}-List")
            } else {
                list_kind
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_another_kind_needs_gives_way() {
        let cases = [
            ("Foo", "foos", "foo", "Foo-List"),
            ("FooList", "foolists", "foolist", "FooListList"),
            ("Foos", "fooses", "fooses-1", "FoosList"),
            ("Sheep", "sheep", "sheep", "SheepList"),
            (
                "ProviderConfigs",
                "providerconfigses",
                "providerconfigses-1",
                "ProviderConfigsList",
            ),
        ];
        let neighbours = Neighbours::new(cases.map(|(kind, plural, ..)| (kind, plural)));
        for (kind, plural, singular, list_kind) in cases {
            let aliases = neighbours.aliases(kind, plural);
            assert_eq!(
                (&*aliases.singular, &*aliases.list_kind),
                (singular, list_kind)
            );
        }
    }
}
