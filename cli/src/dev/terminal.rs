//! The terminal that `dev` runs in.

use std::io::{self, IsTerminal, Write, stderr, stdout};

use tokio::signal::unix::{SignalKind, signal};

pub use crate::terminal::{line, lines, note};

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

/// One word for a POSIX shell.
pub fn quote(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_shell_reads_a_quoted_word_back(word in r#"[q'"$\\ *~#é\n]{0,8}"#) {
            let script = format!("printf '<%s>' {}", quote(&word));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("<{word}>"));
        }
    }
}
