//! Deadlines, and what a gRPC status means.

use std::{error::Error, fmt::Write, time::Duration};

use tonic::{Code, ConnectError, Request, Response, Status};
use tonic_types::StatusExt;
use windlass_core::{
    answer::{Class, Failure},
    inputs::Inputs,
};

/// A provider's wish to be left alone is honoured up to this.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);
const MAX_VIOLATIONS: usize = 10;

/// Makes a call with a deadline that both sides know.
pub async fn within<Q, A, F>(
    limit: Duration,
    message: Q,
    call: impl FnOnce(Request<Q>) -> F,
) -> Result<A, Status>
where
    F: Future<Output = Result<Response<A>, Status>>,
{
    let mut request = Request::new(message);
    request.set_timeout(limit);
    let late = || Status::deadline_exceeded(format!("the provider did not answer in {limit:?}"));
    match tokio::time::timeout(limit, call(request)).await {
        Ok(Err(status)) if chain(&status).any(<dyn Error>::is::<tonic::TimeoutExpired>) => {
            Err(late())
        }
        Ok(answer) => answer.map(Response::into_inner),
        Err(_) => Err(late()),
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The deepest cause, which is the one that names the socket or the certificate.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    chain(error)
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// The status was made on this side, because the connection failed.
pub fn is_transport(status: &Status) -> bool {
    status.source().is_some()
}

pub fn was_never_sent(status: &Status) -> bool {
    chain(status).any(<dyn Error>::is::<ConnectError>)
}

/// The codes that promise that the call changed nothing.
pub fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::InvalidArgument
            | Code::AlreadyExists
            | Code::FailedPrecondition
            | Code::PermissionDenied
            | Code::Unauthenticated
            | Code::Unimplemented
            | Code::Aborted
    )
}

pub fn from_status(status: &Status, inputs: &Inputs) -> Failure {
    if is_transport(status) {
        let message = format!(
            "the provider cannot be reached ({}); check that it runs",
            causes(status)
        );
        return Failure {
            class: Class::Unreachable,
            message: inputs.redactor.message(&message),
            retry_after: None,
        };
    }
    let details = status.get_error_details();
    let violations = details
        .bad_request()
        .into_iter()
        .flat_map(|bad| &bad.field_violations);
    failure(
        status.code(),
        status.message(),
        violations.map(|violation| (&violation.field, &violation.description)),
        details.retry_info().and_then(|info| info.retry_delay),
        inputs,
    )
}

pub fn failure<'a>(
    code: Code,
    message: &str,
    violations: impl Iterator<Item = (&'a String, &'a String)>,
    retry_after: Option<Duration>,
    inputs: &Inputs,
) -> Failure {
    let mut text = if message.trim().is_empty() {
        code.description()
    } else {
        message
    }
    .to_owned();
    for (path, fault) in violations.take(MAX_VIOLATIONS) {
        if !(message.contains(path) && message.contains(fault)) {
            let _ = write!(text, "; {path}: {fault}");
        }
    }
    let class = match code {
        Code::InvalidArgument => Class::InvalidInputs,
        Code::AlreadyExists => Class::AlreadyExists,
        Code::FailedPrecondition => Class::Precondition,
        _ => Class::Other,
    };
    Failure {
        class,
        message: inputs.explain(&text),
        retry_after: retry_after.map(|delay| delay.min(MAX_RETRY_AFTER)),
    }
}

/// An answer that breaks the contract. `fault` must not quote it.
pub fn nonsense(fault: impl std::fmt::Display) -> Failure {
    Failure {
        class: Class::Other,
        message: format!(
            "the provider's answer is not valid: {fault}; this is a bug in the provider"
        ),
        retry_after: None,
    }
}
