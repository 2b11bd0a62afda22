//! The faults that strike a process, its watches or a node.

use std::{sync::Arc, time::Duration};

use super::{
    Run,
    beats::{Strike, seconds},
};
use crate::{
    Actor, Fault, Moment,
    faults::Planned,
    process::clock::Flaw,
    world::{journal::Event, watches::Open},
};

/// The lane and text that tell of a fault; `None` if there was nothing to hit.
pub(super) type Told = Option<(String, String)>;

impl Run<'_> {
    pub(super) fn strike(&mut self, mut strike: Strike) {
        let (mut dice, planned) = (strike.dice(), &mut strike.planned);
        let of_all = |text: String| (String::new(), text);
        let told = match planned.fault {
            Fault::Revert => self.undo().map(of_all),
            Fault::EarlyStep => self
                .hasten_step(planned.target.as_deref())
                .map(|it| of_all(format!("this does not wait: {it}"))),
            Fault::Custom(name) => self.strike_custom(name),
            Fault::EtcdRestore => Some(of_all(self.back_up(planned.lasts, dice.bool()))),
            Fault::LaggingWatch => {
                planned.target.clone().map(|it| of_all(self.lag(it, planned.lasts)))
            }
            Fault::UnequalClocks => {
                self.members.iter_mut().for_each(|it| it.set_clock(Flaw::random(&mut dice)));
                self.clock_dice = Some(dice);
                Some(of_all("from now on no two clocks agree".into()))
            }
            fault if fault.strikes_webhooks() => {
                Some(of_all(self.strike_webhooks(planned, &mut dice)))
            }
            fault if fault.changes_the_goal() => self.change_nodes(fault),
            fault if fault.strikes_a_node() => self.strike_node(planned, &mut dice),
            _ => self.strike_process(planned, &mut dice),
        };
        if let Some((lane, text)) = told {
            if strike.planned.fault.changes_the_goal() {
                self.renew_backup();
            }
            self.tell(strike, &lane, text);
        }
    }

    fn lag(&mut self, resource: Arc<str>, scale: Duration) -> String {
        let (lag, lasts) = ((scale / 3).min(self.sim.quiet() / 3), scale * 10);
        let text =
            format!("for {} all news of {resource} is {} late", seconds(lasts), seconds(lag));
        self.world.watches.lags.insert(resource, (lag, self.world.now() + lasts));
        text
    }

    fn strike_custom(&mut self, name: &str) -> Told {
        let (_, inject) = self.sim.custom_faults.iter().find(|(known, _)| *known == name)?;
        inject(&mut self.world).map(|text| (String::new(), text))
    }

    /// Joins and removals always concern the same names, so that few reference runs are needed.
    pub(super) fn change_nodes(&mut self, fault: Fault) -> Told {
        if fault == Fault::NodeJoin {
            return Some((self.world.join_node(Fault::JOINER).ok()?.name().into(), "joins".into()));
        }
        let last = self.world.get("nodes", "", &format!("node-{}", self.sim.nodes))?.clone();
        self.world.write_as("kubectl").delete(&last).ok()?;
        Some((last.name().into(), "is removed".into()))
    }

    fn strike_node(&mut self, planned: &mut Planned, dice: &mut fastrand::Rng) -> Told {
        let (fault, span) = (planned.fault, planned.lasts);
        // A node in transit is the one worth disturbing, and the event may name it.
        let is_named = |name: &str| planned.cue.event().split([' ', '/', '@']).any(|it| it == name);
        let nodes: Vec<_> = self.world.list("nodes", "").cloned().collect();
        let node = match &planned.target {
            Some(name) => self.world.get("nodes", "", name),
            None => nodes
                .iter()
                .find(|it| is_named(it.name()))
                .filter(|_| dice.u8(..4) > 0)
                .or(dice.choice(&nodes)),
        };
        let node = node?.clone();
        planned.target = Some(node.name().into());
        let text = match fault {
            Fault::NodeReboot => {
                self.world.record(node.name(), Event::Life("loses power".into()));
                self.world.reboot_node(node.name(), span);
                format!("reboots, which takes {}", seconds(span))
            }
            _ => {
                self.stay_busy(span * 2);
                self.world.stop_kubelet(node.name(), span * 2);
                format!("has no kubelet for {}", seconds(span * 2))
            }
        };
        Some((node.name().into(), text))
    }

    /// The process that wrote last, or else another, of the same program if there is one.
    fn victim(&self, wants_bystander: bool, dice: &mut fastrand::Rng) -> Option<usize> {
        let alive: Vec<_> =
            (0..self.members.len()).filter(|it| self.members[*it].instance.is_some()).collect();
        let rank = |it: &usize| match *it == self.leader {
            true => u8::from(!wants_bystander) * 3,
            false => {
                1 + u8::from(self.members[*it].role.group == self.members[self.leader].role.group)
            }
        };
        let best = alive.iter().map(rank).max()?;
        dice.choice(alive.into_iter().filter(|it| rank(it) == best).collect::<Vec<_>>())
    }

    fn strike_process(&mut self, planned: &Planned, dice: &mut fastrand::Rng) -> Told {
        let (member, span) = (self.victim(planned.hits_bystander, dice)?, planned.lasts);
        let (now, client) = (self.world.now(), Actor::Process(self.name_of(member)));
        let link = &mut self.members[member].link;
        if !matches!(planned.fault, Fault::Crash | Fault::ClockSkew) {
            link.go_blind(now, now + span);
        }
        let text = match planned.fault {
            Fault::Crash => {
                self.crash(member);
                "crashes".into()
            }
            Fault::StaleRestart => {
                let (store, reach) =
                    (&self.world.server.store, if dice.bool() { 12 } else { self.pasts.len() });
                let past = dice.choice(self.pasts.iter().rev().take(reach))?;
                let (past, until) = (
                    (*past).clamp(store.oldest_version(), store.version()),
                    now + Duration::from_secs(10) / self.world.haste + span,
                );
                let behind = store.version() - past;
                (link.stale, link.stale_from_start) = ((until, past), Some(span));
                link.go_blind(Moment::START, until);
                self.stay_busy(until.since(now));
                self.crash(member);
                format!("restarts onto an API server whose cache is {behind} writes behind")
            }
            Fault::Latency => {
                let slowest = Duration::from_millis(dice.u64(100..3000)) / self.world.haste.isqrt();
                link.slow = (now + span, slowest);
                format!("has up to {} of latency for {}", seconds(slowest), seconds(span))
            }
            Fault::Partition => {
                link.cut_until = link.cut_until.max(now + span);
                self.on_watches(&client, None, |open| {
                    open.lateness.until = open.lateness.until.max(now + span)
                });
                format!("is cut off for {}", seconds(span))
            }
            Fault::ClockSkew => {
                let (member, ahead_millis) = (&mut self.members[member], Flaw::offset(dice));
                member.set_clock(Flaw { ahead_millis, ..member.clock });
                format!("has its clock set {:+}s", ahead_millis / 1000)
            }
            _ => self.strike_watches(planned, &client)?,
        };
        Some((client.name().into(), text))
    }

    fn strike_watches(&mut self, planned: &Planned, client: &Actor) -> Option<String> {
        let (only, span) = (planned.target.as_deref(), planned.lasts);
        let (what, until) = (only.unwrap_or("everything"), self.world.now() + span);
        let hit = {
            let (client, only) = (client.clone(), planned.target.clone());
            move |open: &Open| {
                open.client == client
                    && only.as_ref().is_none_or(|id| *id == open.watch.resource.id)
            }
        };
        self.world.watches.iter().find(|it| hit(it))?;
        Some(match planned.fault {
            Fault::DelayedWatch => {
                self.on_watches(client, only, |open| {
                    open.lateness.until = open.lateness.until.max(until)
                });
                format!("hears of {what} up to {} late", seconds(span))
            }
            Fault::MissedStates => {
                self.on_watches(client, only, |open| open.lateness.dark = true);
                self.after(span, move |run| {
                    run.world.server.store.compact();
                    run.world.watches.retain(|open| !hit(open));
                });
                format!("hears nothing of {what} for {}, then must list again", seconds(span))
            }
            Fault::Compaction => {
                self.world.server.store.compact();
                self.world.watches.retain(|open| !hit(open));
                "loses its watches, and their history is compacted".into()
            }
            _ => {
                self.world.watches.retain(|open| !hit(open));
                format!("loses its watch on {what}")
            }
        })
    }

    fn on_watches(&mut self, client: &Actor, resource: Option<&str>, edit: impl Fn(&mut Open)) {
        self.world.watches.retain(|open| {
            if open.client == *client && resource.is_none_or(|id| *id == *open.watch.resource.id) {
                edit(open);
            }
            true
        });
    }
}
