//! Making runs on many threads, with the same result as on one where that can be had.

use std::{
    collections::BTreeMap,
    panic::resume_unwind,
    sync::{Condvar, Mutex, PoisonError},
    thread,
};

/// Debug builds of deeply nested futures need more than a thread's default.
pub(super) const STACK_BYTES: usize = 16 * 1024 * 1024;
/// A run is planned from the results of those that are at least this far before it.
const LAG: usize = 32;

/// What plans runs and takes their results in.
pub(super) trait Planner: Send {
    type Job: Send;
    type Result: Send;

    /// `None` once there are no more.
    fn plan(&mut self) -> Option<Self::Job>;
    fn absorb(&mut self, job: Self::Job, result: Self::Result);
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    AsPlanned,
    /// For runs that never go the same way twice, and of which one must not hold up the rest.
    AsDone,
}

struct State<'a, P: Planner> {
    planner: &'a mut P,
    planned: usize,
    absorbed: usize,
    done: BTreeMap<usize, (P::Job, P::Result)>,
    is_over: bool,
}

impl<P: Planner> State<'_, P> {
    /// Returns whether every result before that one has been taken in.
    fn absorb_until(&mut self, end: usize) -> bool {
        while self.absorbed < end {
            let Some((job, result)) = self.done.remove(&self.absorbed) else { return false };
            self.planner.absorb(job, result);
            self.absorbed += 1;
        }
        true
    }
}

/// Lets the other threads go when one ends, even by a panic.
struct Leaving<'a, 'b, P: Planner>(&'a Mutex<State<'b, P>>, &'a Condvar);

impl<P: Planner> Drop for Leaving<'_, '_, P> {
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_over = true;
        self.1.notify_all();
    }
}

pub(super) fn work<P: Planner>(
    planner: &mut P,
    threads: usize,
    order: Order,
    run: impl Fn(&P::Job) -> P::Result + Sync,
) {
    let state = Mutex::new(State {
        planner,
        planned: 0,
        absorbed: 0,
        done: BTreeMap::new(),
        is_over: false,
    });
    let (finished, lock) =
        (Condvar::new(), || state.lock().unwrap_or_else(PoisonError::into_inner));
    let work = || {
        let _leaving = Leaving(&state, &finished);
        loop {
            let is_behind = |it: &mut State<P>| {
                order == Order::AsPlanned
                    && !it.is_over
                    && !it.absorb_until(it.planned.saturating_sub(LAG))
            };
            let mut state =
                finished.wait_while(lock(), is_behind).unwrap_or_else(PoisonError::into_inner);
            let Some(job) = (!state.is_over).then(|| state.planner.plan()).flatten() else {
                return state.is_over = true;
            };
            let index = state.planned;
            state.planned += 1;
            drop(state);
            let result = run(&job);
            match order {
                Order::AsPlanned => drop(lock().done.insert(index, (job, result))),
                Order::AsDone => lock().planner.absorb(job, result),
            }
            finished.notify_all();
        }
    };
    thread::scope(|scope| {
        for _ in 1..if order == Order::AsPlanned { threads.min(LAG) } else { threads } {
            drop(thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work));
        }
        work();
    });
    let mut state = lock();
    let planned = state.planned;
    state.absorb_until(planned);
}

/// Runs all the jobs at once. One for which there is no thread is left out.
pub(super) fn side_by_side<J: Sync, R: Send>(jobs: &[J], run: impl Fn(&J) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let run = &run;
        let start = |job| {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || run(job))
        };
        let threads: Vec<_> = jobs.iter().flat_map(start).collect();
        threads
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}
