//! All that the handover stores about the cluster. It is one record, so it changes in one write.

use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{digest::digest, stage::Stage};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Course {
    /// It is stored as the key over the other fields.
    #[serde(skip)]
    pub(crate) stage: Stage,
    /// Whether kube-proxy's DaemonSet was last seen with our affinity.
    pub(crate) steered: bool,
    /// The number of intrusions: it has lost that, and left its rules on every node again.
    pub(crate) round: u32,
    /// The last round in which every node was seen to be clean.
    pub(crate) verified: u32,
    pub(crate) reconfiguration: Option<Reconfiguration>,
}

/// A change of kube-proxy's settings that is on its way to the nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Reconfiguration {
    /// The stamp of a pod that was made after the change.
    pub(crate) stamp: String,
    /// Whether the mode changes, so that the old rules must be removed.
    pub(crate) cleans: bool,
    /// Whether Cilium routes a node's Services meanwhile.
    pub(crate) bridged: bool,
    /// Whether kube-proxy removes the old rules itself, as it does to and from nftables.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) self_cleaning: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) earlier: Option<Earlier>,
    /// Set once the new settings have failed, and the nodes return to the earlier ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) abandoned: Option<Abandoned>,
}

/// What kube-proxy had before.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Earlier {
    pub(crate) settings: Value,
    pub(crate) stamp: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Abandoned {
    /// Where and how they failed.
    pub(super) why: String,
    /// They are tried again once the spec has another.
    pub(super) generation: i64,
}

impl Course {
    /// The start of a stage, with nothing left over from earlier ones.
    pub(crate) fn at(stage: Stage) -> Self {
        Self { stage, ..Self::default() }
    }

    /// Whether kube-proxy has been on the nodes since they were all clean.
    pub(crate) fn has_intrusion(&self) -> bool {
        self.round != self.verified
    }

    /// Whether nodes depend on the CNI's settings until the stage has ended.
    pub(crate) fn needs_cni(&self) -> bool {
        self.stage.is_under_way() && self.change().is_none_or(|it| it.bridged)
    }

    /// The change of kube-proxy's settings that is under way.
    pub(crate) fn change(&self) -> Option<&Reconfiguration> {
        self.reconfiguration.as_ref().filter(|_| self.stage == Stage::Reconfiguring)
    }

    /// The change to the settings with this stamp, from one mode to another. It takes over what a
    /// change that is under way still owes.
    pub(crate) fn change_to(
        &self,
        stamp: &str,
        modes: [&str; 2],
        present: Earlier,
        can_bridge: bool,
    ) -> Reconfiguration {
        let owed = self.change().filter(|it| it.cleans);
        let cleans = modes[0] != modes[1] || owed.is_some();
        Reconfiguration {
            // A pod that was made between two changes may have the stamp of one and the settings of
            // the other, so no stamp comes twice.
            stamp: self
                .change()
                .map_or(stamp.into(), |it| format!("{stamp}-{}", digest(&it.stamp))),
            cleans,
            bridged: owed.map_or(cleans && can_bridge, |it| it.bridged),
            self_cleaning: owed.is_none() && modes.contains(&"nftables"),
            earlier: self.change().and_then(|it| it.earlier.clone()).or(Some(present)),
            abandoned: None,
        }
    }

    /// kube-proxy's settings in place of those of this generation of the spec, if those have failed.
    pub(crate) fn settings_instead(&self, generation: i64) -> Option<&Value> {
        self.change()?.abandoned.as_ref().filter(|it| it.generation == generation)?;
        Some(&self.change()?.earlier.as_ref()?.settings)
    }
}

impl Reconfiguration {
    /// Whether it leads to the settings with this stamp.
    pub(crate) fn leads_to(&self, stamp: &str) -> bool {
        self.stamp.starts_with(stamp)
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.is_some()
    }

    /// The change back to the earlier settings, unless this is it.
    pub(super) fn reversed(&self, abandoned: Abandoned) -> Option<Self> {
        let earlier = self.earlier.as_ref().filter(|_| !self.is_abandoned())?;
        let stamp = digest(&earlier.settings.to_string());
        Some(Self { stamp, abandoned: Some(abandoned), ..self.clone() })
    }

    /// Whether a pod with this stamp needs no change. One that has restarted has read the new
    /// settings, whatever its stamp.
    pub(crate) fn is_met_by(&self, stamp: &str, has_restarted: bool) -> bool {
        let is_untouched = !has_restarted && self.earlier.iter().any(|it| it.stamp == stamp);
        stamp == self.stamp || (self.is_abandoned() && is_untouched)
    }
}
