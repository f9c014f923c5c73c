//! One warm process for each config, as a plugin can be configured only once.
//!
//! The pool never stops a process itself. It lets go of one, which then exits when its last request
//! has ended, so neither recycling nor making room fails a call.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::{BoxFuture, FutureExt, Shared, join_all};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};
use windlass_sdk::{Code, Error, Result};

use super::{Plugin, Program};
use crate::Options;

/// How long a failed start is remembered, so that many objects do not each try the same config.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);
const ROOM_POLL: Duration = Duration::from_millis(100);
const INTERRUPT_INTERVAL: Duration = Duration::from_secs(1);

/// Makes a new process ready for its config.
pub(crate) type Setup = Arc<dyn Fn(Arc<Plugin>) -> BoxFuture<'static, Result<()>> + Send + Sync>;
type Start = Shared<BoxFuture<'static, (Result<Arc<Plugin>>, Instant)>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    /// It may hold the process for hours.
    Change,
}

/// A process, for the length of one request.
#[derive(Clone)]
pub(crate) struct Lease {
    plugin: Arc<Plugin>,
    _change: Option<Arc<()>>,
}

impl Deref for Lease {
    type Target = Plugin;

    fn deref(&self) -> &Plugin {
        &self.plugin
    }
}

struct Entry {
    start: Start,
    /// The process that takes over once it is ready.
    successor: Option<Start>,
    /// Each change that is under way holds a clone.
    changes: Arc<()>,
    requests: u64,
    /// When `requests` was last zero.
    since: Instant,
    last_used: Instant,
}

impl Entry {
    fn new(start: Start) -> Self {
        Self {
            start,
            successor: None,
            changes: Arc::default(),
            requests: 0,
            since: Instant::now(),
            last_used: Instant::now(),
        }
    }

    fn is_spent(&self) -> bool {
        match self.start.peek() {
            None => false,
            Some((Ok(plugin), _)) => !plugin.is_usable(),
            Some((Err(_), failed_at)) => failed_at.elapsed() > FAILURE_LIFETIME,
        }
    }

    /// If letting go would soon free its slot: how many requests that waits for.
    fn short_users(&self) -> Option<usize> {
        let plugin = self.start.peek()?.0.as_ref().ok()?;
        (Arc::strong_count(&self.changes) == 1).then(|| Arc::strong_count(plugin) - 1)
    }
}

pub(crate) struct Pool {
    program: Program,
    options: Options,
    entries: Mutex<HashMap<[u8; 32], Entry>>,
    /// Also those that were let go and still work.
    running: Mutex<Vec<Weak<Plugin>>>,
    slots: Arc<Semaphore>,
    /// One start at a time makes room.
    queue: tokio::sync::Mutex<()>,
    interrupted: AtomicBool,
}

impl Pool {
    pub(crate) fn new(program: Program, options: Options) -> Arc<Self> {
        let interval = (options.idle_timeout.min(options.max_age) / 4).max(ROOM_POLL);
        let pool = Arc::new(Self {
            slots: Arc::new(Semaphore::new(slot_count(&options).into())),
            program,
            options,
            entries: Mutex::default(),
            running: Mutex::default(),
            queue: tokio::sync::Mutex::default(),
            interrupted: AtomicBool::default(),
        });
        let weak = Arc::downgrade(&pool);
        tokio::spawn(async move {
            while weak.upgrade().inspect(|pool| pool.drop_idle()).is_some() {
                sleep(interval).await;
            }
        });
        pool
    }

    /// The process for `config`, which is any bytes that tell one config from another.
    pub(crate) async fn lease(
        self: &Arc<Self>,
        config: &[u8],
        purpose: Purpose,
        setup: Setup,
    ) -> Result<Lease> {
        let (start, change) = {
            let mut entries = self.entries.lock();
            let begin = || Entry::new(self.begin(None, setup.clone()));
            let entry = entries
                .entry(Sha256::digest(config).into())
                .or_insert_with(begin);
            self.renew(entry, &setup);
            (entry.requests, entry.last_used) = (entry.requests + 1, Instant::now());
            let change = (purpose == Purpose::Change).then(|| entry.changes.clone());
            (entry.start.clone(), change)
        };
        Ok(Lease {
            plugin: start.await.0?,
            _change: change,
        })
    }

    /// Replaces a process that has died or has served its share.
    fn renew(self: &Arc<Self>, entry: &mut Entry, setup: &Setup) {
        if let Some(successor) = entry.successor.take_if(|next| next.peek().is_some()) {
            (entry.requests, entry.since) = (0, Instant::now());
            if let Some(&(Ok(_), since)) = successor.peek() {
                *entry = Entry {
                    since,
                    ..Entry::new(successor)
                };
            }
        }
        if entry.is_spent() {
            let successor = entry.successor.take();
            *entry = Entry::new(successor.unwrap_or_else(|| self.begin(None, setup.clone())));
        } else if self.is_worn(entry) && entry.successor.is_none() {
            match self.slots.clone().try_acquire_owned() {
                Ok(slot) => entry.successor = Some(self.begin(Some(slot), setup.clone())),
                Err(_) if entry.short_users().is_some() => {
                    *entry = Entry::new(self.begin(None, setup.clone()));
                }
                Err(_) => {}
            }
        }
    }

    fn is_worn(&self, entry: &Entry) -> bool {
        entry.requests >= self.options.recycle_after
            || entry.since.elapsed() >= self.options.max_age
    }

    /// The start goes on even if every caller gives up, so that the next one finds it done.
    fn begin(self: &Arc<Self>, slot: Option<OwnedSemaphorePermit>, setup: Setup) -> Start {
        let pool = self.clone();
        let started = async move {
            let plugin = pool.launch(slot).await?;
            setup(plugin.clone()).await?;
            Ok(plugin)
        };
        let start = started
            .map(|result| (result, Instant::now()))
            .boxed()
            .shared();
        tokio::spawn(start.clone());
        start
    }

    /// A process of the caller's own, which is not set up.
    pub(crate) async fn launch(&self, slot: Option<OwnedSemaphorePermit>) -> Result<Arc<Plugin>> {
        let slot = match slot {
            Some(slot) => slot,
            None => self.wait_for_slot().await?,
        };
        let plugin = Plugin::start(&self.program, slot).await.map_err(|fault| {
            let message = format!(
                "cannot start {}: {}",
                self.program.file_name(),
                fault.trim()
            );
            Error::new(Code::Unknown, message)
        })?;
        let plugin = Arc::new(plugin);
        let mut running = self.running.lock();
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&plugin));
        Ok(plugin)
    }

    async fn wait_for_slot(&self) -> Result<OwnedSemaphorePermit> {
        let slot = async {
            let _turn = self.queue.lock().await;
            tokio::select! {
                biased;
                slot = self.slots.clone().acquire_owned() => slot.ok(),
                () = self.make_room().then(|()| std::future::pending()) => None,
            }
        };
        let waited = timeout(self.options.process_wait, slot).await;
        waited.ok().flatten().ok_or_else(|| {
            let message = format!(
                "all {} plugin processes are busy with other configs; raise --max-processes",
                self.options.max_processes
            );
            Error::new(Code::ResourceExhausted, message)
        })
    }

    async fn make_room(&self) {
        while !self.drop_least_used() {
            sleep(ROOM_POLL).await;
        }
    }

    fn drop_least_used(&self) -> bool {
        let mut entries = self.entries.lock();
        // A process that has died has given its slot back already.
        entries.retain(|_, entry| !entry.is_spent());
        let rank = |(key, entry): (&[u8; 32], &Entry)| {
            Some((entry.short_users()? > 0, entry.last_used, *key))
        };
        let least = entries.iter().filter_map(rank).min();
        least.is_some_and(|(.., key)| entries.remove(&key).is_some())
    }

    fn drop_idle(&self) {
        self.entries.lock().retain(|_, entry| {
            let is_idle = entry.last_used.elapsed() > self.options.idle_timeout
                || (entry.since.elapsed() > self.options.max_age && entry.successor.is_none());
            !(entry.is_spent() || (is_idle && entry.short_users() == Some(0)))
        });
    }

    pub(crate) fn plugins(&self) -> Vec<Arc<Plugin>> {
        let running = self.running.lock();
        let held = running.iter().filter_map(Weak::upgrade);
        held.filter(|plugin| plugin.is_usable()).collect()
    }

    /// Whether applies have been asked to wind up. None may start after that.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::SeqCst)
    }

    /// Never returns: it asks again and again, as an apply may have been on its way.
    pub(crate) async fn interrupt(&self) {
        self.interrupted.store(true, Ordering::SeqCst);
        loop {
            let plugins = self.plugins();
            let asked = join_all(plugins.iter().map(|plugin| plugin.interrupt()));
            let _ = timeout(INTERRUPT_INTERVAL, asked).await;
            drop(plugins);
            sleep(INTERRUPT_INTERVAL).await;
        }
    }

    /// Lets go of every process, and waits a moment for them to exit.
    pub(crate) async fn close(&self) {
        self.entries.lock().clear();
        let all = self.slots.acquire_many(slot_count(&self.options).into());
        let _ = timeout(Duration::from_secs(3), all).await;
    }
}

fn slot_count(options: &Options) -> u16 {
    options.max_processes.get().try_into().unwrap_or(u16::MAX)
}
