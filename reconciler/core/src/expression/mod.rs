//! CEL expressions, under limits.
//!
//! The library parses, and supplies operators and functions. The walk over the tree is ours
//! (`run`): the library's cannot be stopped, visits maps in random order, and quotes values in its
//! errors.

mod convert;
mod functions;
mod meter;
mod names;
mod run;
mod syntax;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    thread,
};

use kube_cel::cel::IdedExpr;
use serde_json::Value;
pub use syntax::MAX_SOURCE_BYTES;

/// The parser's frames are large. Only the pages that are used take memory.
const STACK_BYTES: usize = 64 << 20;
const MAX_NAME_LEN: usize = 63;
const RESERVED: &str = "self outputs true false null in as break const continue else for function \
                        if import let loop package namespace return var void while";

/// The values that an expression can name.
#[derive(Clone, Default)]
pub struct Scope {
    bindings: BTreeMap<String, Arc<Binding>>,
}

struct Binding {
    /// `None` if it is not known yet.
    value: Option<Value>,
    secret: bool,
    /// The fields of a secret value that are not secret by themselves.
    plain_fields: BTreeSet<String>,
}

impl Scope {
    pub fn bind(&mut self, name: &str, value: Value, secret: bool) {
        self.insert(name, Some(value), secret, BTreeSet::new());
    }

    /// Lets [`test`] mention a name whose value is not known yet.
    pub fn bind_unknown(&mut self, name: &str) {
        self.insert(name, None, false, BTreeSet::new());
    }

    /// Binds a map that is secret, except where an expression spells out one of `plain_fields`.
    pub fn bind_secret_but(&mut self, name: &str, value: Value, plain_fields: BTreeSet<String>) {
        self.insert(name, Some(value), true, plain_fields);
    }

    fn insert(
        &mut self,
        name: &str,
        value: Option<Value>,
        secret: bool,
        plain_fields: BTreeSet<String>,
    ) {
        let binding = Binding {
            value,
            secret,
            plain_fields,
        };
        self.bindings.insert(name.to_owned(), Arc::new(binding));
    }

    pub fn contains(&self, name: &str) -> bool {
        self.bindings.contains_key(name)
    }

    /// The names that `tree` mentions, and whether it reads a secret.
    fn read_by(&self, tree: &IdedExpr) -> Result<(BTreeSet<String>, bool), Error> {
        let mut secret = false;
        let mut reads = BTreeSet::new();
        for mention in names::mentions(tree)? {
            let binding = self.bindings.get(mention.name);
            let binding = binding.ok_or_else(|| Error::unknown(mention.name, self))?;
            let is_plain = mention
                .field
                .is_some_and(|field| binding.plain_fields.contains(field));
            secret |= binding.secret && !is_plain;
            reads.insert(mention.name.to_owned());
        }
        Ok((reads, secret))
    }

    fn values<'a>(
        &'a self,
        names: &'a BTreeSet<String>,
    ) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let known = |name: &'a String| Some((name.as_str(), self.bindings[name].value.as_ref()?));
        names.iter().filter_map(known)
    }
}

pub struct Evaluated {
    /// The keys of its maps are sorted.
    pub value: Value,
    /// It depends on a secret.
    pub secret: bool,
    /// The names in the scope that it mentions.
    pub reads: BTreeSet<String>,
}

/// It quotes only the source and names types, so it holds no secret, and is the same every time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    /// Unlike other faults, `||` and `&&` do not get past it.
    Limit,
    /// It came to a value that is not known yet.
    Undecided,
    Other,
}

impl Error {
    fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            cause: Cause::Other,
        }
    }

    fn limit(message: String) -> Self {
        Self {
            message,
            cause: Cause::Limit,
        }
    }

    fn undecided(name: &str) -> Self {
        Self {
            message: format!("{} is not known yet", quote(name)),
            cause: Cause::Undecided,
        }
    }

    fn unknown(name: &str, scope: &Scope) -> Self {
        let known: Vec<&str> = scope.bindings.keys().map(String::as_str).collect();
        let known = match known[..] {
            [] => "there are no names in scope".to_owned(),
            _ => format!("the names in scope are {}", known.join(", ")),
        };
        Self::new(format!("unknown name {}; {known}", quote(name)))
    }
}

/// Every name that `source` mentions must be in `scope`, even in a branch that is not taken.
pub fn evaluate(source: &str, scope: &Scope) -> Result<Evaluated, Error> {
    isolated(|| {
        let tree = syntax::parse(source)?;
        let (reads, secret) = scope.read_by(&tree)?;
        Ok(Evaluated {
            value: run::run(&tree, scope.values(&reads))?,
            secret,
            reads,
        })
    })
}

pub struct Tested {
    /// `None` if it depends on a value that is not known yet.
    pub holds: Option<bool>,
    /// The names in the scope that it mentions.
    pub reads: BTreeSet<String>,
}

/// Evaluates a condition as far as the known values decide it.
pub fn test(source: &str, scope: &Scope) -> Result<Tested, Error> {
    isolated(|| {
        let tree = syntax::parse(source)?;
        let (reads, _) = scope.read_by(&tree)?;
        let holds = match run::run(&tree, scope.values(&reads)) {
            Ok(Value::Bool(holds)) => Some(holds),
            Ok(_) => return Err(Error::new("the result must be true or false")),
            Err(error) if error.cause == Cause::Undecided => None,
            Err(error) => return Err(error),
        };
        Ok(Tested { holds, reads })
    })
}

/// Finds the faults of `source` that need no values, and lists the names that it mentions.
pub fn names_in(source: &str) -> Result<BTreeSet<String>, Error> {
    isolated(|| {
        let tree = syntax::parse(source)?;
        let mentions = names::mentions(&tree)?;
        Ok(mentions.iter().map(|found| found.name.into()).collect())
    })
}

/// Why `name` cannot be the `as` of a value.
pub fn check_name(name: &str) -> Result<(), Error> {
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(syntax::is_word)
        && name.len() <= MAX_NAME_LEN;
    if !is_identifier {
        return Err(Error::new(format!(
            "{} is not a name; use up to {MAX_NAME_LEN} letters, digits and underscores, and no \
             digit first",
            quote(name)
        )));
    }
    if RESERVED.split_whitespace().any(|word| word == name) {
        let message = format!("{} is reserved; choose another name", quote(name));
        return Err(Error::new(message));
    }
    Ok(())
}

/// Runs `work` on a stack of a known size, where a panic ends nothing else.
fn isolated<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|threads| {
        thread::Builder::new()
            .name("expression".into())
            .stack_size(STACK_BYTES)
            .spawn_scoped(threads, work)
            .map_err(|error| Error::new(format!("the expression cannot be started: {error}")))?
            .join()
            .unwrap_or_else(|_| Err(Error::new("the CEL library failed on this expression")))
    })
}

/// A piece of the source, fit for a message.
fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}
