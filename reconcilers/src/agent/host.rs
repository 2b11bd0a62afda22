//! A node's files and services, as far as the agent needs them.

use std::io;

use reconvoy::async_trait;
use strum::{EnumIter, IntoStaticStr};

/// A service of a Kubernetes node. They start in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, EnumIter)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Service {
    /// The container runtime.
    Containerd,
    /// The control plane's database, where the node runs it.
    Etcd,
    /// The same, in the `k8s` snap up to 1.35.
    #[strum(serialize = "k8s-dqlite")]
    Dqlite,
    /// `kube-apiserver`.
    #[strum(serialize = "kube-apiserver")]
    ApiServer,
    /// `kube-controller-manager`.
    #[strum(serialize = "kube-controller-manager")]
    ControllerManager,
    /// `kube-scheduler`.
    #[strum(serialize = "kube-scheduler")]
    Scheduler,
    /// A worker's local proxy to the API servers.
    #[strum(serialize = "k8s-apiserver-proxy")]
    ApiServerProxy,
    /// `kubelet`.
    Kubelet,
    /// `kube-proxy`.
    KubeProxy,
}

impl Service {
    /// The name of its unit and of its arguments file.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A file that the agent reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum File {
    /// The agent's own state.
    State,
    /// A service's flags, which its launcher evaluates as a bash array.
    Arguments(Service),
}

/// What can be done to a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Start it, now and at boot.
    Start,
    /// Stop it, now and at boot, and return once it is gone.
    Stop,
    /// The same, without waiting for it to go.
    Abandon,
    /// Start it anew.
    Restart,
}

/// How a service stands. The default is one that is not installed.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ServiceState {
    /// Whether the host has it at all.
    pub installed: bool,
    /// Whether it starts at boot.
    pub enabled: bool,
    /// Its process, if it runs: a number that another start would not have, and its arguments.
    pub process: Option<(u64, Vec<String>)>,
}

impl ServiceState {
    /// An installed service.
    pub fn new(enabled: bool, process: Option<(u64, Vec<String>)>) -> Self {
        Self { installed: true, enabled, process }
    }

    pub(super) fn is_up(&self) -> bool {
        self.enabled && self.process.is_some()
    }

    pub(super) fn is_on(&self) -> bool {
        self.enabled || self.process.is_some()
    }
}

/// A real host, or a model of one. An error's text should name the file or the service.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// A file's text, or `None` if it does not exist.
    async fn read(&self, file: File) -> io::Result<Option<String>>;

    /// Replaces a file, so that after any crash it is whole, and once this returns it is the new one.
    async fn write(&self, file: File, text: &str) -> io::Result<()>;

    /// Removes a file, if it exists.
    async fn remove(&self, file: File) -> io::Result<()>;

    /// How a service stands.
    async fn inspect(&self, service: Service) -> io::Result<ServiceState>;

    /// What tells this boot from every other, as the kubelet reports it in `status.nodeInfo.bootID`.
    async fn boot_id(&self) -> io::Result<String>;

    /// Acts on a service. Starting one that runs, or stopping one that does not, is success.
    async fn control(&self, service: Service, action: Action) -> io::Result<()>;

    /// Removes kube-proxy's rules and no one else's, and fails unless they are then seen to be gone.
    async fn remove_rules(&self) -> io::Result<()>;

    /// Keeps other processes from changing the node until the guard is dropped.
    async fn lock(&self) -> io::Result<Box<dyn Send + Sync>> {
        Ok(Box::new(()))
    }
}
