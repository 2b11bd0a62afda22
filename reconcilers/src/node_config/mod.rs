//! Signed configuration for node agents, in our own format and in k8sd's.

pub(crate) mod k8sd;
mod keys;
pub(crate) mod signed;

use k8s_openapi::api::{core::v1::ConfigMap, events::v1::Event};
use reconvoy::{Key, Rights, Source, Verb};
use serde::Serialize;

pub(crate) use self::keys::refusal;
pub use self::{
    k8sd::{K8sdShape, K8sdSigner},
    keys::{Data, PublicKeys, Refusal, SigningKey},
};
use crate::{api::names::SYSTEM, support::references::Content};

/// Our ConfigMap in `kube-system`.
pub const CONFIG_MAP: &str = "reconvoy-node-config";
/// k8sd's ConfigMap in `kube-system`.
pub const K8SD_CONFIG_MAP: &str = "k8sd-config";
/// The Secret in `kube-system` with the signing keys. Each entry is one, and all of them sign.
pub const KEY_SECRET: &str = "reconvoy-signing-keys";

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
pub(crate) fn source(name: &str) -> Source<Content> {
    Source::<ConfigMap>::all().only(Key::new(SYSTEM, name)).decoded_as()
}

/// What a node agent needs besides its kubelet's own rights.
pub fn agent_rights() -> Rights {
    let read = |name| Rights::of(&source(name), &[Verb::Get, Verb::List, Verb::Watch]);
    // A kubelet may create the same objects, but only through the core group.
    let record = Rights::of(&Source::<Event>::all(), &[Verb::Create]);
    read(CONFIG_MAP).and(read(K8SD_CONFIG_MAP)).and(record)
}
