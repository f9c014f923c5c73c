use std::time::SystemTime;

use tonic::Code;
use windlass_proto::v1::{self, watch_response::Event};

use crate::fixture::{
    Outcome, Stands, Things, connect, create, failure, operation, release, stands, thing, watch,
};

fn unknown(never_seen: bool) -> Stands {
    Stands::Unknown(v1::Unknown { never_seen })
}

#[tokio::test]
async fn a_slow_change_answers_pending_and_ends_with_an_event() {
    let things = Things::new();
    let client = connect(things.hasty()).await;
    let mut events = watch(&client).await;
    assert_eq!(stands(&client, "a", "").await, unknown(true));

    let outcome = create(&client, thing("wait"), operation("a", 1)).await;
    assert!(matches!(outcome, Ok(Outcome::Pending(_))));
    assert!(matches!(stands(&client, "a", "").await, Stands::Running(_)));
    assert_eq!(
        release(&client, "a").await.unwrap_err().code(),
        Code::FailedPrecondition
    );

    things.gate.add_permits(1);
    let event = events.message().await.unwrap().unwrap().event;
    assert!(matches!(event, Some(Event::OperationEnded(ended)) if ended.operation_id == "a"));
    assert!(matches!(stands(&client, "a", "").await, Stands::Done(_)));
    release(&client, "a").await.unwrap();
    assert_eq!(stands(&client, "a", "").await, unknown(false));
}

#[tokio::test]
async fn a_dropped_call_runs_on_and_keeps_only_its_own_resource_busy() {
    let things = Things::new();
    let client = connect(things.patient()).await;
    tokio::select! {
        outcome = create(&client, thing("wait"), operation("a", 1)) => panic!("{outcome:?}"),
        _ = things.started.acquire() => {}
    }
    let busy = create(&client, thing("ok"), operation("b", 1)).await;
    assert_eq!(busy.unwrap_err().code(), Code::Aborted);
    let mut other = thing("ok");
    other.owner.as_mut().unwrap().name = "two".into();
    create(&client, other, operation("c", 1)).await.unwrap();

    things.gate.add_permits(1);
    let repeat = create(&client, thing("wait"), operation("a", 1)).await;
    assert!(matches!(repeat, Ok(Outcome::Done(_))));
    assert_eq!(*things.runs.lock(), ["a", "c"]);
}

#[tokio::test]
async fn only_a_higher_attempt_after_a_failure_runs_again() {
    let things = Things::new();
    let client = connect(things.patient()).await;
    let first = create(&client, thing("fail"), operation("a", 1))
        .await
        .unwrap();
    release(&client, "a").await.unwrap();
    assert_eq!(
        create(&client, thing("ok"), operation("a", 1))
            .await
            .unwrap(),
        first
    );

    let second = create(&client, thing("ok"), operation("a", 2))
        .await
        .unwrap();
    assert!(matches!(second, Outcome::Done(_)));
    release(&client, "a").await.unwrap();
    assert_eq!(
        create(&client, thing("fail"), operation("a", 3))
            .await
            .unwrap(),
        second
    );
    assert_eq!(things.runs.lock().len(), 2);
}

#[tokio::test]
async fn late_foreign_and_stale_sends_are_refused_unless_their_id_has_run() {
    let things = Things::new();
    let client = connect(things.patient()).await;
    let first = create(&client, thing("ok"), operation("known", 1))
        .await
        .unwrap();
    let spoilers: [fn(&mut v1::Resource, &mut v1::Operation); 3] = [
        |_, operation| operation.not_after = Some(SystemTime::UNIX_EPOCH.into()),
        |_, operation| operation.instance_id = "another".into(),
        |resource, _| resource.schema_digest = "stale".into(),
    ];
    for spoil in spoilers {
        for (id, expected) in [("new", Err(Code::Aborted)), ("known", Ok(first.clone()))] {
            let (mut resource, mut operation) = (thing("ok"), operation(id, 1));
            spoil(&mut resource, &mut operation);
            let outcome = create(&client, resource, operation).await;
            assert_eq!(outcome.map_err(|status| status.code()), expected);
        }
    }
    assert_eq!(*things.runs.lock(), ["known"]);
}

#[tokio::test]
async fn the_id_of_a_create_does_not_answer_for_a_delete() {
    let mut client = connect(Things::new().patient()).await;
    create(&client, thing("ok"), operation("a", 1))
        .await
        .unwrap();
    let request = v1::DeleteRequest {
        resource: Some(thing("ok")),
        operation: Some(operation("a", 1)),
    };
    assert_eq!(
        client.delete(request).await.unwrap_err().code(),
        Code::Unknown
    );
}

#[tokio::test]
async fn failures_and_panics_may_have_had_an_effect() {
    let client = connect(Things::new().patient()).await;
    let failed = failure(&client, thing("fail")).await;
    assert_eq!(
        (failed.code(), failed.no_effect),
        (v1::Code::Unavailable, false)
    );
    assert_eq!(failed.retry_after.unwrap().seconds, 7);

    let panicked = failure(&client, thing("panic")).await;
    assert_eq!(
        (panicked.code(), panicked.no_effect),
        (v1::Code::Internal, false)
    );
    assert!(!panicked.message.contains("hunter2"));

    let half = failure(&client, thing("half")).await;
    assert!(!half.no_effect);
    let partial = half.partial.unwrap();
    assert_eq!(partial.external_name, "thing");
    assert_eq!(partial.state.unwrap().data, br#""half""#);
}

#[tokio::test]
async fn any_instance_follows_a_token_to_the_end() {
    let first = connect(Things::new().patient()).await;
    let outcome = create(&first, thing("delegate"), operation("a", 1)).await;
    assert!(matches!(outcome, Ok(Outcome::Pending(pending)) if pending.token == "first"));

    for client in [first, connect(Things::new().patient()).await] {
        let running = stands(&client, "a", "first").await;
        assert!(matches!(running, Stands::Running(pending) if pending.token == "second"));
        let busy = create(&client, thing("ok"), operation("b", 1)).await;
        assert_eq!(busy.unwrap_err().code(), Code::Aborted);
        assert!(matches!(
            stands(&client, "a", "second").await,
            Stands::Done(_)
        ));
        create(&client, thing("ok"), operation("b", 1))
            .await
            .unwrap();
        assert_eq!(stands(&client, "c", "nonsense").await, unknown(false));
    }
}
