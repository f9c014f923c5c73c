//! Turns Terraform's values into documents for users.

use serde_json::{Map, Value as Json};

use crate::{
    schema::{Field, Shape},
    value::{Number, Step, Value},
};

/// Half of what the contract allows, as `status` shares its object with the spec.
const MAX_OUTPUT_BYTES: usize = 256 << 10;

/// What may show in `status.atProvider`. Fields that do not fit are left out, largest first.
pub(crate) fn observed(root: &Shape, state: &Value) -> Json {
    let Json::Object(mut fields) = public(root, state, rounded) else {
        return Map::new().into();
    };
    let size = |(key, json): (&String, &Json)| (json.to_string().len() + key.len(), key.clone());
    let mut sizes: Vec<(usize, String)> = fields.iter().map(size).collect();
    sizes.sort();
    let mut total = 0;
    for (size, key) in sizes {
        total += size;
        if total > MAX_OUTPUT_BYTES {
            fields.remove(&key);
        }
    }
    fields.into()
}

/// `value` without its sensitive fields.
pub(crate) fn public(shape: &Shape, value: &Value, number: fn(&Number) -> Json) -> Json {
    let view = View {
        shows: &|field, _| !field.is_secret(),
        number,
    };
    view.document(shape, value)
}

/// Which fields a document has, and how it writes numbers. Null and unknown fields are left out.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub shows: &'a dyn Fn(&Field, &Value) -> bool,
    pub number: fn(&Number) -> Json,
}

impl View<'_> {
    pub(crate) fn document(self, shape: &Shape, value: &Value) -> Json {
        match (shape, value.bare()) {
            (_, Value::Null | Value::Unknown | Value::Dynamic(..)) => Json::Null,
            (_, Value::Bool(flag)) => (*flag).into(),
            (_, Value::Number(number)) => (self.number)(number),
            (_, Value::String(text)) => text.as_str().into(),
            (_, Value::List(items) | Value::Set(items) | Value::Tuple(items)) => (items.iter())
                .enumerate()
                .map(|(index, item)| self.document(shape.child(&Step::Index(index)), item))
                .collect(),
            (Shape::Object(fields), object) => fields
                .iter()
                .filter(|field| (self.shows)(field, object.get(&field.name)))
                .map(|f| (&f.key, self.document(f.user_shape(), f.user_value(object))))
                .filter(|(_, json)| !json.is_null())
                .collect(),
            (_, Value::Map(members) | Value::Object(members)) => {
                let item = shape.child(&Step::Index(0));
                let members = members.iter();
                members
                    .map(|(key, member)| (key, self.document(item, member)))
                    .collect()
            }
        }
    }
}

/// The number as the API server gives it back, or `status` would be written at every poll.
fn rounded(number: &Number) -> Json {
    let double = || serde_json::from_str(&number.rounded()?.to_string()).ok();
    number.as_i64().map(Json::from).or_else(double).into()
}

/// A JSON number if the API server would keep it whole, and else its digits as text.
pub(crate) fn exact(number: &Number) -> Json {
    let survives = number.rounded().is_some_and(|d| number.survives_as(d));
    if survives || number.as_i64().is_some() {
        rounded(number)
    } else {
        number.to_string().into()
    }
}
