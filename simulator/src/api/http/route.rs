//! Reading a request's path and query.

use std::{borrow::Cow, sync::Arc};

use http::{Method, header, request::Parts};

use super::header_text;
use crate::api::{
    ApiServer, Caller, UnknownFields,
    access::Ask,
    error::{ApiError, Result},
    registry::Registry,
    resource::Resource,
    selector::Selector,
};

const MODELLED_SUBRESOURCES: [&str; 10] = [
    "",
    "status",
    "scale",
    "binding",
    "eviction",
    "finalize",
    "token",
    "approval",
    "ephemeralcontainers",
    "resize",
];

pub(super) fn segments(path: &str) -> Result<Vec<Cow<'_, str>>> {
    let decode = |segment| {
        let decoded = percent_encoding::percent_decode_str(segment).decode_utf8().ok();
        decoded.filter(|it| !it.contains('/')).ok_or_else(|| {
            ApiError::bad_request(format!("the path segment {segment:?} is not a valid name"))
        })
    };
    path.split('/').filter(|segment| !segment.is_empty()).map(decode).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    group: &'a str,
    version: &'a str,
    plural: &'a str,
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
    pub(super) subresource: &'a str,
}

impl<'a> Route<'a> {
    /// `None` for a path that is not about a resource.
    pub(super) fn parse(segments: &'a [Cow<'a, str>]) -> Option<Self> {
        let segments: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
        let (group, version, rest) = match segments[..] {
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index| rest.get(index).copied().unwrap_or_default();
        let (plural, name, subresource) = (*rest.first()?, part(1), part(2));
        Some(Self { group, version, plural, namespace, name, subresource })
    }

    /// The verb by which roles and discovery know this request.
    pub(super) fn verb(&self, method: &Method, query: &Query) -> &'static str {
        match (method.as_str(), self.name.is_empty()) {
            ("GET", true) if query.flag("watch") => "watch",
            ("GET", true) => "list",
            ("GET", false) => "get",
            ("POST", _) => "create",
            ("PUT", _) => "update",
            ("PATCH", _) => "patch",
            ("DELETE", true) => "deletecollection",
            ("DELETE", false) => "delete",
            _ => "",
        }
    }

    pub(super) fn authorize(
        &self,
        server: &ApiServer,
        caller: &Caller,
        verb: &str,
        query: &Query,
    ) -> Result<()> {
        if caller.user.is_unlimited() {
            return Ok(());
        }
        // A list of one name needs only the right to that name.
        let fields =
            Selector::parse_fields(query.text("fieldSelector"), |_| true).unwrap_or_default();
        let selected = fields.pinned("metadata.name").filter(|_| matches!(verb, "list" | "watch"));
        let (name, resource) =
            (selected.unwrap_or(self.name), [self.plural, self.subresource].join("/"));
        // A namespace is in its own scope.
        let namespace = if (self.group, self.plural) == ("", "namespaces") {
            self.name
        } else {
            self.namespace
        };
        server.authorize(
            caller,
            &Ask {
                verb,
                group: self.group,
                resource: resource.trim_end_matches('/'),
                namespace,
                name,
            },
        )
    }

    pub(super) fn resolve(&self, registry: &Registry, method: &Method) -> Result<Arc<Resource>> {
        let Some(resource) = registry.by_path(self.group, self.version, self.plural) else {
            return Err(match self.plural {
                "watch" => ApiError::not_modelled("the superseded paths under /watch"),
                _ => ApiError::no_such_path(),
            });
        };
        let in_scope = match (resource.namespaced, self.namespace) {
            (true, "") => self.name.is_empty(),
            (namespaced, namespace) => namespaced || namespace.is_empty(),
        };
        if !in_scope || !(self.subresource.is_empty() || resource.has(self.subresource)) {
            return Err(ApiError::no_such_path());
        }
        if resource.namespaced && self.namespace.is_empty() && method != Method::GET {
            return Err(ApiError::method_not_allowed());
        }
        if &*resource.id == "componentstatuses" {
            return Err(ApiError::not_modelled("the deprecated componentstatuses"));
        }
        if !MODELLED_SUBRESOURCES.contains(&self.subresource) {
            return Err(ApiError::not_modelled(&format!("{}/{}", self.plural, self.subresource)));
        }
        Ok(resource.clone())
    }
}

pub(super) struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub(super) fn parse(query: Option<&'a str>) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).collect())
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        let value = self.text(name);
        !(value.is_empty() || value == "0" || value.eq_ignore_ascii_case("false"))
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<u64>> {
        let text = Some(self.text(name)).filter(|text| !text.is_empty());
        let parsed = text.map(str::parse).transpose();
        parsed.map_err(|_| ApiError::bad_request(format!("{name} must be a whole number")))
    }

    /// Notes how a write is to be made.
    pub(super) fn apply_to(&self, caller: &mut Caller, head: &Parts) -> Result<()> {
        let invalid =
            |why: &str| ApiError::new(422, "Invalid", format!("the options are invalid: {why}"));
        let (named, agent) =
            (self.text("fieldManager"), header_text(head, header::USER_AGENT).split('/').next());
        caller.names_manager = !named.is_empty();
        caller.manager = match named {
            "" => agent.filter(|it| !it.is_empty()).unwrap_or("unknown").into(),
            long if long.len() > 128 => return Err(invalid("fieldManager: Too long")),
            manager => manager.into(),
        };
        caller.dry_run = match self.text("dryRun") {
            "" => false,
            "All" => true,
            _ => return Err(invalid("dryRun: supported values: \"All\"")),
        };
        caller.unknown_fields = match self.text("fieldValidation") {
            "" | "Warn" => UnknownFields::Warn,
            "Ignore" => UnknownFields::Ignore,
            "Strict" => UnknownFields::Refuse,
            _ => return Err(invalid("fieldValidation: supported values: Ignore, Strict, Warn")),
        };
        Ok(())
    }
}
