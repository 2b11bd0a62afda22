//! Our format. The signature covers opaque bytes, so an agent can verify fields that it does not know.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::signature::{ED25519, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use super::{Data, KubeletSettings, PublicKeys, Refusal, SigningKey};
use crate::node_report::Placement;

const PAYLOAD: &str = "payload";
/// One line of base64 for each key.
const SIGNATURES: &str = "signatures";
/// Unsigned, for an administrator to hand to new nodes. No agent reads it.
pub(crate) const PUBLIC_KEYS: &str = "public-keys.pem";
/// Goes in front of the signed bytes, so that a signature made for anything else is of no use.
const CONTEXT: &[u8] = b"reconvoy node config\n";
/// It rises only for a change that an older agent must not act on. Fields are added without that.
pub(crate) const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Payload {
    pub(crate) version: u32,
    /// The UID of the namespace `kube-system`.
    pub(crate) cluster: String,
    pub(crate) counter: u64,
    /// The keys to trust from now on, in base64.
    pub(crate) keys: Vec<String>,
    /// Absent where kube-proxy is not a host service.
    pub(crate) kube_proxy: Option<Placement>,
    pub(crate) settled: Edition,
    pub(crate) next: Option<Edition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edition {
    pub(crate) id: String,
    pub(crate) kubelet: KubeletSettings,
}

impl From<KubeletSettings> for Edition {
    fn from(kubelet: KubeletSettings) -> Self {
        Self { id: kubelet.id(), kubelet }
    }
}

impl Payload {
    pub(crate) fn trusted(&self) -> PublicKeys {
        PublicKeys {
            ed25519: self.keys.iter().filter_map(|key| BASE64_STANDARD.decode(key).ok()).collect(),
            rsa: Vec::new(),
        }
    }
}

pub(crate) fn is_ours(data: &Data) -> bool {
    data.contains_key(PAYLOAD)
}

pub(crate) fn seal(payload: &Payload, keys: &[SigningKey]) -> Data {
    let bytes = serde_json::to_vec(payload).unwrap_or_default();
    let signatures = keys
        .iter()
        .map(|key| BASE64_STANDARD.encode(key.sign(&[CONTEXT, &bytes].concat())) + "\n")
        .collect();
    let public = keys.iter().map(SigningKey::public_pem).collect();
    [(PAYLOAD, BASE64_STANDARD.encode(&bytes)), (SIGNATURES, signatures), (PUBLIC_KEYS, public)]
        .map(|(key, text)| (key.into(), text))
        .into()
}

/// The payload and its text, if one of these keys has signed it.
pub(crate) fn open(data: &Data, keys: &PublicKeys) -> Result<(Payload, String), Refusal> {
    /// More than a rotation needs, and few enough to check at no cost.
    const MAX_SIGNATURES: usize = 16;
    let refuse = |why: &str| Refusal(why.into());
    let encoded: String =
        data.get(PAYLOAD).ok_or_else(|| refuse("it has no payload"))?.split_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| refuse("its payload is not base64"))?;
    let lines = data
        .get(SIGNATURES)
        .filter(|it| !it.trim().is_empty())
        .ok_or_else(|| refuse("it is not signed"))?
        .split_whitespace();
    let message = [CONTEXT, &bytes].concat();
    let is_valid = |signature: Vec<u8>| {
        keys.ed25519
            .iter()
            .any(|key| UnparsedPublicKey::new(&ED25519, key).verify(&message, &signature).is_ok())
    };
    if !lines
        .take(MAX_SIGNATURES)
        .filter_map(|line| BASE64_STANDARD.decode(line).ok())
        .any(is_valid)
    {
        return Err(refuse("no trusted key has signed it; it was edited, or the key is another"));
    }
    let text = String::from_utf8(bytes).map_err(|_| refuse("its payload is not text"))?;
    Ok((parse(&text)?, text))
}

pub(crate) fn parse(text: &str) -> Result<Payload, Refusal> {
    let payload = serde_json::from_str::<Payload>(text).ok().filter(|it| it.version == VERSION);
    payload.ok_or_else(|| {
        Refusal("it is signed, but only a newer agent can act on it; upgrade this one".into())
    })
}
