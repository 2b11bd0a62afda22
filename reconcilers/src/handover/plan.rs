//! What the cluster's machine tells the nodes, Cilium and kube-proxy.

use reconvoy::{Result, Stored};
use serde::{Deserialize, Serialize};

use super::{NetworkSettings, Risk, Stage};
use crate::{cilium::CiliumSettings, kube_proxy::Reconfiguration};

/// Every node's pass runs again when this changes, so nothing in it changes from node to node.
#[derive(PartialEq)]
pub(crate) struct Plan {
    pub(crate) stage: Stage,
    pub(crate) course: Course,
    pub(crate) settings: NetworkSettings,
    /// Cilium's settings without the features that have to wait for the replacement.
    pub(crate) cilium: Option<CiliumSettings>,
    /// Cilium's settings while the `ClusterNetwork` is being deleted, even if they are frozen.
    pub(crate) leaving: Option<CiliumSettings>,
    pub(crate) is_deleting: bool,
    /// The template generations of the agent and of Envoy, once the wanted ones are delivered.
    pub(super) templates: Option<[u64; 2]>,
    /// The image that kube-proxy's pods should have, where restarting them falls to us.
    pub(super) kube_proxy_image: Option<String>,
    /// Whether kube-proxy can be kept off single nodes, and agents given a profile.
    pub(super) prepared: bool,
    pub(super) has_profiles: bool,
    pub(super) has_daemon_set: bool,
    /// The operator's own, for the pods that it runs on nodes.
    pub(crate) image: Option<String>,
    pub(super) proof: Proof,
    /// Whether a node may begin to switch.
    pub(super) may_start: bool,
    /// No replica of Cilium's operator is available.
    pub(super) lacks_operator: bool,
    /// Whether no worker has shown yet that the new agent works.
    pub(super) workers_first: bool,
}

/// How a node shows that it routes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    Probe,
    /// The spec waives the probe, and time has to do.
    Waived,
    /// There is no image for a probe, so no switch begins. One that has begun goes on by time.
    Impossible,
}

/// What the handover stores besides its stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Course {
    /// Whether kube-proxy's DaemonSet was last seen with our affinity.
    pub(super) steered: bool,
    /// How often it has lost that, and so left its rules on every node again.
    pub(super) round: u32,
    /// The last round in which every node was seen to be done.
    pub(super) verified: u32,
    pub(crate) reconfiguration: Option<Reconfiguration>,
}

impl Course {
    pub(super) const NAME: &str = "course";

    pub(crate) fn is_steered(&self) -> bool {
        self.steered
    }
}

impl Plan {
    pub(super) fn new(
        stage: Stage,
        course: Course,
        settings: &NetworkSettings,
        image: Option<String>,
    ) -> Self {
        let proof = match image {
            _ if settings.pace.accepted.contains(&Risk::NoProbe) => Proof::Waived,
            Some(_) => Proof::Probe,
            None => Proof::Impossible,
        };
        Self {
            image,
            proof,
            has_daemon_set: false,
            stage,
            course,
            settings: settings.clone(),
            cilium: settings.cilium.clone(),
            leaving: None,
            is_deleting: false,
            templates: None,
            kube_proxy_image: None,
            prepared: false,
            has_profiles: false,
            may_start: false,
            lacks_operator: false,
            workers_first: false,
        }
    }

    /// The change of kube-proxy's settings that is under way.
    pub(crate) fn reconfiguration(&self) -> Option<&Reconfiguration> {
        self.course.reconfiguration.as_ref().filter(|_| self.stage == Stage::Reconfiguring)
    }

    pub(super) async fn store(&mut self, course: Course, record: &Stored<Course>) -> Result<()> {
        record.remember(Some(&course).filter(|it| **it != Course::default())).await?;
        self.course = course;
        Ok(())
    }

    /// Whether nodes are switched by restarting Cilium's agent under a profile.
    pub(crate) fn switches_agents(&self) -> bool {
        let bridged = self.course.reconfiguration.as_ref().is_some_and(|it| it.bridged);
        self.cilium.is_some() && (self.stage != Stage::Reconfiguring || bridged)
    }

    /// Whether nothing is ours to steer: no replacement is named, and no change is under way.
    pub(crate) fn is_idle(&self) -> bool {
        self.stage == Stage::Unknown
    }
}
