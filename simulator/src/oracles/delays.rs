//! Back-offs that outlive a restart, because a program has stored their end in an object, as kopf does.

use std::{sync::LazyLock, time::Duration};

use jiff::{civil::DateTime, tz::Offset};
use regex::Regex;

use crate::{World, world::journal::is_chatter};

/// How far off the latest time is that any object names, of those within `longest`.
pub(crate) fn stored_delay(world: &World, longest: Duration) -> Option<Duration> {
    static TIME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d").ok());
    let (store, now, pattern) = (&world.server.store, world.server.wall_time(), TIME.as_ref()?);
    let delay = |time: regex::Match| {
        let time = Offset::UTC.to_timestamp(time.as_str().parse::<DateTime>().ok()?).ok()?;
        Duration::try_from(time.duration_since(now)).ok().filter(|it| *it <= longest)
    };
    let objects = store.resources().filter(|it| !is_chatter(it)).flat_map(|it| store.list(it, ""));
    let written = objects.filter(|it| !store.is_pristine(it)).map(|it| it.json().to_string());
    written.filter_map(|text| pattern.find_iter(&text).filter_map(delay).max()).max()
}
