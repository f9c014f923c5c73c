//! The graph of who refers to whom.

use std::collections::{HashMap, VecDeque};

use crate::api::Key;

/// A shortest chain of references from `start` to `end`, both included. If they are one object, the
/// chain is a cycle.
pub fn chain(start: &Key, end: &Key, referents: impl Fn(&Key) -> Vec<Key>) -> Option<Vec<Key>> {
    let mut reached_from: HashMap<Key, Key> = HashMap::new();
    let mut pending = VecDeque::from([start.clone()]);
    while let Some(current) = pending.pop_front() {
        for next in referents(&current) {
            if next == *end {
                let back = std::iter::successors(Some(&current), |key| reached_from.get(*key));
                let mut chain: Vec<Key> = std::iter::once(end).chain(back).cloned().collect();
                chain.reverse();
                return Some(chain);
            }
            if next != *start && !reached_from.contains_key(&next) {
                reached_from.insert(next.clone(), current.clone());
                pending.push_back(next);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const NODES: usize = 6;

    fn key(node: usize) -> Key {
        Key::secret("ns", &node.to_string())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_chain_is_found_if_there_is_one_and_is_the_shortest(
            edges in proptest::collection::vec((0..NODES, 0..NODES), 0..10),
            (start, end) in (0..NODES, 0..NODES),
        ) {
            let mut frontier = vec![start];
            let distance = (1..=NODES).find(|_| {
                frontier = edges.iter().filter(|(a, _)| frontier.contains(a)).map(|(_, b)| *b).collect();
                frontier.contains(&end)
            });
            let referents = |from: &Key| -> Vec<Key> {
                edges.iter().filter(|(a, _)| key(*a) == *from).map(|(_, b)| key(*b)).collect()
            };
            let found = chain(&key(start), &key(end), referents);
            prop_assert_eq!(found.as_ref().map(|chain| chain.len() - 1), distance);
            if let Some(found) = found {
                prop_assert_eq!((&found[0], found.last().unwrap()), (&key(start), &key(end)));
                prop_assert!(found.windows(2).all(|pair| referents(&pair[0]).contains(&pair[1])));
            }
        }
    }
}
