//! When the chart's version may change: by one minor at a time, and not while a node is switching.

use reconvoy::{Outcome, Result};

use super::{CiliumSettings, Installation};
use crate::observe::{
    Sources,
    terms::{AgentMinor, NodeFact},
};

fn skips(cilium: &CiliumSettings, minor: u32) -> Option<String> {
    (minor.abs_diff(cilium.version.minor) > 1).then(|| {
        format!("spec.cilium.version: 1.{minor} runs, and Cilium moves one minor version at a time")
    })
}

/// Why the spec's version cannot follow what is installed, if it cannot.
pub(crate) fn skipped(cilium: &CiliumSettings, installation: &Installation) -> Option<String> {
    skips(cilium, installation.version()?.minor)
}

/// Fails while agents of an earlier upgrade remain, or nodes are in transit.
pub(super) async fn wait_for_nodes(sources: &Sources, cilium: &CiliumSettings) -> Result<()> {
    let mut running = sources.pods.read().await?.terms().into_iter();
    let skipped = running.find_map(|AgentMinor((namespace, minor))| {
        skips(cilium, minor).filter(|_| namespace == cilium.release.namespace)
    });
    if let Some(message) = skipped {
        return Err(Outcome::blocked("SkippedVersion", message).into());
    }
    match sources.nodes.read().await?.has(&NodeFact::Switching) {
        true => Err(Outcome::waiting(
            "NodesInTransit",
            "the chart changes once the nodes have come to rest",
        )
        .into()),
        false => Ok(()),
    }
}
