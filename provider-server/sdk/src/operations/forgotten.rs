//! A fixed-size trace of the operation ids that were dropped.

use std::hash::{BuildHasher, RandomState};

use uuid::Uuid;

const WORDS: usize = 1 << 14;

/// Tells for certain that an id was never dropped, and may be wrong the other way.
///
/// One bit per hash serves any id until the bits fill up. A UUIDv7 starts with its time, so one
/// that is newer than all that were dropped is cleared for as long as the process lives.
pub(super) struct Forgotten {
    hasher: RandomState,
    bits: Vec<u64>,
    newest: Option<Uuid>,
}

impl Forgotten {
    pub(super) fn new() -> Self {
        Self {
            hasher: RandomState::new(),
            bits: vec![0; WORDS],
            newest: None,
        }
    }

    pub(super) fn insert(&mut self, id: &str) {
        let (word, bit) = self.position(id);
        self.bits[word] |= bit;
        self.newest = self.newest.max(time_ordered(id));
    }

    pub(super) fn may_hold(&self, id: &str) -> bool {
        let (word, bit) = self.position(id);
        self.bits[word] & bit != 0 && time_ordered(id) <= self.newest
    }

    fn position(&self, id: &str) -> (usize, u64) {
        let [low, high, bit, ..] = self.hasher.hash_one(id).to_le_bytes();
        let word = usize::from(u16::from_le_bytes([low, high])) % WORDS;
        (word, 1 << (bit % 64))
    }
}

fn time_ordered(id: &str) -> Option<Uuid> {
    Uuid::try_parse(id)
        .ok()
        .filter(|id| id.get_version_num() == 7)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_uuid_v7_is_cleared_even_when_the_bits_are_full() {
        let id = |time: u32| format!("{time:08x}-0000-7000-8000-000000000000");
        let mut forgotten = Forgotten::new();
        forgotten.insert(&id(2));
        forgotten.bits.fill(u64::MAX);
        assert!(forgotten.may_hold(&id(1)) && forgotten.may_hold(&id(2)));
        assert!(forgotten.may_hold("any other text"));
        assert!(!forgotten.may_hold(&id(3)));
    }
}
