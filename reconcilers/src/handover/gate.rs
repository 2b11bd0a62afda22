//! An embedder's own test of a node.

use reconvoy::{Context, Outcome, Result, async_trait};

/// Says whether a node routes Services as it should. The API shows only that pods are Ready; a gate
/// can probe the node itself. Probe from the host network or from outside, since Cilium translates
/// ordinary pods' Service traffic even where nothing else works.
///
/// It is asked before either implementation is stopped on a node, and throughout the soak.
#[async_trait]
pub trait HealthGate: Send + Sync + 'static {
    /// Ready lets the node go on. Anything else is asked again within five seconds, and halts the
    /// rollout once `rollout.timeout` has passed.
    async fn check(&self, node: &str, context: &Context) -> Result<Outcome>;
}
