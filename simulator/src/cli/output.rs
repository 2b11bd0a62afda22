//! Printing.

use std::io::{self, Write};

/// Why a command ends early.
pub(super) enum Failure {
    Input(String),
    Output(String),
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Input(message)
    }
}

/// A story quotes objects and logs, whose control characters must not reach a terminal. The escapes are
/// those of JSON.
fn harmless(text: &str) -> String {
    let is_harmful = |it: char| it.is_control() && !matches!(it, '\n' | '\t');
    text.chars()
        .map(|it| if is_harmful(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() })
        .collect()
}

/// A reader that has gone, as `head` does, is no failure.
pub(super) fn print(text: &str) -> Result<(), Failure> {
    let mut output = io::stdout().lock();
    match output.write_all(harmless(text).as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Output(format!("standard output cannot be written: {error}")))
        }
        _ => Ok(()),
    }
}

/// `eprintln` would panic if nobody listens.
pub(super) fn remark(line: &str) {
    writeln!(io::stderr(), "{}", harmless(line)).ok();
}

/// A word as a shell would have to be given it.
pub(super) fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./=:".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
