//! Backing etcd up, and restoring it.

use std::time::Duration;

use super::{Run, beats::seconds};
use crate::world::journal::Event;

/// How long the API server is down.
const OUTAGE: Duration = Duration::from_secs(15);
/// How long nodes and controllers then get to catch up with what etcd says.
const RECOVERY: Duration = Duration::from_secs(120);

impl Run<'_> {
    pub(super) fn back_up(&mut self, age: Duration, raises_revision: bool) -> String {
        self.backup = Some(self.world.server.clone());
        self.stay_busy(age + OUTAGE + RECOVERY);
        self.after(age, move |run| run.restore(raises_revision));
        format!("etcd is backed up, to be restored in {}", seconds(age))
    }

    /// A restore takes back nothing that the scenario has asked for, or the goal would be another.
    pub(super) fn renew_backup(&mut self) {
        self.backup = self.backup.take().map(|_| self.world.server.clone());
    }

    fn restore(&mut self, raises_revision: bool) {
        let Some(backup) = self.backup.take() else { return };
        let (now, world) = (self.world.now(), &mut self.world);
        let how =
            if raises_revision { "with a higher revision" } else { "and its revision goes back" };
        world.record("", Event::Fault(format!("etcd is restored, {how}")));
        world.watches.reset();
        world.journal.is_recovering = true;
        world.server.registry = backup.registry;
        world.server.store.restore(backup.store, raises_revision, now);
        world.server.access.forget_grants();
        world.announce();
        (self.restores, self.world.down_until) = (self.restores + 1, now + OUTAGE);
        for member in &mut self.members {
            member.link.stale = Default::default();
            member.link.go_blind(crate::Moment::START, now + OUTAGE);
        }
        self.after(OUTAGE + RECOVERY, |run| {
            run.world.models.clone().iter().for_each(|it| it.after_restore(&mut run.world));
            run.world.journal.is_recovering = false;
        });
    }
}
