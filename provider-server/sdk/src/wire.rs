//! Converts between the SDK's types and the contract's messages.

use std::time::Duration;

use prost::Message;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tonic::Status;
use tonic_types::{ErrorDetails, StatusExt};
use windlass_proto::v1;

use crate::{
    Code, Error, Owner, Page, Result, Validation, Violation,
    untyped::{Description, KindSchema, Observation, Request, Snapshot, State},
};

/// A status travels in headers, which some clients cap at 8 KiB.
const STATUS_TEXT_BYTES: usize = 1024;

pub(crate) fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

fn document(field: &str, text: &str, code: Code) -> Result<Value> {
    if text.is_empty() {
        return Ok(Value::Null);
    }
    // A syntax error gives a position and quotes nothing.
    serde_json::from_str(text)
        .map_err(|error| Error::new(code, format!("{field} is not valid JSON: {error}")))
}

pub(crate) fn config(text: &str) -> Result<Value> {
    document("config_json", text, Code::FailedPrecondition)
}

/// Whether a call can do without its inputs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inputs {
    Needed,
    Optional,
}

pub(crate) fn request(resource: v1::Resource, need: Inputs) -> Result<Request> {
    let inputs = |field, text| match document(field, text, Code::InvalidArgument) {
        Err(_) if need == Inputs::Optional => Ok(Value::Null),
        parsed => parsed,
    };
    let owner = resource.owner.unwrap_or_default();
    Ok(Request {
        config: config(&resource.config_json)?,
        inputs: inputs("inputs_json", &resource.inputs_json)?,
        initial_inputs: inputs("initial_inputs_json", &resource.initial_inputs_json)?,
        kind: resource.kind,
        owner: Owner {
            namespace: owner.namespace,
            name: owner.name,
            uid: owner.uid,
        },
        external_name: non_empty(resource.external_name),
        state: resource.state.map(|state| State {
            version: state.version,
            data: state.data,
        }),
        changed_secret_paths: resource.changed_secret_paths,
        ..Request::default()
    })
}

fn json(value: Option<Value>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn duration(duration: Duration) -> Option<prost_types::Duration> {
    duration.try_into().ok()
}

pub(crate) fn description(description: Description, instance_id: String) -> v1::DescribeResponse {
    let kinds = description.kinds.into_iter().map(|kind| v1::KindSummary {
        kind: kind.kind,
        plural: kind.plural,
        schema_digest: kind.schema_digest,
    });
    v1::DescribeResponse {
        group: description.group,
        version: description.version,
        instance_id,
        capabilities: Some(v1::Capabilities {
            operations: true,
            watch: true,
            validate: true,
            list: description.list,
            ambient_identity: description.ambient_identity,
        }),
        config_schema_json: json(description.config_schema),
        kinds: kinds.collect(),
        release: description.release,
    }
}

pub(crate) fn schema(schema: KindSchema) -> v1::GetSchemaResponse {
    let secret_outputs = schema
        .secret_outputs
        .into_iter()
        .map(|output| v1::SecretOutput {
            key: output.key,
            description: output.description,
            plain: output.plain,
        });
    let columns = schema.columns.into_iter().map(|column| v1::Column {
        name: column.name,
        path: column.path,
    });
    v1::GetSchemaResponse {
        input_schema_json: schema.inputs.to_string(),
        output_schema_json: schema.outputs.to_string(),
        secret_outputs: secret_outputs.collect(),
        keeps_state: schema.keeps_state,
        create_repeatable: schema.create_repeatable,
        settle_window: duration(schema.settle_window),
        read_only: schema.read_only,
        columns: columns.collect(),
    }
}

pub(crate) fn digest(kind: KindSchema) -> String {
    hex::encode(&Sha256::digest(schema(kind).encode_to_vec())[..16])
}

fn snapshot(snapshot: Snapshot) -> v1::Snapshot {
    let secrets = snapshot.secret_outputs.into_iter();
    v1::Snapshot {
        external_name: snapshot.external_name,
        outputs_json: json(snapshot.outputs),
        secret_outputs: secrets
            .map(|(key, value)| (key, value.expose().into()))
            .collect(),
        state: snapshot.state.map(|state| v1::State {
            version: state.version,
            data: state.data,
        }),
    }
}

pub(crate) fn observation(observation: Observation) -> v1::ObserveResponse {
    let change = |change: crate::Change| v1::Change {
        path: change.path,
        before_json: json(change.before),
        after_json: json(change.after),
        replace: change.replace,
        reason: change.reason.unwrap_or_default(),
    };
    v1::ObserveResponse {
        exists: observation.exists,
        snapshot: observation.snapshot.map(snapshot),
        scope: observation.scope,
        scope_is_partial: observation.scope_is_partial,
        not_ready_reason: observation.not_ready_reason.unwrap_or_default(),
        diff: observation.diff.map(|changes| v1::Diff {
            changes: changes.into_iter().map(change).collect(),
        }),
    }
}

pub(crate) fn done(made: Option<Snapshot>) -> v1::Done {
    v1::Done {
        snapshot: made.map(snapshot),
    }
}

pub(crate) fn pending(token: String, poll_after: Duration) -> v1::Pending {
    v1::Pending {
        token,
        poll_after: duration(poll_after),
    }
}

pub(crate) fn failed(error: Error) -> v1::Failed {
    v1::Failed {
        no_effect: error.had_no_effect(),
        code: error.code as i32,
        message: error.message,
        violations: violations(error.violations),
        retry_after: error.retry_after.and_then(duration),
        partial: error.partial.map(|partial| snapshot(*partial)),
    }
}

fn violations(violations: Vec<Violation>) -> Vec<v1::Violation> {
    let convert = |Violation { path, message }| v1::Violation { path, message };
    violations.into_iter().map(convert).collect()
}

pub(crate) fn validation(validation: Validation) -> v1::ValidateResponse {
    v1::ValidateResponse {
        violations: violations(validation.violations),
        defaults_json: json(validation.defaults),
    }
}

pub(crate) fn page(page: Page) -> v1::ListResponse {
    let resources = page.resources.into_iter().map(|listed| v1::Listed {
        external_name: listed.external_name,
        inputs_json: listed.inputs.to_string(),
    });
    v1::ListResponse {
        resources: resources.collect(),
        next_page_token: page.next_page_token.unwrap_or_default(),
    }
}

impl From<Error> for Status {
    fn from(mut error: Error) -> Self {
        let mut details = ErrorDetails::new();
        let mut size = 0;
        for Violation { path, message } in error.violations {
            size += path.len() + message.len();
            if size > STATUS_TEXT_BYTES {
                break;
            }
            details.add_bad_request_violation(path, message);
        }
        if error.retry_after.is_some() {
            details.set_retry_info(error.retry_after);
        }
        if error.message.len() > STATUS_TEXT_BYTES {
            // Whole words only: the reconciler could not mask half of a secret.
            let head = &error.message[..error.message.floor_char_boundary(STATUS_TEXT_BYTES)];
            error.message = format!("{} ...", head.rsplit_once(' ').unwrap_or_default().0);
        }
        Self::with_error_details((error.code as i32).into(), error.message, details)
    }
}
