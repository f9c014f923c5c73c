//! Reads what a plugin prints, which blocks it if left unread. Any of it may be a secret.

use std::{fs::File, io::Write, sync::Arc};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const MAX_LINE_BYTES: u64 = 4096;
const MAX_OPENING_BYTES: usize = 1024;
const MAX_FRAMES: usize = 3;

/// The little of a plugin's output that is worth keeping.
#[derive(Default)]
pub(super) struct Remains {
    /// Its first words. They are safe to show only if it was never sent a config.
    pub opening: String,
    panic: Option<String>,
    frames: Vec<String>,
}

impl Remains {
    /// Says where a Go plugin panicked. A panic's own text may quote any value that it held.
    pub(super) fn panic(&self) -> Option<String> {
        let what = self.panic.as_ref()?;
        Some(format!("{what} at [{}]", self.frames.join(", ")))
    }

    fn note(&mut self, line: &str) {
        if self.opening.len() < MAX_OPENING_BYTES && !line.starts_with('{') {
            self.opening.push_str(line);
        }
        if line.starts_with("panic: ") || line.starts_with("fatal error: ") {
            self.panic.get_or_insert_with(|| "it panicked".into());
        } else if self.panic.is_some() && self.frames.len() < MAX_FRAMES {
            let place = line
                .strip_prefix('\t')
                .and_then(|line| line.split_whitespace().next());
            let file = place.filter(|place| !place.contains("runtime/") && place.contains(".go:"));
            self.frames.extend(
                file.and_then(|file| file.rsplit('/').next())
                    .map(str::to_owned),
            );
        }
    }
}

/// A line, or the first part of a long one. It is empty at the end.
pub(super) async fn line(output: &mut (impl AsyncBufRead + Unpin)) -> Vec<u8> {
    let mut line = Vec::new();
    // A pipe that fails has ended.
    let _ = output
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await;
    line
}

pub(super) async fn drain(
    mut output: impl AsyncBufRead + Unpin,
    log: Option<Arc<File>>,
) -> Remains {
    let mut remains = Remains::default();
    loop {
        let line = line(&mut output).await;
        if line.is_empty() {
            return remains;
        }
        if let Some(mut log) = log.as_deref() {
            // A full disk must not stop the plugin.
            let _ = log.write_all(&line);
        }
        remains.note(&String::from_utf8_lossy(&line));
    }
}
