//! What a clean-up pod does.

use std::io;

use super::{rules::remove_rules_with, stopgap, tools::Tools};

/// Removes kube-proxy's rules from this network namespace, in every mode and backend, and no one
/// else's. It needs `iptables` and `nft`, and for the mode IPVS `ip`, `ipset` and `ipvsadm`.
///
/// # Errors
/// Unless the rules are then seen to be gone.
pub async fn remove_rules() -> io::Result<()> {
    let tools = Tools::in_folders([]);
    remove_rules_with(&tools, None).await?;
    stopgap::lift(&tools).await
}

/// The same as [`remove_rules`], but the ClusterIPs go on leading to the endpoints that they have
/// now. kube-proxy's next rules take precedence, and the copy ends once a [`Probe`](super::Probe)
/// has seen them, or after 15 minutes.
///
/// # Errors
/// Unless kube-proxy's rules are then seen to be gone. A kernel that refuses the copy is only logged.
pub async fn remove_rules_but_for_a_stopgap() -> io::Result<()> {
    let tools = Tools::in_folders([]);
    if let Err(why) = stopgap::raise(&tools).await {
        tracing::warn!("no ClusterIP answers here until kube-proxy is back: {why}");
    }
    remove_rules_with(&tools, None).await?;
    stopgap::give_way(&tools).await
}
