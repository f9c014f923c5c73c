//! Runs what the queue says is due.

use std::{panic::resume_unwind, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use windlass_core::{
    api::{ConfigKind, GROUP, Key, PROVIDER_KIND},
    decide::SEND_WINDOW,
    preview,
    queue::{Load, Next, Queue, Wake},
    rotation::is_rotation,
};

use crate::{
    cluster::Interests, context::Context, controllers, leases::Admission, pass, telemetry,
};

/// How often an object is looked at while its shard is being handed over.
const HANDOVER_POLL: Duration = Duration::from_secs(1);

pub struct Scheduler {
    queue: Mutex<Queue<Key, Key>>,
    changed: Notify,
    started: Instant,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            queue: Mutex::default(),
            changed: Notify::new(),
            started: Instant::now(),
        }
    }
}

impl Scheduler {
    pub fn wake(&self, key: &Key, lane: Key, wake: Wake) {
        let mut queue = self.queue.lock();
        queue.advance(self.uptime());
        queue.wake(key, lane_of(key, lane), wake);
        self.changed.notify_one();
    }

    pub fn loads(&self) -> Vec<(Key, Load)> {
        self.queue.lock().loads(self.uptime())
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Says that the Lease has been renewed.
    pub fn resume(&self) {
        self.changed.notify_one();
    }
}

/// Runs on a worker thread, which can then take up a pass without waking another.
pub async fn run(context: &Arc<Context>) {
    let task = AbortOnDropHandle::new(tokio::spawn(dispatch(context.clone())));
    if let Err(error) = task.await {
        resume_unwind(error.into_panic());
    }
}

async fn dispatch(context: Arc<Context>) {
    let scheduler = &context.scheduler;
    loop {
        if !context.share.lasts(SEND_WINDOW) {
            scheduler.changed.notified().await;
            continue;
        }
        let (due, next_due) = {
            let mut queue = scheduler.queue.lock();
            let due = queue.start(scheduler.uptime(), |lane| {
                context.providers.concurrency(&lane.group)
            });
            (due, queue.next_due())
        };
        for key in due {
            tokio::spawn(run_one(context.clone(), key));
        }
        let changed = scheduler.changed.notified();
        match next_due {
            Some(due) => drop(tokio::time::timeout_at(scheduler.started + due, changed).await),
            None => changed.await,
        }
    }
}

pub fn time_until(moment: Timestamp) -> Duration {
    let left = Timestamp::now().duration_until(moment);
    left.try_into().unwrap_or_default()
}

/// Every replica connects to every Provider, whatever its share.
pub fn is_provider(key: &Key) -> bool {
    &*key.group == GROUP && &*key.kind == PROVIDER_KIND
}

fn is_preview(key: &Key) -> bool {
    &*key.group == GROUP && &*key.kind == preview::KIND
}

/// A namespace's Previews share a lane, so that many of them neither flood a provider nor hold up
/// other work.
fn lane_of(key: &Key, usual: Key) -> Key {
    if is_preview(key) {
        Key::new(GROUP, preview::KIND, &key.namespace, "")
    } else {
        usual
    }
}

async fn run_one(context: Arc<Context>, key: Key) {
    let began = Timestamp::now();
    let next = run_if_ours(&context, &key).await;
    let (scheduler, lane) = (&context.scheduler, lane_of(&key, context.lane(&key)));
    // One that passed before this pass began has had its turn.
    let deadline = context.kinds.get(&key).and_then(|object| object.deadline);
    let deadline = deadline.filter(|deadline| *deadline > began);
    let delays_handover =
        !context.share.is_open(&key.namespace) && context.memories.is_unsettled(&key);
    let mut queue = scheduler.queue.lock();
    queue.finish(&key, lane, next, scheduler.uptime(), rand::random());
    if let Some(deadline) = deadline {
        queue.hasten(&key, scheduler.uptime() + time_until(deadline));
    }
    if delays_handover {
        queue.hasten(&key, scheduler.uptime() + HANDOVER_POLL);
    }
    drop(queue);
    scheduler.changed.notify_one();
}

async fn run_if_ours(context: &Arc<Context>, key: &Key) -> Next {
    let admission = (!is_provider(key)).then(|| context.share.admit(key, &context.memories));
    let _running = match admission {
        Some(Admission::NotOurs) => {
            Interests::new(context, key).commit();
            return Next::Forget;
        }
        Some(Admission::Later) => return Next::Wait(HANDOVER_POLL),
        Some(Admission::Run(running)) => Some(running),
        None => None,
    };
    let waited = context.scheduler.queue.lock().waited(key);
    telemetry::pass(context, key, waited, reconcile(context, key)).await
}

async fn reconcile(context: &Arc<Context>, key: &Key) -> Next {
    let interests = Interests::new(context, key);
    let next = if is_preview(key) {
        Box::pin(controllers::preview::reconcile(context, key)).await
    } else if is_provider(key) {
        controllers::provider::reconcile(context, &interests, key).await
    } else if !context.kinds.is_synced(&key.group, &key.kind) {
        // A cold cache never means "gone". Everything is woken when the kind has been listed.
        Next::Forget
    } else if is_rotation(key) {
        Box::pin(controllers::rotation::reconcile(context, &interests, key)).await
    } else if ConfigKind::is_config(&key.kind) {
        controllers::config::reconcile(context, &interests, key).await
    } else {
        Box::pin(pass::reconcile(context, &interests, key)).await
    };
    interests.commit();
    next
}
