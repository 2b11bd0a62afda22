//! The protocol of `docs/commit.md`, checked in every order of events.
//!
//! Two leaders act at once, on caches that may be any amount behind. Each write that they send lands
//! at any later time or never, and its reply may be lost. Items begin under a budget of one while the
//! stage is open, and the stage closes once a leader finds that none is in flight.

use std::collections::BTreeSet;

use stateright::{Checker, Model, Property};

const ITEMS: usize = 2;

/// A step of the protocol, to be left out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Fence,
    Validation,
    ListOfItems,
    NewEraWithoutRecord,
    Intent,
    GuardOfTarget,
    GuardOfPrimary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Phase {
    #[default]
    Due,
    InFlight,
    Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Item {
    version: u8,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Intent {
    item: usize,
    version: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Record {
    nonce: u8,
    open: Option<Intent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Primary {
    version: u8,
    record: Option<Record>,
    is_closed: bool,
}

/// What the server has, or a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Objects {
    primary: Primary,
    items: [Item; ITEMS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Deed {
    Begin(usize),
    Close,
    Tidy,
    /// Follows the write by which a leader has made the record its own.
    List,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Leader {
    cache: Objects,
    /// What it is committing, and how many of the items it has read again for that.
    deed: Option<(Deed, usize)>,
    known: Option<Record>,
    has_listed: bool,
    unsettled: Option<Intent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Write {
    Begin(Intent),
    /// For the version that it has itself.
    Primary(Primary),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    server: Objects,
    leaders: [Leader; 2],
    on_the_way: BTreeSet<Write>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    HearOfPrimary(usize),
    HearOfItem(usize, usize),
    Decide(usize, Deed),
    Validate(usize),
    /// With whether the server answers in time.
    Record(usize, bool),
    Land(Write),
    Finish(usize),
}

struct Protocol {
    without: Option<Part>,
    /// How often the primary may be written. It keeps the versions finite.
    writes: u8,
}

impl Objects {
    fn in_flight(&self) -> usize {
        self.items.iter().filter(|it| it.phase == Phase::InFlight).count()
    }

    fn allow(&self, deed: Deed) -> bool {
        let is_free = !self.primary.is_closed && self.in_flight() == 0;
        match deed {
            Deed::Begin(item) => is_free && self.items[item].phase == Phase::Due,
            Deed::Close => is_free,
            Deed::Tidy => self.primary.record.is_some(),
            Deed::List => true,
        }
    }
}

impl Protocol {
    fn has(&self, part: Part) -> bool {
        self.without != Some(part)
    }

    fn land(&self, server: &mut Objects, write: Write) -> bool {
        match write {
            Write::Begin(Intent { item, version }) => {
                let item = &mut server.items[item];
                let lands = item.version == version
                    || (!self.has(Part::GuardOfTarget) && item.phase == Phase::Due);
                if lands {
                    *item = Item { version: item.version + 1, phase: Phase::InFlight };
                }
                lands
            }
            Write::Primary(new) => {
                let lands =
                    new.version == server.primary.version || !self.has(Part::GuardOfPrimary);
                if lands {
                    server.primary = Primary { version: server.primary.version + 1, ..new };
                }
                lands
            }
        }
    }

    /// Takes in the record as the cache has it, and settles all that is open.
    fn settle(&self, leader: &mut Leader, server: &mut Objects) {
        let (record, own) = (leader.cache.primary.record, leader.unsettled.take());
        let theirs = record.filter(|_| record != leader.known).and_then(|it| it.open);
        leader.has_listed &= record == leader.known;
        leader.known = record;
        for Intent { item, version } in own.into_iter().chain(theirs) {
            if server.items[item].version == version && self.has(Part::Fence) {
                server.items[item].version += 1;
            }
            leader.cache.items[item] = server.items[item];
        }
    }

    /// How many items have to be read again.
    fn reads(&self, deed: Deed) -> usize {
        let lists = match deed {
            Deed::List => self.has(Part::ListOfItems),
            Deed::Close => self.has(Part::Validation),
            Deed::Begin(_) | Deed::Tidy => false,
        };
        if lists { ITEMS } else { 0 }
    }

    fn record(&self, world: &mut World, who: usize, is_answered: bool) -> Option<()> {
        let leader = &mut world.leaders[who];
        let ((deed, _), page) = (leader.deed.take()?, leader.cache.primary);
        if !leader.cache.allow(deed) {
            return Some(());
        }
        let intent = match deed {
            Deed::Begin(item) if leader.has_listed => {
                Some(Intent { item, version: leader.cache.items[item].version })
            }
            _ => None,
        };
        let record =
            Record { nonce: page.version, open: intent.filter(|_| self.has(Part::Intent)) };
        let write = Write::Primary(match deed {
            Deed::Begin(_) => Primary { record: Some(record), ..page },
            Deed::Close => Primary { is_closed: true, ..page },
            Deed::Tidy => Primary { record: None, ..page },
            Deed::List => {
                leader.has_listed = true;
                return Some(());
            }
        });
        if !is_answered {
            // Only one of them could land, so one stands for all.
            world.on_the_way.retain(|it| matches!(it, Write::Begin(_)));
            world.on_the_way.insert(write);
        } else if self.land(&mut world.server, write) {
            (leader.cache.primary, leader.known) =
                (world.server.primary, world.server.primary.record);
            match deed {
                Deed::Begin(_) if intent.is_none() => leader.deed = Some((Deed::List, 0)),
                Deed::Begin(_) => leader.unsettled = intent,
                Deed::Tidy => leader.has_listed &= !self.has(Part::NewEraWithoutRecord),
                Deed::Close | Deed::List => {}
            }
            world.on_the_way.extend(intent.map(Write::Begin));
        }
        Some(())
    }
}

impl Model for Protocol {
    type State = World;
    type Action = Event;

    fn init_states(&self) -> Vec<World> {
        vec![World::default()]
    }

    fn actions(&self, world: &World, events: &mut Vec<Event>) {
        events.extend(world.on_the_way.iter().copied().map(Event::Land));
        events.extend(
            (0..ITEMS)
                .filter(|it| world.server.items[*it].phase == Phase::InFlight)
                .map(Event::Finish),
        );
        for (who, leader) in
            world.leaders.iter().enumerate().filter(|_| world.server.primary.version < self.writes)
        {
            match leader.deed {
                None => {
                    events.push(Event::HearOfPrimary(who));
                    events.extend((0..ITEMS).map(|item| Event::HearOfItem(who, item)));
                    let deeds = (0..ITEMS).map(Deed::Begin).chain([Deed::Close, Deed::Tidy]);
                    events.extend(
                        deeds.filter(|it| leader.cache.allow(*it)).map(|it| Event::Decide(who, it)),
                    );
                }
                Some((deed, read)) if read < self.reads(deed) => events.push(Event::Validate(who)),
                Some(_) => events.extend([Event::Record(who, true), Event::Record(who, false)]),
            }
        }
    }

    fn next_state(&self, before: &World, event: Event) -> Option<World> {
        let mut world = before.clone();
        let World { server, leaders, on_the_way, .. } = &mut world;
        match event {
            Event::HearOfPrimary(who) => leaders[who].cache.primary = server.primary,
            Event::HearOfItem(who, item) => leaders[who].cache.items[item] = server.items[item],
            Event::Decide(who, deed) => {
                self.settle(&mut leaders[who], server);
                leaders[who].deed = Some((deed, 0));
            }
            Event::Validate(who) => {
                let Leader { cache, deed, .. } = &mut leaders[who];
                let (_, read) = deed.as_mut()?;
                cache.items[*read] = server.items[*read];
                *read += 1;
            }
            Event::Record(who, is_answered) => self.record(&mut world, who, is_answered)?,
            Event::Land(write) => drop((on_the_way.remove(&write), self.land(server, write))),
            Event::Finish(item) => {
                server.items[item] =
                    Item { version: server.items[item].version + 1, phase: Phase::Done }
            }
        }
        // A write that can only conflict makes no difference any more.
        let server = world.server;
        world.on_the_way.retain(|write| self.land(&mut { server }, *write));
        if world.server.primary.version == self.writes {
            world.leaders = Default::default();
        }
        // It makes no difference which leader is which.
        world.leaders.sort_unstable();
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let is_safe = |_: &Self, world: &World| {
            world.server.in_flight() <= usize::from(!world.server.primary.is_closed)
        };
        let mut all = vec![Property::always(
            "the budget holds, and nothing is in flight in a closed stage",
            is_safe,
        )];
        all.extend(self.without.is_none().then(|| {
            Property::sometimes("all the work is done", |_, world: &World| {
                world.server.primary.is_closed
                    && world.server.items.iter().all(|it| it.phase == Phase::Done)
            })
        }));
        all
    }
}

#[test]
fn no_order_of_events_breaks_the_budget_or_the_stage() {
    // With six there are over four million states, which takes minutes in a debug build.
    let writes = std::env::var("RECONVOY_WRITES").map_or(5, |it| it.parse().unwrap());
    let checker = Protocol { without: None, writes }.checker().spawn_dfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn every_part_is_needed() {
    use Part::*;
    for part in
        [Fence, Validation, ListOfItems, NewEraWithoutRecord, Intent, GuardOfTarget, GuardOfPrimary]
    {
        let checker = Protocol { without: Some(part), writes: 6 }.checker().spawn_dfs().join();
        assert!(!checker.discoveries().is_empty(), "{part:?} is not needed");
    }
}
