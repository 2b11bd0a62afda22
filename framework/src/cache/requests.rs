//! Requests about single objects. Every reply goes into the cache before its caller sees it.

use std::sync::Arc;

use http::Method;
use kube::api::ApiResource;
use serde_json::Value;

use super::{
    Address, Cache, Found, Identity, Source,
    feed::{Feed, Presence},
    raw::Raw,
};
use crate::{Error, ErrorKind, Key, Result};

impl Cache {
    /// Sends a request and returns its reply, which is `None` if that is only a Status.
    pub(crate) async fn send(
        &self,
        about: &Address,
        method: Method,
        uri: String,
        body: Option<(&str, &Value)>,
    ) -> Result<Option<Raw>> {
        let (media, bytes) = body
            .map_or(("application/json", Vec::new()), |(media, it)| (media, it.to_string().into()));
        if method != Method::GET {
            let labels =
                [("kind", about.resource.kind.as_str().into()), ("method", method.as_str().into())];
            self.0.metrics.writes.get_or_create(&labels).inc();
        }
        let request = http::Request::builder()
            .method(method)
            .uri(uri)
            .header(http::header::CONTENT_TYPE, media);
        let sent = self.0.tick();
        // As text, because kube would log a reply that it cannot decode.
        let text = self.0.client.request_text(request.body(bytes).map_err(Error::other)?).await?;
        let raw: Raw =
            serde_json::from_str(&text).map_err(|_| Error::msg("the reply is not an object"))?;
        if raw.is_status {
            return Ok(None);
        }
        let now = self.0.tick();
        self.each_feed(about, |feed| {
            // A host says which primaries there are; a reply only updates them.
            if !feed.scope.fed_by_hand || feed.slots.contains_key(&raw.key()) {
                feed.replied(&raw, sent, now);
            }
        });
        Ok(Some(raw))
    }

    /// Reads an object from the server itself.
    pub(crate) async fn fetch(&self, address: &Address) -> Result<Option<Raw>> {
        let mut cached = Vec::new();
        self.each_feed(address, |feed| {
            cached.extend(feed.slots.get(&address.key).map(|slot| slot.uid.clone()))
        });
        match self.send(address, Method::GET, address.path()?, None).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                cached.iter().for_each(|uid| self.forget(address, uid));
                Ok(None)
            }
            reply => reply.map_err(|error| error.during(format!("read {address}"))),
        }
    }

    /// Whether an object is known to have changed or gone since it was read.
    pub(crate) fn has_moved(&self, read: &Identity) -> bool {
        let mut has_moved = false;
        self.each_feed(&read.address, |feed| {
            has_moved |= feed.slots.get(&read.address.key).is_some_and(|slot| {
                read.version.is_before(&slot.version)
                    || (slot.presence == Presence::Deleted && slot.uid == read.uid)
            });
        });
        has_moved
    }

    pub(crate) fn forget(&self, address: &Address, uid: &str) {
        let now = self.0.tick();
        self.each_feed(address, |feed| feed.deleted(&address.key, uid, now));
    }

    /// Takes in a primary from a host controller.
    pub(crate) fn feed_by_hand(&self, address: &Address, raw: &Raw) {
        let now = self.0.tick();
        self.each_feed(address, |feed| {
            if feed.scope.fed_by_hand {
                feed.replied(raw, now, now);
            }
        });
    }

    fn each_feed(&self, address: &Address, mut visit: impl FnMut(&mut Feed)) {
        for channel in self.0.channels.lock().iter() {
            let namespace = channel.scope.watched_namespace(self.0.namespace.as_deref());
            if channel.scope.is_of(&address.resource)
                && (namespace.is_none() || namespace == address.key.namespace())
            {
                channel.update(&mut visit);
            }
        }
    }
}

impl Raw {
    pub(crate) fn identity(&self, resource: &Arc<ApiResource>) -> Identity {
        let address = Address { resource: resource.clone(), key: self.key() };
        Identity { address, uid: self.uid().into(), version: self.version() }
    }
}

impl<T: Send + Sync + 'static> Source<T> {
    pub(crate) fn address(&self, key: Key) -> Address {
        Address { resource: self.scope.resource.clone(), key }
    }

    /// What this source makes of an object that did not come through its watch.
    pub(crate) fn interpret(&self, raw: &Raw) -> Result<Option<Found<T>>> {
        let identity = raw.identity(&self.scope.resource);
        let undecodable = |_| {
            Error::new(ErrorKind::Undecodable, format!("{} cannot be decoded", identity.address))
        };
        let value = self.lens.look_at(raw).map_err(undecodable)?;
        Ok(value.and_then(|it| it.downcast().ok()).map(|value| Found { identity, value }))
    }
}
