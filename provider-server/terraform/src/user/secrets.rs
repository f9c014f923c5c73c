//! Finds the secrets in a value: to publish them, and to keep them out of names and messages.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use windlass_sdk::{Error, Secret, path};

use super::outputs::{View, exact};
use crate::{
    schema::Shape,
    value::{Step, Value},
};

const MAX_KEY_LEN: usize = 253;
/// Anything shorter is found all over. The reconciler masks those where they are whole words.
const MIN_MASKED_LEN: usize = 4;

/// The sensitive values that are set, each under its path with dots. A string is itself, and
/// anything else is JSON. Each entry of a map also gets a key of its own.
pub(crate) fn connection_details(root: &Shape, state: &Value) -> BTreeMap<String, Secret> {
    let everything = View {
        shows: &|_, _| true,
        number: exact,
    };
    let mut details = BTreeMap::new();
    let mut add = |key: String, json: &Json| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        let key = key.replace(|c| !is_allowed(c), "_");
        let text = json.as_str().map_or_else(|| json.to_string(), Into::into);
        if key.len() <= MAX_KEY_LEN && !text.is_empty() && !json.is_null() {
            details.entry(key).or_insert(Secret::from(text));
        }
    };
    visit(root, state, "", &mut |key, shape, value| {
        let json = everything.document(shape, value);
        let is_collection = json.is_array() || json.is_object();
        if !is_collection || value.children().next().is_some() {
            add(key.to_owned(), &json);
        }
        for (entry, member) in json.as_object().into_iter().flatten() {
            add(format!("{key}.{entry}"), member);
        }
    });
    details
}

fn visit(shape: &Shape, value: &Value, prefix: &str, found: &mut impl FnMut(&str, &Shape, &Value)) {
    match shape {
        Shape::List(item) | Shape::Set(item) if matches!(**item, Shape::Object(_)) => {
            for (index, child) in value.items().iter().enumerate() {
                visit(item, child, &format!("{prefix}{index}."), found);
            }
        }
        Shape::Map(item) if matches!(**item, Shape::Object(_)) => {
            for (key, child) in value.members().into_iter().flatten() {
                visit(item, child, &format!("{prefix}{key}."), found);
            }
        }
        shape => {
            for field in shape.fields() {
                let child = field.user_value(value);
                if child.is_null() {
                    continue;
                }
                let key = format!("{prefix}{}", field.key);
                if field.is_secret() {
                    found(&key, field.user_shape(), child);
                } else {
                    visit(field.user_shape(), child, &(key + "."), found);
                }
            }
        }
    }
}

/// The secret strings that one request has met. The reconciler masks those that it sent, but it
/// cannot see into state, which may hold an earlier password.
#[derive(Clone, Default)]
pub(crate) struct Secrets(BTreeSet<String>);

impl Secrets {
    pub(crate) fn learn(&mut self, root: &Shape, value: &Value) {
        visit(root, value, "", &mut |_, _, secret| self.add_all(secret));
    }

    pub(crate) fn add_all(&mut self, value: &Value) {
        if let Some(text) = value.as_str() {
            self.add(text);
        }
        value.children().for_each(|child| self.add_all(child));
    }

    /// Learns the strings at `paths`, which came from Secrets whatever the schema says.
    pub(crate) fn learn_at(&mut self, document: &Json, paths: &[String]) {
        self.search(document, "", paths);
    }

    fn search(&mut self, json: &Json, at: &str, paths: &[String]) {
        if !paths.iter().any(|secret| path::overlap(secret, at)) {
            return;
        }
        let members = json.as_object().into_iter().flatten();
        let items = json.as_array().into_iter().flatten().enumerate();
        let children = (members.map(|(key, child)| (Step::Name(key.clone()), child)))
            .chain(items.map(|(index, child)| (Step::Index(index), child)));
        for (step, child) in children {
            let at = match step {
                Step::Name(key) => path::key(at, &key),
                Step::Index(index) => path::index(at, index),
            };
            self.search(child, &at, paths);
        }
        if let Some(text) = json.as_str() {
            self.add(text);
        }
    }

    fn add(&mut self, text: &str) {
        let text = text.trim();
        if text.len() >= MIN_MASKED_LEN {
            self.0.insert(text.to_owned());
        }
    }

    pub(crate) fn show_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    /// For a call that failed as a whole, whose status is in the plugin's own words.
    pub(crate) fn mask_error(&self, error: &Error) -> Error {
        Error::new(error.code(), self.mask(error.message()))
    }

    /// Masks each secret as it is, and as Go's `%q` and JSON quote it.
    pub(crate) fn mask(&self, text: &str) -> String {
        let mut secrets = Vec::from_iter(&self.0);
        secrets.sort_by_key(|secret| usize::MAX - secret.len());
        secrets.into_iter().fold(text.to_owned(), |text, secret| {
            let quoted = Json::from(secret.as_str()).to_string();
            text.replace(secret, "[sensitive]")
                .replace(&quoted[1..quoted.len() - 1], "[sensitive]")
        })
    }
}
