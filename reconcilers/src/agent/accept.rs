//! The pure decisions: which configuration to believe, and what it means for this node.

use super::state::{Accepted, LocalState};
use crate::{
    model::Placement,
    node_config::{Data, PublicKeys, Refusal, k8sd, refusal, signed},
};

/// What the Node says. It is unsigned, so it only chooses among what is signed.
#[derive(Default)]
pub(super) struct Choice<'a> {
    pub(super) excluded: bool,
    /// The only boot in which the exclusion may stop kube-proxy.
    pub(super) seen_in_boot: Option<&'a str>,
    pub(super) kubelet_settings: Option<&'a str>,
    /// Changes when the operator is told to try this node again.
    pub(super) attempt: Option<String>,
}

impl LocalState {
    pub(super) fn trusted(&self, given: &PublicKeys) -> PublicKeys {
        self.payload().map(|it| signed::trusted_by(&it)).unwrap_or_else(|| {
            let mut keys = PublicKeys::from_pem(&self.public_keys).unwrap_or_default();
            keys.ed25519.extend_from_slice(&given.ed25519);
            keys.rsa.extend_from_slice(&given.rsa);
            keys
        })
    }

    /// Takes in a ConfigMap of either format. A refusal leaves the state as it was.
    pub(super) fn accept(&mut self, data: &Data, given: &PublicKeys) -> Result<(), Refusal> {
        let (keys, refuse) = (self.trusted(given), |why: &str| Err(refusal(why)));
        if !signed::is_ours(data) {
            if matches!(self.accepted, Some(Accepted::Reconvoy { .. })) {
                let why = "k8sd's format cannot show a replay, and this node has accepted ours";
                return refuse(&format!("{why}; `reconvoy agent reset` allows it again"));
            }
            let k8sd::Config { kubelet, kube_proxy, .. } = k8sd::read(data, &keys)?;
            self.accepted = Some(Accepted::K8sd { kubelet, kube_proxy });
            return Ok(());
        }
        let (payload, text) = signed::open(data, &keys)?;
        match self.payload() {
            Some(last) if last.cluster != payload.cluster => refuse("it is another cluster's"),
            Some(last) if payload.counter <= last.counter && payload != last => {
                refuse("it is a replay: a later one has been accepted")
            }
            _ => {
                self.accepted = Some(Accepted::Reconvoy { payload: text });
                Ok(())
            }
        }
    }

    pub(super) fn decide(&mut self, choice: &Choice) {
        let (payload, proxy) = (self.payload(), &mut self.kube_proxy);
        let edition = match (&self.accepted, payload) {
            (_, Some(payload)) => {
                let excluded = choice.excluded
                    && payload.kube_proxy.is_some_and(|it| it != Placement::Everywhere);
                // Only the label's arrival stops it, since only that says that the replacement runs.
                let stops = excluded && !proxy.excluded;
                proxy.enabled = match payload.kube_proxy {
                    Some(Placement::Everywhere | Placement::Steerable) => !excluded,
                    Some(Placement::Parked) | None => proxy.enabled && !stops,
                };
                (proxy.excluded, proxy.owes_stop) =
                    (excluded, (proxy.owes_stop || stops) && !proxy.enabled);
                if stops || !proxy.owes_stop {
                    proxy.stop_in_boot = choice.seen_in_boot.filter(|_| stops).map(String::from);
                }
                let id = choice.kubelet_settings.unwrap_or(&payload.settled.id).to_owned();
                // A label for settings that are no longer offered keeps what the node has.
                payload.next.into_iter().chain([payload.settled]).find(|it| it.id == id)
            }
            (Some(Accepted::K8sd { kubelet, kube_proxy }), _) => {
                let enabled = kube_proxy.unwrap_or(proxy.enabled);
                (proxy.owes_stop, proxy.enabled) =
                    (!enabled && (proxy.enabled || proxy.owes_stop), enabled);
                Some(kubelet.clone().into())
            }
            _ => None,
        };
        let kubelet = &mut self.kubelet;
        let is_new = edition.is_some() && edition != kubelet.wanted;
        if is_new || choice.attempt.as_ref().is_some_and(|it| *it != kubelet.attempt) {
            kubelet.wanted = edition.or(kubelet.wanted.take());
            kubelet.refused = false;
            kubelet.attempt = choice.attempt.clone().unwrap_or_default();
        }
    }

    /// k8sd's word is for every node at once.
    pub(super) fn bans_kube_proxy(&self) -> bool {
        matches!(self.accepted, Some(Accepted::K8sd { kube_proxy: Some(false), .. }))
    }

    /// Whether kube-proxy is the agent's to keep running.
    pub(super) fn steers_kube_proxy(&self) -> bool {
        matches!(self.accepted, Some(Accepted::K8sd { kube_proxy: Some(_), .. }))
            || self.payload().is_some_and(|it| it.kube_proxy.is_some())
    }
}
