//! Keeps the cases from shrinking below what the docs promise.

use std::{collections::BTreeSet, fmt};

use libtest_mimic::Trial;

use crate::case::{Action, Case, Step, Suite};

pub fn trials(suites: &[Suite]) -> Vec<Trial> {
    let small = || suites.iter().filter(|suite| !suite.large);
    let (all, small) = (Coverage::of(suites.iter()), Coverage::of(small()));
    vec![
        Trial::test("the_small_plugins_alone_cover_30_types", move || {
            small.check(30, 6);
            Ok(())
        }),
        Trial::test("all_plugins_cover_45_types", move || {
            all.check(45, 9);
            println!("{all}");
            Ok(())
        }),
    ]
}

struct Coverage {
    resource_types: usize,
    data_sources: usize,
    /// Those with resources.
    plugins: usize,
    steps: usize,
    /// Each protocol with each kind of step that it goes through.
    kinds: BTreeSet<(u8, &'static str)>,
}

const KINDS: [&str; 8] = [
    "create", "no-op", "update", "replace", "drift", "import", "delete", "failure",
];

impl Coverage {
    fn of<'a>(suites: impl Iterator<Item = &'a Suite>) -> Self {
        let (mut resources, mut data, mut plugins) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let (mut kinds, mut steps) = (BTreeSet::new(), 0);
        for suite in suites {
            steps += suite.cases.iter().map(Case::rounds).sum::<usize>();
            for case in &suite.cases {
                if case.is_data_source() {
                    data.insert(&case.type_name);
                    continue;
                }
                resources.insert(&case.type_name);
                plugins.insert(&suite.plugin);
                kinds.extend(case.steps.iter().map(|step| (suite.protocol, kind(step))));
            }
        }
        Self {
            resource_types: resources.len(),
            data_sources: data.len(),
            plugins: plugins.len(),
            steps,
            kinds,
        }
    }

    fn check(&self, resource_types: usize, plugins: usize) {
        assert!(self.resource_types >= resource_types, "{self}");
        assert!(self.plugins >= plugins, "{self}");
        assert!(self.data_sources >= 8 && self.steps >= 250, "{self}");
        for protocol in [5, 6] {
            for kind in KINDS {
                let covered = self.kinds.contains(&(protocol, kind));
                assert!(covered, "no {kind} with protocol {protocol}");
            }
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} resource types of {} plugins and {} data sources, in {} steps",
            self.resource_types, self.plugins, self.data_sources, self.steps
        )
    }
}

fn kind(step: &Step) -> &'static str {
    match step.action {
        _ if step.fails.is_some() => "failure",
        _ if step.remove => "delete",
        _ if step.import.is_some() => "import",
        _ if step.drift.is_some() => "drift",
        Action::Create => "create",
        Action::Update => "update",
        Action::Replace => "replace",
        Action::NoOp => "no-op",
        Action::Delete | Action::Read => panic!("a resource's step cannot be {:?}", step.action),
    }
}
