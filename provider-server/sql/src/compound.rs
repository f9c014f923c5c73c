//! External names made of several parts, such as `database/schema`.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%');

/// Joins the parts with `/`, percent-encoding what would make that ambiguous.
pub fn join(parts: &[&str]) -> String {
    let encoded: Vec<String> = parts
        .iter()
        .map(|part| utf8_percent_encode(part, ESCAPED).to_string())
        .collect();
    encoded.join("/")
}

/// Undoes [`join`]. Any other spelling is refused, so that one resource has one name.
pub fn split(name: &str) -> Option<Vec<String>> {
    let parts: Vec<String> = name
        .split('/')
        .map(|part| Some(percent_decode_str(part).decode_utf8().ok()?.into_owned()))
        .collect::<Option<_>>()?;
    let borrowed: Vec<&str> = parts.iter().map(String::as_str).collect();
    (join(&borrowed) == name).then_some(parts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_parts_come_back_unchanged(
            parts in prop::collection::vec("[a/%2F5.\"'\\\\\n\u{85}é😀]{0,8}", 1..6),
        ) {
            let name = join(&parts.iter().map(String::as_str).collect::<Vec<_>>());
            prop_assert!(!name.contains(char::is_control));
            prop_assert_eq!(split(&name), Some(parts));
        }
    }

    #[test]
    fn a_second_spelling_of_a_name_is_refused() {
        assert_eq!(split("a%2Fb/c"), Some(vec!["a/b".into(), "c".into()]));
        for other in ["a%2fb/c", "%61/c", "100%/c", "%FF/c"] {
            assert_eq!(split(other), None, "{other}");
        }
    }
}
