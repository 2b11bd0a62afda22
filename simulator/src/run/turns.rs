//! Which process has this thread. It is kept where it can still be read while the program exits.

use std::cell::Cell;

thread_local! {
    static CURRENT: Cell<Option<u64>> = const { Cell::new(None) };
}

pub(super) fn take<T>(turn: u64, work: impl FnOnce() -> T) -> T {
    CURRENT.set(Some(turn));
    let outcome = work();
    CURRENT.set(None);
    outcome
}

/// How many turns the processes of this thread's run have had before, if one is having one.
pub(crate) fn current() -> Option<u64> {
    CURRENT.get()
}
