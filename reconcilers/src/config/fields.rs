//! Checks of single fields that several sections share.

use std::time::Duration;

use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use reconvoy::Limit;

use crate::ClusterNetworkSpec;

/// A field that cannot be accepted, and what to do about it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("spec.{0}: {1}")]
pub(crate) struct Problem(pub(crate) &'static str, pub(crate) String);

pub(crate) type Checked<T> = Result<T, Problem>;

/// Refuses the first field that is set although nothing would act on it.
pub(crate) fn unsupported(fields: &[(&'static str, bool)]) -> Checked<()> {
    match fields.iter().find(|(_, is_set)| *is_set) {
        Some((field, _)) => {
            Err(Problem(field, "is not supported by this release; remove it".into()))
        }
        None => Ok(()),
    }
}

pub(crate) fn duration(
    field: &'static str,
    text: Option<&str>,
    default_seconds: u64,
) -> Checked<Duration> {
    let Some(text) = text else { return Ok(Duration::from_secs(default_seconds)) };
    humantime::parse_duration(text)
        .map_err(|_| Problem(field, format!("{text:?} is not a duration; write it as 30s or 10m")))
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
pub(crate) struct Ranges {
    pub(crate) pods: Vec<IpNet>,
    pub(crate) services: Vec<IpNet>,
}

impl Ranges {
    pub(crate) fn from_spec(spec: &ClusterNetworkSpec) -> Checked<Self> {
        let (pods, services) =
            (ranges("podCIDRs", &spec.pod_cidrs)?, ranges("serviceCIDRs", &spec.service_cidrs)?);
        for pod in &pods {
            if let Some(service) = services.iter().find(|it| it.contains(pod) || pod.contains(*it))
            {
                return Err(Problem(
                    "podCIDRs",
                    format!("{pod} overlaps the Service range {service}; they must be apart"),
                ));
            }
        }
        Ok(Self { pods, services })
    }
}

fn ranges(field: &'static str, texts: &Option<Vec<String>>) -> Checked<Vec<IpNet>> {
    let range = |text: &String| match text.trim().parse::<IpNet>() {
        Ok(range) if range == range.trunc() => Ok(range),
        Ok(range) => {
            Err(Problem(field, format!("{text:?} has host bits set; write {}", range.trunc())))
        }
        Err(_) => {
            Err(Problem(field, format!("{text:?} is not a range; write it as 10.244.0.0/16")))
        }
    };
    texts.iter().flatten().map(range).collect()
}
