//! Generates schemas that Terraform accepts.

use rand::{RngExt, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};
use serde_json::{Map, Value, json};

use crate::plugin::{Field, Mode, Nesting, Shape};

/// Its stream is the same in every release of rand.
pub type Dice = Xoshiro256PlusPlus;

const NAMES: [&str; 10] = [
    "a",
    "zone",
    "key_name",
    "max_retry_count",
    "ipv6_cidr",
    "s3_bucket",
    "port",
    "rule_set",
    "b_c",
    "x509",
];
const LEVELS: u32 = 3;

pub fn pick<T: Clone>(dice: &mut Dice, choices: &[T]) -> T {
    choices.choose(dice).unwrap().clone()
}

/// Where a field stands.
#[derive(Clone, Copy)]
struct Place {
    protocol: u8,
    level: u32,
    /// Blocks cannot be inside an attribute.
    in_attribute: bool,
    /// Plugins cannot have a dynamic value inside a collection.
    in_collection: bool,
    /// There, tofu can crash on a nested attribute.
    in_map_block: bool,
}

/// A resource type. Its `label` tells the plugin which case a call is for.
pub fn resource(dice: &mut Dice, protocol: u8) -> Vec<Field> {
    let top = Place {
        protocol,
        level: 0,
        in_attribute: false,
        in_collection: false,
        in_map_block: false,
    };
    let mut fields = fields(dice, top);
    fields.push(Field::string("id").mode(Mode::Computed));
    fields.push(Field::string("label").mode(Mode::Required));
    fields
}

fn names(dice: &mut Dice, count: usize) -> Vec<&'static str> {
    NAMES.sample(dice, count).copied().collect()
}

fn fields(dice: &mut Dice, place: Place) -> Vec<Field> {
    let count = dice.random_range(2..=4);
    let names = names(dice, count).into_iter();
    names.map(|name| field(dice, name, place)).collect()
}

fn field(dice: &mut Dice, name: &str, place: Place) -> Field {
    use Mode::{Computed, Optional, OptionalComputed, Required};
    use Nesting::{Group, List, Map, Set, Single};

    let modes = [
        Required,
        Optional,
        Optional,
        Computed,
        OptionalComputed,
        OptionalComputed,
    ];
    let mode = pick(dice, &modes);
    let nests = dice.random_ratio(LEVELS - place.level, LEVELS * 2 - 1 + place.level);
    if !nests {
        let dynamic = !place.in_collection && dice.random_ratio(1, 5);
        let of = if dynamic {
            json!("dynamic")
        } else {
            value_type(dice, 2)
        };
        return Field::typed(name, of).mode(mode);
    }
    let is_attribute =
        place.in_attribute || (place.protocol == 6 && !place.in_map_block && dice.random());
    let nesting = if is_attribute {
        pick(dice, &[Single, List, Set, Set, Map])
    } else {
        pick(dice, &[Single, Group, List, Set, Set, Map])
    };
    let inside = Place {
        level: place.level + 1,
        in_attribute: is_attribute,
        in_collection: place.in_collection || matches!(nesting, List | Set | Map),
        in_map_block: place.in_map_block || (nesting == Map && !is_attribute),
        ..place
    };
    let inner = fields(dice, inside);
    if is_attribute {
        return Field::new(name, Shape::Nested(nesting, inner)).mode(mode);
    }
    Field {
        at_most_one: matches!(nesting, List | Set) && dice.random_ratio(1, 4),
        ..Field::block(name, nesting, inner)
    }
}

fn value_type(dice: &mut Dice, levels: u32) -> Value {
    if levels == 0 || dice.random_ratio(2, 3) {
        return pick(dice, &["string", "string", "number", "bool"]).into();
    }
    let constructor = pick(dice, &["list", "set", "map", "object", "object", "tuple"]);
    let inner = match constructor {
        "object" => names(dice, 2)
            .into_iter()
            .map(|name| (name.to_owned(), value_type(dice, levels - 1)))
            .collect::<Map<_, _>>()
            .into(),
        "tuple" => json!([value_type(dice, 0), value_type(dice, levels - 1)]),
        _ => value_type(dice, levels - 1),
    };
    json!([constructor, inner])
}
