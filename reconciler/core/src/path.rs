//! Paths into a JSON document: `a.b[0]`, `labels[x.y/z]`, `odd["a]b"]`.

use std::{fmt, str::FromStr};

use serde_json::{Map, Value};

const MAX_SEGMENTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(pub Vec<Segment>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("it is not a path; write one like a.b[0] or labels[x.y/z]")]
    Syntax,
    #[error("it has more than {MAX_SEGMENTS} parts")]
    TooDeep,
    #[error("{0} holds a value of another type")]
    Blocked(Path),
    #[error("{0} is past the end of its list; fill the earlier items first")]
    Gap(Path),
}

impl Path {
    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.with(Segment::Key(key.to_owned()))
    }

    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        self.with(Segment::Index(index))
    }

    fn with(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    /// The top-level field that the path starts in.
    pub fn field(&self) -> Option<&str> {
        match self.0.first()? {
            Segment::Key(key) => Some(key),
            Segment::Index(_) => None,
        }
    }

    /// Whether one path leads into the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a == b)
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0
            .iter()
            .try_fold(root, |value, segment| match segment {
                Segment::Key(key) => value.get(key),
                Segment::Index(index) => value.get(index),
            })
    }

    /// Sets the value, making the objects and lists on the way. A list grows by one item at most.
    pub fn set(&self, root: &mut Value, new: Value) -> Result<(), PathError> {
        let mut value = root;
        for (depth, segment) in self.0.iter().enumerate() {
            if value.is_null() {
                *value = match segment {
                    Segment::Key(_) => Value::Object(Map::new()),
                    Segment::Index(_) => Value::Array(Vec::new()),
                };
            }
            value = match (value, segment) {
                (Value::Object(map), Segment::Key(key)) => map.entry(key).or_insert(Value::Null),
                (Value::Array(items), Segment::Index(index)) => {
                    if *index == items.len() {
                        items.push(Value::Null);
                    }
                    let gap = || PathError::Gap(Self(self.0[..=depth].to_vec()));
                    items.get_mut(*index).ok_or_else(gap)?
                }
                _ => return Err(PathError::Blocked(Self(self.0[..depth].to_vec()))),
            };
        }
        *value = new;
        Ok(())
    }

    /// Removes the value, or the whole list that it is in: a list may come back in another order.
    pub fn conceal(&self, root: &mut Value) {
        let mut keys = self.0.iter().map_while(|segment| match segment {
            Segment::Key(key) => Some(key),
            Segment::Index(_) => None,
        });
        let Some(mut last) = keys.next() else { return };
        let mut parent = root;
        for key in keys {
            let Some(child) = parent.get_mut(last) else {
                return;
            };
            (parent, last) = (child, key);
        }
        if let Some(map) = parent.as_object_mut() {
            map.remove(last);
        }
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut segments = Vec::new();
        let mut rest = text;
        while segments.is_empty() || !rest.is_empty() {
            if segments.len() == MAX_SEGMENTS {
                return Err(PathError::TooDeep);
            }
            let parsed = match rest.strip_prefix('[') {
                Some(inside) => bracketed(inside),
                None if segments.is_empty() => bare(rest),
                None => rest.strip_prefix('.').and_then(bare),
            };
            let (segment, after) = parsed.ok_or(PathError::Syntax)?;
            segments.push(segment);
            rest = after;
        }
        Ok(Self(segments))
    }
}

fn bare(text: &str) -> Option<(Segment, &str)> {
    let (key, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
    (!key.is_empty()).then(|| (Segment::Key(key.to_owned()), rest))
}

fn bracketed(text: &str) -> Option<(Segment, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = strings.next()?.ok()?;
        return Some((
            Segment::Key(key),
            text[strings.byte_offset()..].strip_prefix(']')?,
        ));
    }
    if let Some(quoted) = text.strip_prefix('\'') {
        let (key, rest) = quoted.split_once("']")?;
        return Some((Segment::Key(key.to_owned()), rest));
    }
    let (inside, rest) = text.split_once(']')?;
    if inside.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some((Segment::Index(inside.parse().ok()?), rest));
    }
    Some((Segment::Key(inside.to_owned()), rest))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let needs_quotes = |c: char| c.is_control() || matches!(c, ']' | '"' | '\'');
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Key(key) if key.is_empty() || key.contains(needs_quotes) => {
                    write!(f, "[{}]", Value::from(key.as_str()))?;
                }
                Segment::Key(key) if !key.chars().all(is_word) => write!(f, "[{key}]")?,
                Segment::Key(key) if position == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    fn path(text: &str) -> Path {
        text.parse().unwrap()
    }

    #[test]
    fn reads_each_form() {
        let document = json!({"a": {"b": [7]}, "labels": {"x.y/z": 8, "a]b": 9, "0": 10}});
        for (text, expected) in [
            ("a.b[0]", 7),
            ("labels[x.y/z]", 8),
            ("labels['x.y/z']", 8),
            (r#"labels["a]b"]"#, 9),
            ("labels.0", 10),
        ] {
            assert_eq!(path(text).get(&document), Some(&json!(expected)), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_path() {
        for text in [
            "",
            ".a",
            "a.",
            "a..b",
            "a[",
            "a[]",
            "a]",
            "a[0]b",
            "a[99999999999999999999]",
        ] {
            assert_eq!(text.parse::<Path>(), Err(PathError::Syntax), "{text}");
        }
        assert_eq!(["a"; 65].join(".").parse::<Path>(), Err(PathError::TooDeep));
    }

    #[test]
    fn set_neither_pads_a_list_nor_overwrites_a_parent() {
        let mut document = json!({"a": [1], "s": "text"});
        let far = path("a[4000000000]");
        assert_eq!(
            far.set(&mut document, json!(2)),
            Err(PathError::Gap(far.clone()))
        );
        assert_eq!(
            path("s.x").set(&mut document, json!(2)),
            Err(PathError::Blocked(path("s")))
        );
        path("a[1]").set(&mut document, json!(2)).unwrap();
        assert_eq!(document, json!({"a": [1, 2], "s": "text"}));
    }

    #[test]
    fn concealing_an_item_hides_its_list() {
        let mut document = json!({"a": {"list": [1, 2], "b": 3, "c": 4}});
        path("a.list[1]").conceal(&mut document);
        path("a.b").conceal(&mut document);
        assert_eq!(document, json!({"a": {"c": 4}}));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_path_survives_printing_and_finds_what_it_set(
            segments in prop::collection::vec(
                prop_oneof![Just(Segment::Index(0)), "[a0.\\[\\]\"'\\\\é\n ]{0,4}".prop_map(Segment::Key)],
                1..5,
            )
        ) {
            let path = Path(segments);
            prop_assert_eq!(&path.to_string().parse::<Path>().unwrap(), &path);
            let mut document = Value::Null;
            path.set(&mut document, json!(1)).unwrap();
            prop_assert_eq!(path.get(&document), Some(&json!(1)));
        }
    }
}
