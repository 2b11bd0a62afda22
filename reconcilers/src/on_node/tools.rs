//! Running the programs by which a host's packet rules are read and changed.

use std::{ffi::OsStr, io, path::PathBuf};

use tokio::process::Command;

use crate::support::program;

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
        name: impl AsRef<OsStr>,
        arguments: &[&str],
        input: &str,
    ) -> io::Result<String> {
        let path = std::env::join_paths(&self.0).map_err(io::Error::other)?;
        program::run(Command::new(name).args(arguments).env("PATH", path), input).await
    }
}
