//! Running the programs of a host.

use std::{io, process::Stdio, time::Duration};

use tokio::{io::AsyncWriteExt, process::Command};

/// A program that takes longer is stuck.
const PATIENCE: Duration = Duration::from_secs(120);

/// Its output. An error names the command, and has its complaint.
pub(crate) async fn run(command: &mut Command, input: &str) -> io::Result<String> {
    let words = [command.as_std().get_program()].into_iter().chain(command.as_std().get_args());
    let title = words.map(|it| it.to_string_lossy()).collect::<Vec<_>>().join(" ");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let run = async {
        let mut child = command.spawn()?;
        if let Some(mut pipe) = child.stdin.take().filter(|_| !input.is_empty()) {
            pipe.write_all(input.as_bytes()).await?;
        }
        child.wait_with_output().await
    };
    let why = match tokio::time::timeout(PATIENCE, run).await {
        Ok(Ok(output)) if output.status.success() => {
            return Ok(String::from_utf8_lossy(&output.stdout).into());
        }
        Ok(Ok(output)) => {
            let complaint = String::from_utf8_lossy(&output.stderr);
            format!("failed: {}", complaint.lines().take(3).collect::<Vec<_>>().join(" "))
        }
        Ok(Err(error)) => format!("cannot be run: {error}"),
        Err(_) => "hangs".into(),
    };
    Err(io::Error::other(format!("`{title}` {why}")))
}
