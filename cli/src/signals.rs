//! Signals that ask the process to stop.

use tokio::signal::unix::{SignalKind, signal};

/// Starts listening at once, and resolves on the first SIGINT or SIGTERM.
pub fn stop_requested() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
