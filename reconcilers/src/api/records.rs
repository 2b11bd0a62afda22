//! How the model's states are stored, and what else is kept on the `ClusterNetwork`.

use std::collections::BTreeMap;

use reconvoy::State;
use serde::{Deserialize, Serialize};

use crate::model::{Course, NodeState, Stage};

impl State for NodeState {
    const NAME: &str = "node";
    const TRANSITIONS: &[(&str, &str)] = Self::TRANSITIONS;
    const VERSION: u32 = 2;

    fn initial() -> Self {
        Self::AtRest
    }

    /// A release that reads only version 1 would never put the node back into its load balancers.
    fn stored_version(&self) -> u32 {
        if self.is_at_rest() { 1 } else { 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "it is no stage of this release")]
pub(crate) enum StoredCourse {
    /// Version 1. It is still written at rest where it says all, so that an earlier release can carry on.
    Stage(Stage),
    Whole(BTreeMap<Stage, Course>),
}

impl State for StoredCourse {
    const NAME: &str = "handover";
    const TRANSITIONS: &[(&str, &str)] = Stage::TRANSITIONS;
    const VERSION: u32 = 2;

    fn initial() -> Self {
        Self::Stage(Stage::Unknown)
    }

    fn stored_version(&self) -> u32 {
        if matches!(self, Self::Stage(_)) { 1 } else { 2 }
    }
}

impl StoredCourse {
    /// The record in which version 1 kept all but the stage.
    pub(crate) const REST_OF_VERSION_1: &str = "course";

    pub(crate) fn of(course: Course) -> Self {
        match course == Course::at(course.stage) && !course.stage.is_under_way() {
            true => Self::Stage(course.stage),
            false => {
                Self::Whole([(course.stage, Course { stage: Stage::default(), ..course })].into())
            }
        }
    }

    pub(crate) fn open(&self, rest_of_version_1: Option<Course>) -> Course {
        let (stage, rest) = match self.clone() {
            Self::Whole(mut whole) => whole.pop_first().unwrap_or_default(),
            // That record was written first, so it could be ahead of these stages, or be left over.
            Self::Stage(stage @ (Stage::Unknown | Stage::Proxy)) => (stage, Course::default()),
            Self::Stage(stage) => (stage, rest_of_version_1.unwrap_or_default()),
        };
        let course = Course { stage, ..rest };
        Course { reconfiguration: course.change().cloned(), ..course }
    }
}

/// What we remember of Cilium's release, beyond what the cluster shows.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Custody {
    /// Our values have been in effect, so a revision by anyone else is interference.
    pub(crate) is_ours: bool,
    /// A revision of ours was abandoned and removed, and some of its objects may be left.
    pub(crate) is_interrupted: bool,
}

impl Custody {
    pub(crate) const RECORD: &str = "custody";
}
