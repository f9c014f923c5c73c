//! Child processes that log to a file and never outlive their parent.
//!
//! Each child runs in a process group of its own, led by a guard: a shell that reads a pipe from
//! the parent and kills the group when the pipe closes. The kernel closes it however the parent
//! ends. Unlike `PR_SET_PDEATHSIG`, this reaches grandchildren, survives a change of user and does
//! not depend on the thread that started the child.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

const GUARD: &str =
    r#"trap '' HUP INT QUIT TERM; read -r _; kill -s "$1" 0; sleep 1; kill -s KILL 0"#;
const START_TIMEOUT: Duration = Duration::from_mins(3);
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);
const TAIL_BYTES: u64 = 8192;
const TAIL_LINES: usize = 15;

/// The signals that end a program.
#[derive(Clone, Copy, Debug)]
pub struct Shutdown {
    /// Sent by [`Process::stop`].
    pub orderly: Signal,
    /// Sent when the [`Process`] is dropped or the parent dies. SIGKILL follows in a second.
    pub immediate: Signal,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self {
            orderly: Signal::SIGTERM,
            immediate: Signal::SIGKILL,
        }
    }
}

/// A supervised child. Dropping it ends the child and all else in its process group.
pub struct Process {
    name: String,
    log: PathBuf,
    shutdown: Shutdown,
    command: Mutex<Command>,
    group: Mutex<Option<Group>>,
}

impl Process {
    /// Starts `command`, with both of its outputs appended to the file `log`.
    pub fn spawn(name: &str, command: Command, log: impl Into<PathBuf>) -> Result<Self> {
        Self::spawn_with(name, command, log, Shutdown::default())
    }

    /// Like [`Self::spawn`], for a program that other signals end.
    pub fn spawn_with(
        name: &str,
        command: Command,
        log: impl Into<PathBuf>,
        shutdown: Shutdown,
    ) -> Result<Self> {
        let process = Self {
            name: name.to_owned(),
            log: log.into(),
            shutdown,
            command: Mutex::new(command),
            group: Mutex::new(None),
        };
        process.start()?;
        Ok(process)
    }

    /// Starts the same command again, unless it is running.
    pub fn start(&self) -> Result<()> {
        let mut group = self.group.lock();
        if group.as_mut().is_some_and(|group| group.status().is_none()) {
            return Ok(());
        }
        *group = None;
        let log = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&self.log);
        let log = log.with_context(|| format!("cannot open {}", self.log.display()))?;
        let mut command = self.command.lock();
        let started = Group::spawn(&mut command, log, self.shutdown).with_context(|| {
            let program = command.get_program().display();
            format!("cannot start {} ({program})", self.name)
        })?;
        *group = Some(started);
        Ok(())
    }

    /// Asks the process to stop, and kills it if that takes 15 seconds. Returns how it ended, if
    /// it ended by itself.
    pub async fn stop(&self) -> Option<ExitStatus> {
        let group = self.group.lock().take()?;
        group.signal(self.shutdown.orderly);
        group.end_within(STOP_TIMEOUT).await
    }

    /// Like [`Self::stop`], for a process that needs its own children in order to finish: it alone
    /// is asked, and it gets `patience`.
    pub async fn drain(&self, patience: Duration) -> Option<ExitStatus> {
        let mut group = self.group.lock().take()?;
        // Until it is reaped, its id is its own.
        if group.status().is_none() {
            let child = Pid::from_raw(group.child.id().cast_signed());
            let _ = kill(child, self.shutdown.orderly);
        }
        group.end_within(patience).await
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        *self.group.lock() = None;
    }

    /// Stops the process in an orderly way and starts it again.
    pub async fn restart(&self) -> Result<()> {
        self.stop().await;
        self.start()
    }

    /// Sends a signal to the process and the rest of its group.
    pub fn signal(&self, signal: Signal) {
        if let Some(group) = self.group.lock().as_ref() {
            group.signal(signal);
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The process id, while it runs.
    pub fn pid(&self) -> Option<u32> {
        let mut group = self.group.lock();
        let group = group.as_mut()?;
        group.status().is_none().then(|| group.child.id())
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// The last lines of the log.
    pub fn log_tail(&self) -> String {
        let read = || -> std::io::Result<Vec<u8>> {
            let mut file = File::open(&self.log)?;
            let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
            file.seek(SeekFrom::Start(start))?;
            let mut bytes = Vec::new();
            file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let bytes = read().unwrap_or_else(|error| format!("(unreadable: {error})").into());
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    /// Fails, with the end of the log, unless the process is running.
    pub fn check(&self) -> Result<()> {
        match self.status()? {
            None => Ok(()),
            Some(status) => Err(self.failure(&format!("ended ({status})"))),
        }
    }

    /// Waits for the process to end by itself.
    pub async fn wait(&self) -> Result<ExitStatus> {
        loop {
            if let Some(status) = self.status()? {
                return Ok(status);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Repeats `probe` until it succeeds. Fails, with the end of the log, as soon as the process
    /// ends, or after three minutes.
    pub async fn wait_until<T, F>(&self, mut probe: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut last_error = anyhow!("no answer");
        let succeeded = async {
            loop {
                match probe().await {
                    Ok(value) => return value,
                    Err(error) => last_error = error,
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            value = succeeded => Ok(value),
            status = self.wait() => Err(self.failure(&format!("ended ({})", status?))),
            () = tokio::time::sleep(START_TIMEOUT) => {
                Err(self.failure(&format!("did not become ready ({last_error:#})")))
            }
        }
    }

    pub(crate) fn failure(&self, what: &str) -> anyhow::Error {
        let (name, log, tail) = (&self.name, self.log.display(), self.log_tail());
        if tail.is_empty() {
            return anyhow!("{name} {what}, and logged nothing");
        }
        anyhow!("{name} {what}. The end of {log}:\n{tail}")
    }

    fn status(&self) -> Result<Option<ExitStatus>> {
        match self.group.lock().as_mut() {
            Some(group) => Ok(group.status()),
            None => bail!("{} was stopped", self.name),
        }
    }
}

/// One run of a command.
struct Group {
    /// Reaped last, so that the group's id cannot pass to a stranger while we still signal it.
    guard: Child,
    child: Child,
    shutdown: Shutdown,
}

impl Group {
    fn spawn(command: &mut Command, log: File, shutdown: Shutdown) -> Result<Self> {
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut guard = Command::new("/bin/sh")
            .args(["-c", GUARD, "windlass-guard"])
            .arg(shutdown.immediate.as_str().trim_start_matches("SIG"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        match command.process_group(guard.id().cast_signed()).spawn() {
            Ok(child) => Ok(Self {
                guard,
                child,
                shutdown,
            }),
            Err(error) => {
                guard.kill()?;
                guard.wait()?;
                Err(error.into())
            }
        }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    async fn end_within(mut self, patience: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + patience;
        while self.status().is_none() && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        self.status()
    }

    fn signal(&self, signal: Signal) {
        // It fails only when nobody is left to signal.
        let _ = killpg(Pid::from_raw(self.guard.id().cast_signed()), signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(self.shutdown.immediate);
        let deadline = Instant::now() + ABORT_TIMEOUT;
        while self.status().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.signal(Signal::SIGKILL);
        // The child may have left the group.
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.guard.wait();
    }
}
