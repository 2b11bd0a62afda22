//! Calls to webhooks, from a server that cannot wait.
//!
//! A request that needs an answer from outside fails as [suspended](ApiError::suspended) before it
//! has changed anything. The transport makes the call, and then the request again. Each attempt has
//! the same time and random choices, and so asks the same questions unless the objects have changed.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    ApiServer,
    error::{ApiError, Result},
};
use crate::{Moment, json::Json};

pub(crate) const MUTATING: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
pub(crate) const VALIDATING: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";
const UNSERVED: &str = "no process serves it; call Process::serve_webhooks, or register a function with reconvoy_sim::Webhooks";
/// Longer than any call may take.
const ABANDONED_AFTER: Duration = Duration::from_secs(40);

/// The body of a webhook's reply, or why there is none.
pub(crate) type Reply = Result<Value, String>;

#[derive(Clone)]
pub(crate) struct Call {
    /// Always on loopback.
    pub(crate) url: url::Url,
    /// The name that the webhook's certificate must have.
    #[cfg_attr(not(feature = "serve"), expect(dead_code, reason = "no call uses TLS"))]
    pub(crate) server_name: String,
    /// In PEM.
    #[cfg_attr(not(feature = "serve"), expect(dead_code, reason = "no call uses TLS"))]
    pub(crate) authorities: Vec<u8>,
    pub(crate) timeout: Duration,
    pub(crate) review: Value,
    ticket: u64,
    /// Tells that ticket from a later one for the same request.
    seed: u64,
    question: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Calls {
    /// Whether there is a transport that makes them.
    pub(crate) can_be_made: bool,
    /// Whether no process has served a webhook yet, so that a call fails without a wait.
    pub(crate) is_unserved: bool,
    has_gone_unserved: Cell<bool>,
    current: Option<u64>,
    tickets: RefCell<BTreeMap<u64, Ticket>>,
    unmade: RefCell<Vec<Call>>,
}

/// What the attempts at one request share.
#[derive(Clone)]
struct Ticket {
    seed: u64,
    began: Moment,
    last_tried: Moment,
    replies: BTreeMap<u64, Option<Reply>>,
    /// Whether this attempt has asked a question that has no reply yet.
    is_waiting: bool,
}

impl Calls {
    /// The moment as of which the present attempt is made.
    pub(super) fn pinned_time(&self) -> Option<Moment> {
        Some(self.tickets.borrow().get(&self.current?)?.began)
    }

    /// Keeps an attempt from going on, if any part of it has had to do without a reply.
    pub(crate) fn check_replied(&self) -> Result<()> {
        let is_waiting = self
            .current
            .is_some_and(|id| self.tickets.borrow().get(&id).is_some_and(|it| it.is_waiting));
        if is_waiting { Err(ApiError::suspended()) } else { Ok(()) }
    }

    /// A run must not pass for a webhook that was quietly skipped.
    pub(crate) fn complaint(&self) -> Option<String> {
        (self.is_unserved && self.has_gone_unserved.get())
            .then(|| format!("a webhook is called, and {UNSERVED}"))
    }

    pub(crate) fn take_unmade(&mut self) -> Vec<Call> {
        self.unmade.take()
    }

    /// Returns whether the call still waited for one.
    pub(crate) fn note_reply(&mut self, call: &Call, reply: Reply) -> bool {
        let ticket = self.tickets.get_mut().get_mut(&call.ticket).filter(|it| it.seed == call.seed);
        let place = ticket.and_then(|it| it.replies.get_mut(&call.question));
        place.filter(|it| it.is_none()).map(|it| *it = Some(reply)).is_some()
    }

    /// The calls that are under way will get no reply, so their requests ask again.
    pub(crate) fn hang_up(&mut self) {
        self.tickets.get_mut().clear();
        self.unmade.get_mut().clear();
    }
}

impl ApiServer {
    pub(crate) fn may_call(&self) -> bool {
        self.calls.can_be_made
            && (self.registry.has_converters()
                || [MUTATING, VALIDATING].iter().any(|it| self.store.has_any(it)))
    }

    /// Makes one attempt at the request that `name` stands for.
    pub(crate) fn attempt<T>(
        &mut self,
        name: impl FnOnce() -> String,
        request: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if !self.may_call() {
            return request(self);
        }
        let (id, now, tickets) =
            (xxh3_64(name().as_bytes()), self.now, self.calls.tickets.get_mut());
        tickets.retain(|_, it| now.since(it.last_tried) < ABANDONED_AFTER);
        let ticket = tickets.entry(id).or_insert_with(|| Ticket {
            seed: self.rng.u64(..),
            began: now,
            last_tried: now,
            replies: BTreeMap::new(),
            is_waiting: false,
        });
        (ticket.last_tried, ticket.is_waiting, self.calls.current) = (now, false, Some(id));
        let rng = std::mem::replace(&mut self.rng, fastrand::Rng::with_seed(ticket.seed));
        let outcome = request(self);
        (self.rng, self.calls.current) = (rng, None);
        if !outcome.as_ref().is_err_and(ApiError::is_suspension) {
            self.calls.tickets.get_mut().remove(&id);
        }
        outcome
    }

    /// The `response` of a webhook to a review, whose `uid` this adds.
    pub(crate) fn call(
        &self,
        client: &Value,
        timeout: Duration,
        mut review: Value,
    ) -> Result<Reply> {
        let mut tickets = self.calls.tickets.borrow_mut();
        let Some((id, ticket)) =
            self.calls.current.and_then(|id| Some((id, tickets.get_mut(&id)?)))
        else {
            return Err(ApiError::not_modelled(
                "calls over the network here: they need the Cargo feature \"serve\". \
                 Register the webhook as a Rust function with reconvoy_sim::Webhooks instead",
            ));
        };
        if self.calls.is_unserved {
            self.calls.has_gone_unserved.set(true);
            return Ok(Err(UNSERVED.into()));
        }
        let (url, server_name) = match self.locate(client)? {
            Ok(found) => found,
            Err(why) => return Ok(Err(why)),
        };
        let question = xxh3_64(format!("{url} {}", without_version(&review)).as_bytes());
        let uid = super::names::uid(u128::from(ticket.seed) << 64 | u128::from(question));
        match ticket.replies.get(&question) {
            Some(Some(reply)) => {
                return Ok(reply.clone().and_then(|it| response_to(&review, &uid, it)));
            }
            Some(None) => {}
            None => {
                ticket.replies.insert(question, None);
                review.field("request").set("uid", uid);
                let authorities =
                    BASE64_STANDARD.decode(client["caBundle"].text()).unwrap_or_default();
                let call = Call {
                    url,
                    server_name,
                    authorities,
                    timeout,
                    review,
                    ticket: id,
                    seed: ticket.seed,
                    question,
                };
                self.calls.unmade.borrow_mut().push(call);
            }
        }
        ticket.is_waiting = true;
        Err(ApiError::suspended())
    }

    /// A Service is taken to run on this machine, on its target port.
    fn locate(&self, client: &Value) -> Result<Result<(url::Url, String), String>> {
        let (reference, mut server_name) = (&client["service"], None);
        let address =
            match (client["url"].as_str(), reference["name"].text(), reference["namespace"].text())
            {
                (Some(url), ..) => url.to_owned(),
                (None, name, namespace) => {
                    let Some(service) = self.store.get("services", namespace, name) else {
                        return Ok(Err(format!("service {name:?} not found")));
                    };
                    let own = service["spec"]["ports"]
                        .items()
                        .iter()
                        .find(|it| it["port"] == reference["port"]);
                    let (host, port) = match (service["spec"]["externalName"].as_str(), own) {
                        (Some(host), _) => (host, reference["port"].int()),
                        (None, Some(own)) => ("127.0.0.1", self.target_port(namespace, own)),
                        (None, None) => {
                            return Ok(Err(format!(
                                "no service port {} found for service {name:?}",
                                reference["port"]
                            )));
                        }
                    };
                    server_name = Some(format!("{name}.{namespace}.svc"));
                    format!("https://{host}:{port}{}", reference["path"].text())
                }
            };
        let url = url::Url::parse(&address).ok().filter(|it| match it.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback(),
            Some(url::Host::Ipv6(address)) => address.is_loopback(),
            other => other == Some(url::Host::Domain("localhost")),
        });
        let url = url.ok_or_else(|| {
            ApiError::not_modelled(&format!("calls to {address}, which is not on loopback"))
        })?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        Ok(Ok((url, server_name.unwrap_or(host))))
    }

    /// A port's name is looked up in the workloads of the namespace.
    fn target_port(&self, namespace: &str, port: &Value) -> i64 {
        let workloads = ["deployments.apps", "statefulsets.apps", "daemonsets.apps"]
            .into_iter()
            .flat_map(|it| self.store.list(it, namespace));
        let containers =
            workloads.flat_map(|it| it["spec"]["template"]["spec"]["containers"].items());
        let named = containers
            .flat_map(|it| it["ports"].items())
            .find(|it| it["name"] == port["targetPort"]);
        port["targetPort"]
            .as_i64()
            .unwrap_or_else(|| named.map_or(&port["port"], |it| &it["containerPort"]).int())
    }
}

/// An object converts alike before and after it is stored.
fn without_version(review: &Value) -> Value {
    let mut review = review.clone();
    crate::json::edit_each(&mut review, "request.objects.metadata", &mut |it| {
        drop(it.unset("resourceVersion"))
    });
    review
}

fn response_to(review: &Value, uid: &str, mut reply: Value) -> Reply {
    let is_strict = review["apiVersion"].text().ends_with("/v1");
    if !reply["response"].is_object() {
        Err("webhook response was absent".into())
    } else if is_strict
        && (reply["apiVersion"] != review["apiVersion"] || reply["kind"] != review["kind"])
    {
        Err(format!(
            "expected webhook response of {} {}",
            review["apiVersion"].text(),
            review["kind"].text()
        ))
    } else if is_strict && reply["response"]["uid"] != uid {
        Err(format!("expected response.uid={uid:?}, got {}", reply["response"]["uid"]))
    } else {
        Ok(reply.unset("response"))
    }
}

/// The first of the versions that a webhook takes and that the server can send.
pub(crate) fn review_version(offered: &Value) -> &str {
    offered
        .items()
        .iter()
        .map(Json::text)
        .find(|it| matches!(*it, "v1" | "v1beta1"))
        .unwrap_or("v1")
}
