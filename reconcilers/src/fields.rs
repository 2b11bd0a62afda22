//! Checks of single fields that several sections share.

use std::time::Duration;

use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use kube::core::Selector;
use reconvoy::{Key, Limit};

use crate::{ClusterNetworkSpec, resource::Reference};

/// A field that cannot be accepted, and what to do about it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("spec.{0}: {1}")]
pub(crate) struct Problem(pub(crate) &'static str, pub(crate) String);

pub(crate) type Checked<T> = Result<T, Problem>;

/// One of a few words, in any letter case.
pub(crate) fn choice<T: Copy>(
    field: &'static str,
    text: Option<&str>,
    options: &[(&str, T)],
) -> Checked<Option<T>> {
    let Some(text) = text else { return Ok(None) };
    match options.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())) {
        Some((_, value)) => Ok(Some(*value)),
        None => {
            let words: Vec<_> = options.iter().map(|(word, _)| *word).collect();
            Err(Problem(field, format!("{text:?} is not known; use {}", words.join(" or "))))
        }
    }
}

/// The key of an object, whose namespace is `kube-system` unless another is given.
pub(crate) fn reference(field: &'static str, given: Option<&Reference>) -> Checked<Option<Key>> {
    let Some(Reference { namespace, name }) = given else { return Ok(None) };
    let (namespace, name) =
        (namespace.as_deref().unwrap_or(crate::SYSTEM), name.as_deref().unwrap_or_default());
    let is_name = |text: &str| {
        !text.is_empty()
            && text
                .bytes()
                .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"-.".contains(&it))
    };
    match is_name(namespace) && is_name(name) {
        true => Ok(Some(Key::new(namespace, name))),
        false => Err(Problem(field, "needs a name of lower-case letters, digits, '-' and '.', as in {namespace: kube-system, name: my-name}".into())),
    }
}

pub(crate) fn duration(
    field: &'static str,
    text: Option<&str>,
    default_seconds: u64,
) -> Checked<Duration> {
    let Some(text) = text else { return Ok(Duration::from_secs(default_seconds)) };
    // The parser would take "10M" for ten months.
    humantime::parse_duration(text).ok().filter(|_| !text.contains('M')).ok_or_else(|| {
        Problem(field, format!("{text:?} is not a duration; write it in lower case, as 30s or 10m"))
    })
}

pub(crate) fn selector(field: &'static str, given: LabelSelector) -> Checked<Selector> {
    Selector::try_from(given).map_err(|_| {
        let rule =
            "each expression needs the operator In or NotIn with values, or Exists or DoesNotExist";
        Problem(field, rule.into())
    })
}

/// Ten minutes by default.
pub(crate) fn timeout(field: &'static str, text: Option<&str>) -> Checked<Duration> {
    Some(duration(field, text, 600)?)
        .filter(|it| !it.is_zero())
        .ok_or_else(|| Problem(field, "would halt the rollout at once; allow some minutes".into()))
}

pub(crate) fn budget(
    field: &'static str,
    value: Option<&IntOrString>,
    default: Limit,
) -> Checked<Limit> {
    match value {
        None => Ok(default),
        Some(IntOrString::Int(count)) => count.to_string().parse(),
        Some(IntOrString::String(text)) => text.parse(),
    }
    .map_err(|why| Problem(field, why))
}

/// The cluster's address ranges.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Ranges {
    pub(crate) pods: Vec<IpNet>,
    pub(crate) services: Vec<IpNet>,
}

impl Ranges {
    pub(crate) fn from_spec(spec: &ClusterNetworkSpec) -> Checked<Self> {
        Self::parse(
            spec.pod_cidrs.as_deref().unwrap_or_default(),
            spec.service_cidrs.as_deref().unwrap_or_default(),
        )
    }

    pub(crate) fn parse(pods: &[String], services: &[String]) -> Checked<Self> {
        let (pods, services) = (ranges("podCIDRs", pods)?, ranges("serviceCIDRs", services)?);
        for pod in &pods {
            // The other way round is Cilium's default, 10.0.0.0/8, which it hands out from the start.
            if let Some(service) = services.iter().find(|it| it.contains(pod)) {
                return Err(Problem(
                    "podCIDRs",
                    format!(
                        "{pod} overlaps the Service range {service}; it must not lie within it"
                    ),
                ));
            }
        }
        Ok(Self { pods, services })
    }
}

fn ranges(field: &'static str, texts: &[String]) -> Checked<Vec<IpNet>> {
    let range = |text: &String| match text.trim().parse::<IpNet>() {
        Ok(range) if range == range.trunc() => Ok(range),
        Ok(range) => {
            Err(Problem(field, format!("{text:?} has host bits set; write {}", range.trunc())))
        }
        Err(_) => {
            Err(Problem(field, format!("{text:?} is not a range; write it as 10.244.0.0/16")))
        }
    };
    texts.iter().map(range).collect()
}
