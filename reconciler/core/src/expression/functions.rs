//! The functions that an expression can call. Each is paid for before it runs.

use std::{collections::HashMap, sync::Arc};

use kube_cel::{
    KubeCelExt,
    cel::{
        Context, IdedExpr, Value,
        common::ast::{CallExpr, Expr},
    },
};
use regex_automata::meta::Regex;

use super::{
    Error,
    convert::{self, type_name, type_names},
    meter::{self, ITEM, Meter, STEP},
    quote,
};
use crate::redact::url_encode;

const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
/// One byte of a pattern can stand for a whole Unicode table.
const WORK_PER_PATTERN_BYTE: usize = 4096;
const LIBRARY_CALL: usize = 8 * STEP;

/// Each function, with the types that it takes. `a.f(b)` and `f(a, b)` are the same call. The
/// library would let a wrong type or a spare argument pass in silence.
#[rustfmt::skip]
const SIGNATURES: &[(&str, &[&str])] = &[
    ("base64.decode", &["string"]),
    ("base64.encode", &["string", "bytes"]),
    ("bytes", &["string"]),
    ("charAt", &["string, int"]),
    ("contains", &["string, string"]),
    ("double", &["string", "int", "uint", "double"]),
    ("duration", &["string"]),
    ("endsWith", &["string, string"]),
    ("fromJson", &["string"]),
    ("indexOf", &["string, string", "string, string, int"]),
    ("int", &["string", "int", "uint", "double"]),
    ("join", &["list", "list, string"]),
    ("lastIndexOf", &["string, string", "string, string, int"]),
    ("lowerAscii", &["string"]),
    ("matches", &["string, string"]),
    ("replace", &["string, string, string", "string, string, string, int"]),
    ("size", &["string", "bytes", "list", "map"]),
    ("split", &["string, string", "string, string, int"]),
    ("startsWith", &["string, string"]),
    ("string", &["string", "int", "uint", "double", "bool", "bytes", "timestamp", "duration"]),
    ("substring", &["string, int", "string, int, int"]),
    ("timestamp", &["string"]),
    ("toJson", &["null", "bool", "int", "uint", "double", "string", "list", "map"]),
    ("trim", &["string"]),
    ("uint", &["string", "int", "uint", "double"]),
    ("upperAscii", &["string"]),
    ("urlEncode", &["string"]),
];
/// Those that the library does not take as methods.
const GLOBAL: &[&str] = &[
    "base64.decode",
    "base64.encode",
    "bytes",
    "duration",
    "timestamp",
];

/// The parser spells operators as `_+_`, `!_` and `@in`, which no source can.
pub(super) fn is_operator(name: &str) -> bool {
    name.contains(|c: char| c.is_ascii_punctuation() && !matches!(c, '_' | '.'))
}

/// The function or operator that `call` means, and all its operands.
pub(super) fn resolve(call: &CallExpr) -> Result<(&str, Vec<&IdedExpr>), Error> {
    let mut target = call.target.as_deref();
    let in_base64 =
        matches!(target, Some(IdedExpr { expr: Expr::Ident(name), .. }) if name == "base64");
    let name = match call.func_name.as_str() {
        "encode" if in_base64 => "base64.encode",
        "decode" if in_base64 => "base64.decode",
        name => name,
    };
    target.take_if(|_| name != call.func_name);
    if !is_operator(name) && signatures(name).is_empty() {
        let known: Vec<&str> = SIGNATURES.iter().map(|(name, _)| *name).collect();
        return Err(Error::new(format!(
            "unknown function {}; the functions are {}, and the macros has(a.b), and all, exists, \
             exists_one, filter and map, as in list.map(x, x + 1)",
            quote(name),
            known.join(", ")
        )));
    }
    Ok((name, target.into_iter().chain(&call.args).collect()))
}

fn signatures(name: &str) -> &'static [&'static str] {
    let found = SIGNATURES.iter().find(|(known, _)| *known == name);
    found.map_or(&[], |(_, signatures)| signatures)
}

#[derive(Default)]
pub(super) struct Functions {
    library: Option<Context<'static>>,
    patterns: HashMap<Arc<String>, Regex>,
}

impl Functions {
    pub fn call(
        &mut self,
        name: &str,
        mut operands: Vec<Value>,
        meter: &mut Meter,
    ) -> Result<Value, Error> {
        let given = type_names(&operands);
        if !signatures(name).contains(&given.as_str()) {
            return Err(Error::new(format!(
                "{name} cannot take ({given}); it takes ({})",
                signatures(name).join(") or (")
            )));
        }
        match (name, &operands[..]) {
            ("size", [Value::List(items)]) => return Ok(count(items.len())),
            ("size", [Value::Map(map)]) => return Ok(count(map.map.len())),
            // The library takes a negative count as none, where CEL means all.
            ("replace", [_, _, _, Value::Int(..0)]) => operands.truncate(3),
            ("base64.encode", [Value::String(text)]) => {
                operands = vec![text.as_bytes().to_vec().into()];
            }
            _ => {}
        }
        for operand in &operands {
            meter.read(operand)?;
        }
        foresee(name, &operands, meter)?;

        let result = match (name, &operands[..]) {
            ("size", [Value::String(text)]) => count(text.chars().count()),
            ("string", [Value::Bool(flag)]) => flag.to_string().into(),
            ("string", [Value::Bytes(bytes)]) => str::from_utf8(bytes)
                .map_err(|_| Error::new("string was given bytes that are not UTF-8"))?
                .into(),
            ("urlEncode", [Value::String(text)]) => url_encode(text).into(),
            ("toJson", [value]) => convert::to_json(value)?.to_string().into(),
            ("fromJson", [Value::String(text)]) => convert::from_json(
                &serde_json::from_str(text)
                    .map_err(|_| Error::new("fromJson was given text that is not JSON"))?,
            ),
            ("matches", [Value::String(text), Value::String(pattern)]) => {
                Value::Bool(self.matches(text, pattern, meter)?)
            }
            _ => {
                meter.spend(LIBRARY_CALL)?;
                self.in_library(name, operands)?
            }
        };
        meter.made(result)
    }

    fn matches(
        &mut self,
        text: &str,
        pattern: &Arc<String>,
        meter: &mut Meter,
    ) -> Result<bool, Error> {
        if !self.patterns.contains_key(pattern) {
            let regex = compile(pattern, meter)?;
            self.patterns.insert(pattern.clone(), regex);
        }
        let regex = &self.patterns[pattern];
        // At worst, every state is tried at every byte.
        meter.spend((1 + regex.memory_usage() / 64).saturating_mul(text.len() + 1))?;
        Ok(regex.is_match(text))
    }

    fn in_library(&mut self, name: &str, operands: Vec<Value>) -> Result<Value, Error> {
        let node = |expr| IdedExpr { id: 0, expr };
        let library = self
            .library
            .get_or_insert_with(|| Context::default().with_all());
        let mut context = library.new_inner_scope();
        let mut args = Vec::new();
        for (position, operand) in operands.into_iter().enumerate() {
            context.add_variable_from_value(position.to_string(), operand);
            args.push(node(Expr::Ident(position.to_string())));
        }
        let call = CallExpr {
            func_name: name.to_owned(),
            target: (!GLOBAL.contains(&name)).then(|| Box::new(args.remove(0))),
            args,
        };
        // The library's words would quote the operands.
        context.resolve(&node(Expr::Call(call))).map_err(|_| {
            Error::new(format!(
                "{name} was given a value that is malformed or out of range"
            ))
        })
    }
}

/// Refuses a call whose work or result would be out of proportion to its operands.
fn foresee(name: &str, operands: &[Value], meter: &mut Meter) -> Result<(), Error> {
    let at_most = |found: usize, limit: &[Value]| match limit {
        [Value::Int(limit)] => found.min(usize::try_from(*limit).unwrap_or(found)),
        _ => found,
    };
    match (name, operands) {
        (
            "replace",
            [
                Value::String(text),
                Value::String(old),
                Value::String(new),
                limit @ ..,
            ],
        ) => {
            let found = at_most(text.matches(old.as_str()).count(), limit);
            meter::fits(found.saturating_mul(new.len()))
        }
        ("split", [Value::String(text), Value::String(separator), limit @ ..]) => {
            meter::fits(at_most(text.matches(separator.as_str()).count(), limit) * ITEM)
        }
        ("join", [Value::List(items), separator @ ..]) => {
            if let Some(other) = items.iter().find(|item| !matches!(item, Value::String(_))) {
                return Err(Error::new(format!(
                    "join takes a list of strings, not one with an item of type {}",
                    type_name(other)
                )));
            }
            match separator {
                [Value::String(separator)] => meter::fits(
                    items
                        .len()
                        .saturating_sub(1)
                        .saturating_mul(separator.len()),
                ),
                _ => Ok(()),
            }
        }
        ("indexOf" | "lastIndexOf", [Value::String(text), Value::String(part), ..]) => {
            meter.spend(text.len().saturating_mul(part.len()))
        }
        ("fromJson", [Value::String(text)]) => meter.spend(text.len().saturating_mul(ITEM)),
        _ => Ok(()),
    }
}

fn compile(pattern: &str, meter: &mut Meter) -> Result<Regex, Error> {
    let too_large = || {
        Error::limit(format!(
            "a pattern is past the limit of {MAX_PATTERN_BYTES} bytes, or of \
             {MAX_COMPILED_PATTERN_BYTES} once compiled"
        ))
    };
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(too_large());
    }
    meter.spend((pattern.len() + 1) * WORK_PER_PATTERN_BYTE)?;
    // The other engines keep tables of their own, which would have to be paid for too.
    let config = Regex::config()
        .nfa_size_limit(Some(MAX_COMPILED_PATTERN_BYTES))
        .onepass(false)
        .hybrid(false)
        .dfa(false);
    let built = Regex::builder().configure(config).build(pattern);
    let regex = built.map_err(|error| match error.size_limit() {
        Some(_) => too_large(),
        None => Error::new("matches was given a pattern that is not a regular expression"),
    })?;
    meter.spend(regex.memory_usage())?;
    Ok(regex)
}

fn count(number: usize) -> Value {
    Value::Int(i64::try_from(number).unwrap_or(i64::MAX))
}
