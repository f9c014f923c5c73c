use std::{path::PathBuf, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_sdk::{
    Code, Owner, Progress,
    untyped::{self, ListRequest, Request, Snapshot},
};

use super::*;

struct Cloud(TempDir);

impl Cloud {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A new instance each time, so nothing can depend on memory.
    fn provider(&self) -> Arc<dyn untyped::Provider> {
        Sandbox::open(self.0.path()).unwrap().into_untyped()
    }

    async fn create(&self, request: Request) -> windlass_sdk::Result<Snapshot> {
        match self.provider().create(request).await? {
            Progress::Done(snapshot) => Ok(snapshot),
            Progress::Pending { .. } => panic!("the sandbox has no tokens"),
        }
    }

    fn count(&self, kind: &str) -> usize {
        fs::read_dir(self.0.path().join(kind)).unwrap().count()
    }

    fn bucket_path(&self) -> PathBuf {
        self.0.path().join("bucket/shop.a.json")
    }

    fn bucket(&self) -> Value {
        serde_json::from_slice(&fs::read(self.bucket_path()).unwrap()).unwrap()
    }
}

fn request(kind: &str, inputs: Value) -> Request {
    Request {
        kind: kind.into(),
        inputs,
        owner: Owner {
            namespace: "shop".into(),
            name: "a".into(),
            uid: String::new(),
        },
        operation_id: "one".into(),
        ..Request::default()
    }
}

#[tokio::test]
async fn a_bucket_is_named_while_absent_and_is_never_taken_over() {
    let cloud = Cloud::new();
    let absent = cloud
        .provider()
        .observe(request("Bucket", json!({})))
        .await
        .unwrap();
    assert!(!absent.exists && !absent.scope.is_empty());
    assert_eq!(absent.snapshot.unwrap().external_name, "shop.a");

    cloud
        .create(request("Bucket", json!({"size": 1})))
        .await
        .unwrap();
    let error = cloud
        .create(request("Bucket", json!({"size": 2})))
        .await
        .unwrap_err();
    assert_eq!(
        (error.code(), error.had_no_effect()),
        (Code::AlreadyExists, true)
    );
    assert_eq!(cloud.bucket(), json!({"id": "shop.a", "size": 1}));
}

#[tokio::test]
async fn a_repeated_operation_finds_its_server_but_makes_another_ticket() {
    let cloud = Cloud::new();
    for kind in ["Server", "Ticket"] {
        for id in ["one", "one", "two"] {
            let operation_id = id.into();
            cloud
                .create(Request {
                    operation_id,
                    ..request(kind, json!({}))
                })
                .await
                .unwrap();
        }
    }
    assert_eq!((cloud.count("server"), cloud.count("ticket")), (2, 3));
}

#[tokio::test]
async fn only_state_holds_a_tickets_token() {
    let cloud = Cloud::new();
    let made = cloud.create(request("Ticket", json!({}))).await.unwrap();
    let token = made.secret_outputs["token"].expose();
    for (state, expected) in [(made.state.clone(), Some(token)), (None, None)] {
        let external_name = Some(made.external_name.clone());
        let request = Request {
            external_name,
            state,
            ..request("Ticket", json!({}))
        };
        let found = cloud
            .provider()
            .observe(request)
            .await
            .unwrap()
            .snapshot
            .unwrap();
        assert_eq!(
            found
                .secret_outputs
                .get("token")
                .map(windlass_sdk::Secret::expose),
            expected
        );
    }
}

#[tokio::test]
async fn hand_edits_show_as_drift_and_an_update_drops_undeclared_fields() {
    let (cloud, inputs) = (Cloud::new(), json!({"size": 2, "password": "new"}));
    let provider = cloud.provider();
    let edited = json!({"size": "big", "labels": {"a": 1}, "password": "old", "note": true});
    fs::write(cloud.bucket_path(), edited.to_string()).unwrap();
    let found = provider
        .observe(request("Bucket", inputs.clone()))
        .await
        .unwrap();
    let outputs = found.snapshot.unwrap().outputs.unwrap();
    assert_eq!(outputs, json!({"id": "shop.a", "labels": {"a": "1"}}));

    provider.update(request("Bucket", inputs)).await.unwrap();
    assert_eq!(
        cloud.bucket(),
        json!({"size": 2, "password": "new", "note": true})
    );
}

#[tokio::test]
async fn a_damaged_file_is_not_absent_and_can_be_deleted() {
    let cloud = Cloud::new();
    let (provider, bucket) = (cloud.provider(), request("Bucket", Value::Null));
    fs::write(cloud.bucket_path(), "{").unwrap();
    assert_eq!(
        provider.observe(bucket.clone()).await.unwrap_err().code(),
        Code::DataLoss
    );
    let deleting = Request {
        deleting: true,
        ..bucket
    };
    assert!(provider.observe(deleting.clone()).await.unwrap().exists);
    for _ in 0..2 {
        provider.delete(deleting.clone()).await.unwrap();
    }
    assert_eq!(cloud.count("bucket"), 0);
}

#[tokio::test]
async fn fail_with_has_no_effect() {
    let cloud = Cloud::new();
    cloud
        .create(request("Bucket", json!({"size": 1})))
        .await
        .unwrap();
    let inputs = json!({"size": 2, "failWith": "no room"});
    let created = cloud
        .create(request("Server", inputs.clone()))
        .await
        .unwrap_err();
    let updated = cloud
        .provider()
        .update(request("Bucket", inputs))
        .await
        .unwrap_err();
    for error in [created, updated] {
        assert_eq!((error.code(), error.message()), (Code::Unknown, "no room"));
        assert!(error.had_no_effect());
    }
    assert_eq!(
        (cloud.count("server"), &cloud.bucket()["size"]),
        (0, &json!(1))
    );
}

#[tokio::test]
async fn a_delayed_change_takes_effect_before_it_answers() {
    let cloud = Cloud::new();
    let provider = cloud.provider();
    let until_exists = async |wanted| {
        while cloud.bucket_path().exists() != wanted {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! {
        _ = provider.create(request("Bucket", json!({"delayMs": 3_600_000}))) => panic!("answered"),
        () = until_exists(true) => {}
    }
    tokio::select! {
        _ = provider.delete(request("Bucket", Value::Null)) => panic!("answered"),
        () = until_exists(false) => {}
    }
}

#[tokio::test]
async fn a_name_cannot_leave_its_directory() {
    let cloud = Cloud::new();
    let outside = cloud.0.path().join("outside.json");
    fs::write(&outside, "{}").unwrap();
    for name in [
        "../outside".into(),
        outside.with_extension("").display().to_string(),
    ] {
        let request = Request {
            external_name: Some(name),
            ..request("Bucket", json!({"size": 1}))
        };
        let provider = cloud.provider();
        assert!(provider.observe(request.clone()).await.is_err());
        assert!(provider.create(request.clone()).await.is_err());
        assert!(provider.update(request.clone()).await.is_err());
        provider.delete(request).await.unwrap();
    }
    assert_eq!(fs::read_to_string(outside).unwrap(), "{}");
}

#[tokio::test]
async fn list_pages_through_everything_without_passwords() {
    let cloud = Cloud::new();
    let provider = cloud.provider();
    for n in 0..501 {
        let path = cloud.0.path().join(format!("bucket/{n}.json"));
        fs::write(path, r#"{"size": 1, "password": "p"}"#).unwrap();
    }
    let mut request = ListRequest {
        kind: "Bucket".into(),
        ..ListRequest::default()
    };
    let first = provider.list(request.clone()).await.unwrap();
    request.page_token = first.next_page_token;
    let last = provider.list(request).await.unwrap();
    assert_eq!((first.resources.len(), last.resources.len()), (500, 1));
    assert_eq!(
        (&last.resources[0].inputs, last.next_page_token),
        (&json!({"size": 1}), None)
    );
}
