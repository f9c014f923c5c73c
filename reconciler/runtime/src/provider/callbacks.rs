//! The `Watch` stream. Its events only requeue, so losing one costs a poll and nothing else.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;
use windlass_proto::v1::{WatchRequest, watch_response::Event};

use super::Client;
use crate::{
    cluster::{ResourceId, Topic},
    context::Context,
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const MAX_RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Callbacks {
    open: Arc<AtomicBool>,
    task: OnceLock<AbortOnDropHandle<()>>,
}

impl Callbacks {
    pub fn are_open(&self) -> bool {
        self.open.load(Ordering::SeqCst)
    }

    /// Keeps a stream open for as long as `self` lives.
    pub fn listen(&self, context: &Arc<Context>, client: &Client, group: &str) {
        self.task.get_or_init(|| {
            let listener = Listener {
                context: context.clone(),
                client: client.clone(),
                group: group.into(),
                open: self.open.clone(),
            };
            let stop = context.stopped.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                stop.run_until_cancelled(listener.run()).await;
            }))
        });
    }
}

struct Listener {
    context: Arc<Context>,
    client: Client,
    group: Arc<str>,
    open: Arc<AtomicBool>,
}

impl Listener {
    async fn run(mut self) {
        let mut delay = FIRST_RETRY;
        loop {
            let opened = Instant::now();
            let code = self.read_stream().await.err().map(|status| status.code());
            debug!(group = &*self.group, ?code, "the Watch stream ended");
            self.set_open(false);
            self.context.providers.recheck(&self.context, &self.group);
            delay = if opened.elapsed() > MAX_RETRY {
                FIRST_RETRY
            } else {
                (delay * 2).min(MAX_RETRY)
            };
            tokio::time::sleep(delay).await;
        }
    }

    async fn read_stream(&mut self) -> Result<(), tonic::Status> {
        let mut stream = self.client.watch(WatchRequest {}).await?.into_inner();
        self.set_open(true);
        while let Some(message) = stream.message().await? {
            let group = self.group.clone();
            let topic = match message.event {
                Some(Event::OperationEnded(ended)) => Topic::Operation(group, ended.operation_id),
                Some(Event::ResourceChanged(changed)) => Topic::Resource(ResourceId {
                    group,
                    kind: changed.kind.into(),
                    name: changed.external_name.into(),
                }),
                None => continue,
            };
            self.context.announce(&topic, None);
            // A flood must not keep the thread from other work.
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    fn set_open(&self, open: bool) {
        if self.open.swap(open, Ordering::SeqCst) != open {
            self.context
                .announce(&Topic::Callbacks(self.group.clone()), None);
        }
    }
}
