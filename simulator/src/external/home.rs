//! A folder for one start of a program, in which every usual way to a cluster leads to the simulated one.

use std::{
    env, fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

pub(super) struct Home(TempDir);

impl Home {
    /// It links to all that the user's has but `.kube`, so that an interpreter still finds its packages.
    pub(super) fn new(kubeconfig: &str) -> io::Result<Self> {
        let home = Self(TempDir::with_prefix("reconvoy-")?);
        fs::create_dir(home.path().join(".kube"))?;
        fs::write(home.kubeconfig(), kubeconfig)?;
        let entries = env::home_dir().and_then(|it| fs::read_dir(it).ok()).into_iter().flatten();
        for entry in entries.flatten().filter(|it| it.file_name() != ".kube") {
            symlink(entry.path(), home.path().join(entry.file_name()))?;
        }
        Ok(home)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.path().join(".kube/config")
    }
}

/// Whether a variable of the user's could lead a client to another cluster, or to a proxy.
pub(super) fn leads_elsewhere(variable: &str) -> bool {
    let others = ["KUBERNETES_SERVICE_", "KUBERNETES_PORT", "KUBERNETES_MASTER"];
    others.iter().any(|it| variable.starts_with(it))
        || variable.to_ascii_lowercase().ends_with("_proxy")
}
