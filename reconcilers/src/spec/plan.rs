//! The settings as they apply in the present stage, for all who carry out the handover's decisions.

use super::{cilium::CiliumSettings, network::NetworkSettings, pace::Risk};
use crate::{
    ClusterNetwork,
    api::LiveConfig,
    model::{Cni, Course, Orders, Profile, Proof, Stage, Wishes},
};

/// Every node's pass runs again when this changes, so nothing in it changes from node to node.
#[derive(PartialEq)]
pub(crate) struct Plan {
    pub(crate) orders: Orders,
    pub(crate) settings: NetworkSettings,
    /// Cilium's settings without the features that have to wait for the replacement.
    pub(crate) cilium: Option<CiliumSettings>,
    /// Cilium's settings while the `ClusterNetwork` is being deleted, even if they are frozen.
    pub(crate) leaving: Option<CiliumSettings>,
    pub(crate) is_deleting: bool,
    /// The template generations of the agent and of Envoy, once the wanted ones are delivered.
    pub(crate) templates: Option<[u64; 2]>,
    /// The image that kube-proxy's pods should have, where restarting them falls to us.
    pub(crate) kube_proxy_image: Option<String>,
    /// The operator's own, for the pods that it runs on nodes.
    pub(crate) image: Option<String>,
}

impl Plan {
    /// As far as it follows from what is stored. Observing the cluster completes it.
    pub(crate) fn new(
        network: &ClusterNetwork,
        mut settings: NetworkSettings,
        course: Course,
        image: Option<String>,
    ) -> Self {
        let generation = network.metadata.generation.unwrap_or(0);
        if let Some(earlier) = course.settings_instead(generation) {
            settings.kube_proxy.configuration = earlier.clone();
        }
        let is_deleting = network.metadata.deletion_timestamp.is_some();
        let leaving = settings.cilium.clone().filter(|_| is_deleting);
        if settings.frozen && !course.needs_cni() {
            (settings.cilium, settings.external, settings.frozen) = (None, false, is_deleting);
        }
        let wishes = Wishes {
            generation,
            kube_proxy: settings.kube_proxy.enabled,
            on_host: settings.kube_proxy.on_host,
            cni: match settings.cilium {
                Some(_) => Cni::Cilium,
                None if settings.external => Cni::External,
                None => Cni::Unnamed,
            },
            has_features: false,
            has_canaries: !settings.pace.nodes.selects_all(),
            proof: match image {
                _ if settings.pace.accepts(Risk::NoProbe) => Proof::Waived,
                Some(_) => Proof::Probe,
                None => Proof::Impossible,
            },
            drains: settings.pace.drain,
            paused: settings.pace.paused,
            frozen: settings.frozen,
        };
        let (orders, cilium) =
            (Orders { course, wishes, ..Orders::default() }, settings.cilium.clone());
        let (templates, kube_proxy_image) = (None, None);
        Self { orders, settings, cilium, leaving, is_deleting, templates, kube_proxy_image, image }
    }

    /// Holds back those of Cilium's values that this stage cannot have, given what runs.
    pub(crate) fn fit_to(&mut self, live: Option<&LiveConfig>) {
        let (stage, wishes) = (self.stage(), &mut self.orders.wishes);
        let Some(cilium) = &mut self.cilium else { return };
        if stage != Stage::Replaced {
            cilium.hold_back_features(live);
        }
        if wishes.kube_proxy == Some(true) && stage.default_profile() == Profile::Full {
            cilium.hold_back_direct_return();
        }
        cilium.keeps_listeners = stage == Stage::Both;
        wishes.has_features = cilium.first_feature().is_some();
    }

    pub(crate) fn stage(&self) -> Stage {
        self.orders.course.stage
    }

    pub(crate) fn on_host(&self) -> bool {
        self.orders.wishes.on_host
    }

    /// Whether nothing is ours to steer: no replacement is named, and no change is under way.
    pub(crate) fn is_idle(&self) -> bool {
        self.stage() == Stage::Unknown
    }
}
