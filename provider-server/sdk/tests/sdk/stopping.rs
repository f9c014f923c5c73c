//! The hooks that an untyped provider gets while its server stops.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use windlass_sdk::{
    Overrides, Progress, Provider as _, Result, Server,
    untyped::{BoxFuture, Description, KindSchema, Observation, Provider, Request, Snapshot},
};

use crate::fixture::{Client, Outcome, Things, create, operation, serve, thing};

/// Its creates end only when it is asked to wind them up.
struct Winding {
    things: Things,
    inner: Arc<dyn Provider>,
    log: Arc<Mutex<Vec<&'static str>>>,
    /// Its `draining` never ends.
    lingers: bool,
}

impl Provider for Winding {
    fn describe(&self) -> Description {
        self.inner.describe()
    }

    fn schema<'a>(&'a self, kind: &'a str) -> BoxFuture<'a, Result<KindSchema>> {
        self.inner.schema(kind)
    }

    fn observe(&self, request: Request) -> BoxFuture<'_, Result<Observation>> {
        self.inner.observe(request)
    }

    fn create(&self, request: Request) -> BoxFuture<'_, Result<Progress<Snapshot>>> {
        Box::pin(async {
            let outcome = self.inner.create(request).await;
            self.log.lock().push("created");
            outcome
        })
    }

    fn update(&self, request: Request) -> BoxFuture<'_, Result<Progress<Snapshot>>> {
        self.inner.update(request)
    }

    fn delete(&self, request: Request) -> BoxFuture<'_, Result<Progress<()>>> {
        self.inner.delete(request)
    }

    fn draining(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.log.lock().push("draining");
            self.things.gate.add_permits(1);
            if self.lingers {
                std::future::pending::<()>().await;
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.log.lock().push("closed") })
    }
}

#[tokio::test]
async fn draining_runs_beside_the_last_change_and_close_comes_after_it() {
    for lingers in [false, true] {
        let (things, log) = (Things::new(), Arc::<Mutex<_>>::default());
        let winding = Winding {
            inner: things.clone().into_untyped(),
            things,
            log: log.clone(),
            lingers,
        };
        let server = Server::untyped(Arc::new(Overrides::new(Arc::new(winding))))
            .pending_after(Duration::ZERO)
            .collect_grace(Duration::ZERO);
        let running = serve(server, "127.0.0.1:0").await;
        let client = Client::new(running.channel().await);
        let outcome = create(&client, thing("wait"), operation("a", 1)).await;
        assert!(matches!(outcome, Ok(Outcome::Pending(_))));
        assert!(log.lock().is_empty());

        running.stop.cancel();
        running.task.await.unwrap();
        assert_eq!(*log.lock(), ["draining", "created", "closed"]);
    }
}
