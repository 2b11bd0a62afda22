//! The runtime of one process, stepped by the driver.
//!
//! A runtime runs on its own paused clock until it sends something or reaches the next event of
//! the world. Nothing ticks, so idle time is free.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Arc, atomic::Ordering},
    task::Poll,
};

use futures::FutureExt;
use tokio::{runtime::Runtime, time::Instant};

use crate::{
    Moment, User,
    process::clock::{Clock, Flaw},
    process::{Function, Main, Port, Process},
};

pub(super) struct Instance {
    pub(super) port: Arc<Port>,
    /// What its clock shows. It can be a little ahead of the world's.
    pub(super) local: Moment,
    main: Option<Main>,
    runtime: Runtime,
}

/// Virtual time moves only when a process is idle, so one that never is would hang the run.
const MAX_POLLS_AT_ONE_INSTANT: u32 = 20_000;

pub(super) enum Exited {
    /// Its `main` returned, with this failure if any.
    Returned(Option<String>),
    Spinning,
}

impl Instance {
    pub(super) fn start(
        runtime: Runtime,
        program: &Function,
        names: [Arc<str>; 3],
        user: Option<User>,
        seed: u64,
        (now, flaw): (Moment, Flaw),
    ) -> Self {
        let port = Arc::new(Port {
            clock: runtime.block_on(async { Clock::new(now, flaw).into() }),
            outbox: Default::default(),
            listeners: Default::default(),
            driver: Default::default(),
            handles_termination: Default::default(),
            terminated: Default::default(),
            termination: Default::default(),
        });
        let [group, name, identity] = names;
        let (program, process) =
            (program.clone(), Process { group, name, identity, user, seed, port: port.clone() });
        let main = async move { program(process).await }.boxed_local();
        Self { port, local: now, main: Some(main), runtime }
    }

    pub(super) fn run_until(&mut self, horizon: Moment) -> Option<Exited> {
        let (port, main) = (&self.port, self.main.as_mut()?);
        let (exited, local) = self.runtime.block_on(async {
            let deadline = port.clock().instant_of(horizon);
            let mut alarm = pin!(tokio::time::sleep_until(deadline));
            let mut spin = (port.now(), 0);
            let exited = poll_fn(|context| {
                spin = if spin.0 == port.now() { (spin.0, spin.1 + 1) } else { (port.now(), 0) };
                if spin.1 > MAX_POLLS_AT_ONE_INSTANT {
                    return Poll::Ready(Some(Exited::Spinning));
                }
                match catch_unwind(AssertUnwindSafe(|| main.poll_unpin(context))) {
                    Ok(Poll::Pending) => {}
                    Ok(Poll::Ready(failure)) => {
                        return Poll::Ready(Some(Exited::Returned(failure)));
                    }
                    Err(_) => {
                        return Poll::Ready(Some(Exited::Returned(Some("it panicked".into()))));
                    }
                }
                port.driver.register(context.waker());
                let stop = !port.outbox().is_empty() || alarm.poll_unpin(context).is_ready();
                if stop { Poll::Ready(None) } else { Poll::Pending }
            });
            (exited.await, port.now())
        });
        self.local = local;
        exited
    }

    /// Moves the clock on without running anything, as the end of a pause does.
    pub(super) fn jump_to(&mut self, now: Moment) {
        let then = self.port.clock().instant_of(now);
        self.runtime.block_on(async { tokio::time::advance(then - Instant::now()).await });
        self.local = self.local.max(now);
    }

    pub(super) fn set_clock(&self, flaw: Flaw) {
        let _context = self.runtime.enter();
        *self.port.clock() = Clock::new(self.local, flaw);
    }

    pub(super) fn was_terminated(&self) -> bool {
        self.port.terminated.load(Ordering::Relaxed)
    }

    /// Sends SIGTERM, and returns whether the process has a handler for it.
    pub(super) fn terminate(&self) -> bool {
        self.port.terminated.store(true, Ordering::Relaxed);
        self.port.termination.notify_waiters();
        self.port.handles_termination.load(Ordering::Relaxed)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // Destructors may spawn or set timers.
        let _context = self.runtime.enter();
        self.main = None;
    }
}
