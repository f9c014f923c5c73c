//! The terminal that `dev` runs in.

use std::io::{self, IsTerminal, Write, stderr, stdout};

use tokio::signal::unix::{SignalKind, signal};

pub use crate::terminal::{line, lines, note, quote};

/// Writes a result. A reader that has gone, as `head` does, is no reason to stop the servers.
pub fn print(text: &str) {
    let _ = writeln!(stdout(), "{}", lines(text));
}

/// Resolves when the terminal is closed. Without one, as under `nohup`, SIGHUP is left alone.
pub fn closed() -> io::Result<impl Future<Output = ()>> {
    let hangup = stderr()
        .is_terminal()
        .then(|| signal(SignalKind::hangup()))
        .transpose()?;
    Ok(async move {
        match hangup {
            Some(mut hangup) => drop(hangup.recv().await),
            None => std::future::pending().await,
        }
    })
}
