//! Reading a request and building an answer, in the ways that every SQL kind shares.

use serde_json::Value;
use windlass_sdk::{Change, Code, Error, Kind, Request, Result, SnapshotOf, Violation, untyped};

/// A failure that changed nothing.
pub fn refusal(code: Code, message: impl Into<String>) -> Error {
    Error::new(code, message).no_effect()
}

/// Something that another object may be about to make is not there yet.
pub fn missing(what: &str, name: &str) -> Error {
    refusal(
        Code::FailedPrecondition,
        format!("{what} {name:?} does not exist; create it, or correct the name"),
    )
}

pub fn already_exists(what: &str, name: &str) -> Error {
    refusal(
        Code::AlreadyExists,
        format!("{what} {name:?} already exists; choose another name, or adopt it"),
    )
}

/// One error for all the `failures`, with the code of the first.
pub fn combined(failures: &[Error]) -> Option<Error> {
    let messages: Vec<_> = failures.iter().map(Error::message).collect();
    Some(refusal(failures.first()?.code(), messages.join("; ")))
}

/// The failure of an update that has committed all that it could, and so `reached` this.
pub fn partly_done<K: Kind>(failure: &Error, reached: SnapshotOf<K>) -> Error {
    let mut partial = untyped::Snapshot::named(reached.external_name);
    partial.secret_outputs = reached.secret_outputs;
    let message = format!("{failure}; the changes that could be made were made");
    let error = Error::new(failure.code(), message).with_partial_snapshot(partial);
    match &reached.state {
        Some(state) => error.with_partial_state::<K>(state),
        None => error,
    }
}

/// The inputs with `initProvider` laid under them, if they pass the kind's own checks.
pub fn checked_inputs<K: Kind>(kind: &K, request: &Request<K>) -> Result<K::Inputs> {
    let inputs = request.creation_inputs().map_err(Error::no_effect)?;
    let mut owner = request.owner().clone();
    if request.external_name().is_some() {
        // The owner's name is only the default name, which is not used now and need not be valid.
        owner.name = "unused".into();
    }
    let violations = kind.validate(&inputs, &owner).violations;
    if violations.is_empty() {
        Ok(inputs)
    } else {
        Err(Error::from_violations(Code::InvalidArgument, violations).no_effect())
    }
}

/// A server's failure to answer. What it was asked may still happen.
pub fn silence(product: &str) -> Error {
    let message = format!(
        "{product} did not answer in time; check the server, and the config's host and port"
    );
    Error::new(Code::Unavailable, message)
}

/// The recorded name if there is one, then the declared one, and then the object's own.
pub fn name_in<'a, K: Kind>(request: &'a Request<K>, declared: Option<&'a str>) -> &'a str {
    let name = request.external_name().or(declared);
    name.unwrap_or(&request.owner().name)
}

/// The name of what a delete is for. It is never guessed from the inputs.
pub fn name_to_delete<K: Kind>(request: &Request<K>) -> Result<&str> {
    request
        .external_name()
        .ok_or_else(|| refusal(Code::InvalidArgument, "a delete needs the external name"))
}

/// The value to hold a field at. One that is set only in `initProvider` has none.
pub fn enforced<T>(declared: Option<T>, or_initial: Option<&T>, default: T) -> Option<T> {
    declared.or(or_initial.is_none().then_some(default))
}

/// A change, if a value is wanted and the current one is another.
pub fn differs<T: PartialEq + Into<Value>>(
    path: &str,
    now: T,
    wanted: Option<T>,
) -> Option<Change> {
    wanted
        .filter(|wanted| *wanted != now)
        .map(|wanted| Change::new(path, now, wanted))
}

/// Like [`differs`], for a field that cannot change in place.
pub fn replaces(path: &str, now: &str, wanted: Option<&str>) -> Option<Change> {
    differs(path, now, wanted).map(Change::replacing)
}

/// Collects the faults of a set of inputs.
#[derive(Default)]
pub struct Faults(pub Vec<Violation>);

impl Faults {
    pub fn add(&mut self, path: &str, message: impl Into<String>) {
        self.0.push(Violation::new(path, message));
    }

    /// Runs `check` on the field, if it is set.
    pub fn check<T>(
        &mut self,
        path: &str,
        value: Option<T>,
        check: impl FnOnce(T) -> Result<(), String>,
    ) {
        if let Some(Err(message)) = value.map(check) {
            self.add(path, message);
        }
    }
}
