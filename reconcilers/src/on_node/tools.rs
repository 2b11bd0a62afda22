//! Running the programs by which a host's packet rules are read and changed.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{io::AsyncWriteExt, process::Command};

const PATIENCE: Duration = Duration::from_secs(120);

/// The folders in which programs are looked for.
pub(crate) struct Tools(Vec<PathBuf>);

impl Tools {
    /// Those folders, then the `PATH`, then where distributions keep such programs.
    pub(crate) fn in_folders(first: impl IntoIterator<Item = PathBuf>) -> Self {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let usual = ["/usr/sbin", "/sbin"].map(PathBuf::from);
        Self(first.into_iter().chain(std::env::split_paths(&path)).chain(usual).collect())
    }

    pub(super) fn has(&self, program: &str) -> bool {
        self.0.iter().any(|folder| folder.join(program).is_file())
    }

    pub(super) async fn run(
        &self,
        program: impl AsRef<Path>,
        arguments: &[&str],
        input: &str,
    ) -> io::Result<String> {
        let title = format!("`{} {}`", program.as_ref().display(), arguments.join(" "));
        let failed =
            |why: &dyn std::fmt::Display| io::Error::other(format!("{title} failed: {why}"));
        let path: OsString = std::env::join_paths(&self.0).map_err(|it| failed(&it))?;
        let mut command = Command::new(program.as_ref());
        command.args(arguments).env("PATH", path).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let run = async {
            let mut child = command.spawn()?;
            if let Some(mut pipe) = child.stdin.take().filter(|_| !input.is_empty()) {
                pipe.write_all(input.as_bytes()).await?;
            }
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(PATIENCE, run)
            .await
            .map_err(|it| failed(&it))?
            .map_err(|it| failed(&it))?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            false => Err(failed(
                &String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default(),
            )),
        }
    }
}
