//! Printing. Much of it comes from the cluster, and no control character of that reaches a terminal.

use std::{
    io::{self, Write},
    os::fd::AsFd,
};

use tokio::{io::Interest, net::unix::pipe};

use crate::failure::Failure;

/// The escapes are those of JSON, so that stays valid.
fn harmless(text: &str) -> String {
    let spelt = |it: char| match it.is_control() && !matches!(it, '\n' | '\t') {
        true => format!("\\u{:04x}", u32::from(it)),
        false => it.into(),
    };
    text.chars().map(spelt).collect()
}

fn write(text: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(harmless(text).as_bytes()).and_then(|()| output.flush())
}

fn unwritten(error: io::Error) -> Failure {
    Failure::Runtime(format!("standard output cannot be written: {error}"))
}

/// A reader that has gone, as `head` does, is no failure.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    match write(text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(unwritten(error)),
        _ => Ok(()),
    }
}

/// For what exists nowhere else, and so must not go unread.
pub(crate) fn hand_over(text: &str) -> Result<(), Failure> {
    write(text).map_err(unwritten)
}

pub(crate) fn complain(message: &str) {
    harmless(message).lines().for_each(|line| drop(writeln!(io::stderr(), "error: {line}")));
}

/// Completes when standard output is a pipe that nobody reads any more.
pub(crate) async fn reader_has_gone() {
    // Unchecked, since the check would leave it non-blocking for our writes.
    match io::stdout().as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd_unchecked)
    {
        Ok(output) => drop(output.ready(Interest::ERROR).await),
        // It is a file.
        Err(_) => std::future::pending().await,
    }
}
