//! Gives a value the type of its field. Text is read as JSON for a field of another type.

use std::collections::BTreeMap;

use serde_json::{Number, Value, value::RawValue};

use crate::schema::{Form, Shape};

pub(super) struct Typed {
    pub value: Value,
    /// A number in it would have lost digits, so it stayed text.
    pub has_long_number: bool,
}

/// `None` if the value is not what [`expected`] says.
pub(super) fn fitted(value: &Value, shape: &Shape) -> Option<Typed> {
    let mut has_long_number = false;
    let value = match (value, &shape.form) {
        (Value::Number(_) | Value::Bool(_), Form::String) => value.to_string().into(),
        (Value::String(text), form) if !matches!(form, Form::String | Form::Any) => {
            let raw = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
            read(raw, shape, &mut has_long_number)?
        }
        _ => value.clone(),
    };
    let fits = match shape.form {
        Form::Any => true,
        Form::String => value.is_string(),
        Form::Integer | Form::Number => value.is_number() || has_long_number,
        Form::Boolean => value.is_boolean(),
        Form::Array(_) => value.is_array(),
        Form::Map(_) | Form::Object { .. } => value.is_object(),
    };
    fits.then_some(Typed {
        value,
        has_long_number,
    })
}

pub(super) fn expected(form: &Form) -> &'static str {
    match form {
        Form::String | Form::Any => "text",
        Form::Integer => "an integer",
        Form::Number => "a number",
        Form::Boolean => "true or false",
        Form::Array(_) => "a JSON array",
        Form::Map(_) | Form::Object { .. } => "a JSON object",
    }
}

fn read(raw: &RawValue, shape: &Shape, has_long_number: &mut bool) -> Option<Value> {
    let text = raw.get();
    match (&shape.form, text.bytes().next()?) {
        (Form::Integer | Form::Number, b'-' | b'0'..=b'9') => {
            let number = exact(text);
            *has_long_number |= number.is_none();
            Some(number.map_or_else(|| text.into(), Value::Number))
        }
        (Form::Array(shape), b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            let read_item = |item| read(item, shape, has_long_number);
            items.into_iter().map(read_item).collect()
        }
        (Form::Map(_) | Form::Object { .. }, b'{') => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let unknown = Shape::default();
            let read_field = |(name, field): (String, _)| {
                let shape = shape.field(&name).unwrap_or(&unknown);
                Some((name, read(field, shape, has_long_number)?))
            };
            fields.into_iter().map(read_field).collect()
        }
        _ => serde_json::from_str(text).ok(),
    }
}

/// The JSON number `text`, if writing it out again gives the same value.
fn exact(text: &str) -> Option<Number> {
    if let Some(integer) = text.parse().ok().and_then(Number::from_i128) {
        return Some(integer);
    }
    let double = Number::from_f64(text.parse().ok()?)?;
    (significant_digits(&double.to_string()) == significant_digits(text)).then_some(double)
}

/// The nearest double has the right magnitude, or is zero, so its digits tell all.
fn significant_digits(number: &str) -> String {
    let mantissa = number.chars().take_while(|c| !matches!(c, 'e' | 'E'));
    let digits: String = mantissa.filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    fn value(text: &str, schema: &Value) -> Option<Value> {
        let root = Shape::parse(&json!({"properties": {"f": schema}}).to_string()).unwrap();
        Some(fitted(&text.into(), root.field("f").unwrap())?.value)
    }

    fn number(text: &str) -> Option<Value> {
        value(text, &json!({"type": "number"}))
    }

    #[test]
    fn a_number_stays_text_only_if_it_would_lose_digits() {
        for (text, expected) in [
            ("0.1\n", json!(0.1)),
            ("1.50e3", json!(1500.0)),
            ("0.000", json!(0.0)),
            ("100000000000000000000000", json!(1e23)),
            ("18446744073709551615", json!(u64::MAX)),
            ("-9223372036854775808", json!(i64::MIN)),
        ] {
            assert_eq!(number(text), Some(expected), "{text}");
        }
        for text in [
            "18446744073709551616",
            "-9223372036854775809",
            "9007199254740993.0",
            "0.10000000000000000001",
            "1e400",
            "1e-400",
        ] {
            assert_eq!(number(&format!("{text}\n")), Some(json!(text)));
        }
        for text in ["", "1 2", "+1", "NaN", "\"1\"", "[1e400]"] {
            assert_eq!(number(text), None, "{text}");
        }
    }

    #[test]
    fn number_fields_inside_a_document_keep_their_digits_too() {
        let schema = json!({"type": "array", "items": {"properties": {"n": {"type": "number"}}}});
        assert_eq!(
            value(
                r#"[{"n": 18446744073709551617, "x": 1}, {"n": 2}]"#,
                &schema
            ),
            Some(json!([{"n": "18446744073709551617", "x": 1}, {"n": 2}]))
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_double_is_a_number(double in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
            prop_assert_eq!(number(&json!(double).to_string()), Some(json!(double)));
        }

        #[test]
        fn no_long_number_is_rounded(text in "-?[1-9][0-9]{0,9}\\.[0-9]{18,30}[1-9]") {
            prop_assert_eq!(number(&text), Some(json!(text)));
        }
    }
}
