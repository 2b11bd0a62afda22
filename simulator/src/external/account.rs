//! The file in which a pod finds its namespace. controller-runtime elects no leader without it.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::symlink},
    path::Path,
};

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
};

const NONE: Option<&str> = None;

/// Shows it to this thread and what that starts, and to nobody else. If we run in a pod, it hides that one's token.
pub(super) fn show_namespace(namespace: &str) -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    let run = fs::canonicalize("/var/run")?;
    let covered = File::open(&run)?;
    mount(Some("tmpfs"), &run, Some("tmpfs"), MsFlags::empty(), NONE)?;
    // Name resolution, and on NixOS every program, leads through what is there.
    let entries = fs::read_dir(format!("/proc/thread-self/fd/{}", covered.as_raw_fd()))?;
    for entry in entries.flatten().filter(|it| it.file_name() != "secrets") {
        uncover(&entry.path(), &run.join(entry.file_name())).ok();
    }
    let account = run.join("secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(&account)?;
    fs::write(account.join("namespace"), namespace)
}

fn uncover(original: &Path, place: &Path) -> io::Result<()> {
    if let Ok(target) = fs::read_link(original) {
        return symlink(target, place);
    }
    if original.is_dir() {
        fs::create_dir(place)?
    } else {
        fs::write(place, "")?
    }
    Ok(mount(Some(original), place, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}
