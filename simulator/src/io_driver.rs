//! Runtimes for processes, with tokio's I/O driver if they need it, as to listen for signals.
//!
//! The driver costs a system call at each step, so a simulation goes without until a process asks.

use std::{
    io,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering},
    },
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag::register_conditional_default,
};
use tokio::runtime::{Builder, Runtime};

use crate::{Oracle, Violation};

#[derive(Clone, Default)]
pub(crate) struct IoDriver(Arc<AtomicBool>);

impl IoDriver {
    pub(crate) fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn turn_on(&self) {
        // A listener takes a signal from the whole program, and Ctrl-C must still end the tests.
        static STAY_FATAL: Once = Once::new();
        STAY_FATAL.call_once(|| {
            for signal in [SIGINT, SIGTERM] {
                register_conditional_default(signal, AtomicBool::new(true).into()).ok();
            }
        });
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn runtime(&self) -> io::Result<Runtime> {
        let mut builder = Builder::new_current_thread();
        if self.is_on() { builder.enable_all() } else { builder.enable_time() }
            .start_paused(true)
            .build()
    }
}

/// Whether a run failed for lack of the driver.
pub(crate) fn was_missed(violation: &Violation) -> bool {
    // Older versions of tokio have other words for a signal.
    let is_said = |words: &&str| violation.message.contains(words);
    violation.invariant == Oracle::NoPanic.name()
        && ["IO is disabled", "no signal driver"].iter().any(is_said)
}
