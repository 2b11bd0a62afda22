//! A served resource, and what sets its kind apart.

use std::sync::Arc;

use serde_json::Value;

use super::{
    cel::rules::Rules, error::ApiError, formats::Format, problems::Problems, schema::Schema,
    store::Store, user::User, validation::Place,
};
use crate::json::{Json, dotted};

/// One served version of a resource.
pub(crate) struct Resource {
    /// Names the resource in all of its versions, as kubectl does: `daemonsets.apps`.
    pub(crate) id: Arc<str>,
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) api_version: Arc<str>,
    pub(crate) plural: String,
    pub(crate) kind: String,
    pub(crate) namespaced: bool,
    pub(crate) subresources: Vec<String>,
    /// `singular`, `shortNames`, `categories` and `listKind`.
    pub(crate) names: Value,
    pub(crate) schema: Schema,
    pub(crate) strategy: &'static Strategy,
    pub(crate) custom: Option<Custom>,
}

/// What a CRD adds to a resource.
pub(crate) struct Custom {
    /// Rises whenever the CRD's spec changes.
    pub(crate) edition: u64,
    pub(crate) served: bool,
    pub(crate) storage_version: Arc<str>,
    /// `spec.conversion.webhook`.
    pub(crate) converter: Option<Value>,
    /// This version's entry in `spec.versions`.
    pub(crate) definition: Value,
    pub(crate) rules: Option<Arc<Rules>>,
}

impl Resource {
    pub(crate) fn has(&self, subresource: &str) -> bool {
        self.subresources.iter().any(|it| it == subresource)
    }

    /// Whether it takes a verb such as `watch`. A review takes only `create`.
    pub(crate) fn takes(&self, verb: &str) -> bool {
        self.custom.is_some() || self.names["verbs"].lists(verb)
    }

    /// The warning that every request for it gets.
    pub(crate) fn deprecation(&self) -> Option<String> {
        let Some(Custom { definition, .. }) = &self.custom else {
            let text =
                "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice";
            return (&*self.id == "endpoints").then(|| text.into());
        };
        let usual = || format!("{} {} is deprecated", self.api_version, self.kind);
        (definition["deprecated"] == true)
            .then(|| definition["deprecationWarning"].as_str().map_or_else(usual, String::from))
    }

    pub(crate) fn edition(&self) -> u64 {
        self.custom.as_ref().map_or(0, |custom| custom.edition)
    }

    pub(crate) fn is_served(&self) -> bool {
        self.custom.as_ref().is_none_or(|custom| custom.served)
    }

    pub(crate) fn list_kind(&self) -> String {
        self.names["listKind"].as_str().map_or_else(|| format!("{}List", self.kind), String::from)
    }

    pub(crate) fn storage_version(&self) -> &str {
        match &self.custom {
            Some(custom) => &custom.storage_version,
            None if &*self.id == "events" => "v1",
            None if self.group == "autoscaling" => "autoscaling/v2",
            None => &self.api_version,
        }
    }
}

pub(crate) struct Strategy {
    pub(crate) name: Format,
    pub(crate) generation: Generation,
    pub(crate) created_by_update: bool,
    pub(crate) created_with_status: bool,
    pub(crate) updates_need_version: bool,
    /// A deletion is answered with the object rather than a Status.
    pub(crate) returns_deleted: bool,
    pub(crate) orphans_by_default: bool,
    /// A finalizer must have a domain, or be one of the standard ones.
    pub(crate) strict_finalizers: bool,
    pub(crate) selectable: &'static [&'static str],
    /// The dotted path of its pod template. It is empty for a pod.
    pub(crate) template: Option<&'static str>,
    /// Fields that are dropped because their feature is off by default.
    pub(crate) gated: &'static [&'static str],
    /// Parts of paths that the real server's errors spell otherwise than its JSON.
    pub(crate) renamed: fn(&Value) -> &'static [(&'static str, &'static str)],
    /// Defaults that depend on other fields. The writer owns them.
    pub(crate) defaults: fn(&mut Value),
    pub(crate) default_status: fn(&mut Value),
    /// What the server adds to a new or updated object. Nobody owns it.
    pub(crate) prepare: fn(&mut Value, &mut Preparation),
    pub(crate) prepare_status: fn(&mut Value, &Preparation),
    pub(crate) begin_deletion: fn(&mut Value),
    /// What an update may do at each subresource, beyond the rules of its types.
    pub(crate) check_update: fn(&Place, &str),
    /// To another `apiVersion`.
    pub(crate) convert: fn(&mut Value, &str),
}

/// What [`Strategy::prepare`] has at hand.
pub(crate) struct Preparation<'a> {
    pub(crate) old: Option<&'a Value>,
    /// Whether the request had labels of its own, before any default.
    pub(crate) has_labels: bool,
    pub(crate) store: &'a Store,
    pub(crate) user: &'a User,
    pub(crate) now: jiff::Timestamp,
    pub(crate) problems: Problems,
}

/// Which changes raise `metadata.generation`.
pub(crate) enum Generation {
    Never,
    /// Those at these dotted paths.
    Of(&'static [&'static str]),
    /// Anything but metadata.
    Content,
}

impl Generation {
    pub(crate) fn is_never(&self) -> bool {
        matches!(self, Self::Never)
    }

    pub(crate) fn rises(&self, new: &Value, old: &Value) -> bool {
        match self {
            Self::Never => false,
            Self::Of(paths) => paths.iter().any(|path| dotted(new, path) != dotted(old, path)),
            Self::Content => (new.entries().chain(old.entries()))
                .any(|(name, _)| name != "metadata" && new.get(name) != old.get(name)),
        }
    }
}

/// The refusals that name an object of a resource.
impl ApiError {
    pub(crate) fn about(self, resource: &Resource, name: &str) -> Self {
        let group = Some(resource.group.as_str()).filter(|group| !group.is_empty());
        self.detail("name", name).detail("group", group).detail("kind", resource.plural.as_str())
    }

    pub(crate) fn forbidden(resource: &Resource, name: &str, why: &str) -> Self {
        Self::new(403, "Forbidden", format!("{} {name:?} is forbidden: {why}", resource.id))
            .about(resource, name)
    }

    pub(crate) fn not_found(resource: &Resource, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{} {name:?} not found", resource.id))
            .about(resource, name)
    }

    pub(crate) fn already_exists(resource: &Resource, name: &str) -> Self {
        Self::new(409, "AlreadyExists", format!("{} {name:?} already exists", resource.id))
            .about(resource, name)
    }

    pub(crate) fn conflict(resource: &Resource, name: &str, why: &str) -> Self {
        let message = format!("Operation cannot be fulfilled on {} {name:?}: {why}", resource.id);
        Self::new(409, "Conflict", message).about(resource, name)
    }

    pub(crate) fn modified(resource: &Resource, name: &str) -> Self {
        let why = "the object has been modified; \
                   please apply your changes to the latest version and try again";
        Self::conflict(resource, name, why)
    }
}
