//! What the operator refuses to risk, unless `rollout.accept` names it.

use std::collections::BTreeSet;

use crate::fields::{Checked, choice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Risk {
    NoProbe,
    EmptyDir,
    BarePods,
    Sctp,
    Sidecars,
    Sandboxes,
    NetworkVolumes,
    HostPorts,
    NodePortRange,
    NodePortAddresses,
}

const NAMES: [(&str, Risk); 10] = [
    ("NoProbe", Risk::NoProbe),
    ("EmptyDir", Risk::EmptyDir),
    ("BarePods", Risk::BarePods),
    ("SCTP", Risk::Sctp),
    ("Sidecars", Risk::Sidecars),
    ("Sandboxes", Risk::Sandboxes),
    ("NetworkVolumes", Risk::NetworkVolumes),
    ("HostPorts", Risk::HostPorts),
    ("NodePortRange", Risk::NodePortRange),
    ("NodePortAddresses", Risk::NodePortAddresses),
];

impl Risk {
    pub(super) fn all_of(names: &[String]) -> Checked<BTreeSet<Self>> {
        names
            .iter()
            .filter_map(|name| choice("rollout.accept", Some(name), &NAMES).transpose())
            .collect()
    }

    /// How to accept it, for the end of a message.
    pub(crate) fn waiver(self) -> String {
        let name = NAMES.iter().find(|(_, it)| *it == self).map_or("", |(name, _)| name);
        format!("add {name} to spec.rollout.accept")
    }
}
