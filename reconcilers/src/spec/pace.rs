//! `spec.rollout`.

use std::time::Duration;

use kube::core::Selector;
use reconvoy::Limit;
use strum::{Display, EnumString, VariantNames};

use super::fields::{Checked, budget, duration, selector, timeout, word};
use crate::api::resource::NodeRollout;

#[derive(Clone, PartialEq)]
pub(crate) struct Pace {
    pub(crate) limit: Limit,
    pub(crate) timeout: Duration,
    pub(crate) soak: Duration,
    pub(crate) drain: bool,
    /// Whether `drain: true` is spelt out, as it must be to empty a cluster's only node.
    pub(crate) insists_on_drain: bool,
    accepted: Vec<Risk>,
    pub(crate) paused: bool,
    pub(crate) nodes: Selector,
}

/// What the operator refuses to risk, unless `rollout.accept` names it.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
pub(crate) enum Risk {
    NoProbe,
    EmptyDir,
    BarePods,
    #[strum(serialize = "SCTP")]
    Sctp,
    Sidecars,
    Sandboxes,
    NetworkVolumes,
    HostPorts,
    NodePortRange,
    NodePortAddresses,
}

impl Risk {
    /// How to accept it, for the end of a message.
    pub(crate) fn waiver(self) -> String {
        format!("add {self} to spec.rollout.accept")
    }
}

impl Pace {
    pub(super) fn from_spec(spec: NodeRollout) -> Checked<Self> {
        let risks = spec.accept.iter().flatten().map(|it| word("rollout.accept", it));
        let limit = budget("rollout.maxUnavailable", spec.max_unavailable)?;
        Ok(Self {
            limit: limit.unwrap_or(Limit::Count(1)),
            timeout: timeout("rollout.timeout", &spec.timeout)?,
            soak: duration("rollout.soak", spec.soak.as_deref().unwrap_or("30s"))?,
            drain: spec.drain != Some(false),
            insists_on_drain: spec.drain == Some(true),
            accepted: risks.collect::<Checked<_>>()?,
            paused: spec.paused == Some(true),
            nodes: selector("rollout.nodeSelector", spec.node_selector.unwrap_or_default())?,
        })
    }

    pub(crate) fn accepts(&self, risk: Risk) -> bool {
        self.accepted.contains(&risk)
    }
}
