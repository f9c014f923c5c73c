//! How a bridge is set up.

use std::{ffi::OsString, num::NonZeroUsize, path::PathBuf, time::Duration};

/// How to run a plugin. Start from [`Options::new`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The plugin's program.
    pub plugin: PathBuf,
    /// The `NAME` of the group `NAME.tf.windlass.io`. By default it is taken from the program's
    /// file name, `terraform-provider-NAME`, or else from the names of its types.
    pub name: Option<String>,
    /// More resource types whose create has no effect outside, such as `tls_private_key`. A `*` at
    /// the end stands for any text.
    pub repeatable: Vec<String>,
    /// More attributes that hold secrets, each as `TYPE.ATTRIBUTE`.
    pub sensitive: Vec<String>,
    /// The most plugin processes that run at once.
    pub max_processes: NonZeroUsize,
    /// How long a call waits for a process when all are busy with other configs.
    pub process_wait: Duration,
    /// A process is replaced after it has served this many requests.
    pub recycle_after: u64,
    /// A process is replaced at this age, as some plugins sign in once and never again.
    pub max_age: Duration,
    /// A process that nothing has used for this long is stopped.
    pub idle_timeout: Duration,
    /// How long a stopping bridge lets applies run before it asks the plugin to wind them up.
    pub drain_timeout: Duration,
    /// Variables for the plugin, over those of this process.
    pub env: Vec<(OsString, OsString)>,
    /// Where to append what the plugin logs, which may hold secrets. By default it is dropped.
    pub plugin_log: Option<PathBuf>,
}

impl Options {
    /// The defaults, for the program at `plugin`.
    pub fn new(plugin: impl Into<PathBuf>) -> Self {
        Self {
            plugin: plugin.into(),
            name: None,
            repeatable: Vec::new(),
            sensitive: Vec::new(),
            max_processes: const { NonZeroUsize::new(8).unwrap() },
            process_wait: Duration::from_secs(20),
            recycle_after: 10_000,
            // The vault plugin's token lasts 20 minutes.
            max_age: Duration::from_mins(12),
            idle_timeout: Duration::from_mins(10),
            drain_timeout: Duration::from_secs(20),
            env: Vec::new(),
            plugin_log: None,
        }
    }
}
