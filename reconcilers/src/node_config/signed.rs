//! Our format. The signature covers opaque bytes, so an agent can verify fields that it does not know.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::signature::{ED25519, UnparsedPublicKey};

use super::keys::{Data, PublicKeys, Refusal, SigningKey, UNTRUSTED, refusal};
use crate::model::Payload;

const PAYLOAD: &str = "payload";
/// One line of base64 for each key.
const SIGNATURES: &str = "signatures";
/// Unsigned, for an administrator to hand to new nodes. No agent reads it.
const PUBLIC_KEYS: &str = "public-keys.pem";
/// Goes in front of the signed bytes, so that a signature made for anything else is of no use.
const CONTEXT: &[u8] = b"reconvoy node config\n";
/// More than a rotation needs, and few enough to check at no cost.
const MAX_SIGNATURES: usize = 16;

pub(crate) fn trusted_by(payload: &Payload) -> PublicKeys {
    let ed25519 = payload.keys.iter().filter_map(|key| BASE64_STANDARD.decode(key).ok()).collect();
    PublicKeys { ed25519, rsa: Vec::new() }
}

pub(crate) fn is_ours(data: &Data) -> bool {
    data.contains_key(PAYLOAD)
}

pub(crate) fn seal(payload: &Payload, keys: &[SigningKey]) -> Data {
    let bytes = serde_json::to_vec(payload).unwrap_or_default();
    let line =
        |key: &SigningKey| BASE64_STANDARD.encode(key.sign(&[CONTEXT, &bytes].concat())) + "\n";
    Data::from([
        (PAYLOAD.into(), BASE64_STANDARD.encode(&bytes)),
        (SIGNATURES.into(), keys.iter().map(line).collect()),
        (PUBLIC_KEYS.into(), keys.iter().map(SigningKey::public_pem).collect()),
    ])
}

/// The payload and its text, if one of these keys has signed it.
pub(crate) fn open(data: &Data, keys: &PublicKeys) -> Result<(Payload, String), Refusal> {
    let encoded = data.get(PAYLOAD).ok_or(refusal("it has no payload"))?.split_whitespace();
    let bytes = BASE64_STANDARD.decode(encoded.collect::<String>());
    let bytes = bytes.map_err(|_| refusal("its payload is not base64"))?;
    let lines = data.get(SIGNATURES).filter(|it| !it.trim().is_empty());
    let lines = lines.ok_or(refusal("it is not signed"))?.split_whitespace().take(MAX_SIGNATURES);
    let (message, keys) = ([CONTEXT, &bytes].concat(), keys.ed25519.iter());
    let keys: Vec<_> = keys.map(|key| UnparsedPublicKey::new(&ED25519, key)).collect();
    let mut signatures = lines.filter_map(|line| BASE64_STANDARD.decode(line).ok());
    if !signatures.any(|it| keys.iter().any(|key| key.verify(&message, &it).is_ok())) {
        return Err(refusal(UNTRUSTED));
    }
    let text = String::from_utf8(bytes).map_err(|_| refusal("its payload is not text"))?;
    Ok((parse(&text)?, text))
}

pub(crate) fn parse(text: &str) -> Result<Payload, Refusal> {
    let payload =
        serde_json::from_str(text).ok().filter(|it: &Payload| it.version == Payload::VERSION);
    payload.ok_or(refusal("it is signed, but only a newer agent can act on it; upgrade this one"))
}
