//! When the cluster's stage ends, and which comes next.

use super::{
    course::{Abandoned, Course, Reconfiguration},
    node_state::Standing,
    orders::{Cni, Orders, Proof, Wishes},
    routing::Placement,
    stage::Stage::{self, *},
};

#[derive(Clone, Default)]
pub(crate) struct ClusterFacts {
    /// Each standing that some node has.
    pub(crate) standings: Vec<Standing>,
    pub(crate) any_pinned: bool,
    pub(crate) any_unpinned: bool,
    /// The kubelets have two minor versions, so kubeadm is at work.
    pub(crate) is_upgrading: bool,
    pub(crate) cilium: CiliumFacts,
    pub(crate) kube_proxy: KubeProxyFacts,
}

/// The default is what holds where Cilium is not ours: nothing to wait for.
#[derive(Clone, Default)]
pub(crate) struct CiliumFacts {
    /// Whether its default is to replace kube-proxy; `None` if it is not installed.
    pub(crate) replaces: Option<bool>,
    /// Someone else has installed it.
    pub(crate) is_foreign: bool,
    /// Its workloads do not have this stage's values yet; or the release as a whole has not.
    pub(crate) lacks_templates: bool,
    pub(crate) lacks_default: bool,
    /// Some agent or the operator runs older values; or one does that a first switch depends on.
    pub(crate) is_rolling: bool,
    pub(crate) holds_up_switches: bool,
    pub(crate) lacks_operator: bool,
    pub(crate) lacks_profiles: bool,
    pub(crate) workers_first: bool,
    /// What keeps the stage from ending until someone acts.
    pub(crate) hindrance: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct KubeProxyFacts {
    /// Its DaemonSet's; `None` if there is none.
    pub(crate) placement: Option<Placement>,
    /// For a host service: every node agent has acted on this stage's placement.
    pub(crate) hosts_follow: bool,
    /// It runs on some node.
    pub(crate) runs: bool,
    /// kubeadm has been told to leave it alone, and the DaemonSet has the stamp of the course.
    pub(crate) is_prepared: bool,
    /// So has every pod.
    pub(crate) is_reconfigured: bool,
    /// Its image and settings are fit to start with.
    pub(crate) is_fit: bool,
    pub(crate) restarts_by_us: bool,
    /// The change of settings that the spec asks for, and the course does not have yet.
    pub(crate) change: Option<Reconfiguration>,
    /// Where and how the settings of the course have failed.
    pub(crate) failure: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Advance(Course),
    Rest,
    Await(&'static str),
    Paused,
    /// A reason, and what someone has to do.
    Blocked(&'static str, String),
}

/// What must hold, and what is awaited until it does.
type Condition = (bool, &'static str);

impl ClusterFacts {
    /// Whether the cluster has, or is moving to, kube-proxy.
    pub(crate) fn enables_kube_proxy(&self, stage: Stage) -> bool {
        if stage == Unknown { self.kube_proxy.runs } else { stage.enables_kube_proxy() }
    }

    fn is_placed(&self, stage: Stage, wishes: &Wishes) -> bool {
        match wishes.on_host {
            true => self.kube_proxy.hosts_follow && !(stage == Parking && self.any_unpinned),
            false => self.kube_proxy.placement.unwrap_or(Placement::Parked) == stage.placement(),
        }
    }

    fn are_all_at_rest(&self) -> bool {
        self.standings.iter().all(|it| it.is_at_rest())
    }

    /// The stage of a cluster that we see for the first time.
    fn adopt(&self, wishes: &Wishes) -> Verdict {
        let (runs, wanted) = (self.kube_proxy.runs, wishes.kube_proxy);
        let replaces = self.cilium.replaces.or((wishes.cni == Cni::External).then_some(!runs));
        Verdict::Advance(Course::at(match (runs, replaces) {
            _ if self.any_pinned && wanted.is_none() => {
                let why = "a handover was left unfinished; set spec.kubeProxy.enabled to say which way it goes";
                return Verdict::Blocked("Refused", why.into());
            }
            (true, Some(true)) if self.any_pinned => DefaultOverlap,
            (true, _) if self.any_pinned => Preparing,
            (false, _) if self.any_pinned => DefaultFull,
            (true, Some(true)) => Both,
            (true, _) | (false, Some(false)) => Proxy,
            (false, None) if wanted == Some(true) => Proxy,
            (false, _) => Replaced,
        }))
    }
}

impl Orders {
    pub(crate) fn new(course: Course, wishes: Wishes, facts: &ClusterFacts) -> Self {
        let (stage, ClusterFacts { cilium, kube_proxy, .. }) = (course.stage, facts);
        let is_placed = facts.is_placed(stage, &wishes)
            || (stage == Parking && kube_proxy.placement == Some(Placement::Steerable));
        let is_steered = stage.is_under_way() && course.steered && is_placed;
        // A host service needs nothing: each node's own report says whether it can follow.
        let prepared =
            !cilium.lacks_profiles && (wishes.on_host || (is_steered && kube_proxy.is_prepared));
        let obstacles = [
            wishes.frozen,
            cilium.holds_up_switches,
            facts.is_upgrading && !wishes.on_host,
            // An intruder has to go again, probe or no probe.
            wishes.proof == Proof::Impossible && !course.has_intrusion(),
            // These stages are about to reverse.
            matches!(stage, DefaultOverlap | DefaultFull) && wishes.kube_proxy == Some(true),
        ];
        Self {
            prepared,
            may_start: prepared && !obstacles.contains(&true),
            has_profiles: !cilium.lacks_profiles,
            delivered: !cilium.lacks_templates,
            has_daemon_set: kube_proxy.placement.is_some(),
            restarts_kube_proxy: kube_proxy.restarts_by_us,
            lacks_operator: cilium.lacks_operator,
            workers_first: cilium.workers_first,
            course,
            wishes,
        }
    }

    /// Whether a change of kube-proxy's settings may go to the nodes in this stage.
    pub(crate) fn may_reconfigure(&self) -> bool {
        match self.course.stage {
            Unknown => self.wishes.cni == Cni::Unnamed,
            Proxy => self.wishes.cni == Cni::Unnamed || self.wishes.kube_proxy != Some(false),
            Both => self.wishes.kube_proxy.is_none(),
            stage => stage == Reconfiguring,
        }
    }

    pub(crate) fn decide(&self, facts: &ClusterFacts) -> Verdict {
        let (Self { course, wishes, .. }, stage) = (self, self.course.stage);
        if let Some(corrected) = self.corrected(facts) {
            return Verdict::Advance(corrected);
        }
        if stage == Unknown && wishes.cni != Cni::Unnamed {
            return facts.adopt(wishes);
        }
        if let Some((reason, why)) = self.hindrance(facts) {
            return Verdict::Blocked(reason, why);
        }
        if let Some(change) = facts.kube_proxy.change.clone() {
            let reconfiguration = Some(change);
            return Verdict::Advance(Course { stage: Reconfiguring, reconfiguration, ..*course });
        }
        if wishes.cni == Cni::Unnamed && stage != Reconfiguring {
            let lacks_it = wishes.kube_proxy == Some(true) && !facts.enables_kube_proxy(stage);
            let why = "kube-proxy does not run; to bring it back, say in spec.cilium what routes Services now";
            return if lacks_it {
                Verdict::Blocked("Unmanaged", why.into())
            } else {
                Verdict::Rest
            };
        }
        let (conditions, next) = self.way_out(facts);
        match conditions.iter().find(|(holds, _)| !holds) {
            Some((_, awaited)) => Verdict::Await(awaited),
            None if next == stage => Verdict::Rest,
            // A pause lets the stages pass that change nothing for any node.
            None if wishes.paused
                && !matches!(next, Preparing | Nodes | NodesBack | Proxy | Replaced) =>
            {
                Verdict::Paused
            }
            None => Verdict::Advance(self.entering(next, facts)),
        }
    }

    /// The course after something that others have done, if they have.
    fn corrected(&self, facts: &ClusterFacts) -> Option<Course> {
        let (Self { course, wishes, .. }, stage) = (self, self.course.stage);
        let steered = facts.kube_proxy.placement != Some(Placement::Everywhere);
        if stage.placement() != Placement::Everywhere
            && !wishes.on_host
            && steered != course.steered
        {
            let round = course.round + u32::from(!steered);
            return Some(Course { steered, round, ..course.clone() });
        }
        let failure = facts.kube_proxy.failure.clone();
        let abandoned = failure.map(|why| Abandoned { why, generation: wishes.generation });
        if let Some(back) = abandoned.and_then(|it| course.change()?.reversed(it)) {
            return Some(Course { reconfiguration: Some(back), ..*course });
        }
        // Taking it over anew brings a parked kube-proxy back where nothing else routes.
        let is_misjudged =
            facts.cilium.is_foreign && facts.cilium.replaces == Some(stage != Replaced);
        (matches!(stage, Proxy | Replaced) && is_misjudged).then(|| Course::at(Unknown))
    }

    fn hindrance(&self, facts: &ClusterFacts) -> Option<(&'static str, String)> {
        if self.wishes.frozen {
            let why = "spec.cilium was removed in the middle of a change; nodes come to rest until it is back";
            return self.course.stage.is_under_way().then(|| ("Unfinished", why.into()));
        }
        let abandoned = self.course.change().and_then(|it| it.abandoned.as_ref());
        if let Some(Abandoned { why, .. }) =
            abandoned.filter(|it| it.generation == self.wishes.generation)
        {
            let is_back = facts.kube_proxy.is_reconfigured && facts.are_all_at_rest();
            let verb = if is_back { "have returned" } else { "are returning" };
            let remedy = "any change to the spec tries again";
            let why = format!("{why}; the nodes {verb} to the earlier settings, and {remedy}");
            return Some(("Halted", format!("spec.kubeProxy: {why}")));
        }
        facts.cilium.hindrance.clone().map(|why| ("Refused", why))
    }

    /// The next stage, and what that waits for. A stage reverses only once its own change has
    /// landed, or that change could land in the middle of the way back.
    fn way_out(&self, facts: &ClusterFacts) -> (Vec<Condition>, Stage) {
        let (Self { course, wishes, .. }, stage) = (self, self.course.stage);
        let ClusterFacts { cilium, kube_proxy, .. } = facts;
        let default = (!cilium.lacks_default, "Cilium's new default");
        // kube-proxy is not touched for the sake of a Cilium that may never be ours.
        let release = (default.0, "Cilium to have the spec's values; CiliumReady says more");
        let rollout = (!cilium.is_rolling, "Cilium's rollout");
        let new_agents = (!cilium.holds_up_switches && !cilium.lacks_operator, rollout.1);
        let prepared = (self.prepared, "the profiles and kube-proxy's affinity");
        let placed = (facts.is_placed(stage, wishes), "kube-proxy's placement");
        let gone = (!kube_proxy.runs, "kube-proxy to leave the last nodes");
        let fit = (kube_proxy.is_fit, "kube-proxy's DaemonSet to be rebuilt");
        let pinned = (!facts.any_unpinned, "every node to be labelled");
        // Its next agent would start without the replacement, perhaps before kube-proxy routes.
        let steady = (!facts.standings.contains(&Standing::MovingUnpinned), "a node to restart");
        let switched = (self.are_all_clean(facts), "the nodes");
        let returned = (facts.are_all_at_rest() && !facts.any_pinned, "the nodes");
        match (stage, wishes.kube_proxy.unwrap_or(stage.enables_kube_proxy())) {
            (Unknown, _) => (vec![], stage),
            // Only there can an agent be rescued from an intruder, as a rollout may need.
            (Replaced, back) if course.has_intrusion() && (!back || cilium.is_rolling) => {
                (vec![], DefaultFull)
            }
            (Proxy, true) | (Replaced, false) => (vec![release, rollout], stage),
            (Both, _) if wishes.kube_proxy.is_none() => (vec![release, rollout], stage),
            (Reconfiguring, _) => (vec![(kube_proxy.is_reconfigured, returned.1), returned], Proxy),
            // To the replacement.
            (Proxy, false) => (vec![release], Preparing),
            (Both, false) => (vec![release], DefaultOverlap),
            (Preparing, false) => (vec![new_agents, prepared], Nodes),
            (Nodes, false) => (vec![switched], DefaultOverlap),
            (DefaultOverlap, false) => (vec![default, prepared, switched], Parking),
            // A node that has failed keeps its kube-proxy, and must not bar the way back.
            (Parking, true) if !wishes.on_host => (vec![], Unparking),
            (Parking, _) => (vec![placed, gone], DefaultFull),
            (DefaultFull, false) => (vec![default, placed, switched, rollout], Tidying),
            (Tidying, _) => (vec![(!facts.any_pinned, "the labels to come off")], Replaced),
            // Back to kube-proxy.
            (Replaced, true) => (vec![rollout], Pinning),
            (Both, true) => (vec![release], Unparking),
            (Pinning, true) => (vec![pinned, placed], BackToOverlap),
            (BackToOverlap, true) => (vec![default, pinned, placed, fit], Unparking),
            (Unparking, true) => (vec![default, placed, steady], BackToOff),
            (BackToOff, _) => (vec![default, pinned], NodesBack),
            (NodesBack, true) => (vec![returned], Proxy),
            // The goal has changed on the way.
            (Preparing | Nodes, true) => (vec![], NodesBack),
            (DefaultOverlap, true) => (vec![default], Unparking),
            (DefaultFull, true) => (vec![default], Pinning),
            (Pinning, false) => (vec![pinned], Tidying),
            (BackToOverlap, false) => (vec![default], DefaultFull),
            (Unparking, false) => (vec![placed], DefaultOverlap),
            (NodesBack, false) => (vec![], Preparing),
        }
    }

    fn are_all_clean(&self, facts: &ClusterFacts) -> bool {
        facts.standings.iter().all(|it| *it == Standing::Kpr(self.course.round))
    }

    fn entering(&self, next: Stage, facts: &ClusterFacts) -> Course {
        let mut course = Course { stage: next, reconfiguration: None, ..self.course };
        match (self.course.stage, next) {
            (DefaultFull, Tidying) => course.verified = course.round,
            // The nodes that are about to be pinned as clean may not be.
            (DefaultFull, Pinning) if !self.are_all_clean(facts) => course.round += 1,
            (_, Proxy) => course = Course::at(Proxy),
            _ => {}
        }
        course
    }
}
