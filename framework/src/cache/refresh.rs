//! Bringing parts of the cache up to date with the server, without waiting for their watches.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::try_join_all;

use super::{Address, Cache, Channel, feed::Presence};
use crate::{Key, Result};

/// More narrow lists of one source than this cost more than its whole list.
const MOST_PARTS: usize = 32;
const REQUESTS_AT_ONCE: usize = 16;

/// A selectable field and its value.
pub(super) type Field = (&'static str, String);

/// What to ask the server for. Nothing is asked twice.
#[derive(Default)]
pub(crate) struct Refresh {
    objects: Vec<Address>,
    wholes: Vec<Arc<Channel>>,
    /// Each with the objects that the cache has there.
    parts: Vec<(Arc<Channel>, Field, BTreeSet<Key>)>,
}

impl Refresh {
    pub(crate) fn object(&mut self, address: Address) {
        if !self.objects.contains(&address) {
            self.objects.push(address);
        }
    }

    pub(super) fn whole(&mut self, channel: &Arc<Channel>) {
        self.parts.retain(|(other, ..)| !Arc::ptr_eq(other, channel));
        if !self.has_whole(channel) {
            self.wholes.push(channel.clone());
        }
    }

    pub(super) fn part(&mut self, channel: &Arc<Channel>, field: &Field, members: BTreeSet<Key>) {
        let mut parts: Vec<_> =
            self.parts.iter_mut().filter(|it| Arc::ptr_eq(&it.0, channel)).collect();
        if let Some((.., known)) = parts.iter_mut().find(|it| it.1 == *field) {
            known.extend(members);
        } else if parts.len() >= MOST_PARTS {
            self.whole(channel);
        } else if !self.has_whole(channel) {
            self.parts.push((channel.clone(), field.clone(), members));
        }
    }

    fn has_whole(&self, channel: &Arc<Channel>) -> bool {
        self.wholes.iter().any(|other| Arc::ptr_eq(other, channel))
    }

    /// Afterwards the cache shows all of it at least as it was when this began.
    pub(crate) async fn run(mut self, cache: &Cache) -> Result<()> {
        let wholes = self.wholes.iter().map(|channel| list(cache, channel, None));
        let parts = self
            .parts
            .iter()
            .map(|(channel, field, members)| list(cache, channel, Some((field, members))));
        let lists: Vec<_> = wholes.chain(parts).collect();
        for address in try_join_all(lists).await?.into_iter().flatten() {
            self.object(address);
        }
        for some in self.objects.chunks(REQUESTS_AT_ONCE) {
            try_join_all(some.iter().map(|address| cache.fetch(address))).await?;
        }
        Ok(())
    }
}

/// Returns the objects that the cache has and the list has not: gone, deselected, or newer than it.
async fn list(
    cache: &Cache,
    channel: &Channel,
    part: Option<(&Field, &BTreeSet<Key>)>,
) -> Result<Vec<Address>> {
    let mut missing = part.map(|(_, members)| members.clone()).unwrap_or_else(|| {
        let feed = channel.feed.lock();
        let present = feed.slots.iter().filter(|(_, slot)| slot.presence == Presence::Present);
        present.map(|(key, _)| key.clone()).collect()
    });
    let (follower, sent) = (cache.follower(&channel.scope, part.map(|it| it.0)), cache.0.tick());
    let listed = follower.pages(|raw| {
        missing.remove(&raw.key());
        channel.update(|feed| feed.replied(&raw, sent, cache.0.tick()));
    });
    listed
        .await
        .map_err(|error| error.during(format!("list {}", channel.scope.resource.plural)))?;
    Ok(missing.iter().map(|key| channel.address(key)).collect())
}
