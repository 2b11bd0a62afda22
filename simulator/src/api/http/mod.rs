//! From an HTTP request to a verb, and from its result to a response.

mod body;
mod discovery;
mod openapi;
mod protobuf;
mod route;
mod view;

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, header, request::Parts};
use serde_json::{Value, json};

pub(crate) use self::body::parse_documents;
use self::route::{Query, Route};
use super::{
    ApiServer, Caller, Target,
    change::Actor,
    error::{ApiError, Result},
    verbs::{Deleted, Filter, ListOptions, Patch, Watch, WatchOptions, Written},
    view::View,
};
use crate::json::Json;

const DEFAULT_WATCH_TIMEOUT: Duration = Duration::from_secs(1800);

pub(crate) enum Answer {
    Whole(Response<Bytes>),
    Watch(Box<Watch>),
}

/// One request, and where it stands in the cluster's history.
pub(crate) struct Exchange<'a> {
    pub(crate) head: &'a Parts,
    pub(crate) body: &'a [u8],
    pub(crate) actor: Actor,
    /// The last version that the answering replica's cache has seen.
    pub(crate) replica: u64,
}

impl ApiServer {
    pub(crate) fn answer(&mut self, exchange: &Exchange) -> Answer {
        self.route(exchange).unwrap_or_else(|error| Answer::Whole(refusal(&error)))
    }

    fn route(&mut self, exchange: &Exchange) -> Result<Answer> {
        let head = exchange.head;
        let segments = route::segments(head.uri.path())?;
        let Some(route) = Route::parse(&segments) else {
            return self.describe(head, &segments).map(Answer::Whole);
        };
        let resource = &route.resolve(&self.registry, &head.method)?;
        let Route { namespace, name, subresource, .. } = route;
        let target = Target { resource, namespace, name, subresource };
        let query = Query::parse(head.uri.query());
        let view = View::negotiate(head)?;
        if head.method == Method::GET {
            return self.read(target, &query, view, exchange.replica);
        }
        let mut caller = query.caller(exchange)?;
        let mut response = self.write(target, &query, view, exchange, &mut caller)?;
        for warning in caller.warnings {
            if let Ok(value) = format!("299 - {warning:?}").parse() {
                response.headers_mut().append(header::WARNING, value);
            }
        }
        Ok(Answer::Whole(response))
    }

    fn read(&self, target: Target, query: &Query, view: View, replica: u64) -> Result<Answer> {
        let body = match (target.name, target.subresource) {
            ("", _) if query.flag("watch") => return self.watch(target, query, view),
            ("", _) => view.encode_list(
                target.resource,
                &self.list(target, &self.list_options(target, query, replica)?)?,
            ),
            (_, "scale") => self.get_scale(target)?.to_string().into(),
            (_, "" | "status") => view.encode(&*self.get(target)?),
            _ => return Err(ApiError::method_not_allowed()),
        };
        Ok(Answer::Whole(respond(200, body)))
    }

    fn list_options<'a>(
        &self,
        target: Target,
        query: &'a Query,
        replica: u64,
    ) -> Result<ListOptions<'a>> {
        let (continue_token, mut limit) =
            (query.text("continue"), query.number("limit")?.unwrap_or(0));
        let version = match (query.number("resourceVersion")?, query.text("resourceVersionMatch")) {
            (None, "") => None,
            (None, _) | (Some(0), "Exact") => {
                return Err(ApiError::new(
                    422,
                    "Invalid",
                    "resourceVersionMatch needs a resourceVersion",
                ));
            }
            (Some(1..), _) if !continue_token.is_empty() => {
                return Err(ApiError::bad_request(
                    "a resourceVersion is not allowed with continue",
                ));
            }
            (Some(version), _) if version > self.store.version() => {
                let message = format!("Timeout: Too large resource version: {version}");
                return Err(ApiError::new(504, "Timeout", message));
            }
            // "Any version" comes from the replica's cache, which does not page.
            (Some(0), _) => {
                limit = if continue_token.is_empty() { 0 } else { limit };
                Some(replica)
            }
            (Some(version), rule) if rule == "Exact" || (rule.is_empty() && limit > 0) => {
                Some(version)
            }
            (Some(version), _) => Some(version.max(replica)),
        };
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Ok(ListOptions { filter: filter(target, query)?, limit, continue_token, version })
    }

    fn watch(&self, target: Target, query: &Query, view: View) -> Result<Answer> {
        let streaming_list = query.flag("sendInitialEvents");
        if streaming_list && query.text("resourceVersionMatch") != "NotOlderThan" {
            let message = "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan";
            return Err(ApiError::new(422, "Invalid", message));
        }
        let version = query.number("resourceVersion")?;
        let since = match version.filter(|version| *version > 0) {
            _ if streaming_list => None,
            None if query.text("sendInitialEvents") == "false" => Some(self.store.version()),
            since => since,
        };
        let seconds = query.number("timeoutSeconds")?.filter(|seconds| *seconds > 0);
        let options = WatchOptions {
            filter: filter(target, query)?,
            view,
            since,
            not_older_than: version.unwrap_or(self.store.version()),
            streaming_list,
            bookmarks: query.flag("allowWatchBookmarks"),
            timeout: seconds.map_or(DEFAULT_WATCH_TIMEOUT, Duration::from_secs),
        };
        Ok(Answer::Watch(Watch::new(target, options).into()))
    }

    fn write(
        &mut self,
        target: Target,
        query: &Query,
        view: View,
        exchange: &Exchange,
        caller: &mut Caller,
    ) -> Result<Response<Bytes>> {
        let object = || body::object(exchange);
        let written =
            |it: Written| respond(if it.created { 201 } else { 200 }, view.encode(&it.object));
        let value = |code, value: Value| respond(code, value.to_string().into());
        let success =
            || json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"});
        let named = !target.name.is_empty();
        Ok(match (exchange.head.method.as_str(), named, target.subresource) {
            ("POST", false, _) => {
                respond(201, view.encode(&*self.create(target, object()?, caller)?))
            }
            ("POST", true, "binding") => {
                self.bind(target, &object()?, caller).map(|()| value(201, success()))?
            }
            ("POST", true, "eviction") => {
                self.evict(target, &object()?, caller).map(|()| value(201, success()))?
            }
            ("PUT", true, "scale") => value(200, self.update_scale(target, &object()?, caller)?),
            ("PUT", true, "" | "status" | "finalize") => {
                written(self.update(target, object()?, caller)?)
            }
            ("PATCH", true, "scale") => {
                value(200, self.patch_scale(target, patch(exchange, query)?, caller)?)
            }
            ("PATCH", true, "" | "status") => {
                written(self.patch(target, patch(exchange, query)?, caller)?)
            }
            ("DELETE", true, "") => {
                let options = body::delete_options(exchange, query, caller)?;
                match self.delete(target, &options, caller)? {
                    Deleted::Gone(last) if !target.resource.strategy.returns_deleted => {
                        let mut status = success();
                        let (kind, group) = (&target.resource.plural, &target.resource.group);
                        status.set(
                            "details",
                            json!({"name": last.name(), "uid": last.uid(), "kind": kind}),
                        );
                        status
                            .field("details")
                            .set("group", Some(&**group).filter(|it| !it.is_empty()));
                        value(200, status)
                    }
                    Deleted::Gone(last) | Deleted::Pending(last) => {
                        respond(200, view.encode(&last))
                    }
                }
            }
            ("DELETE", false, _) if target.resource.kind != "Namespace" => {
                let options = body::delete_options(exchange, query, caller)?;
                let all = ListOptions { filter: filter(target, query)?, ..Default::default() };
                let page = self.list(target, &all)?;
                for item in &page.items {
                    self.delete(Target { name: item.name(), ..target }, &options, caller)?;
                }
                respond(200, view.encode_list(target.resource, &page))
            }
            _ => return Err(ApiError::method_not_allowed()),
        })
    }
}

fn filter(target: Target, query: &Query) -> Result<Filter> {
    Filter::parse(target.resource, query.text("labelSelector"), query.text("fieldSelector"))
}

fn patch(exchange: &Exchange, query: &Query) -> Result<Patch> {
    let invalid =
        |why| Err(ApiError::new(422, "Invalid", format!("PatchOptions is invalid: {why}")));
    match body::patch(exchange, query.flag("force"))? {
        Patch::Apply { .. } if query.text("fieldManager").is_empty() => {
            invalid("fieldManager: Required value: is required for apply patch")
        }
        patch @ Patch::Apply { .. } => Ok(patch),
        _ if !query.text("force").is_empty() => {
            invalid("force: Forbidden: may not be specified for non-apply patch")
        }
        patch => Ok(patch),
    }
}

pub(crate) fn respond(code: u16, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = code.try_into().unwrap_or_default();
    let json = header::HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

pub(crate) fn refusal(error: &ApiError) -> Response<Bytes> {
    respond(error.code(), error.to_status().to_string().into())
}

fn header_text(head: &Parts, name: header::HeaderName) -> &str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
