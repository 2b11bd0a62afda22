//! Printing.

use std::{
    io::{self, Write},
    process::ExitCode,
};

/// A reader that has gone, as `head` does, is no failure.
pub(super) fn print(text: &str) -> ExitCode {
    io::stdout().write_all(text.as_bytes()).ok();
    ExitCode::SUCCESS
}

/// A word as a shell would have to be given it.
pub(super) fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./=:".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
