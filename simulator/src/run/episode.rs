//! Checkpoints of a run without faults, from which many short runs with faults can start.

use std::sync::{Mutex, PoisonError};

use super::Run;
use crate::{
    Sim, World,
    faults::{Cue, Cues, Plan},
    process::Role,
};

/// A run as it was after one beat, but for its processes. Those start afresh, as after a crash of all.
pub(crate) struct Checkpoint {
    /// The index of that beat, and its cue.
    pub(crate) beat: usize,
    pub(crate) cue: Cue,
    world: Mutex<World>,
    cues: Cues,
    taken: Vec<bool>,
    undoable: Vec<usize>,
    staff: Vec<Role>,
    /// No process has had a higher number in its identity.
    lives: usize,
}

/// A run keeps between this many checkpoints and twice as many.
const CHECKPOINTS: usize = 48;

pub(super) struct Checkpoints {
    pub(super) taken: Vec<Checkpoint>,
    /// How many beats they are apart at least.
    spacing: usize,
    only: Option<Cue>,
}

impl Checkpoints {
    pub(super) fn new(only: Option<Cue>) -> Self {
        Self { taken: Vec::new(), spacing: 1, only }
    }

    fn is_due(&self, beat: usize, cue: &Cue) -> bool {
        self.only.as_ref().is_none_or(|it| it == cue)
            && self.taken.last().is_none_or(|it| beat >= it.beat + self.spacing)
    }

    fn add(&mut self, checkpoint: Checkpoint) {
        if self.taken.len() == 2 * CHECKPOINTS {
            self.taken = self.taken.drain(..).step_by(2).collect();
            self.spacing *= 2;
        }
        self.taken.push(checkpoint);
    }
}

impl<'a> Run<'a> {
    /// Takes a checkpoint, if one is due and nothing is under way that could not be copied.
    pub(super) fn consider_checkpoint(&mut self) {
        let (Some(checkpoints), Some(last)) = (&mut self.checkpoints, self.beats.last()) else {
            return;
        };
        let beat = self.beats.len() - 1;
        let is_due = checkpoints.is_due(beat, &last.cue);
        if !is_due
            || self.has_rested
            || !self.held.is_empty()
            || self.steps_under_way > 0
            || self.world.now() < self.staff_settles
        {
            return;
        }
        let staff = self.members.iter().filter(|it| !it.retired).map(|it| it.role.clone());
        let Some(world) = self.world.copy(0) else { return };
        checkpoints.add(Checkpoint {
            beat,
            cue: last.cue.clone(),
            world: world.into(),
            cues: self.cues.clone(),
            taken: self.taken.clone(),
            undoable: self.undoable.clone(),
            staff: staff.collect(),
            lives: self.members.iter().map(|it| it.life + 1).max().unwrap_or(0),
        });
    }

    pub(super) fn resume(sim: &'a Sim, plan: &'a Plan, from: &Checkpoint) -> Option<Self> {
        let world = from.world.lock().unwrap_or_else(PoisonError::into_inner).copy(plan.seed)?;
        let mut run = Self::new(sim, plan, world, from.cues.clone());
        (run.taken, run.undoable) = (from.taken.clone(), from.undoable.clone());
        run.world.server.calls.hang_up();
        // No identity may be that of an earlier process, which may still hold a Lease.
        run.earlier_lives = from.lives;
        from.staff.iter().for_each(|role| run.hire(role.clone()));
        run.busy_until = run.world.now();
        Some(run)
    }
}
