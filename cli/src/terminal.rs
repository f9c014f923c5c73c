//! Output that is safe for a terminal, whatever text objects, files and logs hold.

use std::io::{Write, stderr};

/// One line, with control characters escaped.
pub fn line(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_text {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Like [`line`], but keeps line breaks.
pub fn lines(text: &str) -> String {
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Writes a line of progress.
pub fn note(text: &str) {
    let _ = writeln!(stderr(), "{}", line(text));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(
            line("é\x1b[2J\r\n\u{9b}\u{202e}"),
            r"é\u{1b}[2J\r\n\u{9b}\u{202e}"
        );
        assert_eq!(lines("a\n\x07b"), "a\n\\u{7}b");
    }
}
