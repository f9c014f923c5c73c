//! Spells Terraform's paths and names as users write them.

use windlass_sdk::path;

use crate::{
    schema::Shape,
    value::Step,
    wire::{AttributePath, attribute_path::step::Selector},
};

pub(crate) fn steps(path: &AttributePath) -> Vec<Step> {
    let step = |selector: &Selector| match selector {
        Selector::AttributeName(name) | Selector::ElementKeyString(name) => {
            Some(Step::Name(name.clone()))
        }
        Selector::ElementKeyInt(index) => (*index).try_into().ok().map(Step::Index),
    };
    let selectors = path.steps.iter().map_while(|step| step.selector.as_ref());
    selectors.map_while(step).collect()
}

/// The path ends at a set, whose order is not the user's, and at a sensitive field, whose keys are
/// part of the secret.
pub(crate) fn spell(root: &Shape, mut steps: &[Step]) -> String {
    let (mut shape, mut text) = (root, String::new());
    while let Some((step, rest)) = steps.split_first() {
        steps = rest;
        match step {
            _ if matches!(shape, Shape::Set(_)) => break,
            Step::Name(name) if let Some(field) = shape.field(name) => {
                (shape, text) = (field.user_shape(), path::key(&text, &field.key));
                if field.is_secret() {
                    break;
                }
                if let (Some(_), [Step::Index(_), rest @ ..]) = (field.sole_block(), steps) {
                    steps = rest;
                }
            }
            Step::Name(key) => (shape, text) = (shape.child(step), path::key(&text, key)),
            Step::Index(index) => (shape, text) = (shape.child(step), path::index(&text, *index)),
        }
    }
    text
}

/// Rewrites the names of fields in a plugin's prose, as in "name_prefix conflicts with name".
pub(crate) fn respell(root: &Shape, prose: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '/');
    let rename = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_in_name(c));
        match word.contains('_').then(|| key_of(root, word)).flatten() {
            Some(key) => format!("{key}{}", &piece[word.len()..]),
            None => piece.to_owned(),
        }
    };
    prose
        .split_inclusive(|c| !is_in_name(c))
        .map(rename)
        .collect()
}

fn key_of<'a>(shape: &'a Shape, name: &str) -> Option<&'a str> {
    match shape {
        Shape::List(item) | Shape::Set(item) | Shape::Map(item) => key_of(item, name),
        shape => (shape.field(name).map(|field| &*field.key))
            .or_else(|| shape.fields().iter().find_map(|f| key_of(&f.shape, name))),
    }
}
