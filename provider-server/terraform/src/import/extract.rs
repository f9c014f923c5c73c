//! Takes the secrets out of inputs, for a Secret to hold.

use serde_json::Value as Json;
use windlass_sdk::{Code, Error, Result, Secret, path};

use crate::{
    schema::{Field, Shape},
    user::{self, secrets::Secrets},
    value::Step,
};

/// Removes what the schema marks, what the state file marks, and any text that holds one of those.
/// Each is returned with its path, as `valuesFrom` reads it: a string as it is, the rest as JSON.
pub(super) fn secrets(
    root: &Shape,
    inputs: &mut Json,
    marked: &[Vec<Step>],
    known: &Secrets,
) -> Result<Vec<(String, Secret)>> {
    let marked = marked.iter().map(|steps| user::path::spell(root, steps));
    let mut extractor = Extractor {
        marked: marked.filter(|at| !at.is_empty()).collect(),
        known,
        found: Vec::new(),
    };
    extractor.search(root, inputs, "")?;
    Ok(extractor.found)
}

struct Extractor<'a> {
    marked: Vec<String>,
    known: &'a Secrets,
    found: Vec<(String, Secret)>,
}

impl Extractor<'_> {
    /// `valuesFrom` gives a field of no fixed type only text, so those are taken string by string.
    fn is_secret(&self, shape: &Shape, json: &Json, at: &str) -> bool {
        let is_marked = self.marked.iter().any(|marked| path::is_inside(at, marked));
        match json {
            Json::String(text) => is_marked || self.known.show_in(text),
            _ if json.is_null() || matches!(shape, Shape::Dynamic) => false,
            Json::Array(items) => {
                let mut items = items.iter().enumerate();
                is_marked
                    || items.any(|(index, item)| {
                        self.is_secret(
                            shape.child(&Step::Index(index)),
                            item,
                            &path::index(at, index),
                        )
                    })
            }
            _ => is_marked,
        }
    }

    fn take(&mut self, json: &Json, at: String) {
        let text = json.as_str().map_or_else(|| json.to_string(), Into::into);
        self.found.push((at, text.into()));
    }

    fn search(&mut self, shape: &Shape, json: &mut Json, at: &str) -> Result<()> {
        for (index, item) in json.as_array_mut().into_iter().flatten().enumerate() {
            let (shape, at) = (shape.child(&Step::Index(index)), path::index(at, index));
            if self.is_secret(shape, item, &at) {
                // It keeps the later items in their places.
                self.take(&std::mem::replace(item, "".into()), at);
            } else {
                self.search(shape, item, &at)?;
            }
        }
        let Json::Object(members) = json else {
            return Ok(());
        };
        for (key, mut member) in std::mem::take(members) {
            let field = shape.fields().iter().find(|field| field.key == key);
            let shape = field.map_or(shape.child(&Step::Index(0)), |field| field.user_shape());
            let (at, is_sensitive) = (path::key(at, &key), field.is_some_and(Field::is_secret));
            if is_sensitive && matches!(shape, Shape::Dynamic) && !member.is_string() {
                let message =
                    format!("{at} is a secret of no fixed type, which valuesFrom cannot fill");
                return Err(Error::new(Code::Unimplemented, message));
            }
            if is_sensitive || self.is_secret(shape, &member, &at) {
                self.take(&member, at);
            } else {
                self.search(shape, &mut member, &at)?;
                members.insert(key, member);
            }
        }
        Ok(())
    }
}
