//! The little that is kept of a pod, and when it has to go.

use strum::IntoStaticStr;

use super::workload::{Sort, Workload};

/// The value of our label on a pod template or a pod.
#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr)]
pub(crate) enum Label {
    /// As the reconciler writes it. No label may have this value, so the write fails unless the webhook
    /// turns it into `Wanted`, and no workload is rolled while its new pods would get no proxy.
    #[strum(serialize = "(the webhook has not answered)")]
    Unconfirmed,
    /// On a template. A pod that still has it has missed the webhook.
    #[strum(serialize = "wanted")]
    Wanted,
    #[strum(serialize = "injected")]
    Injected,
    /// It had no pin, and got the settings of the moment.
    #[strum(serialize = "unpinned")]
    Unpinned,
}

impl Label {
    pub(crate) fn text(self) -> &'static str {
        self.into()
    }
}

/// A pod that runs, or will.
#[derive(Debug, PartialEq)]
pub(crate) struct Member {
    pub(crate) namespace: String,
    /// The kind and name of its workload.
    pub(crate) owner: Option<(String, String)>,
    /// That of the template that it was made from.
    pub(crate) edition: u32,
    pub(crate) has_missed: bool,
    pub(crate) copies: Vec<String>,
    pub(crate) ordinal: Option<i64>,
    pub(crate) condition: Condition,
}

/// That of a pod's worst container. What is amiss with its node is not the proxy's doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    Sound,
    /// It runs, and is not ready.
    Slow,
    /// It has crashed, or cannot be made.
    Failing,
}

impl Member {
    /// Whether it keeps the proxy that would cure it from reaching its StatefulSet. One that is only slow
    /// may be recovering its data, and counts only if it may be slow by our doing.
    pub(crate) fn is_stuck(&self, workload: &Workload, is_in_flight: bool) -> bool {
        let Sort::Ordered(first) = workload.sort else { return false };
        let is_ailing = match self.condition {
            Condition::Sound => false,
            Condition::Slow => self.has_missed || is_in_flight,
            Condition::Failing => true,
        };
        is_ailing && self.edition != workload.edition && self.ordinal >= Some(first)
    }
}
