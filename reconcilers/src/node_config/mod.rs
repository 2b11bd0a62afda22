//! Signed configuration for node agents: our own format, k8sd's, and their publisher.

pub(crate) mod k8sd;
mod keys;
mod kubelet;
#[cfg(feature = "handover")]
mod publisher;
pub(crate) mod signed;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use reconvoy::{Key, Rights, Source, Verb};
use serde::Serialize;

pub(crate) use self::kubelet::{KubeletSection, KubeletSettings};
#[cfg(feature = "handover")]
pub(crate) use self::publisher::{add_to, k8sd_is_told_off};
pub use self::{
    k8sd::{K8sdShape, K8sdSigner},
    keys::{PublicKeys, SigningKey},
};
use crate::{SYSTEM, stored};

/// Our ConfigMap in `kube-system`.
pub const CONFIG_MAP: &str = "reconvoy-node-config";
/// k8sd's ConfigMap in `kube-system`.
pub const K8SD_CONFIG_MAP: &str = "k8sd-config";
/// The Secret in `kube-system` with the signing keys. Each entry is one, and all of them sign.
pub const KEY_SECRET: &str = "reconvoy-signing-keys";

/// The data of a ConfigMap.
pub type Data = BTreeMap<String, String>;

/// Why a configuration or a key is not accepted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub(crate) String);

/// The signed content of a node ConfigMap.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verified {
    /// `reconvoy`, `k8sd-struct` or `k8sd-map`.
    pub format: &'static str,
    /// The bytes that the signature covers.
    pub signed: String,
}

/// Checks a node ConfigMap of any supported format, as an agent without a history would.
///
/// # Errors
/// If it is unsigned, tampered with, signed by another key, or has a value that is not allowed.
pub fn verify(data: &Data, keys: &PublicKeys) -> Result<Verified, Refusal> {
    if signed::is_ours(data) && !data.contains_key(k8sd::SIGNATURE) {
        return signed::open(data, keys).map(|(_, signed)| Verified { format: "reconvoy", signed });
    }
    let shape = k8sd::read(data, keys)?.shape;
    let format = if shape == K8sdShape::Struct { "k8sd-struct" } else { "k8sd-map" };
    Ok(Verified { format, signed: shape.signed_bytes(data)? })
}

/// One of the two ConfigMaps.
pub(crate) fn source(name: &str) -> Source<stored::Data> {
    stored::source::<ConfigMap>(&Key::new(SYSTEM, name))
}

/// What a node agent needs besides its kubelet's own rights.
pub fn agent_rights() -> Rights {
    let read = |name| Rights::of(&source(name), &[Verb::Get, Verb::List, Verb::Watch]);
    read(CONFIG_MAP).and(read(K8SD_CONFIG_MAP))
}
