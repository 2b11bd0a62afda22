//! The API server, as a synchronous state machine that knows nothing of transports or timers.

pub(crate) mod change;
mod codec;
pub(crate) mod error;
pub(crate) mod fields;
pub(crate) mod http;
pub(crate) mod kinds;
pub(crate) mod names;
pub(crate) mod object;
pub(crate) mod registry;
pub(crate) mod resource;
pub(crate) mod schema;
pub(crate) mod selector;
pub(crate) mod store;
pub(crate) mod verbs;
mod view;
pub(crate) mod webhook;

use std::sync::Arc;

use serde_json::json;

use self::{
    change::Actor,
    error::{ApiError, Result},
    object::Object,
    registry::Registry,
    resource::Resource,
    store::Store,
    webhook::Webhooks,
};
use crate::time::{self, Moment};

pub(crate) const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;
/// The JSON parser's own limit, which keeps every recursive walk within the stack.
pub(crate) const MAX_DEPTH: usize = 127;

#[derive(Clone)]
pub(crate) struct ApiServer {
    pub(crate) registry: Registry,
    pub(crate) store: Store,
    pub(crate) webhooks: Webhooks,
    pub(crate) now: Moment,
    /// The wall time at [`Moment::START`].
    pub(crate) epoch: jiff::Timestamp,
    rng: fastrand::Rng,
}

/// What a request addresses.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) resource: &'a Arc<Resource>,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) subresource: &'a str,
}

/// What to do about fields that the kind does not have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnknownFields {
    Ignore,
    Warn,
    Refuse,
}

/// Who writes and how, and the warnings that they get back.
pub(crate) struct Caller {
    pub(crate) actor: Actor,
    pub(crate) manager: String,
    pub(crate) dry_run: bool,
    pub(crate) unknown_fields: UnknownFields,
    pub(crate) warnings: Vec<String>,
}

impl Caller {
    pub(crate) fn environment(manager: &'static str) -> Self {
        Self {
            actor: Actor::Environment(manager),
            manager: manager.into(),
            dry_run: false,
            unknown_fields: UnknownFields::Ignore,
            warnings: Vec::new(),
        }
    }
}

impl ApiServer {
    /// A server with the namespaces that every cluster starts with.
    pub(crate) fn new(seed: u64, epoch: jiff::Timestamp) -> Self {
        let mut server = Self {
            registry: Registry::default(),
            store: Store::default(),
            webhooks: Webhooks::default(),
            now: Moment::START,
            epoch,
            rng: fastrand::Rng::with_seed(seed),
        };
        if let Ok(resource) = &server.resource("namespaces") {
            for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
                let target = Target { resource, namespace: "", name: "", subresource: "" };
                let caller = &mut Caller::environment("kube-apiserver");
                server.create(target, json!({"metadata": {"name": name}}), caller).ok();
            }
        }
        server
    }

    /// A resource by its kubectl name, in its storage version.
    pub(crate) fn resource(&self, id: &str) -> Result<Arc<Resource>> {
        self.registry.stored(id).cloned().ok_or_else(|| {
            ApiError::new(404, "NotFound", format!("the server has no resource {id:?}"))
        })
    }

    pub(crate) fn wall_time(&self) -> jiff::Timestamp {
        self.epoch.saturating_add(self.now.elapsed()).unwrap_or(self.epoch)
    }

    pub(crate) fn timestamp(&self) -> String {
        time::rfc3339(self.wall_time())
    }

    /// The object in the target's version, if it exists.
    fn find(&self, target: Target) -> Result<Option<Arc<Object>>> {
        let stored = self.store.get(&target.resource.id, target.namespace, target.name);
        stored.map(|stored| self.present(target.resource, stored)).transpose()
    }

    pub(crate) fn get(&self, target: Target) -> Result<Arc<Object>> {
        self.find(target)?.ok_or_else(|| ApiError::not_found(target.resource, target.name))
    }

    fn new_uid(&mut self) -> String {
        let hex = format!("{:032x}", self.rng.u128(..));
        format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }
}
