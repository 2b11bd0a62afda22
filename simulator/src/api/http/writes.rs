//! Which verb each write is, and what it is answered with.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Answer, Exchange, body, reads::filter, route::Query};
use crate::{
    api::{
        ApiServer, Caller, Target,
        error::{ApiError, Result},
        object::Object,
        verbs::{Deleted, ListOptions, Patch, Written},
        view::View,
    },
    json::Json,
};

fn success() -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})
}

impl ApiServer {
    pub(super) fn write(
        &mut self,
        target: Target,
        query: &Query,
        view: View,
        exchange: &Exchange,
        caller: &mut Caller,
    ) -> Result<Answer> {
        let object = || body::object(exchange);
        let value = |code, value: Value| Ok(Answer::whole(code, value.to_string().into()));
        let Written { object, created } =
            match (exchange.head.method.as_str(), target.name, target.subresource) {
                ("POST", "", _) => {
                    Written { object: self.create(target, object()?, caller)?, created: true }
                }
                ("POST", _, "binding") => {
                    return self
                        .bind(target, &object()?, caller)
                        .and_then(|()| value(201, success()));
                }
                ("POST", _, "eviction") => {
                    return self
                        .evict(target, &object()?, caller)
                        .and_then(|()| value(201, success()));
                }
                ("POST", _, "token") => return value(201, self.issue_token(target, &object()?)?),
                ("DELETE", "", _) => return self.delete_all(target, query, view, exchange, caller),
                (_, "", _)
                | (_, _, "binding" | "eviction" | "token")
                | ("PATCH", _, "finalize") => return Err(ApiError::method_not_allowed()),
                ("PUT", _, "scale") => {
                    return value(200, self.update_scale(target, &object()?, caller)?);
                }
                ("PATCH", _, "scale") => {
                    return value(200, self.patch_scale(target, patch(exchange, query)?, caller)?);
                }
                ("PUT", ..) => self.update(target, object()?, caller)?,
                ("PATCH", ..) => self.patch(target, patch(exchange, query)?, caller)?,
                ("DELETE", _, "") => match self.delete(
                    target,
                    &body::delete_options(exchange, query, caller)?,
                    caller,
                )? {
                    Deleted::Gone(last) if !target.resource.strategy.returns_deleted => {
                        return value(200, farewell(target, &last));
                    }
                    Deleted::Gone(object) | Deleted::Pending(object) => {
                        Written { object, created: false }
                    }
                },
                _ => return Err(ApiError::method_not_allowed()),
            };
        Ok(Answer::whole(
            if created { 201 } else { 200 },
            view.encode(self, target.resource, &object),
        ))
    }

    fn delete_all(
        &mut self,
        target: Target,
        query: &Query,
        view: View,
        exchange: &Exchange,
        caller: &mut Caller,
    ) -> Result<Answer> {
        let options = body::delete_options(exchange, query, caller)?;
        let page = self
            .list(target, &ListOptions { filter: filter(target, query)?, ..Default::default() })?;
        for item in &page.items {
            self.delete(Target { name: item.name(), ..target }, &options, caller)?;
        }
        Ok(Answer::whole(200, view.encode_list(self, target.resource, &page)))
    }
}

fn farewell(target: Target, last: &Arc<Object>) -> Value {
    let (mut status, resource) = (success(), target.resource);
    status.set("details", json!({"name": last.name(), "uid": last.uid(), "kind": resource.plural}));
    status.field("details").set("group", Some(resource.group.as_str()).filter(|it| !it.is_empty()));
    status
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
