use proptest::{collection, prelude::*, test_runner::RngSeed};

use super::*;

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn any_type() -> impl Strategy<Value = Type> {
    let leaves = vec![Type::Bool, Type::Number, Type::String, Type::Dynamic];
    proptest::sample::select(leaves).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|ty| Type::List(Box::new(ty))),
            inner.clone().prop_map(|ty| Type::Set(Box::new(ty))),
            inner.clone().prop_map(|ty| Type::Map(Box::new(ty))),
            collection::vec(inner.clone(), 0..3).prop_map(Type::Tuple),
            collection::btree_map("[a-c_]{1,2}", inner, 0..3).prop_map(Type::Object),
        ]
    })
}

fn any_number() -> impl Strategy<Value = Number> {
    prop_oneof![
        any::<i64>().prop_map(|n| n.to_string()),
        any::<u64>().prop_map(|n| n.to_string()),
        proptest::num::f64::NORMAL.prop_map(|n| format!("{n:e}")),
        "-?[0-9]{1,45}(\\.[0-9]{1,45})?",
        "-?[0-9]\\.(5|25|125|0)",
    ]
    .prop_map(|text| text.parse().unwrap())
}

/// `room` bounds how often a dynamic value holds another.
fn value_of(ty: &Type, room: u8) -> BoxedStrategy<Value> {
    let several = |item| collection::vec(value_of(item, room), 0..3);
    let known = match ty {
        Type::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        Type::Number => any_number().prop_map(Value::Number).boxed(),
        Type::String => "(?s).{0,4}".prop_map(Value::String).boxed(),
        Type::Dynamic if room == 0 => Just(Value::Null).boxed(),
        Type::Dynamic => any_type()
            .prop_flat_map(move |ty| {
                value_of(&ty, room - 1).prop_map(move |value| Value::dynamic(&ty, value))
            })
            .boxed(),
        Type::List(item) => several(item).prop_map(Value::List).boxed(),
        Type::Set(item) => several(item).prop_map(Value::set).boxed(),
        Type::Map(item) => collection::btree_map(".{0,3}", value_of(item, room), 0..3)
            .prop_map(Value::Map)
            .boxed(),
        Type::Tuple(types) => types
            .iter()
            .map(|ty| value_of(ty, room))
            .collect::<Vec<_>>()
            .prop_map(Value::Tuple)
            .boxed(),
        Type::Object(types) => {
            let names: Vec<String> = types.keys().cloned().collect();
            types
                .values()
                .map(|ty| value_of(ty, room))
                .collect::<Vec<_>>()
                .prop_map(move |values| Value::Object(names.iter().cloned().zip(values).collect()))
                .boxed()
        }
    };
    prop_oneof![10 => known, 1 => Just(Value::Null), 1 => Just(Value::Unknown)].boxed()
}

fn typed_value() -> impl Strategy<Value = (Type, Value)> {
    any_type().prop_flat_map(|ty| (Just(ty.clone()), value_of(&ty, 2)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn msgpack_round_trips((ty, value) in typed_value()) {
        prop_assert_eq!(msgpack::decode(&msgpack::encode(&value), &ty).unwrap(), value);
    }

    #[test]
    fn state_json_round_trips((ty, value) in typed_value()) {
        let value = value.without_unknowns();
        let text = json::encode(&value);
        prop_assert_eq!(json::decode(text.get().as_bytes(), &ty).unwrap(), value);
    }

    #[test]
    fn types_round_trip(ty in any_type()) {
        prop_assert_eq!(Type::parse(ty.to_json().to_string().as_bytes()).unwrap(), ty);
    }

    #[test]
    fn a_set_has_one_form_in_any_order(
        mut items in any_type().prop_flat_map(|ty| collection::vec(value_of(&ty, 1), 0..5)),
    ) {
        let forward = Value::set(items.clone());
        items.reverse();
        prop_assert_eq!(Value::set(items), forward);
    }

    #[test]
    fn cut_bytes_are_refused((ty, value) in typed_value(), cut: proptest::sample::Index) {
        let bytes = msgpack::encode(&value);
        prop_assert!(msgpack::decode(&bytes[..cut.index(bytes.len())], &ty).is_err());
    }
}

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

#[test]
fn a_number_takes_the_smallest_exact_form() {
    let packed = |text| rmpv::decode::read_value(&mut &msgpack::encode(&number(text))[..]).unwrap();
    assert_eq!(packed("-3.0e2"), (-300).into());
    assert_eq!(packed("0.25"), 0.25.into());
    assert_eq!(packed("0.1"), "0.1".into());
    assert_eq!(packed("9223372036854775808"), "9223372036854775808".into());
}

#[test]
fn a_double_equals_the_decimal_that_it_prints_as() {
    let bytes = [&[0xcb][..], &0.1_f64.to_be_bytes()].concat();
    assert_eq!(
        msgpack::decode(&bytes, &Type::Number).unwrap(),
        number("0.10")
    );
}

#[test]
fn null_unknown_and_empty_have_their_own_bytes() {
    let bytes = [Value::Null, Value::Unknown, Value::List(Vec::new())].map(|v| msgpack::encode(&v));
    assert_eq!(bytes, [vec![0xc0], vec![0xd4, 0, 0], vec![0x90]]);
    let refined = [0xc7, 3, 12, 0x81, 1, 0xc2];
    assert_eq!(
        msgpack::decode(&refined, &Type::String).unwrap(),
        Value::Unknown
    );
}

#[test]
fn a_set_merges_equal_items_but_not_unknown_ones() {
    let set = Value::set(vec![
        Value::Unknown,
        number("1"),
        Value::Unknown,
        number("1.0"),
    ]);
    assert_eq!(set.items(), [number("1"), Value::Unknown, Value::Unknown]);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    for text in ["1e999999999", "1e-999999999", "inf", "", &"9".repeat(1200)] {
        assert!(text.parse::<Number>().is_err(), "{text}");
    }
    assert!(msgpack::decode(&vec![0x91; 100_000], &Type::Dynamic).is_err());
    let deep = r#"{"type":"dynamic","value":"#.repeat(200) + "null" + &"}".repeat(200);
    assert!(json::decode(deep.as_bytes(), &Type::Dynamic).is_err());
}

#[test]
fn a_fault_names_the_attribute_and_not_the_value() {
    let ty = Type::parse(br#"["object",{"port":"bool"}]"#).unwrap();
    let fault = json::decode(br#"{"port":"hunter2"}"#, &ty).unwrap_err();
    assert_eq!(fault.0, "port: it is not true or false");
}
