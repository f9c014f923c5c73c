//! Keeps one watch going.

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use tracing::warn;
use windlass_core::api::MANAGED_BY;

use super::{
    PAGE, SCHEMA_LAG,
    handover::{Relists, Ticket},
};

/// Short, as a new CRD is not served for its first moments.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const MAX_RETRY: Duration = Duration::from_secs(5);
/// An API server that has just started forbids everything, until it has loaded its roles.
const LASTING_REFUSAL: Duration = Duration::from_secs(30);

pub struct Feed<K> {
    name: String,
    api: Api<K>,
    config: watcher::Config,
    stop: CancellationToken,
    relists: mpsc::UnboundedReceiver<Ticket>,
    refused: Box<dyn Fn() + Send>,
    new_schema: Arc<Notify>,
    outdated: Box<dyn Fn() + Send>,
}

/// Selects the objects that carry our label.
pub fn our_label() -> String {
    format!("{}={}", MANAGED_BY.0, MANAGED_BY.1)
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Feed<K> {
    pub fn new(name: &str, api: Api<K>, stop: CancellationToken) -> Self {
        Self {
            name: name.to_owned(),
            api,
            config: watcher::Config::default().page_size(PAGE),
            stop,
            relists: mpsc::unbounded_channel().1,
            refused: Box::new(|| {}),
            new_schema: Arc::default(),
            outdated: Box::new(|| {}),
        }
    }

    pub fn only_ours(mut self) -> Self {
        self.config = self.config.labels(&our_label());
        self
    }

    /// Lists again at each handover.
    pub fn relisting(mut self, relists: &Relists) -> Self {
        self.relists = relists.subscribe();
        self
    }

    /// For a list that stays forbidden or unserved.
    pub fn on_refusal(mut self, refused: impl Fn() + Send + 'static) -> Self {
        self.refused = Box::new(refused);
        self
    }

    /// A watch that was opened under an earlier CRD goes on for some seconds, and leaves out the
    /// fields that are new. So `signal` calls `outdated`, and has the kind listed again.
    pub fn on_new_schema(
        mut self,
        signal: Arc<Notify>,
        outdated: impl Fn() + Send + 'static,
    ) -> Self {
        (self.new_schema, self.outdated) = (signal, Box::new(outdated));
        self
    }

    /// The receiver resolves when the first list has ended.
    pub fn start(self, handle: impl FnMut(Event<K>) + Send + 'static) -> oneshot::Receiver<()> {
        let (listed, receiver) = oneshot::channel();
        let stop = self.stop.clone();
        tokio::spawn(stop.run_until_cancelled_owned(self.run(handle, listed)));
        receiver
    }

    async fn run(mut self, mut handle: impl FnMut(Event<K>), listed: oneshot::Sender<()>) {
        let (api, config) = (self.api, self.config);
        let open = move || watcher(api.clone(), config.clone()).boxed();
        let (mut events, mut listed) = (open(), Some(listed));
        // Nobody works on a kind that is not trusted, so a handover need not wait for it.
        let (mut is_trusted, mut tickets) = (false, Vec::new());
        let (mut delay, mut refused_since) = (FIRST_RETRY, None);
        loop {
            let event = tokio::select! {
                biased;
                () = self.new_schema.notified() => {
                    (self.outdated)();
                    tokio::time::sleep(SCHEMA_LAG).await;
                    events = open();
                    continue;
                }
                Some(ticket) = self.relists.recv() => {
                    events = open();
                    tickets.extend(is_trusted.then_some(ticket));
                    continue;
                }
                event = events.next() => event,
            };
            let Some(event) = event else { return };
            match event {
                Ok(Event::Init) => handle(Event::Init),
                Ok(event) => {
                    (delay, refused_since) = (FIRST_RETRY, None);
                    let is_listed = matches!(event, Event::InitDone);
                    handle(event);
                    if is_listed {
                        is_trusted = true;
                        tickets.clear();
                        listed.take().map(|listed| listed.send(()));
                    }
                }
                Err(error) => {
                    let since = refused_since.unwrap_or_else(Instant::now);
                    refused_since = is_refusal(&error).then_some(since);
                    if refused_since.is_some() && since.elapsed() >= LASTING_REFUSAL {
                        (self.refused)();
                        is_trusted = false;
                        tickets.clear();
                    }
                    if delay >= Duration::from_secs(1) {
                        warn!(kind = self.name, %error, "the watch fails; trying again");
                    }
                    tokio::time::sleep(delay).await;
                    delay = (delay * 2).min(MAX_RETRY);
                }
            }
        }
    }
}

fn is_refusal(error: &watcher::Error) -> bool {
    matches!(
        error,
        watcher::Error::InitialListFailed(kube::Error::Api(status)) if matches!(status.code, 403 | 404)
    )
}
