//! Turning a seed into a list of faults. A list can be shrunk; a stream of dice rolls cannot.

use super::Fault;
use crate::{Sim, run::Beat};

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    /// Fixes every delay and name in the run.
    pub(crate) seed: u64,
    pub(crate) faults: Vec<Planned>,
    /// What a reference run does, one after the other, each time the cluster is at rest.
    pub(crate) at_rest: Vec<Fault>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Planned {
    pub(crate) fault: Fault,
    pub(crate) beat: usize,
    /// Fixes the fault's own choices: whom it hits, and for how long.
    pub(crate) salt: u64,
}

impl Plan {
    pub(crate) fn fault_free(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// `beats` are those of a run without faults.
    pub(crate) fn random(seed: u64, sim: &Sim, beats: &[Beat]) -> Self {
        let mut rng = fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes()));
        let undoable = beats
            .iter()
            .position(|it| matches!(it, Beat::Step(step) if sim.steps[*step].1.undo.is_some()));
        let mut kinds = sim.enabled_faults();
        // A few kinds at a time go deeper than all kinds in every run.
        rng.shuffle(&mut kinds);
        kinds.truncate(rng.usize(1..=kinds.len().max(1)));
        let steps: Vec<_> = (0..beats.len()).filter(|beat| beats[*beat] != Beat::Write).collect();

        let mut faults = Vec::<Planned>::new();
        for _ in 0..rng.usize(1..=(4 + beats.len() / 6).min(24)) {
            let Some(fault) = rng.choice(&kinds).copied() else { break };
            let beat = match (fault, undoable) {
                _ if fault.changes_the_goal() && faults.iter().any(|it| it.fault == fault) => None,
                (Fault::Revert, step) => {
                    step.and_then(|step| rng.choice(step + 1..beats.len().max(step + 2)))
                }
                // It needs a past to go back to.
                (Fault::StaleRestart, _) if rng.bool() => beats.len().checked_sub(1),
                _ if !fault.strikes_a_write() && !steps.is_empty() && rng.u8(..4) == 0 => {
                    rng.choice(&steps).copied()
                }
                // Faults cause retries, so a faulty run has a few more beats.
                _ => rng.choice(0..beats.len() + faults.len() / 2),
            };
            faults.extend(beat.map(|beat| Planned { fault, beat, salt: rng.u64(..) }));
        }
        faults.sort_by_key(|planned| planned.beat);
        Self { seed, faults, at_rest: Vec::new() }
    }

    /// A crash before and after each write of a run without faults.
    pub(crate) fn crashes(seed: u64, beats: &[Beat]) -> Vec<Self> {
        let writes = (0..beats.len()).filter(|beat| beats[*beat] == Beat::Write);
        let crash = |beat| {
            [Fault::CrashBeforeWrite, Fault::CrashAfterWrite].map(|fault| Planned {
                fault,
                beat,
                salt: 0,
            })
        };
        writes
            .flat_map(crash)
            .map(|planned| Self { faults: vec![planned], ..Self::fault_free(seed) })
            .collect()
    }
}
