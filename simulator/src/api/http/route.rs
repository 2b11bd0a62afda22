//! Reading a request's path and query.

use std::{borrow::Cow, sync::Arc};

use http::{Method, header};

use super::{Exchange, header_text};
use crate::api::{
    Caller, UnknownFields,
    error::{ApiError, Result},
    registry::Registry,
    resource::Resource,
};

const MODELLED_SUBRESOURCES: [&str; 6] = ["", "status", "scale", "binding", "eviction", "finalize"];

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

    pub(super) fn resolve(&self, registry: &Registry, method: &Method) -> Result<Arc<Resource>> {
        let Some(resource) = registry.by_path(self.group, self.version, self.plural) else {
            return Err(match (self.group, self.plural) {
                ("authentication.k8s.io" | "authorization.k8s.io", _) => {
                    ApiError::not_modelled("authentication or authorisation; everything is allowed")
                }
                ("", "watch" | "bindings" | "componentstatuses")
                | ("autoscaling", "horizontalpodautoscalers") => ApiError::not_modelled(&format!(
                    "the superseded {}/{}",
                    self.version, self.plural
                )),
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

    pub(super) fn caller(&self, exchange: &Exchange) -> Result<Caller> {
        let invalid =
            |why: &str| ApiError::new(422, "Invalid", format!("the options are invalid: {why}"));
        let agent = header_text(exchange.head, header::USER_AGENT).split('/').next();
        let manager = match self.text("fieldManager") {
            "" => agent.filter(|it| !it.is_empty()).unwrap_or("unknown"),
            long if long.len() > 128 => return Err(invalid("fieldManager: Too long")),
            manager => manager,
        };
        Ok(Caller {
            actor: exchange.actor.clone(),
            manager: manager.into(),
            dry_run: match self.text("dryRun") {
                "" => false,
                "All" => true,
                _ => return Err(invalid("dryRun: supported values: \"All\"")),
            },
            unknown_fields: match self.text("fieldValidation") {
                "" | "Warn" => UnknownFields::Warn,
                "Ignore" => UnknownFields::Ignore,
                "Strict" => UnknownFields::Refuse,
                _ => {
                    return Err(invalid("fieldValidation: supported values: Ignore, Strict, Warn"));
                }
            },
            warnings: Vec::new(),
        })
    }
}
