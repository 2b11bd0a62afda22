//! How things stand, for a person or a script.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::{api::coordination::v1::Lease, jiff::fmt::rfc2822::DateTimeParser};
use kube::{Api, Client, api::ListParams};
use reconvoy::{Error, Result};
use serde::Serialize;

use crate::api::{
    names::SYSTEM,
    resource::{ClusterNetwork, ClusterNetworkStatus, NAME, Remark},
};

/// A `ClusterNetwork`'s status. Its `Display` is a report for a person.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    ready: bool,
    /// Whether the operator has seen the present spec.
    current: bool,
    /// Whether an operator is at work; `None` if nobody has asked. Without one, all the rest is out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    operator_running: Option<bool>,
    #[serde(flatten)]
    reported: ClusterNetworkStatus,
}

impl Status {
    /// What the operator has reported.
    pub fn of(network: &ClusterNetwork) -> Self {
        let reported = network.status.clone().unwrap_or_default();
        let summary = reported.conditions.iter().flatten().find(|it| it.type_ == "Ready");
        let summary = summary.filter(|it| it.observed_generation == network.metadata.generation);
        Self {
            ready: summary.is_some_and(|it| it.status == "True"),
            current: summary.is_some(),
            operator_running: None,
            reported,
        }
    }

    /// The same, given the answer of [`operator_is_running`].
    #[must_use]
    pub fn with_operator(self, is_running: bool) -> Self {
        Self { ready: self.ready && is_running, operator_running: Some(is_running), ..self }
    }

    fn kube_proxy(&self) -> Option<String> {
        let ClusterNetworkStatus { stage, nodes, kube_proxy_enabled, .. } = &self.reported;
        let all: u32 = nodes.iter().flat_map(|it| it.values()).sum();
        let switched = nodes.as_ref().and_then(|it| it.get("Kpr")).unwrap_or(&0);
        Some(match (stage.as_deref().unwrap_or("Unknown"), (*kube_proxy_enabled)?) {
            ("Both", _) => "enabled, beside the replacement".into(),
            ("Reconfiguring", _) => "enabled, and being reconfigured".into(),
            (stage @ ("Preparing" | "Nodes"), _) => {
                format!("being turned off; {switched} of {all} nodes have switched (stage {stage})")
            }
            ("Unknown" | "Proxy", true) => "enabled".into(),
            ("Unknown" | "Replaced", false) => "disabled".into(),
            (stage, false) => format!("being turned off (stage {stage})"),
            (stage, true) => format!("being brought back (stage {stage})"),
        })
    }
}

/// Whether some operator holds and renews a Lease named `reconvoy`, by the API server's clock.
///
/// # Errors
/// If Leases cannot be read.
pub async fn operator_is_running(client: &Client) -> Result<bool> {
    let named = ListParams::default().fields("metadata.name=reconvoy");
    let leases = match Api::<Lease>::all(client.clone()).list(&named).await {
        Err(kube::Error::Api(status)) if status.code == 403 => {
            Api::namespaced(client.clone(), SYSTEM).list(&named).await?
        }
        leases => leases?,
    };
    let request = kube::core::Request::new("").get("version", &Default::default());
    let reply = client.send(request.map_err(Error::other)?.map(Into::into)).await?;
    let date = reply.headers().get("date").and_then(|it| it.to_str().ok());
    let now = date.and_then(|it| DateTimeParser::new().parse_timestamp(it).ok());
    let is_held = |lease: Lease| {
        let spec = lease.spec?;
        spec.holder_identity.filter(|it| !it.is_empty())?;
        let ends = spec.renew_time?.0.as_second() + i64::from(spec.lease_duration_seconds?);
        Some(now.is_none_or(|now| now.as_second() <= ends))
    };
    Ok(leases.into_iter().filter_map(is_held).any(|it| it))
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.reported;
        if self.operator_running == Some(false) {
            let why = "nobody renews the Lease reconvoy";
            writeln!(f, "No operator is running: {why}. What follows is out of date.")?;
            writeln!(f, "See `kubectl get pods -A -l app.kubernetes.io/name=reconvoy`.\n")?;
        } else if !self.current {
            writeln!(f, "The operator has not seen the present spec yet; is it running?")?;
        }
        for it in status.conditions.iter().flatten() {
            let line = format!("{:<16} {:<8}{:<16} {}", it.type_, it.status, it.reason, it.message);
            writeln!(f, "{}", line.trim_end())?;
        }
        self.kube_proxy().iter().try_for_each(|it| writeln!(f, "\nkube-proxy: {it}"))?;
        group(f, "Nodes", status.nodes.as_ref(), &status.node_remarks)?;
        group(f, "Workloads", status.workloads.as_ref(), &status.workload_remarks)?;
        if status.proxied_inside.is_some() {
            writeln!(f, "\nInside the cluster, and yet reached through the proxy:")?;
        }
        status.proxied_inside.iter().flatten().try_for_each(|it| writeln!(f, "  {it}"))
    }
}

fn group(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    tally: Option<&BTreeMap<String, u32>>,
    remarks: &Option<Vec<Remark>>,
) -> fmt::Result {
    let Some(tally) = tally else { return Ok(()) };
    let counts: Vec<_> = tally.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    writeln!(f, "\n{title}: {}", counts.join(", "))?;
    remarks.iter().flatten().try_for_each(|remark| {
        let [name, reason, message] = [&remark.name, &remark.reason, &remark.message]
            .map(|it| it.as_deref().unwrap_or_default());
        writeln!(f, "  {name} ({reason}): {message}")
    })
}

/// The cluster's `ClusterNetwork`.
///
/// # Errors
/// If there is none, or it cannot be read.
pub async fn network(client: &Client) -> Result<ClusterNetwork> {
    let lack = "this cluster has no ClusterNetwork; `reconvoy init` prints one to start from";
    Api::all(client.clone()).get_opt(NAME).await?.ok_or_else(|| Error::msg(lack))
}
