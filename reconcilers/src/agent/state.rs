//! The node's state file. It holds only what is local: nothing in it flows back to the cluster.

use reconvoy::Result;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::host::{File, Host, Service};
use crate::{
    model::{Edition, KubeletSettings, Payload},
    node_config::signed,
};

const VERSION: u32 = 1;

/// What a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Role {
    /// The control plane, and workloads.
    ControlPlane,
    /// Workloads.
    Worker,
}

impl Role {
    pub(super) fn services(self) -> impl Iterator<Item = Service> {
        use Service::*;
        Service::iter().filter(move |service| match service {
            Etcd | Dqlite | ApiServer | ControllerManager | Scheduler => self == Self::ControlPlane,
            ApiServerProxy => self == Self::Worker,
            Containerd | Kubelet | KubeProxy => true,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct LocalState {
    version: u32,
    pub(super) role: Role,
    /// The keys that the node was joined with, in PEM.
    pub(super) public_keys: String,
    pub(super) accepted: Option<Accepted>,
    pub(super) kubelet: Kubelet,
    pub(super) kube_proxy: KubeProxy,
}

/// The last configuration that was verified.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all_fields = "camelCase")]
pub(super) enum Accepted {
    /// As it was signed, with any fields that this release does not know.
    Reconvoy {
        payload: String,
    },
    K8sd {
        kubelet: KubeletSettings,
        kube_proxy: Option<bool>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Kubelet {
    /// The settings that this node is to have.
    pub(super) wanted: Option<Edition>,
    /// The id of those that are in effect.
    pub(super) applied: Option<String>,
    /// The file as it was, while a restart is owed.
    pub(super) previous: Option<String>,
    /// Whether kubelet stayed down with the wanted ones, and the operator's attempt at that time.
    pub(super) refused: bool,
    pub(super) attempt: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct KubeProxy {
    pub(super) enabled: bool,
    /// Whether the node's label kept it off when that was last seen.
    pub(super) excluded: bool,
    /// It has yet to be stopped, or its rules to be removed.
    pub(super) owes_stop: bool,
    /// The boot outside which that stop would leave the node without routing.
    pub(super) stop_in_boot: Option<String>,
}

impl LocalState {
    pub(super) fn new(role: Role, kube_proxy: bool) -> Self {
        let kube_proxy = KubeProxy { enabled: kube_proxy, ..KubeProxy::default() };
        let (public_keys, accepted, kubelet) = Default::default();
        Self { version: VERSION, role, public_keys, accepted, kubelet, kube_proxy }
    }

    pub(super) async fn load(host: &dyn Host) -> Result<Option<Self>> {
        let Some(text) = host.read(File::State).await? else {
            return Ok(None);
        };
        let remedy = "it is damaged, or a newer release's; nothing is changed until it is restored, or deleted to be rebuilt from what runs";
        match serde_json::from_str::<Self>(&text) {
            Ok(state) if state.version == VERSION => Ok(Some(state)),
            _ => fail!("the agent's state file cannot be read: {remedy}"),
        }
    }

    /// The state of a node that something else has set up: what runs there now.
    pub(super) async fn rebuild(host: &dyn Host) -> Result<Self> {
        let is_on = async |service| host.inspect(service).await.map(|it| it.is_on());
        let role = if is_on(Service::ApiServer).await? { Role::ControlPlane } else { Role::Worker };
        Ok(Self::new(role, is_on(Service::KubeProxy).await?))
    }

    pub(super) fn text(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    pub(super) fn payload(&self) -> Option<Payload> {
        match &self.accepted {
            Some(Accepted::Reconvoy { payload }) => signed::parse(payload).ok(),
            _ => None,
        }
    }
}
