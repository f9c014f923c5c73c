//! From source to a tree. A scan comes first: it bounds the parser's recursion, and keeps from it
//! what it would misread.

use kube_cel::cel::{IdedExpr, parser::Parser};

use super::Error;
use crate::redact::Redactor;

pub const MAX_SOURCE_BYTES: usize = 16 << 10;
const MAX_BRACKETS: usize = 32;
/// `a + b + c` is a tree as deep as it is long.
const MAX_CHAIN: usize = 250;
/// Only malformed source can get the parser this deep, as it skips what it cannot place.
const MAX_RECURSION: u16 = 300;

pub(super) fn parse(source: &str) -> Result<IdedExpr, Error> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Error::limit(format!(
            "the expression is longer than the limit of {MAX_SOURCE_BYTES} bytes"
        )));
    }
    let parser = Parser::new().max_recursion_depth(MAX_RECURSION);
    parser.parse(&scan(source)?).map_err(|faults| {
        let first = faults.errors.first().map(|fault| {
            let (line, column) = fault.pos;
            let text = fault.msg.trim_start_matches("Syntax error: ");
            // A list of every token that could come next helps nobody.
            let text = text.split(" expecting {").next().unwrap_or(text);
            format!("syntax error at {line}:{column}: {text}")
        });
        Error::new(Redactor::default().message(&first.unwrap_or_default()))
    })
}

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Bounds the depth of the tree between one pair of brackets.
#[derive(Default)]
struct Level {
    /// In the item since the last comma.
    operators: usize,
    /// The deepest brackets inside that item.
    inner: usize,
    /// The deepest item so far.
    deepest: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Last {
    Operand,
    Sign,
    Other,
}

fn scan(source: &str) -> Result<String, Error> {
    let mut clean = String::with_capacity(source.len());
    let (mut level, mut outer) = (Level::default(), Vec::new());
    let (mut rest, mut last) = (source, Last::Other);
    while let Some(c) = rest.chars().next() {
        if let Some(after) = literal(rest, &mut clean)? {
            (rest, last) = (after, Last::Operand);
            continue;
        }
        let end = if rest.starts_with("//") {
            rest.find('\n')
        } else if is_word(c) {
            rest.find(|c| !is_word(c))
        } else {
            let pairs = ["==", "!=", "<=", ">=", "&&", "||"];
            let is_pair = pairs.iter().any(|pair| rest.starts_with(pair));
            Some(if is_pair { 2 } else { c.len_utf8() })
        };
        let token;
        (token, rest) = rest.split_at(end.unwrap_or(rest.len()));
        clean.push_str(token);
        if c.is_whitespace() || token.starts_with("//") {
            continue;
        }

        let is_operand = is_word(c) && token != "in";
        let before = std::mem::replace(&mut last, Last::Other);
        match token {
            // The parser reads `!!a` as `!a`, and takes twice as long for each such pair.
            "!" | "-" if before == Last::Sign => {
                return Err(Error::new(
                    "syntax error: two signs in a row; put brackets between them, as in !(!a)",
                ));
            }
            "!" | "-" if before == Last::Other => {
                (level.operators, last) = (level.operators + 1, Last::Sign);
            }
            "(" | "[" | "{" => {
                level.operators += 1;
                outer.push(std::mem::take(&mut level));
            }
            ")" | "]" | "}" => {
                let unopened = || Error::new("syntax error: a bracket closes that is not open");
                let closed = std::mem::replace(&mut level, outer.pop().ok_or_else(unopened)?);
                (level.inner, last) = (level.inner.max(closed.deepest), Last::Operand);
            }
            "," if before != Last::Operand || outer.is_empty() => {
                return Err(Error::new(
                    "syntax error: a comma must follow an item, inside brackets",
                ));
            }
            "," => (level.operators, level.inner) = (0, 0),
            _ if is_operand => last = Last::Operand,
            _ => level.operators += 1,
        }
        level.deepest = level.deepest.max(level.operators + level.inner);
        if outer.len() > MAX_BRACKETS {
            return Err(Error::limit(format!(
                "the expression nests deeper than the limit of {MAX_BRACKETS} brackets"
            )));
        }
        if level.deepest > MAX_CHAIN {
            return Err(Error::limit(format!(
                "the expression chains more than the limit of {MAX_CHAIN} operators; put the \
                 parts in a list, and use join, all or exists"
            )));
        }
    }
    if !outer.is_empty() {
        return Err(Error::new("syntax error: a bracket is not closed"));
    }
    Ok(clean)
}

/// If `text` starts with a string or bytes literal, copies it in the plainest form and returns what
/// follows. The parser drops quotes inside triple quotes, and keeps the backslash of `'\"'`.
fn literal<'a>(text: &'a str, clean: &mut String) -> Result<Option<&'a str>, Error> {
    let after_bytes = text.strip_prefix(['b', 'B']);
    let text = after_bytes.unwrap_or(text);
    let after_raw = text.strip_prefix(['r', 'R']);
    let text = after_raw.unwrap_or(text);
    let delimiters = ["'''", "\"\"\"", "'", "\""];
    let Some(delimiter) = delimiters.into_iter().find(|open| text.starts_with(open)) else {
        return Ok(None);
    };
    let (quote, unclosed) = (&delimiter[..1], || {
        Error::new("syntax error: a string is not closed")
    });

    clean.extend(after_bytes.map(|_| 'b'));
    clean.push_str(quote);
    let mut chars = text[delimiter.len()..].chars();
    loop {
        if let Some(after) = chars.as_str().strip_prefix(delimiter) {
            clean.push_str(quote);
            // Or the next literal's quote could make a triple one with those of an empty string.
            clean.extend(after.starts_with(['\'', '"', 'r', 'R']).then_some(' '));
            return Ok(Some(after));
        }
        let mut c = chars.next().ok_or_else(unclosed)?;
        if c == '\\' && after_raw.is_none() {
            c = chars.next().ok_or_else(unclosed)?;
            if !matches!(c, '\'' | '"' | '\\') {
                clean.extend(['\\', c]);
                continue;
            }
        }
        match c {
            '\n' | '\r' if delimiter == quote => return Err(unclosed()),
            '\n' => clean.push_str(r"\012"),
            '\r' => clean.push_str(r"\015"),
            '\\' => clean.push_str(r"\134"),
            '\'' if quote == "'" => clean.push_str(r"\047"),
            '"' if quote == "\"" => clean.push_str(r"\042"),
            c => clean.push(c),
        }
    }
}
