//! A Rotation under a reconciler whose watches run seconds behind.

use std::time::Duration;

use jiff::ToSpan;
use serde_json::json;

use super::{apply, mark, spec};
use crate::support::{Lagging, OwnWorld, Sandbox, World, tests};

tests![; large: each_period_has_one_credential_and_the_old_one_ends_after_the_overlap];

async fn each_period_has_one_credential_and_the_old_one_ends_after_the_overlap(_: &World) {
    let world = OwnWorld::start().await;
    let _reconciler = Lagging::start(&world, &[("watch=true", Duration::from_secs(3))]).await;
    let sandbox = Sandbox::start(&world, &["Ticket"]).await;
    let (namespace, api) = (&sandbox.namespace, &sandbox.api_version());
    let mut spec = spec(api, "Ticket", &json!({}));
    (spec["interval"], spec["overlap"]) = ("30s".into(), "5s".into());
    apply(namespace, "app", spec).await.ready().await;

    let target = namespace.secret("target");
    let mut last = mark(&target.get().await);
    for epoch in 2..=3 {
        let next = mark(&target.until("moved", |found| mark(found) != last).await);
        assert_eq!(next.0, epoch);
        assert!(next.1 >= last.1 + 30.seconds());

        namespace
            .object(api, "Ticket", &format!("app-{}", last.0))
            .gone()
            .await;
        assert!(jiff::Timestamp::now() >= next.1 + 5.seconds());
        // The next period has not begun.
        assert_eq!(sandbox.tap.create.count() as u64, epoch);
        assert_eq!(sandbox.files("Ticket").len(), 1);
        last = next;
    }
}
