//! From an HTTP request to a verb, and from its result to a response.

mod body;
mod discovery;
mod identity;
mod openapi;
mod protobuf;
mod reads;
mod route;
mod view;
mod writes;

use bytes::Bytes;
use http::{Method, Response, header, request::Parts};

pub(crate) use self::body::parse_documents;
use self::route::{Query, Route};
use super::{
    ApiServer, Caller, Target,
    access::Ask,
    change::Actor,
    error::{ApiError, Result},
    user::User,
    verbs::Watch,
    view::View,
};

pub(crate) struct Answer {
    pub(crate) response: Response<Bytes>,
    /// Its lines take the place of the body.
    pub(crate) watch: Option<Box<Watch>>,
}

/// Marks the response to a request that is to be made again, once a webhook has answered.
#[derive(Clone)]
pub(crate) struct Suspended;

impl Answer {
    fn whole(code: u16, body: Bytes) -> Self {
        Self { response: respond(code, body), watch: None }
    }
}

/// One request, and where it stands in the cluster's history.
pub(crate) struct Exchange<'a> {
    /// Its extensions may hold a [`User`].
    pub(crate) head: &'a Parts,
    pub(crate) body: &'a [u8],
    pub(crate) actor: Actor,
    /// The last version that the answering replica's cache has seen.
    pub(crate) replica: u64,
    /// The same in each attempt at one request, and in no other's.
    pub(crate) number: u64,
}

impl ApiServer {
    pub(crate) fn answer(&mut self, exchange: &Exchange) -> Answer {
        let user = exchange.head.extensions.get::<User>().cloned().unwrap_or_else(User::admin);
        let mut caller = Caller::new(exchange.actor.clone(), user, "");
        let outcome = self.attempt(
            || format!("request {}", exchange.number),
            |it| it.route(exchange, &mut caller),
        );
        let mut answer =
            outcome.unwrap_or_else(|error| Answer { response: refusal(&error), watch: None });
        for warning in caller.warnings.take() {
            let quoted = warning.replace('\\', "\\\\").replace('"', "\\\"");
            if let Ok(value) = format!("299 - \"{quoted}\"").parse() {
                answer.response.headers_mut().append(header::WARNING, value);
            }
        }
        answer
    }

    fn route(&mut self, exchange: &Exchange, caller: &mut Caller) -> Result<Answer> {
        let head = exchange.head;
        self.identify(head, caller)?;
        let segments = route::segments(head.uri.path())?;
        let Some(route) = Route::parse(&segments) else {
            let verb = head.method.as_str().to_lowercase();
            self.authorize(
                caller,
                &Ask { verb: &verb, resource: head.uri.path(), ..Ask::default() },
            )?;
            return Ok(Answer { response: self.describe(head, &segments)?, watch: None });
        };
        let query = Query::parse(head.uri.query());
        let verb = route.verb(&head.method, &query);
        route.authorize(self, caller, verb, &query)?;
        let resource = &route.resolve(&self.registry, &head.method)?;
        let Route { namespace, name, subresource, .. } = route;
        if subresource.is_empty() && !resource.takes(verb) {
            return Err(ApiError::method_not_allowed());
        }
        resource.deprecation().into_iter().for_each(|it| caller.warn(it));
        let (target, view) =
            (Target { resource, namespace, name, subresource }, View::negotiate(head, &query)?);
        if head.method == Method::GET {
            return self.read(target, &query, view, exchange.replica);
        }
        query.apply_to(caller, head)?;
        self.write(target, &query, view, exchange, caller)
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
    let mut response = respond(error.code(), error.to_status().to_string().into());
    if error.is_suspension() {
        response.extensions_mut().insert(Suspended);
    }
    response
}

fn header_text(head: &Parts, name: header::HeaderName) -> &str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
