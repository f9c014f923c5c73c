//! Finds the record among its copies.

use super::{Record, Unreadable};
use crate::{
    api::{Key, annotation},
    problem::{Problem, Reason},
};

/// The three places that hold a record, as text.
#[derive(Clone, Copy, Default)]
pub struct Copies<'a> {
    pub annotation: Option<&'a str>,
    pub status: Option<&'a str>,
    pub state: Option<&'a str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovered {
    pub record: Option<Record>,
    /// The annotation holds this very record.
    pub stored: bool,
    /// State that the record expects is missing or old, or the state that is there is not its own.
    pub state_missing: bool,
    /// The state Secret's record, if that says that its resource was orphaned.
    pub orphaned: Option<Record>,
}

impl Recovered {
    /// The record of an earlier object of this name, whose state lies where this one's would go.
    pub fn left_behind(&self) -> Option<&Record> {
        let is_new = self
            .record
            .as_ref()
            .is_none_or(|record| !record.holds_resource() && record.succession.is_none());
        self.orphaned
            .as_ref()
            .filter(|_| self.state_missing && is_new)
    }
}

impl Copies<'_> {
    /// Picks the copy with the highest sequence.
    pub fn recover(self, owner: &Key, plural: &str) -> Result<Recovered, Problem> {
        let ours = owner.encode();
        let read = |text: Option<&str>| Record::decode(text?).ok().filter(|r| r.owner == ours);
        let [annotated, reported, with_state] =
            [self.annotation, self.status, self.state].map(read);
        if let Some(unusable) = self.annotation.filter(|_| annotated.is_none()) {
            // With a record of its own in `status`, the object has only had its annotation overwritten.
            let decoded = Record::decode(unusable);
            if reported.is_none() || matches!(decoded, Err(Unreadable::Newer(_))) {
                return Err(unusable_annotation(owner, plural, decoded));
            }
        }

        // An orphaned resource is nobody's, so its record counts only beside the object's own.
        let orphaned = with_state.clone().filter(|record| record.orphaned);
        let with_state = with_state
            .filter(|record| !record.orphaned || annotated.is_some() || reported.is_some())
            .map(|record| Record {
                orphaned: false,
                ..record
            });

        let copies = [&annotated, &reported, &with_state];
        let lineage = copies
            .into_iter()
            .flatten()
            .next()
            .map(|record| &record.lineage);
        let newest = copies
            .into_iter()
            .flatten()
            .filter(|record| Some(&record.lineage) == lineage)
            .rev()
            .max_by_key(|record| record.sequence);

        let state_missing = match (newest, self.state, &with_state) {
            (record, None, _) => record.is_some_and(|record| record.state_at.is_some()),
            (Some(record), _, Some(state)) => {
                state.lineage != record.lineage || Some(state.sequence) < record.state_at
            }
            _ => true,
        };
        Ok(Recovered {
            stored: newest == annotated.as_ref(),
            record: newest.cloned(),
            state_missing,
            orphaned,
        })
    }
}

fn unusable_annotation(owner: &Key, plural: &str, decoded: Result<Record, Unreadable>) -> Problem {
    let remove = format!(
        "{} {}-",
        owner.kubectl("annotate", plural),
        annotation::RECORD
    );
    let error = match decoded {
        Ok(copied) => {
            let message = format!(
                "this object carries the record of {}, so it was probably copied from it; \
                 to make it an object of its own, run: {remove}",
                copied.owner.escape_debug()
            );
            return Problem::new(Reason::RecordCopied, message);
        }
        Err(error) => error,
    };
    let remedy = match error {
        Unreadable::Damaged => format!("restore it, or remove it with: {remove}"),
        Unreadable::Newer(_) => "upgrade windlass".to_owned(),
    };
    Problem::invalid(format!(
        "the annotation {} {error}; {remedy}",
        annotation::RECORD
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::key;

    fn at(sequence: u64, state_at: Option<u64>) -> String {
        Record {
            sequence,
            state_at,
            ..Record::new(&key(), "uid")
        }
        .encode()
    }

    fn recover(annotation: Option<&str>, status: Option<&str>, state: Option<&str>) -> Recovered {
        Copies {
            annotation,
            status,
            state,
        }
        .recover(&key(), "things")
        .unwrap()
    }

    #[test]
    fn the_highest_sequence_wins_wherever_it_is() {
        let (old, new) = (at(1, None), at(2, None));
        let foreign = at(9, None).replace("ns/a", "ns/b");
        for (annotation, status, state, stored) in [
            (Some(&*new), Some(&*old), None, true),
            (Some(&*old), Some(&*new), None, false),
            (Some(&*old), Some(&*old), Some(&*new), false),
            (None, Some(&*new), None, false),
            (None, None, Some(&*new), false),
            (Some(&*foreign), Some(&*new), None, false),
            (Some("{"), Some(&*new), None, false),
        ] {
            let recovered = recover(annotation, status, state);
            assert_eq!(
                (recovered.record.unwrap().sequence, recovered.stored),
                (2, stored)
            );
        }
    }

    #[test]
    fn state_that_is_absent_old_damaged_or_a_namesakes_is_missing() {
        let record = at(5, Some(4));
        let namesake = Record {
            sequence: 9,
            ..Record::new(&key(), "other")
        }
        .encode();
        for state in [None, Some(&*at(2, Some(2))), Some("{"), Some(&*namesake)] {
            let recovered = recover(Some(&record), None, state);
            assert!(recovered.state_missing, "{state:?}");
            assert_eq!(recovered.record.unwrap().sequence, 5);
        }
        assert!(!recover(Some(&record), None, Some(&at(4, Some(4)))).state_missing);
        assert!(!recover(None, None, None).state_missing);
    }

    #[test]
    fn a_foreign_newer_or_damaged_annotation_stops_the_object() {
        let foreign = Record::new(&Key::new("g.io", "Thing", "ns", "b"), "uid").encode();
        for (text, reason, says) in [
            (&*foreign, Reason::RecordCopied, "g.io/Thing/ns/b"),
            (r#"{"format":2}"#, Reason::InvalidSpec, "upgrade windlass"),
            (
                "{",
                Reason::InvalidSpec,
                "annotate things.g.io/a windlass.io/record-",
            ),
        ] {
            let copies = Copies {
                annotation: Some(text),
                ..Copies::default()
            };
            let problem = copies.recover(&key(), "things").unwrap_err();
            assert_eq!(problem.reason, reason);
            assert!(problem.message.contains(says), "{}", problem.message);
        }
    }
}
