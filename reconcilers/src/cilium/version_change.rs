//! When the chart's version may change: by one minor at a time, and not while a node is switching.

use reconvoy::{Context, Outcome, Result};

use super::{CiliumSettings, Installation};
use crate::observe::{Role, Sources, term};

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
pub(super) async fn wait_for_nodes(
    sources: &Sources,
    cilium: &CiliumSettings,
    context: &Context,
) -> Result<()> {
    let running = context.read(&sources.pods).await?.terms(&term(
        &cilium.release.namespace,
        Role::Agent,
        "minor:",
    ));
    if let Some(message) = running.iter().find_map(|it| skips(cilium, it.parse().ok()?)) {
        return Err(Outcome::blocked("SkippedVersion", message).into());
    }
    let mut is_switching = context.read(&sources.nodes).await?.has("switching");
    for holder in context.slot_holders("handover/nodes").await? {
        // One that holds a slot and is still at rest is about to begin.
        let node = context.fetch(&sources.nodes, holder.as_str()).await?;
        is_switching |= node
            .map(|it| it.machine(context))
            .transpose()?
            .is_some_and(|it| it.state().is_switching() || it.state().is_at_rest());
    }
    match is_switching {
        true => Err(Outcome::waiting(
            "NodesInTransit",
            "the chart changes once the nodes have come to rest",
        )
        .into()),
        false => Ok(()),
    }
}
