//! Noticing panics, also those that a runtime or a framework contains.

use std::{cell::RefCell, panic, sync::Once};

thread_local! {
    /// `Some` while this thread simulates: the first panic since the last look.
    static SEEN: RefCell<Option<Option<String>>> = const { RefCell::new(None) };
}

/// From now on this thread's panics are recorded instead of printed.
pub(crate) fn capture() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let captured = SEEN.try_with(|seen| {
                let mut seen = seen.borrow_mut();
                let place = info.location().map(ToString::to_string).unwrap_or_default();
                let text = info.payload_as_str().unwrap_or("a panic");
                seen.as_mut()
                    .map(|first| *first = first.take().or(Some(format!("{text} ({place})"))))
            });
            if !matches!(captured, Ok(Some(()))) {
                previous(info);
            }
        }));
    });
    SEEN.set(Some(None));
}

pub(crate) fn take() -> Option<String> {
    SEEN.with_borrow_mut(|seen| seen.as_mut()?.take())
}
