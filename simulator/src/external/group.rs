//! A program and all that it starts. None of them outlives us, however we end.

use std::{
    io::{self, PipeReader, PipeWriter},
    os::unix::process::CommandExt,
    path::Path,
    process::{self, ExitStatus, Stdio},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

/// Its input gives it the group's number, and ends when we do.
const WATCHDOG: &str = r#"read -r group && { read -r _; kill -s KILL -- "-$group"; }; rm -rf "$1""#;
/// The program gives that number itself, so that there is no moment at which it runs unwatched.
const ENTRANCE: &str = r#"echo $$ >&0 && exec "$@" </dev/null"#;

pub(super) struct Group {
    leader: tokio::process::Child,
    id: Pid,
    watchdog: process::Child,
    _lifeline: PipeWriter,
}

impl Group {
    /// Also returns what it prints. If we are killed, `scratch` is removed too.
    pub(super) fn start(
        words: &[String],
        scratch: &Path,
        prepare: impl FnOnce(&mut tokio::process::Command),
    ) -> io::Result<(Self, PipeReader)> {
        let ((lifeline_end, lifeline), (output, printed)) = (io::pipe()?, io::pipe()?);
        // Each has a group of its own, which Ctrl-C does not reach.
        let mut watchdog = process::Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG, "watchdog"]).arg(scratch).process_group(0);
        let watchdog =
            watchdog.stdin(lifeline_end).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut leader = tokio::process::Command::new("/bin/sh");
        prepare(leader.args(["-c", ENTRANCE, "sh"]).args(words).process_group(0));
        let leader = leader
            .stdin(lifeline.try_clone()?)
            .stdout(printed.try_clone()?)
            .stderr(printed)
            .spawn()?;
        let id = leader.id().and_then(|it| it.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok((Self { leader, id: Pid::from_raw(id), watchdog, _lifeline: lifeline }, output))
    }

    /// As in a pod, only the program itself is told.
    pub(super) fn terminate(&self) {
        kill(self.id, Signal::SIGTERM).ok();
    }

    pub(super) fn signal(&self, signal: Signal) {
        killpg(self.id, signal).ok();
    }

    pub(super) async fn exit(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub(super) async fn kill(mut self) {
        self.signal(Signal::SIGKILL);
        self.leader.wait().await.ok();
        self.watchdog.kill().and_then(|()| self.watchdog.wait()).ok();
    }
}
