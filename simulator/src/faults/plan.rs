//! A run's faults, as a list. A list can be shrunk and kept; a stream of dice rolls cannot.

use std::{sync::Arc, time::Duration};

use super::{Beat, Cue, Fault, Sort};

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    /// Fixes every delay and name in the run.
    pub(crate) seed: u64,
    /// For an episode: the beat of the run without faults after which its checkpoint was taken.
    pub(crate) from: Option<Cue>,
    pub(crate) faults: Vec<Planned>,
    /// What a reference run does, one after the other, each time the cluster is at rest.
    pub(crate) at_rest: Vec<Fault>,
    /// The steps that come while there is work in hand, and so are not to blame for what follows.
    pub(crate) busy_steps: Vec<usize>,
    /// A step that is left out, to see whether the same follows without it.
    pub(crate) omitted_step: Option<usize>,
    /// Whether it is one of a series, and so not what its seed stands for.
    pub(crate) is_systematic: bool,
    /// Whether it has other dates and resourceVersions than usual.
    pub(crate) is_shifted: bool,
    /// The run ends just before a process is given this turn, in which it would end the whole program.
    pub(crate) fatal_turn: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Planned {
    pub(crate) fault: Fault,
    pub(crate) cue: Cue,
    /// How many more writes pass first. This reaches those that only a recovery makes.
    pub(crate) later_by: u32,
    pub(crate) delay: Duration,
    pub(crate) lasts: Duration,
    /// The node, watched resource or step that it hits. Otherwise the dice choose a node, and every watch is hit.
    pub(crate) target: Option<Arc<str>>,
    /// Whether it hits another process than the one that wrote last.
    pub(crate) hits_bystander: bool,
    /// Fixes the choices that are left.
    pub(crate) dice: u32,
}

impl Planned {
    pub(super) fn at(fault: Fault, cue: Cue) -> Self {
        let (later_by, delay, lasts, target, hits_bystander, dice) = Default::default();
        Self { fault, cue, later_by, delay, lasts, target, hits_bystander, dice }
    }
}

impl Plan {
    pub(crate) fn fault_free(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    fn only(seed: u64, fault: Planned) -> Self {
        Self { faults: vec![fault], is_systematic: true, ..Self::fault_free(seed) }
    }

    /// How much later than usual the run takes place. Each unit of a time is another.
    pub(crate) fn lateness(&self) -> Duration {
        Duration::from_secs(u64::from(self.is_shifted) * (((32 * 24 + 1) * 60 + 1) * 60 + 1))
    }

    /// A crash before and after each write of a run without faults.
    pub(crate) fn crashes(seed: u64, beats: &[Beat]) -> Vec<Self> {
        let crash = |beat: &Beat| {
            [Fault::CrashBeforeWrite, Fault::CrashAfterWrite]
                .map(|fault| Planned::at(fault, beat.cue.clone()))
        };
        let crashes = beats.iter().filter(|it| it.sort.is_write()).flat_map(crash);
        crashes.map(|planned| Self::only(seed, planned)).collect()
    }

    /// The step of this index and name, taken at each write that comes before it in a run without faults.
    pub(crate) fn early_steps(seed: u64, beats: &[Beat], step: usize, name: &str) -> Vec<Self> {
        let before = beats.iter().take_while(|it| it.sort != Sort::Step(step));
        let early = |beat: &Beat| Planned {
            target: Some(name.into()),
            ..Planned::at(Fault::EarlyStep, beat.cue.clone())
        };
        before.filter(|it| it.sort.is_write()).map(|beat| Self::only(seed, early(beat))).collect()
    }
}
