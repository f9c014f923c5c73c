//! The limits on work and size. A unit is about one byte read or made, so the work also bounds
//! the memory. Nothing depends on a clock: an expression passes or fails the same way everywhere.

use kube_cel::cel::{Value, objects::Key};

use super::Error;

const MAX_WORK: usize = 16 << 20;
/// As much as a Secret holds.
const MAX_SIZE: usize = 1 << 20;
/// No JSON that was parsed is deeper.
const MAX_DEPTH: usize = 128;
/// What any value counts for, beside its text.
pub(super) const ITEM: usize = 16;
/// The work of one node of the tree.
pub(super) const STEP: usize = 64;

#[derive(Default)]
pub(super) struct Meter {
    spent: usize,
}

impl Meter {
    pub fn spend(&mut self, work: usize) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(work);
        if self.spent > MAX_WORK {
            return Err(Error::limit(format!(
                "the expression needs more than the limit of {MAX_WORK} units of work; go over \
                 fewer or smaller values"
            )));
        }
        Ok(())
    }

    /// Pays for going over all of `value`, and returns its size. A part that is shared counts each
    /// time, as it would in the result.
    pub fn read(&mut self, value: &Value) -> Result<usize, Error> {
        let before = self.spent;
        self.read_at(value, 0)?;
        Ok(self.spent - before)
    }

    fn read_at(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(too_deep(MAX_DEPTH));
        }
        self.spend(ITEM)?;
        match value {
            Value::String(text) => self.spend(text.len()),
            Value::Bytes(bytes) => self.spend(bytes.len()),
            Value::List(items) => items
                .iter()
                .try_for_each(|item| self.read_at(item, depth + 1)),
            Value::Map(map) => map.map.iter().try_for_each(|(key, item)| {
                self.spend(key_size(key))?;
                self.read_at(item, depth + 1)
            }),
            _ => Ok(()),
        }
    }

    /// Admits a value that has just been made.
    pub fn made(&mut self, value: Value) -> Result<Value, Error> {
        fits(self.read(&value)?)?;
        Ok(value)
    }
}

pub(super) fn key_size(key: &Key) -> usize {
    match key {
        Key::String(text) => ITEM + text.len(),
        _ => ITEM,
    }
}

pub(super) fn fits(size: usize) -> Result<(), Error> {
    if size > MAX_SIZE {
        return Err(Error::limit(format!(
            "the expression makes a value larger than the limit of {MAX_SIZE} bytes"
        )));
    }
    Ok(())
}

pub(super) fn too_deep(limit: usize) -> Error {
    Error::limit(format!(
        "the expression makes a value that nests deeper than the limit of {limit} levels"
    ))
}
