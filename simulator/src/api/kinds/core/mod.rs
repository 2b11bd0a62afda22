//! The core group, which is too large for one file.

pub(super) mod allocation;
pub(super) mod claims;
pub(super) mod config;
pub(super) mod containers;
pub(super) mod nodes;
pub(super) mod placement;
pub(crate) mod pod_spec;
pub(super) mod pods;
pub(super) mod quotas;
pub(crate) mod resources;
pub(super) mod security;
pub(super) mod services;
pub(super) mod volumes;

use serde_json::Value;

use crate::json::Json;

pub(super) const PACKAGE: &str = "io.k8s.api.core.v1";

/// Whether a list has at most one IPv4 and one IPv6 address or range.
pub(super) fn is_one_per_family(list: &Value) -> bool {
    let is_v6 = |it: &Value| it.as_str().unwrap_or(it["ip"].text()).contains(':');
    match list.items() {
        [first, second] => is_v6(first) != is_v6(second),
        other => other.len() < 2,
    }
}
