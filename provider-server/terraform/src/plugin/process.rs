//! One running plugin, from its handshake to its exit.

use std::{
    error::Error as _,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::BufReader,
    process::Child,
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};
use windlass_sdk::{Code, Error};

use super::{
    Program, Protocol, calls,
    output::{self, Remains},
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_mins(1);
/// How long a process gets to exit, once it has been asked to or its socket has closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// The process is shut down when this is dropped.
pub(crate) struct Plugin {
    pub protocol: Protocol,
    pub pid: u32,
    /// The account that its config signs in to, for a plugin that can tell.
    pub account: OnceLock<String>,
    pub(super) channel: Channel,
    pub(super) turns: Semaphore,
    /// How the process ended, once it has.
    end: watch::Receiver<Option<String>>,
    disconnected: AtomicBool,
    _dismiss: DropGuard,
}

impl Plugin {
    /// `slot` is given back when the process has exited.
    pub(super) async fn start(
        program: &Program,
        slot: OwnedSemaphorePermit,
    ) -> Result<Self, String> {
        // The socket has no login. Once connected, it is removed with this directory.
        let socket_dir = tempfile::Builder::new()
            .prefix("windlass-tf-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|error| format!("{error}; set TMPDIR to a directory that can be written"))?;
        let spawned = program.spawn(socket_dir.path()).await;
        let mut child = spawned.map_err(|error| error.to_string())?;
        let (Some(pid), Some(stdout), Some(stderr)) =
            (child.id(), child.stdout.take(), child.stderr.take())
        else {
            return Err("it has no output".into());
        };
        let mut process = Process {
            remains: tokio::spawn(output::drain(BufReader::new(stderr), program.log.clone())),
            child,
            pid,
        };

        let mut stdout = BufReader::new(stdout);
        let line = timeout(HANDSHAKE_TIMEOUT, output::line(&mut stdout)).await;
        let (protocol, channel) = match connect(&line.unwrap_or_default()).await {
            Ok(connected) => connected,
            Err(fault) => {
                let (status, remains) = process.end().await;
                return Err(format!("{fault} ({status}) {}", remains.opening.trim()));
            }
        };
        tokio::spawn(output::drain(stdout, program.log.clone()));
        tokio::spawn(calls::drain_stdio(channel.clone()));
        tracing::debug!(pid, ?protocol, "started a plugin process");

        let (dismissed, (ended, end)) = (CancellationToken::new(), watch::channel(None));
        let supervised = process.supervise(channel.clone(), dismissed.clone());
        tokio::spawn(async move {
            ended.send_replace(Some(supervised.await));
            drop(slot);
        });
        Ok(Self {
            protocol,
            pid,
            channel,
            account: OnceLock::new(),
            turns: Semaphore::new(calls::PARALLELISM),
            end,
            disconnected: AtomicBool::new(false),
            _dismiss: dismissed.drop_guard(),
        })
    }

    pub(super) fn is_usable(&self) -> bool {
        self.end.borrow().is_none() && !self.disconnected.load(Ordering::Relaxed)
    }

    /// Why a call has no answer.
    pub(super) async fn explain(&self, status: &Status) -> Error {
        let is_transport = status.source().is_some() || status.code() == tonic::Code::Unavailable;
        if !is_transport {
            let message = format!(
                "the plugin failed with {:?}: {}",
                status.code(),
                status.message()
            );
            return Error::new(Code::Internal, message);
        }
        self.disconnected.store(true, Ordering::Relaxed);
        let mut end = self.end.clone();
        let _ = timeout(2 * EXIT_TIMEOUT, end.wait_for(Option::is_some)).await;
        let how = end.borrow().clone();
        let how = how.unwrap_or_else(|| "its connection closed".into());
        let message = format!("the plugin crashed ({how}), and is started again for the next call");
        Error::new(Code::Unknown, message)
    }
}

/// Reads a line such as `1|5|unix|/tmp/plugin123|grpc|`.
async fn connect(line: &[u8]) -> Result<(Protocol, Channel), String> {
    let line = String::from_utf8_lossy(line);
    let (protocol, socket) = match line.trim().split('|').collect::<Vec<_>>()[..] {
        ["1", "5", "unix", socket, "grpc", ..] => (Protocol::V5, socket),
        ["1", "6", "unix", socket, "grpc", ..] => (Protocol::V6, socket),
        [""] => {
            return Err(
                "it gave no handshake; check that it is a Terraform provider, \
                        and that TMPDIR is a short path"
                    .into(),
            );
        }
        _ => {
            let start: String = line.trim().chars().take(80).collect();
            return Err(format!(
                "it is not a Terraform provider of protocol 5 or 6, as its handshake is {start:?}"
            ));
        }
    };
    let connected = async {
        Endpoint::try_from(format!("unix://{socket}"))?
            .connect()
            .await
    };
    match connected.await {
        Ok(channel) => Ok((protocol, channel)),
        Err(error) => Err(format!("its socket cannot be reached: {error}")),
    }
}

struct Process {
    child: Child,
    pid: u32,
    remains: JoinHandle<Remains>,
}

impl Process {
    /// Returns how the process ended.
    async fn supervise(mut self, channel: Channel, dismissed: CancellationToken) -> String {
        if dismissed
            .run_until_cancelled(self.child.wait())
            .await
            .is_none()
        {
            let _ = timeout(EXIT_TIMEOUT, calls::shut_down(channel)).await;
        }
        let (status, remains) = self.end().await;
        let how = match remains.panic() {
            Some(panic) => format!("{status}; {panic}"),
            None => status,
        };
        if dismissed.is_cancelled() {
            tracing::debug!(pid = self.pid, how, "stopped a plugin process");
        } else {
            tracing::warn!(pid = self.pid, how, "a plugin process crashed");
        }
        how
    }

    /// Ends the process, and any that it started.
    async fn end(&mut self) -> (String, Remains) {
        let _ = timeout(EXIT_TIMEOUT, self.child.wait()).await;
        // It fails when nothing is left of the group.
        let _ = killpg(Pid::from_raw(self.pid.cast_signed()), Signal::SIGKILL);
        let status = match self.child.wait().await {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        let remains = timeout(EXIT_TIMEOUT, &mut self.remains).await;
        (
            status,
            remains.ok().and_then(Result::ok).unwrap_or_default(),
        )
    }
}
