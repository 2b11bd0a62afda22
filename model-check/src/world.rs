//! The ground truth of a small cluster.

use clap::Parser;

use crate::model::{
    Admission, Cni, Course, Failure, NodeState, Orders, Placement, Profile, Stage, Wishes,
};

/// Checks every order of events in a cluster of this size.
#[derive(Clone, Copy, Parser)]
pub(crate) struct Setup {
    /// The nodes at the start. The first is the control plane, and the last the canary.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=3))]
    pub(crate) nodes: u8,
    /// How many nodes may be in transit.
    #[arg(long, default_value_t = 1)]
    pub(crate) budget: usize,
    /// How many edits of the spec and faults there are in one history, each at any moment.
    #[arg(long, default_value_t = 2)]
    pub(crate) disturbances: usize,
    /// The CNI is someone else's.
    #[arg(long)]
    pub(crate) external: bool,
}

/// Those at the start, and one that joins.
pub(crate) const MOST_NODES: usize = 4;
/// The UIDs of a node's present pod of the agent, and of any that it had before.
pub(crate) const PRESENT: &str = "present";
const GONE: &str = "gone";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cluster {
    /// As the cluster's last pass gave them. Only their course and wishes are sure to be current.
    pub(crate) orders: Orders,
    /// In `cilium-config`.
    pub(crate) default: Profile,
    pub(crate) has_profiles: bool,
    /// The spec has Helm values that have yet to be delivered.
    pub(crate) has_new_values: bool,
    /// kube-proxy's DaemonSet, with the stamp of its template.
    pub(crate) placement: Placement,
    pub(crate) stamp: String,
    /// In the spec, and in kube-proxy's ConfigMap.
    pub(crate) wanted_mode: &'static str,
    pub(crate) mode: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub(crate) is_control_plane: bool,
    pub(crate) is_canary: bool,
    pub(crate) state: NodeState,
    pub(crate) admission: Option<Admission>,
    pub(crate) failure: Option<Failure>,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) agent: Agent,
    /// Cilium's programs route Services. They outlast the agent that loaded them.
    pub(crate) has_programs: bool,
    pub(crate) proxy: Option<Proxy>,
    /// The modes whose rules kube-proxy has left in the kernel.
    pub(crate) rules: Vec<&'static str>,
    /// The clean-up pod, and whether it has run.
    pub(crate) cleaner: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Agent {
    pub(crate) phase: Phase,
    /// What it read when its pod started; `None` until then.
    pub(crate) profile: Option<Profile>,
    pub(crate) is_outdated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Proxy {
    pub(crate) phase: Phase,
    pub(crate) mode: &'static str,
    pub(crate) stamp: String,
    pub(crate) has_restarted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Phase {
    Down,
    /// The API shows no difference between these two.
    Ready,
    Routing,
}

/// What fails on a node until someone mends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Flaw {
    AgentWithReplacement,
    AgentWithout,
}

/// What happens, and to what that leads.
pub(crate) type Events<T> = Vec<(&'static str, T)>;

#[derive(Clone)]
pub(crate) struct World {
    pub(crate) cluster: Cluster,
    pub(crate) nodes: Vec<Node>,
}

impl World {
    /// A cluster that rests in this stage.
    pub(crate) fn at_rest(setup: Setup, stage: Stage) -> Self {
        let (cni, has_proxy) =
            (if setup.external { Cni::External } else { Cni::Cilium }, stage == Stage::Proxy);
        let wishes = Wishes { kube_proxy: Some(has_proxy), cni, drains: true, ..Wishes::default() };
        let course = Course { steered: !has_proxy, ..Course::at(stage) };
        let cluster = Cluster {
            orders: Orders { course, wishes, ..Orders::default() },
            default: stage.default_profile(),
            has_profiles: false,
            has_new_values: false,
            placement: stage.placement(),
            stamp: String::new(),
            wanted_mode: "iptables",
            mode: "iptables",
        };
        let node = |number| Node {
            is_control_plane: number == 1 && setup.nodes > 1,
            is_canary: number == setup.nodes,

            agent: Agent {
                phase: Phase::Routing,
                profile: Some(cluster.default),
                is_outdated: false,
            },
            has_programs: !has_proxy,
            proxy: has_proxy.then(|| Proxy { phase: Phase::Routing, ..cluster.new_proxy() }),
            rules: Vec::from_iter(has_proxy.then_some(cluster.mode)),
            ..Node::new(&cluster)
        };
        Self { nodes: (1..=setup.nodes).map(node).collect(), cluster }
    }

    pub(crate) fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }
}

impl Cluster {
    pub(crate) fn has_cilium(&self) -> bool {
        self.orders.wishes.cni == Cni::Cilium
    }

    pub(crate) fn new_proxy(&self) -> Proxy {
        Proxy {
            phase: Phase::Down,
            mode: self.mode,
            stamp: self.stamp.clone(),
            has_restarted: false,
        }
    }

    /// Whether kube-proxy's DaemonSet wants a pod on a node.
    pub(crate) fn places_proxy_on(&self, node: &Node) -> bool {
        match self.placement {
            Placement::Everywhere => true,
            Placement::Steerable => node.admission != Some(Admission::Excluded),
            Placement::Parked => node.admission == Some(Admission::Wanted),
        }
    }

    /// The profile of an agent that would start on a node now.
    pub(crate) fn next_profile(&self, node: &Node) -> Profile {
        node.state.labels().profile.filter(|_| self.has_profiles).unwrap_or(self.default)
    }
}

impl Node {
    /// One that has just joined.
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let phase = if cluster.has_cilium() { Phase::Down } else { Phase::Routing };
        Self {
            is_control_plane: false,
            is_canary: false,

            state: NodeState::AtRest,
            admission: None,
            failure: None,

            flaw: None,
            agent: Agent { phase, profile: None, is_outdated: false },
            has_programs: false,
            proxy: None,
            rules: Vec::new(),
            cleaner: None,
        }
    }

    pub(crate) fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    pub(crate) fn proxy_phase(&self) -> Phase {
        self.proxy.as_ref().map_or(Phase::Down, |it| it.phase)
    }

    pub(crate) fn has_flaw_with(&self, profile: Profile) -> bool {
        self.flaw
            == Some(if profile == Profile::Off {
                Flaw::AgentWithout
            } else {
                Flaw::AgentWithReplacement
            })
    }

    /// Whether an agent with this profile would crash here.
    pub(crate) fn breaks(&self, profile: Profile) -> bool {
        self.has_flaw_with(profile) || (profile == Profile::Full && self.proxy.is_some())
    }

    /// The agent's pod goes, and its DaemonSet makes another.
    pub(crate) fn replace_agent(&mut self) {
        use NodeState::*;
        self.agent = Agent { phase: Phase::Down, profile: None, is_outdated: false };
        let uids = match &mut self.state {
            Restarting { replace, .. } => replace.as_mut_slice(),
            StartingKpr { replace }
            | TakingPorts { replace }
            | ReleasingPorts { replace }
            | StoppingKpr { replace }
            | Rescuing { replace, .. }
            | Retreating { replace, .. }
            | Reverting { replace, .. } => replace.as_mut_slice(),
            _ => &mut [],
        };
        uids.fill(GONE.into());
    }
}
