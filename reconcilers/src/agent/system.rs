//! The real host: files on disk, and services under systemd or snapd.

use std::{
    fs::{self, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
    time::Duration,
};

use reconvoy::async_trait;
use tokio::process::Command;

use super::host::{Action, File, Host, Service, ServiceState};
use crate::{
    on_node::{Tools, remove_rules_with},
    support::program,
};

/// The state file holds a whole arguments file and a payload, in JSON, whose escapes take six bytes.
fn most_mebibytes(file: File) -> u64 {
    if file == File::State { 16 } else { 1 }
}

fn too_large(file: File) -> io::Error {
    io::Error::other(format!("the limit is {} MiB", most_mebibytes(file)))
}

/// The host that this process runs on. It finds `systemctl` and `snap` on the `PATH`.
#[derive(Clone, Debug)]
#[must_use]
pub struct SystemHost {
    pub(super) snap: Option<String>,
    pub(super) state: PathBuf,
    pub(super) arguments: PathBuf,
    pub(super) kube_proxy: PathBuf,
}

impl SystemHost {
    /// Units such as `kubelet.service`, with their flags in `/etc/kubernetes/args` and the state in
    /// `/var/lib/reconvoy`.
    pub fn systemd() -> Self {
        let (state, arguments) = ("/var/lib/reconvoy".into(), "/etc/kubernetes/args".into());
        Self { snap: None, state, arguments, kube_proxy: "kube-proxy".into() }
    }

    /// The services of a snap such as `k8s`, with their flags and the state in its common folder.
    pub fn snap(name: &str) -> Self {
        let common = Path::new("/var/snap").join(name).join("common");
        let kube_proxy = Path::new("/snap").join(name).join("current/bin/kube-proxy");
        let (state, arguments) = (common.join("reconvoy"), common.join("args"));
        Self { snap: Some(name.into()), state, arguments, kube_proxy }
    }

    /// Sets the folder of the state file.
    pub fn state_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { state: folder.into(), ..self }
    }

    /// Sets the folder of the arguments files.
    pub fn arguments_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { arguments: folder.into(), ..self }
    }

    /// Sets the kube-proxy program that removes the rules.
    pub fn kube_proxy(self, program: impl Into<PathBuf>) -> Self {
        Self { kube_proxy: program.into(), ..self }
    }

    fn path(&self, file: File) -> PathBuf {
        match file {
            File::State => self.state.join("state.json"),
            File::Arguments(service) => self.arguments.join(service.name()),
        }
    }

    fn unit(&self, service: Service) -> String {
        let prefix = self.snap.as_ref().map(|snap| format!("snap.{snap}.")).unwrap_or_default();
        format!("{prefix}{}.service", service.name())
    }
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn make_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    // A link stays a link.
    let path = &fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(Path::new("."));
    // Always the same name, so that a crash leaves at most one, which the next write takes over.
    let draft =
        folder.join(format!(".{}.reconvoy", path.file_name().unwrap_or_default().display()));
    let attempt = || {
        make_folder(folder)?;
        let mut file =
            fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        if let Ok(old) = fs::metadata(path) {
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
            file.set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        fs::File::open(folder)?.sync_all()
    };
    attempt().inspect_err(|_| drop(fs::remove_file(&draft)))
}

async fn run(name: &str, arguments: &[&str]) -> io::Result<String> {
    program::run(Command::new(name).args(arguments), "").await
}

#[async_trait]
impl Host for SystemHost {
    async fn read(&self, file: File) -> io::Result<Option<String>> {
        let (path, mut text) = (self.path(file), String::new());
        let most = most_mebibytes(file) << 20;
        let read = |file: fs::File| file.take(most + 1).read_to_string(&mut text);
        let error = match fs::File::open(&path).and_then(read) {
            Ok(length) if length as u64 <= most => return Ok(Some(text)),
            Ok(_) => too_large(file),
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound => return Ok(None),
                io::ErrorKind::InvalidData => {
                    io::Error::other("this is not UTF-8; save it in that encoding")
                }
                _ => error,
            },
        };
        Err(about(&path)(error))
    }

    async fn write(&self, file: File, text: &str) -> io::Result<()> {
        let path = self.path(file);
        // What could not be read again is not written.
        let fits = text.len() as u64 <= most_mebibytes(file) << 20;
        if fits { replace(&path, text) } else { Err(too_large(file)) }.map_err(about(&path))
    }

    async fn remove(&self, file: File) -> io::Result<()> {
        let path = self.path(file);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome
                .and_then(|()| fs::File::open(path.parent().unwrap_or(&path))?.sync_all())
                .map_err(about(&path)),
        }
    }

    async fn inspect(&self, service: Service) -> io::Result<ServiceState> {
        let arguments = ["show", "--property=LoadState,UnitFileState,MainPID", &self.unit(service)];
        let shown = run("systemctl", &arguments).await?;
        let pairs = || shown.lines().filter_map(|line| line.split_once('='));
        let property = |name: &str| pairs().find(|it| it.0 == name).unwrap_or_default().1;
        let process = property("MainPID").parse().ok().filter(|id| *id != 0).and_then(|id: u64| {
            let line = fs::read(format!("/proc/{id}/cmdline")).ok().filter(|it| !it.is_empty())?;
            let line = String::from_utf8_lossy(&line);
            Some((id, line.split_terminator('\0').skip(1).map(String::from).collect()))
        });
        Ok(ServiceState {
            installed: property("LoadState") == "loaded",
            enabled: property("UnitFileState") == "enabled",
            process,
        })
    }

    async fn boot_id(&self) -> io::Result<String> {
        let path = Path::new("/proc/sys/kernel/random/boot_id");
        fs::read_to_string(path).map(|it| it.trim().into()).map_err(about(path))
    }

    async fn control(&self, service: Service, action: Action) -> io::Result<()> {
        let (program, name) = match &self.snap {
            Some(snap) => ("snap", format!("{snap}.{}", service.name())),
            None => ("systemctl", self.unit(service)),
        };
        let verb: &[_] = match (action, self.snap.is_some()) {
            (Action::Start, true) => &["start", "--enable"],
            (Action::Stop, true) => &["stop", "--disable"],
            (Action::Abandon, true) => &["stop", "--disable", "--no-wait"],
            (Action::Start, false) => &["enable", "--now"],
            (Action::Stop, false) => &["disable", "--now"],
            (Action::Abandon, false) => &["disable", "--now", "--no-block"],
            (Action::Restart, _) => &["restart"],
        };
        if matches!(action, Action::Start | Action::Restart) {
            // systemd refuses to start a unit that has just failed too often.
            run("systemctl", &["reset-failed", &self.unit(service)]).await.ok();
        }
        run(program, &[verb, &[&name]].concat()).await.map(drop)
    }

    async fn remove_rules(&self) -> io::Result<()> {
        // A snap's kube-proxy has used the snap's own iptables.
        let snap = self.snap.iter().map(|name| Path::new("/snap").join(name).join("current"));
        let folders =
            snap.flat_map(|root| ["sbin", "usr/sbin", "bin", "usr/bin"].map(|it| root.join(it)));
        remove_rules_with(&Tools::in_folders(folders), Some(&self.kube_proxy)).await
    }

    async fn lock(&self) -> io::Result<Box<dyn Send + Sync>> {
        // The folder itself, so that locking needs no room on the disk and leaves no file.
        let folder = make_folder(&self.state)
            .and_then(|()| fs::File::open(&self.state))
            .map_err(about(&self.state))?;
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Box::new(folder)),
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(TryLockError::Error(error)) => return Err(about(&self.state)(error)),
            }
        }
    }
}
