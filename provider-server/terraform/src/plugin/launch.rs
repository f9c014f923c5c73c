//! Starts a plugin's program so that it cannot outlive this process.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, LazyLock, mpsc},
    thread,
    time::SystemTime,
};

use tokio::{
    process::{Child, Command},
    runtime::Handle,
    sync::oneshot,
};

use crate::{Options, schema::names};

/// Tells a plugin that it was not started by hand. It is the same for all, and no secret.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

pub(crate) struct Program {
    path: PathBuf,
    stamp: (u64, SystemTime),
    env: Vec<(OsString, OsString)>,
    pub(super) log: Option<Arc<fs::File>>,
}

impl Program {
    pub(crate) fn new(options: &Options) -> io::Result<Self> {
        let path = std::path::absolute(&options.plugin)?;
        let open = |log: &PathBuf| {
            let mut file = fs::File::options();
            let opened = file.create(true).append(true).mode(0o600).open(log);
            opened.map(Arc::new).map_err(|error| {
                io::Error::other(format!(
                    "cannot write its log to {}: {error}",
                    log.display()
                ))
            })
        };
        Ok(Self {
            stamp: stamp(&path)?,
            env: options.env.clone(),
            log: options.plugin_log.as_ref().map(open).transpose()?,
            path,
        })
    }

    pub(crate) fn file_name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    pub(super) async fn spawn(&self, socket_dir: &Path) -> io::Result<Child> {
        if stamp(&self.path)? != self.stamp {
            return Err(io::Error::other(
                "its file has changed since its schemas were read; restart this provider",
            ));
        }
        let mut command = Command::new(&self.path);
        if self.log.is_none() {
            // Logging at the default level doubles a plugin's CPU time.
            let name = self.file_name();
            let own = names::of_program(&name).unwrap_or_default();
            let own = format!("TF_LOG_PROVIDER_{}", own.to_uppercase().replace('-', "_"));
            command.env("TF_LOG_SDK", "WARN").env(own, "WARN");
        }
        command
            .envs(self.env.iter().cloned())
            .env("TF_PLUGIN_MAGIC_COOKIE", COOKIE)
            .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
            .env("PLUGIN_UNIX_SOCKET_DIR", socket_dir)
            .env_remove("PLUGIN_CLIENT_CERT")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // A signal to the bridge's whole group must not end an apply.
            .process_group(0)
            .kill_on_drop(true);
        #[cfg(target_os = "linux")]
        die_with_parent(&mut command);
        spawn_from_lasting_thread(command).await
    }
}

fn stamp(path: &Path) -> io::Result<(u64, SystemTime)> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(io::Error::other(
            "it is a directory; name the program in it",
        ));
    }
    Ok((metadata.len(), metadata.modified()?))
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the signal can be asked for only in the child")]
fn die_with_parent(command: &mut Command) {
    use nix::{
        errno::Errno,
        sys::{prctl, signal::Signal},
        unistd::{getpid, getppid},
    };
    let parent = getpid();
    let ask = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died just before.
        (getppid() == parent)
            .then_some(())
            .ok_or(Errno::ESRCH.into())
    };
    // SAFETY: `ask` makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(ask) };
}

/// Linux sends the parent-death signal when the *thread* that started the child ends.
async fn spawn_from_lasting_thread(mut command: Command) -> io::Result<Child> {
    type Job = Box<dyn FnOnce() + Send>;
    static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || jobs.into_iter().for_each(|job| job()));
        sender
    });
    let ((done, child), runtime) = (oneshot::channel(), Handle::current());
    // If this fails, `done` is dropped and the wait below says so.
    let _ = JOBS.send(Box::new(move || {
        let _inside = runtime.enter();
        let _ = done.send(command.spawn());
    }));
    child.await.map_err(io::Error::other)?
}
