//! Checks of single fields that several sections share.

use std::{fmt, net::IpAddr, str::FromStr, time::Duration};

use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use kube::core::Selector;
use reconvoy::{Key, Limit};
use strum::VariantNames;

use crate::api::{
    names::SYSTEM,
    resource::{ApiServer, Reference},
};

/// A field that cannot be accepted, and what to do about it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("spec.{0}: {1}")]
pub(crate) struct Problem(pub(crate) &'static str, pub(crate) String);

pub(crate) type Checked<T> = Result<T, Problem>;

/// One of an enum's names, in any letter case.
pub(crate) fn word<T: FromStr + VariantNames>(field: &'static str, text: &str) -> Checked<T> {
    let name = T::VARIANTS.iter().find(|it| it.eq_ignore_ascii_case(text.trim()));
    match name.and_then(|it| it.parse().ok()) {
        Some(known) => Ok(known),
        None => invalid!(field, "{text:?} is not known; use {}", T::VARIANTS.join(" or ")),
    }
}

/// The same for a field that may be unset.
pub(crate) fn choice<T>(field: &'static str, text: &Option<String>) -> Checked<Option<T>>
where
    T: FromStr + VariantNames,
{
    text.as_deref().map(|it| word(field, it)).transpose()
}

/// Whether a text has only lower-case letters, digits, and these signs.
pub(crate) fn is_name(text: &str, signs: &str) -> bool {
    let is_allowed =
        |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || signs.contains(it);
    !text.is_empty() && text.chars().all(is_allowed)
}

/// The key of an object, whose namespace is `kube-system` unless another is given.
pub(crate) fn reference(field: &'static str, given: &Option<Reference>) -> Checked<Option<Key>> {
    let Some(Reference { namespace, name }) = given else { return Ok(None) };
    let parts = [namespace.as_deref().unwrap_or(SYSTEM), name.as_deref().unwrap_or_default()];
    let rule = "needs a name of lower-case letters, digits, '-' and '.', as in {namespace: kube-system, name: my-name}";
    require!(parts.iter().all(|it| is_name(it, "-.")), field, "{rule}");
    Ok(Some(Key::new(parts[0], parts[1])))
}

pub(crate) fn duration(field: &'static str, text: &str) -> Checked<Duration> {
    // The parser would take "10M" for ten months.
    match humantime::parse_duration(text).ok().filter(|_| !text.contains('M')) {
        Some(span) => Ok(span),
        None => {
            invalid!(field, "{text:?} is not a duration; write it in lower case, as 30s or 10m")
        }
    }
}

pub(crate) fn timeout(field: &'static str, text: &Option<String>) -> Checked<Duration> {
    let span = duration(field, text.as_deref().unwrap_or("10m"))?;
    require!(!span.is_zero(), field, "would halt the rollout at once; allow some minutes");
    Ok(span)
}

pub(crate) fn selector(field: &'static str, given: LabelSelector) -> Checked<Selector> {
    let rule =
        "each expression needs the operator In or NotIn with values, or Exists or DoesNotExist";
    Selector::try_from(given).map_err(|_| Problem(field, rule.into()))
}

pub(crate) fn budget(field: &'static str, value: Option<IntOrString>) -> Checked<Option<Limit>> {
    let parsed = value.map(|value| match value {
        IntOrString::Int(count) => count.to_string().parse(),
        IntOrString::String(text) => text.parse(),
    });
    parsed.transpose().map_err(|why| Problem(field, why))
}

/// The cluster's address ranges.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Ranges {
    pub(crate) pods: Vec<IpNet>,
    pub(crate) services: Vec<IpNet>,
}

impl Ranges {
    pub(crate) fn parse(pods: &[String], services: &[String]) -> Checked<Self> {
        let (pods, services) = (ranges("podCIDRs", pods)?, ranges("serviceCIDRs", services)?);
        for pod in &pods {
            // The other way round is Cilium's default, 10.0.0.0/8, which it hands out from the start.
            if let Some(it) = services.iter().find(|it| it.contains(pod)) {
                let rule = "it must not lie within it";
                invalid!("podCIDRs", "{pod} overlaps the Service range {it}; {rule}");
            }
        }
        Ok(Self { pods, services })
    }
}

fn ranges(field: &'static str, texts: &[String]) -> Checked<Vec<IpNet>> {
    let range = |text: &String| match text.trim().parse::<IpNet>() {
        Ok(range) if range == range.trunc() => Ok(range),
        Ok(range) => invalid!(field, "{text:?} has host bits set; write {}", range.trunc()),
        Err(_) => invalid!(field, "{text:?} is not a range; write it as 10.244.0.0/16"),
    };
    texts.iter().map(range).collect()
}

/// An address of the API server that needs no Service.
#[derive(Clone, PartialEq)]
pub(crate) struct Endpoint {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Endpoint {
    pub(crate) fn new(server: &ApiServer, ranges: &Ranges) -> Checked<Self> {
        const HOST: &str = "apiServer.host";
        let host = server.host.as_deref().unwrap_or_default();
        let host = host.trim().trim_matches(['[', ']']).to_ascii_lowercase();
        let port = u16::try_from(server.port.unwrap_or(6443)).unwrap_or(0);
        require!(port > 0, "apiServer.port", "must be from 1 to 65535");
        let address = host.parse::<IpAddr>().ok();
        let is_host = address.is_some() || (host != "auto" && url::Host::parse(&host).is_ok());
        require!(is_host, HOST, "must be a name or an IP address, without a scheme or port");
        let is_service =
            ranges.services.iter().any(|it| address.is_some_and(|ip| it.contains(&ip)))
                || host.split('.').any(|label| label == "svc")
                || matches!(&*host, "kubernetes" | "kubernetes.default");
        let remedy = "give a node's or a load balancer's address";
        require!(
            !is_service,
            HOST,
            "{host} is a Service, which Cilium itself must route; {remedy}"
        );
        Ok(Self { host, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "https://[{}]:{}", self.host, self.port),
            false => write!(f, "https://{}:{}", self.host, self.port),
        }
    }
}
