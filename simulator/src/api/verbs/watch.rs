//! What a watch is sent. Carrying it there is the transport's business.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::{Value, json};

use super::Filter;
use crate::api::{
    ApiServer, Target,
    change::Change,
    error::{ApiError, Result},
    object::Object,
    resource::Resource,
    view::View,
};

pub(crate) struct WatchOptions {
    pub(crate) filter: Filter,
    pub(crate) view: View,
    /// Send the changes after this version; without one, every object first.
    pub(crate) since: Option<u64>,
    /// The oldest snapshot from which those first objects may come.
    pub(crate) not_older_than: u64,
    /// Mark the end of the initial objects, as a streaming list does.
    pub(crate) streaming_list: bool,
    pub(crate) bookmarks: bool,
    pub(crate) timeout: Duration,
}

pub(crate) struct Watch {
    pub(crate) resource: Arc<Resource>,
    pub(crate) namespace: String,
    pub(crate) options: WatchOptions,
    /// Every change up to this version has been considered.
    position: u64,
}

impl Watch {
    pub(crate) fn new(target: Target, options: WatchOptions) -> Self {
        let (resource, namespace) = (target.resource.clone(), target.namespace.to_owned());
        Self { resource, namespace, position: options.since.unwrap_or(0), options }
    }

    /// The lines that it has yet to be sent, from a replica that has seen everything up to `replica`.
    /// After a failure it stands where it stood.
    pub(crate) fn backlog(&mut self, server: &ApiServer, replica: u64) -> Result<Vec<Bytes>> {
        let (id, is_new) = (self.resource.id.clone(), self.options.since.is_none());
        let from = if is_new { replica.max(self.options.not_older_than) } else { self.position };
        let snapshot = is_new
            .then(|| server.store.list_at(&id, &self.namespace, "", from))
            .flatten()
            .unwrap_or_default();
        let missed = server.store.changes_since(&id, from);
        let missed: Vec<_> = missed
            .ok_or_else(|| ApiError::expired(format!("too old resource version: {from}")))?
            .collect();
        let versions = missed.iter().flat_map(|it| it.before.iter().chain(&it.after));
        server.convert_ahead(&self.resource, snapshot.iter().chain(versions))?;

        (self.position, self.options.since) = (from, Some(from));
        let mut lines = Vec::new();
        for stored in &snapshot {
            let object = server.present(&self.resource, stored)?;
            if self.options.filter.matches(&object) {
                lines.push(self.line(server, "ADDED", &object));
            }
        }
        if is_new && self.options.streaming_list && self.options.bookmarks {
            lines.push(self.bookmark_at(
                server,
                from,
                json!({"k8s.io/initial-events-end": "true"}),
            ));
        }
        for change in missed {
            lines.extend(self.event(server, change)?);
        }
        self.position = self.position.max(server.store.version());
        Ok(lines)
    }

    /// The line that a change adds to the stream, if it is of interest.
    pub(crate) fn event(&mut self, server: &ApiServer, change: &Change) -> Result<Option<Bytes>> {
        if change.version <= self.position {
            return Ok(None);
        }
        self.position = change.version;
        if change.resource != self.resource.id
            || !(self.namespace.is_empty() || self.namespace == change.object().namespace())
        {
            return Ok(None);
        }
        let visible = |stored: &Option<Arc<Object>>| -> Result<_> {
            let object =
                stored.as_ref().map(|it| server.present(&self.resource, it)).transpose()?;
            Ok(object.filter(|object| self.options.filter.matches(object)))
        };
        Ok(match (visible(&change.before)?, visible(&change.after)?) {
            (None, None) => None,
            (None, Some(after)) => Some(self.line(server, "ADDED", &after)),
            (Some(_), Some(after)) => Some(self.line(server, "MODIFIED", &after)),
            (Some(before), None) => {
                Some(self.line(server, "DELETED", &before.at_version(change.version)))
            }
        })
    }

    /// The real server ends the watches of a CRD that changes.
    pub(crate) fn is_outdated(&self, server: &ApiServer) -> bool {
        let current = server.registry.in_version(&self.resource.id, &self.resource.api_version);
        current.is_none_or(|current| current.edition() != self.resource.edition())
    }

    pub(crate) fn bookmark(&self, server: &ApiServer) -> Option<Bytes> {
        self.options
            .bookmarks
            .then(|| self.bookmark_at(server, server.store.version(), Value::Null))
    }

    pub(crate) fn failure(error: &ApiError) -> Bytes {
        frame("ERROR", error.to_status().to_string().as_bytes())
    }

    fn bookmark_at(&self, server: &ApiServer, version: u64, annotations: Value) -> Bytes {
        let mut body = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": {"resourceVersion": version.to_string()},
        });
        if !annotations.is_null() {
            body["metadata"]["annotations"] = annotations;
        }
        self.line(server, "BOOKMARK", &Object::new(body, Default::default(), 0))
    }

    fn line(&self, server: &ApiServer, kind: &str, object: &Object) -> Bytes {
        frame(kind, &self.options.view.encode(server, &self.resource, object))
    }
}

fn frame(kind: &str, object: &[u8]) -> Bytes {
    [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"].concat().into()
}
