use std::sync::Arc;

use serde_json::{Value, json};
use tonic::{Code, Status};
use tonic_types::StatusExt;
use windlass_proto::v1::{self, watch_response::Event};
use windlass_sdk::{Overrides, Provider, Server};

use crate::fixture::{Client, Outcome, Things, connect, create, failure, operation, thing, watch};

async fn observe(
    client: &Client,
    resource: v1::Resource,
    deleting: bool,
) -> Result<v1::ObserveResponse, Status> {
    let resource = Some(resource);
    let response = client
        .clone()
        .observe(v1::ObserveRequest { resource, deleting })
        .await?;
    Ok(response.into_inner())
}

fn with_inputs(inputs: &str) -> v1::Resource {
    v1::Resource {
        inputs_json: inputs.into(),
        ..thing("")
    }
}

fn with_config(config: &str) -> v1::Resource {
    v1::Resource {
        config_json: config.into(),
        ..thing("ok")
    }
}

#[tokio::test]
async fn schemas_carry_the_marks() {
    let mut client = connect(Things::new().patient()).await;
    let ask = |kind: &str| v1::GetSchemaRequest { kind: kind.into() };
    let schema = client.get_schema(ask("Thing")).await.unwrap().into_inner();
    assert!(schema.keeps_state);
    let inputs: Value = serde_json::from_str(&schema.input_schema_json).unwrap();
    for (field, mark) in [
        ("act", "immutable"),
        ("tags", "set"),
        ("password", "sensitive"),
    ] {
        assert_eq!(
            inputs["properties"][field][format!("x-windlass-{mark}")],
            true,
            "{inputs}"
        );
    }
    assert_eq!(
        client.get_schema(ask("Other")).await.unwrap_err().code(),
        Code::NotFound
    );
}

#[tokio::test]
async fn bad_documents_are_refused_by_field_and_never_quoted() {
    let things = Things::new();
    let client = connect(things.patient()).await;
    for (resource, code, path) in [
        (
            with_inputs(r#"{"act": "ok", "tags": "hunter2"}"#),
            Code::InvalidArgument,
            "tags",
        ),
        (
            with_config(r#"{"port": "hunter2"}"#),
            Code::FailedPrecondition,
            "port",
        ),
    ] {
        let status = observe(&client, resource.clone(), false).await.unwrap_err();
        let fields = status.get_details_bad_request().unwrap().field_violations;
        assert_eq!((status.code(), &*fields[0].field), (code, path));
        let failed = failure(&client, resource).await;
        assert_eq!((failed.code, failed.no_effect), (code as i32, true));
        assert!(!format!("{status:?} {fields:?} {failed:?}").contains("hunter2"));
    }
    let deep = observe(&client, with_inputs(&"[".repeat(100_000)), false).await;
    assert_eq!(deep.unwrap_err().code(), Code::InvalidArgument);
    let large = observe(&client, with_inputs(&" ".repeat(17 << 20)), false).await;
    assert_eq!(large.unwrap_err().code(), Code::OutOfRange);
    assert!(things.runs.lock().is_empty());
}

#[tokio::test]
async fn a_deletion_needs_no_inputs() {
    let mut client = connect(Things::new().patient()).await;
    for inputs in ["", "{", r#"{"act": 1}"#] {
        assert!(
            observe(&client, with_inputs(inputs), true)
                .await
                .unwrap()
                .exists
        );
        let request = v1::DeleteRequest {
            resource: Some(with_inputs(inputs)),
            operation: None,
        };
        let outcome = client.delete(request).await.unwrap().into_inner().outcome;
        assert!(matches!(outcome.unwrap().result, Some(Outcome::Done(_))));
    }
}

#[tokio::test]
async fn a_create_lays_initial_inputs_under_the_inputs() {
    let client = connect(Things::new().patient()).await;
    let mut resource = thing("ok");
    resource.initial_inputs_json = json!({"act": "fail", "tags": ["a"]}).to_string();
    let Ok(Outcome::Done(done)) = create(&client, resource, operation("a", 1)).await else {
        panic!("the initial inputs won");
    };
    assert_eq!(done.snapshot.unwrap().outputs_json, r#"{"tags":["a"]}"#);
}

#[tokio::test]
async fn old_state_is_upgraded_and_damaged_state_is_an_error() {
    let client = connect(Things::new().patient()).await;
    let with_state = |version, data: &str| v1::Resource {
        state: Some(v1::State {
            version,
            data: data.into(),
        }),
        ..thing("ok")
    };
    let found = observe(&client, with_state(1, "5"), false).await.unwrap();
    assert_eq!(
        found.snapshot.unwrap().outputs_json,
        r#"{"state":"5 from 1"}"#
    );
    let damaged = observe(&client, with_state(2, "5"), false).await;
    assert_eq!(damaged.unwrap_err().code(), Code::DataLoss);
}

#[tokio::test]
async fn a_panic_in_observe_is_an_error() {
    let client = connect(Things::new().patient()).await;
    let panicked = observe(&client, thing("panic"), false).await;
    assert_eq!(panicked.unwrap_err().code(), Code::Internal);
}

#[tokio::test]
async fn validate_answers_with_faults_and_spares_unknown_inputs() {
    let mut client = connect(Things::new().patient()).await;
    let config = |text| v1::Resource {
        kind: String::new(),
        ..with_config(text)
    };
    for (resource, unknown, expected) in [
        (with_inputs("{}"), None, Ok(Some("act"))),
        (with_inputs("{}"), Some("act"), Ok(None)),
        (config(r#"{"port": 1}"#), None, Ok(None)),
        (config(r#"{"port": -1}"#), None, Ok(Some("port"))),
        (config(r#"{"port": 0}"#), None, Err(Code::Unavailable)),
    ] {
        let request = v1::ValidateRequest {
            resource: Some(resource),
            unknown_paths: unknown.into_iter().map(Into::into).collect(),
        };
        let answer = client.validate(request).await;
        let first = answer
            .as_ref()
            .map(|a| a.get_ref().violations.first().map(|v| &*v.path));
        assert_eq!(first.map_err(Status::code), expected);
    }
}

#[tokio::test]
async fn an_override_replaces_one_call_of_one_kind_and_can_call_the_inner_one() {
    let provider = Overrides::new(Things::new().into_untyped())
        .on_observe("Thing", |request, inner| async move {
            Ok(inner.observe(request).await?.not_ready("warming up"))
        })
        .on_create("Other", |_, _| async {
            panic!("another kind's override ran")
        });
    let server = Server::untyped(Arc::new(provider));
    let client = connect(server.pending_after(std::time::Duration::from_hours(1))).await;
    let found = observe(&client, thing("ok"), false).await.unwrap();
    assert_eq!(
        (found.exists, &*found.not_ready_reason),
        (true, "warming up")
    );
    let outcome = create(&client, thing("ok"), operation("a", 1)).await;
    assert!(matches!(outcome, Ok(Outcome::Done(_))));
}

#[tokio::test]
async fn a_provider_can_announce_a_changed_resource() {
    let things = Things::new();
    let mut events = watch(&connect(things.patient()).await).await;
    things
        .events
        .lock()
        .as_ref()
        .unwrap()
        .resource_changed("Thing", "x");
    let event = events.message().await.unwrap().unwrap().event;
    assert!(matches!(event, Some(Event::ResourceChanged(changed)) if changed.external_name == "x"));
}
