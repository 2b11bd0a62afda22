//! Saying which run it was, when a process in it calls `process::exit`.
//!
//! Nothing can catch that call, but the C library first drops the calling thread's locals. There the
//! run is made once more, up to just before the call, for its story.

use std::{
    cell::RefCell,
    io::{self, Write},
    process,
    sync::mpsc,
    thread,
    time::Duration,
};

use super::pool::STACK_BYTES;
use crate::{
    Sim,
    faults::Plan,
    report::Story,
    run::{self, Outcome, Start, turns},
};

/// A controller that is not deterministic may exit sooner the second time, and never come back.
const PATIENCE: Duration = Duration::from_secs(60);

struct UnderWay {
    sim: Sim,
    plan: Plan,
}

thread_local! {
    static UNDER_WAY: RefCell<Option<UnderWay>> = const { RefCell::new(None) };
}

pub(super) fn simulate(sim: &Sim, plan: &Plan, start: Start) -> Outcome {
    UNDER_WAY.set(Some(UnderWay { sim: sim.clone(), plan: plan.clone() }));
    let outcome = run::simulate(sim, plan, start);
    UNDER_WAY.take();
    outcome
}

impl UnderWay {
    fn retell(&self, turn: u64) -> Option<String> {
        // An episode's checkpoint is out of reach.
        if self.plan.from.is_some() {
            return None;
        }
        let (sim, plan) = (self.sim.clone(), Plan { fatal_turn: Some(turn), ..self.plan.clone() });
        let (sender, receiver) = mpsc::channel();
        let retell = move || {
            let outcome = run::simulate(&sim, &plan, Start::Afresh);
            let violation = outcome.violation.clone();
            sender.send(violation.map(|it| format!("{}{it}", Story::of(outcome))))
        };
        thread::Builder::new().stack_size(STACK_BYTES).spawn(retell).ok()?;
        receiver.recv_timeout(PATIENCE).ok()?
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let Some(turn) = turns::current().filter(|_| !thread::panicking()) else { return };
        let story = self.retell(turn).unwrap_or_else(|| "A process calls process::exit.".into());
        let run = match self.plan.faults.is_empty() {
            true => "without faults".into(),
            false => format!("seed {}", self.plan.seed),
        };
        // Not `eprintln`, whose output a test would keep to itself.
        writeln!(io::stderr(), "{}, {run}:\n{story}", self.sim.name).ok();
        // Its status might have been 0.
        process::abort();
    }
}
