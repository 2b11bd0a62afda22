//! How things stand, for a person or a script.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{
    ClusterNetwork,
    resource::{ClusterNetworkStatus, Remark},
};

/// A `ClusterNetwork`'s status. Its `Display` is a report for a person.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    ready: bool,
    /// Whether the operator has seen the present spec.
    current: bool,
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
            reported,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.reported;
        if !self.current {
            writeln!(f, "The operator has not seen the present spec yet; is it running?")?;
        }
        for it in status.conditions.iter().flatten() {
            writeln!(
                f,
                "{}",
                format!("{:<16} {:<8}{:<16} {}", it.type_, it.status, it.reason, it.message)
                    .trim_end()
            )?;
        }
        if let Some(enabled) = status.kube_proxy_enabled {
            writeln!(f, "\nkube-proxy: {}", if enabled { "enabled" } else { "disabled" })?;
        }
        group(f, "Nodes", status.nodes.as_ref(), &status.node_remarks)?;
        group(f, "Workloads", status.workloads.as_ref(), &status.workload_remarks)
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
