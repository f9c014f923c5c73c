//! Arranges a graph as trees: on top what others wait for, and every object once.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use windlass_core::api::Key;

use super::{
    graph::{Edge, Graph, Node},
    needs::Via,
};

pub struct Root<'a> {
    pub key: &'a Key,
    /// How many objects it leads to, wherever they are shown.
    pub reach: usize,
    /// It is on top only because someone in its cycle has to be.
    pub in_cycle: bool,
}

type Children<'a> = BTreeMap<&'a Key, Vec<(&'a Key, Via)>>;

pub struct Forest<'a> {
    pub roots: Vec<Root<'a>>,
    children: Children<'a>,
}

impl<'a> Forest<'a> {
    /// What is not Ready, under its root causes. The most pressing comes first.
    pub fn of_causes(graph: &'a Graph) -> Self {
        let mut forest = Self::new(
            graph,
            |node| !node.report.is_ready(),
            |node| node.blockers().collect(),
        );
        let rank = |root: &Root| (Reverse(root.reach), graph.nodes[root.key].report.state);
        forest.roots.sort_by_key(rank);
        forest
    }

    /// What is Ready, each under the closest thing that it needs.
    pub fn of_ready(graph: &'a Graph) -> Self {
        let closest = |node: &'a Node| {
            let is_ready = |edge: &&Edge| {
                graph
                    .nodes
                    .get(&edge.to)
                    .is_some_and(|to| to.report.is_ready())
            };
            node.edges.iter().find(is_ready).into_iter().collect()
        };
        Self::new(graph, |node| node.report.is_ready(), closest)
    }

    fn new(
        graph: &'a Graph,
        is_member: impl Fn(&Node) -> bool,
        edges: impl Fn(&'a Node) -> Vec<&'a Edge>,
    ) -> Self {
        let members = || graph.nodes.iter().filter(|(_, node)| is_member(node));
        let (mut parents, mut waiting) = (BTreeMap::new(), Children::new());
        for (key, node) in members() {
            for edge in edges(node) {
                if graph.nodes.get(&edge.to).is_some_and(&is_member) {
                    parents.entry(key).or_insert(&edge.to);
                    waiting.entry(&edge.to).or_default().push((key, edge.via));
                }
            }
        }

        let (mut roots, mut children) = (Vec::new(), Children::new());
        let mut placed = BTreeSet::new();
        let (tops, rest): (Vec<_>, Vec<_>) =
            (members().map(|(key, _)| key)).partition(|key| !parents.contains_key(key));
        for mut key in tops.into_iter().chain(rest) {
            if placed.contains(key) {
                continue;
            }
            // What no top has reached is in a cycle or behind one, so going up ends in that cycle.
            let mut passed = BTreeSet::new();
            while let Some(parent) = parents.get(key).filter(|_| passed.insert(key)) {
                key = parent;
            }
            placed.insert(key);
            let (mut reached, mut queue) = (BTreeSet::from([key]), VecDeque::from([key]));
            while let Some(parent) = queue.pop_front() {
                for &(child, via) in waiting.get(parent).into_iter().flatten() {
                    if reached.insert(child) {
                        queue.push_back(child);
                    }
                    if placed.insert(child) {
                        children.entry(parent).or_default().push((child, via));
                    }
                }
            }
            roots.push(Root {
                key,
                reach: reached.len() - 1,
                in_cycle: parents.contains_key(key),
            });
        }
        Self { roots, children }
    }

    pub fn children(&self, key: &Key) -> &[(&'a Key, Via)] {
        self.children.get(key).map_or(&[], Vec::as_slice)
    }

    /// How many objects are shown in the subtrees of `keys`, themselves included.
    pub fn size(&self, keys: &[(&'a Key, Via)]) -> usize {
        let (mut size, mut pending) = (0, keys.to_vec());
        while let Some((key, _)) = pending.pop() {
            size += 1;
            pending.extend(self.children(key));
        }
        size
    }
}
