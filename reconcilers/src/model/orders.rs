//! What the cluster tells its nodes and kube-proxy, and the decisions that rest on that alone.

use super::{
    course::{Course, Reconfiguration},
    routing::Placement::{self, *},
    stage::Stage,
};

/// What the spec asks for, as far as decisions depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Wishes {
    pub(crate) generation: i64,
    /// Whether kube-proxy is to run. `None` keeps what the cluster does.
    pub(crate) kube_proxy: Option<bool>,
    pub(crate) on_host: bool,
    pub(crate) cni: Cni,
    /// Some of Cilium's values work only without kube-proxy.
    pub(crate) has_features: bool,
    pub(crate) has_canaries: bool,
    pub(crate) proof: Proof,
    pub(crate) drains: bool,
    pub(crate) paused: bool,
    /// The CNI is no longer in the spec, or the spec is being deleted. Nodes only come to rest.
    pub(crate) frozen: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Cni {
    #[default]
    Unnamed,
    Cilium,
    /// Someone else's, which is vouched to replace kube-proxy.
    External,
}

/// How a node shows that it routes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Proof {
    #[default]
    Probe,
    /// The spec waives the probe, and time has to do.
    Waived,
    /// There is no image for a probe, so no switch begins. One that has begun goes on by time.
    Impossible,
}

/// Every node is looked at again when this changes, so nothing in it changes from node to node.
/// A commit checks the course and the wishes. The rest may be a little out of date.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Orders {
    pub(crate) course: Course,
    pub(crate) wishes: Wishes,
    /// kube-proxy can be kept off single nodes, and agents can be given a profile.
    pub(crate) prepared: bool,
    pub(crate) has_profiles: bool,
    /// The default of this stage has reached the cluster.
    pub(crate) delivered: bool,
    pub(crate) has_daemon_set: bool,
    /// It falls to us to restart kube-proxy's pods for a new image.
    pub(crate) restarts_kube_proxy: bool,
    /// Whether a node may begin to switch.
    pub(crate) may_start: bool,
    /// No replica of Cilium's operator is available.
    pub(crate) lacks_operator: bool,
    /// No worker has shown yet that the new agent works.
    pub(crate) workers_first: bool,
}

/// What to do about the pod that removes kube-proxy's rules from a node.
#[derive(Debug, PartialEq)]
pub(crate) enum CleanUp {
    Create,
    Delete,
    Leave,
}

impl Orders {
    /// Whether nodes are switched by restarting Cilium's agent under a profile.
    pub(crate) fn switches_agents(&self) -> bool {
        self.wishes.cni == Cni::Cilium && self.course.change().is_none_or(|it| it.bridged)
    }

    pub(crate) fn needs_profiles(&self) -> bool {
        self.course.stage.is_under_way() && self.switches_agents()
    }

    /// Whether a copy of the old rules serves a node's daemons while kube-proxy's mode changes. It
    /// takes a probe to lift that.
    pub(crate) fn needs_stopgap(&self) -> bool {
        self.wishes.proof == Proof::Probe && self.course.change().is_some_and(|it| !it.bridged)
    }

    /// Whether an intrusion has been counted, and has yet to be repaired.
    pub(crate) fn awaits_repair(&self) -> bool {
        let Self { course, wishes, .. } = self;
        wishes.cni == Cni::Cilium && !wishes.on_host && !course.steered && course.has_intrusion()
    }

    /// A canary needs only its own agent to be new, and the others' restarts wait with their nodes.
    pub(crate) fn lets_canaries_go(&self) -> bool {
        self.wishes.has_canaries && matches!(self.course.stage, Stage::Preparing | Stage::Nodes)
    }

    /// The change of settings that kube-proxy's ConfigMap and DaemonSet get now, given the stamp of
    /// those in the spec. They wait while the course is behind the spec, or a pod with its stamp
    /// would read other settings.
    pub(crate) fn change_to_deliver(&self, wanted: Option<&str>) -> Option<&Reconfiguration> {
        self.course.change().filter(|it| wanted.is_none_or(|stamp| it.leads_to(stamp)))
    }

    /// Whether kube-proxy's ConfigMap may change. A pod reads it whenever it starts.
    pub(crate) fn may_configure(&self, present: Placement, wanted: Option<&str>) -> bool {
        (present == Parked && self.is_free_of_kube_proxy())
            || self.change_to_deliver(wanted).is_some()
    }

    /// Whether no node has a pod or a rule of kube-proxy, so that its settings can change at once.
    pub(crate) fn is_free_of_kube_proxy(&self) -> bool {
        (Stage::Tidying..=Stage::BackToOverlap).contains(&self.course.stage)
            && !self.course.has_intrusion()
    }

    /// The placement that kube-proxy's DaemonSet gets now. `is_needed` says that an intruder may be
    /// all that routes on some node, and `is_unused` that the DaemonSet wants no pod anywhere.
    pub(crate) fn place(&self, present: Placement, is_needed: bool, is_unused: bool) -> Placement {
        let stage = self.course.stage;
        match (stage.placement(), present) {
            (Everywhere, Parked) if stage != Stage::Unknown => Steerable,
            (Everywhere, _) => present,
            // An intrusion is counted before its traces go.
            (_, Everywhere) if is_needed || self.course.steered => Everywhere,
            // A node that joins changes the DaemonSet's status. That makes the write conflict,
            // where it would take kube-proxy from a node whose agent is not up yet.
            _ if stage == Stage::Parking && !is_unused => present.max(Steerable),
            (wanted, _) => wanted,
        }
    }

    /// `is_asked` is the node's label. `pod` says of one that is there whether it has failed.
    pub(crate) fn clean_up(&self, is_asked: bool, is_clear: bool, pod: Option<bool>) -> CleanUp {
        match pod {
            Some(has_failed) if has_failed || !is_asked => CleanUp::Delete,
            None if is_asked && is_clear && !self.wishes.on_host => CleanUp::Create,
            _ => CleanUp::Leave,
        }
    }
}
