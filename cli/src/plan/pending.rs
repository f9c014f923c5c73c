//! Finds the answers that rest on something which the same manifests create, change or delete.

use std::collections::{HashMap, HashSet};

use windlass_core::api::{GROUP, Key, PROVIDER_KIND};
use windlass_core::preview::{Answer, Effect, Fault};

use super::reads::{self, Read};
use super::subjects::{State, Subject};

/// A subject, with all that has been found out about it.
pub struct Finding<'a> {
    pub subject: Subject<'a>,
    /// For what is not managed, it has only the edit of the object itself.
    pub answer: Answer,
    /// The subjects that must be applied before the answer is sure.
    pub known_after: Vec<Key>,
}

/// Something that one finding reads, and the position of the finding that decides its value.
struct Edge {
    read: Read,
    from: usize,
}

pub fn settle(findings: &mut [Finding<'_>]) {
    let edges = edges(findings);
    let mut unsure = HashSet::new();
    loop {
        let newly: Vec<usize> = (0..findings.len())
            .filter(|position| !unsure.contains(position))
            .filter(|position| (edges[*position].iter()).any(|e| moves(e, findings, &unsure)))
            .collect();
        if newly.is_empty() {
            break;
        }
        unsure.extend(newly);
    }

    let verdicts: Vec<_> = (findings.iter().zip(&edges))
        .map(|(finding, edges)| {
            let (mut pending, mut unchecked) = (Vec::new(), Vec::new());
            for edge in edges {
                let source = &findings[edge.from].subject;
                let is_awaited = (finding.answer.problem.iter()).any(|p| names(p, &edge.read.key));
                let is_forbidden = matches!(source.state, State::Forbidden);
                if moves(edge, findings, &unsure) || (is_forbidden && is_awaited) {
                    pending.push((source.key.clone(), is_awaited));
                } else if is_forbidden {
                    unchecked.push(source.key.clone());
                }
            }
            (pending, unchecked)
        })
        .collect();
    for (finding, (pending, mut unchecked)) in findings.iter_mut().zip(verdicts) {
        unchecked.sort();
        unchecked.dedup();
        let note = |key| format!("the live {key} was used, which may not be the manifests'");
        finding.answer.notes.extend(unchecked.iter().map(note));
        if !pending.is_empty() {
            finding.postpone(pending);
        }
    }
}

impl Finding<'_> {
    /// Each cause comes with whether the answer's problem is about it.
    fn postpone(&mut self, causes: Vec<(Key, bool)>) {
        let answer = &mut self.answer;
        let may_pass = |fault: &mut Fault| {
            ["ReconcileError", "ProviderUnavailable", "TargetChanged"].contains(&&*fault.reason)
        };
        if causes.iter().any(|(_, is_awaited)| *is_awaited) {
            answer.problem = None;
        } else if let Some(fault) = answer.problem.take_if(may_pass) {
            let note = format!("as things stand: {}: {}", fault.reason, fault.message);
            answer.notes.push(note);
            (answer.action, answer.approval) = (Effect::Unknown, None);
            answer.changes.clear();
        }
        if answer.action == Effect::None {
            answer.action = Effect::Unknown;
        }
        self.known_after = causes.into_iter().map(|(key, _)| key).collect();
        self.known_after.sort();
        self.known_after.dedup();
    }
}

fn edges(findings: &[Finding<'_>]) -> Vec<Vec<Edge>> {
    let (mut deciders, mut providers) = (HashMap::<Key, Vec<usize>>::new(), HashMap::new());
    for (position, Finding { subject, .. }) in findings.iter().enumerate() {
        let key = &subject.key;
        let versions = subject.live().into_iter().chain(subject.next());
        let outputs = versions
            .filter(|_| subject.managed)
            .flat_map(|object| reads::outputs(key, object));
        for decided in outputs.chain([key.clone()]) {
            deciders.entry(decided).or_default().push(position);
        }
        if subject.manifest.is(GROUP, PROVIDER_KIND) {
            providers.insert(subject.manifest.text("/spec/group"), key);
        }
    }
    let of = |(
        position,
        Finding {
            subject, answer, ..
        },
    ): (usize, &Finding<'_>)| {
        let mut reads =
            (subject.next()).map_or_else(Vec::new, |next| reads::of(&subject.key, next));
        let needed = match &subject.state {
            State::Needs(key) => Some(key),
            _ => None,
        };
        let provider = providers.get(&*subject.key.group).copied();
        let around = answer.via.iter().chain(needed).chain(provider);
        reads.extend(around.cloned().map(Read::whole));

        let mut edges = Vec::new();
        for read in reads {
            let others = deciders.get(&read.key).into_iter().flatten();
            edges.extend(others.filter(|from| **from != position).map(|from| Edge {
                read: read.clone(),
                from: *from,
            }));
        }
        edges
    };
    findings.iter().enumerate().map(of).collect()
}

/// Whether what is read may be different once its source has been applied.
fn moves(edge: &Edge, findings: &[Finding<'_>], unsure: &HashSet<usize>) -> bool {
    let Finding {
        subject, answer, ..
    } = &findings[edge.from];
    let is_output = edge.read.key != subject.key;
    match &subject.state {
        State::Forbidden => false,
        State::Known {
            live: Some(live),
            next: Some(next),
        } if !is_output && !edge.read.fields.is_empty() => {
            (edge.read.fields.iter()).any(|field| field.get(live) != field.get(next))
        }
        _ => {
            let edited = subject.edited_outputs();
            let outputs_change =
                edited.contains_key(&edge.read.key) || !(is_output || edited.is_empty());
            answer.action != Effect::None || unsure.contains(&edge.from) || outputs_change
        }
    }
}

/// Whether the message names this object, and not one whose name or kind only contains its own.
fn names(fault: &Fault, key: &Key) -> bool {
    let (message, name) = (&fault.message, key.to_string());
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    message.match_indices(&name).any(|(start, _)| {
        !message[..start].ends_with(is_in_name)
            && !message[start + name.len()..].starts_with(is_in_name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_names_only_the_object_that_it_spells_in_full() {
        let fault = Fault {
            reason: String::new(),
            message: "valuesFrom[0]: Secret ns/db-admin does not exist; see MySecret ns/x".into(),
        };
        let is_named = |name| names(&fault, &Key::secret("ns", name));
        assert_eq!(["db-admin", "db", "x"].map(is_named), [true, false, false]);
    }
}
