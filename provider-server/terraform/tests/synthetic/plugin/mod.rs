//! A plugin with any schema, which records its calls and answers them as the test says.
//!
//! Its processes are real ones, of this binary. They relay their calls to the test, so a behaviour
//! is a closure. Nothing here uses the bridge's own code for values or schemas.

mod calls;
pub mod process;
mod schema;
pub mod values;

use std::{
    collections::BTreeMap, convert::Infallible, env, fs, future::pending, os::unix::fs::symlink,
    path::Path, path::PathBuf, sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot},
    task::JoinSet,
};
use tokio_stream::wrappers::UnixListenerStream;
use windlass_terraform::Options;

pub use calls::{Call, Method, Reply};
use process::Order;
pub use schema::{Field, Mode, Nesting, Schemas, Shape, object_type};
use values::{UNKNOWN, from_state};

const PROGRAM: &str = "terraform-provider-synthetic";

type Behaviour = Arc<dyn Fn(&Call, &mut Reply) + Send + Sync>;

pub struct Plugin {
    shared: Arc<Shared>,
    folder: TempDir,
    _servers: JoinSet<()>,
}

struct Shared {
    schemas: Schemas,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    on_start: Vec<Order>,
    processes: BTreeMap<u32, Process>,
    most_at_once: usize,
    behaviours: Vec<(Method, Behaviour)>,
    holds: Vec<(Method, mpsc::UnboundedSender<Held>)>,
    calls: Vec<Call>,
    creates: u32,
}

struct Process {
    orders: Arc<tokio::sync::Mutex<UnixStream>>,
    config: Value,
}

/// Calls that wait for the test. Once this is dropped, no more are held.
pub struct Holds(mpsc::UnboundedReceiver<Held>);

/// A call that waits. Dropping it sends the reply as it was.
pub struct Held {
    pub call: Call,
    pub reply: Reply,
    answer: oneshot::Sender<Reply>,
}

impl Holds {
    pub async fn next(&mut self) -> Held {
        self.0.recv().await.unwrap()
    }
}

impl Held {
    /// Sends the reply. Panics if the call has been cancelled, or its process has ended.
    pub fn release(self) {
        let sent = self.answer.send(self.reply);
        assert!(sent.is_ok(), "{:?} was cut short", self.call.method);
    }
}

impl Plugin {
    pub fn new(schemas: Schemas) -> Self {
        let folder = TempDir::new().unwrap();
        symlink(env::current_exe().unwrap(), folder.path().join(PROGRAM)).unwrap();
        let state = Mutex::new(State {
            on_start: vec![Order::Serve(schemas.protocol)],
            ..State::default()
        });
        let shared = Arc::new(Shared { schemas, state });
        let listen = |name| UnixListener::bind(folder.path().join(name)).unwrap();
        let mut servers = JoinSet::new();
        servers.spawn(shared.clone().greet(listen(process::ORDERS)));
        servers.spawn(shared.clone().serve(listen(process::CALLS)));
        Self {
            shared,
            folder,
            _servers: servers,
        }
    }

    /// Holds the program, and has room for a test's own files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn options(&self) -> Options {
        options(self.folder().into())
    }

    /// Sets what each new process does first.
    pub fn on_start(&self, orders: Vec<Order>) {
        self.shared.state.lock().on_start = orders;
    }

    /// Lets `behaviour` change each reply to `method`, in place of any earlier one.
    pub fn on(
        &self,
        method: Method,
        behaviour: impl Fn(&Call, &mut Reply) + Send + Sync + 'static,
    ) {
        let behaviours = &mut self.shared.state.lock().behaviours;
        behaviours.retain(|(other, _)| *other != method);
        behaviours.push((method, Arc::new(behaviour)));
    }

    /// Goes back to the usual replies.
    pub fn behave(&self) {
        self.shared.state.lock().behaviours.clear();
    }

    pub fn hold(&self, method: Method) -> Holds {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.shared.state.lock().holds.push((method, sender));
        Holds(receiver)
    }

    /// Returns the calls so far, and forgets them.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.state.lock().calls)
    }

    pub fn calls(&self, method: Method) -> Vec<Call> {
        let state = self.shared.state.lock();
        let calls = state.calls.iter().filter(|call| call.method == method);
        calls.cloned().collect()
    }

    pub fn last(&self, method: Method) -> Call {
        let last = self.calls(method).pop();
        last.unwrap_or_else(|| panic!("there was no {method:?}"))
    }

    /// The ids of the processes that run.
    pub fn running(&self) -> Vec<u32> {
        self.shared.state.lock().running()
    }

    pub fn most_at_once(&self) -> usize {
        self.shared.state.lock().most_at_once
    }
}

/// The options that run the plugin of `folder`.
pub fn options(folder: PathBuf) -> Options {
    let mut options = Options::new(folder.join(PROGRAM));
    options.env.push((process::FOLDER.into(), folder.into()));
    options
}

impl State {
    fn running(&self) -> Vec<u32> {
        // A process that has ended has no program, even before it is reaped.
        let runs = |pid: &u32| fs::read_link(format!("/proc/{pid}/exe")).is_ok();
        self.processes.keys().copied().filter(runs).collect()
    }
}

impl Shared {
    async fn greet(self: Arc<Self>, listener: UnixListener) {
        let mut starts = JoinSet::new();
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            let pid = stream.peer_cred().unwrap().pid().unwrap().cast_unsigned();
            let process = Process {
                orders: Arc::new(stream.into()),
                config: Value::Null,
            };
            let mut state = self.state.lock();
            state.processes.insert(pid, process);
            state.most_at_once = state.most_at_once.max(state.running().len());
            let (this, orders) = (self.clone(), state.on_start.clone());
            starts.spawn(async move {
                for order in orders {
                    this.order(pid, order).await;
                }
            });
        }
    }

    async fn serve(self: Arc<Self>, listener: UnixListener) {
        let service = tower::service_fn(move |request| {
            let routed = calls::route(self.clone(), request);
            async { Ok::<_, Infallible>(routed.await) }
        });
        tonic::transport::Server::builder()
            .serve_with_incoming(service, UnixListenerStream::new(listener))
            .await
            .unwrap();
    }

    /// Returns when the order has been carried out, or the process has ended.
    async fn order(&self, pid: u32, order: Order) {
        let orders = self.state.lock().processes[&pid].orders.clone();
        let mut orders = orders.lock().await;
        let line = format!("{}\n", json!(order));
        let _ = orders.write_all(line.as_bytes()).await;
        let _ = orders.read_u8().await;
    }

    async fn answer(&self, mut call: Call) -> Reply {
        let (pid, method) = (call.pid, call.method);
        let (mut reply, behaviour, queue) = {
            let mut state = self.state.lock();
            let process = state.processes.get_mut(&pid).unwrap();
            if method == Method::Configure {
                process.config = call.config.clone();
            }
            call.provider = process.config.clone();
            state.calls.push(call.clone());
            state.holds.retain(|(_, hold)| !hold.is_closed());
            let reply = self.usual_reply(&call, &mut state.creates);
            (
                reply,
                of(&state.behaviours, method),
                of(&state.holds, method),
            )
        };
        if let Some(behaviour) = behaviour {
            behaviour(&call, &mut reply);
        }
        if let Some(queue) = queue {
            let (answer, answered) = oneshot::channel();
            let held = Held {
                call,
                reply: reply.clone(),
                answer,
            };
            let _ = queue.send(held);
            reply = answered.await.unwrap_or(reply);
        }
        if let Some(text) = reply.log.take() {
            self.order(pid, Order::Stderr(text)).await;
        }
        if reply.crash || method == Method::Shutdown {
            let code = if reply.crash { 2 } else { 0 };
            self.order(pid, Order::Exit(code)).await;
            return pending().await;
        }
        reply
    }

    /// That of a target which never drifts, takes what is proposed and numbers what it makes.
    fn usual_reply(&self, call: &Call, creates: &mut u32) -> Reply {
        let stored =
            |text| from_state(text, &object_type(&self.schemas.resources[&call.type_name]));
        let mut state = match call.method {
            Method::Upgrade => stored(&call.text),
            Method::Import => stored(&json!({"id": call.text}).to_string()),
            Method::Read => call.prior.clone(),
            _ => call.wanted.clone(),
        };
        if call.method == Method::Plan && call.prior.is_null() {
            state["id"] = UNKNOWN.into();
        }
        if call.method == Method::Apply && state["id"] == UNKNOWN {
            *creates += 1;
            state["id"] = format!("thing-{creates}").into();
        }
        Reply {
            state,
            private: call.private.clone(),
            ..Reply::default()
        }
    }
}

fn of<T: Clone>(entries: &[(Method, T)], method: Method) -> Option<T> {
    let found = entries.iter().find(|(other, _)| *other == method);
    found.map(|(_, entry)| entry.clone())
}
