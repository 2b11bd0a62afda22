//! k8sd's `k8sd-config`. Its signature covers Go's JSON of the content, in one of two shapes.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaKeyPair, UnparsedPublicKey},
};
use serde_json::{Value, json};

use super::keys::{Data, PublicKeys, Refusal, UNTRUSTED, refusal};
use crate::model::KubeletSettings;

pub(crate) const SIGNATURE: &str = "k8sd-mac";
pub(crate) const KUBE_PROXY: &str = "kube-proxy-enabled";
const TAINTS: &str = "control-plane-taints";
/// As lenient as Go's.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// What k8sd's signature covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum K8sdShape {
    /// Up to 1.35: the kubelet's keys, and the taints as an array. Other keys are unsigned.
    Struct,
    /// From 1.36: every key, each value as a string.
    Map,
}

/// k8sd's RSA key.
pub struct K8sdSigner(RsaKeyPair);

/// The signed part of a `k8sd-config`.
pub(crate) struct Config {
    pub(crate) shape: K8sdShape,
    pub(crate) kubelet: KubeletSettings,
    /// `None` if nothing signed says.
    pub(crate) kube_proxy: Option<bool>,
}

fn go_json(value: &Value) -> String {
    let escape = |text: String, it: char| text.replace(it, &format!("\\u{:04x}", u32::from(it)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(value.to_string(), escape)
}

impl K8sdShape {
    /// The text that a reader of this shape derives from the data, and checks the signature of.
    ///
    /// # Errors
    /// If that reader would refuse one of the values.
    pub fn signed_bytes(self, data: &Data) -> Result<String, Refusal> {
        let taints =
            data.get(TAINTS).map(|it| serde_json::from_str::<Option<Vec<Option<String>>>>(it));
        let taints = taints
            .transpose()
            .map_err(|_| refusal(format!("{TAINTS} is not a JSON array of strings")))?;
        // Go reads a null in the list as an empty string.
        let texts = |all: Vec<_>| Value::from_iter(all.into_iter().map(Option::unwrap_or_default));
        let field =
            |key: &str, value: Value| format!("{}:{}", go_json(&json!(key)), go_json(&value));
        let mut entries =
            Vec::from_iter(data.iter().map(|(key, text)| (key.as_str(), json!(text))));
        if self == Self::Struct {
            entries.retain(|(key, _)| KubeletSettings::FLAGS.contains(key));
            entries.extend(taints.map(|list| (TAINTS, json!(list.map(texts)))));
        } else if data.get(KUBE_PROXY).is_some_and(|it| it != "true" && it != "false") {
            return Err(refusal(format!("{KUBE_PROXY} is neither true nor false")));
        }
        let signed = entries.into_iter().filter(|it| it.0 != SIGNATURE);
        Ok(format!("{{{}}}", signed.map(|(key, it)| field(key, it)).collect::<Vec<_>>().join(",")))
    }

    /// Checks the data as a k8sd node that reads this shape does.
    ///
    /// # Errors
    /// If that node would refuse it.
    pub fn verify(self, data: &Data, keys: &PublicKeys) -> Result<(), Refusal> {
        let (message, encoded) = (self.signed_bytes(data)?, data.get(SIGNATURE));
        let encoded = encoded.ok_or(refusal("it is not signed"))?.replace(['\r', '\n'], "");
        let signature = BASE64.decode(encoded).map_err(|_| refusal("k8sd-mac is not base64"))?;
        let mut keys =
            keys.rsa.iter().map(|it| UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, it));
        keys.find_map(|key| key.verify(message.as_bytes(), &signature).ok())
            .ok_or(refusal(UNTRUSTED))
    }
}

pub(crate) fn read(data: &Data, keys: &PublicKeys) -> Result<Config, Refusal> {
    let shape = match K8sdShape::Struct.verify(data, keys) {
        Ok(()) => K8sdShape::Struct,
        Err(_) => K8sdShape::Map.verify(data, keys).map(|()| K8sdShape::Map)?,
    };
    let [cloud_provider, cluster_dns, cluster_domain] =
        KubeletSettings::FLAGS.map(|key| data.get(key).cloned());
    // An older publisher's silence is not a word to start kube-proxy.
    let kube_proxy =
        data.get(KUBE_PROXY).filter(|_| shape == K8sdShape::Map).map(|it| it == "true");
    let kubelet = KubeletSettings { cloud_provider, cluster_dns, cluster_domain };
    Ok(Config { shape, kubelet, kube_proxy })
}

impl K8sdSigner {
    /// Reads an RSA private key in PKCS#1 or PKCS#8 PEM.
    ///
    /// # Errors
    /// If it is anything else.
    pub fn from_pem(text: &str) -> Result<Self, Refusal> {
        let der = pem::parse(text).map(pem::Pem::into_contents).unwrap_or_default();
        let pair = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der));
        pair.map(Self).map_err(|_| refusal("is not an RSA private key in PEM"))
    }

    /// The data with its signature.
    ///
    /// # Errors
    /// If a reader of that shape would refuse one of the values.
    pub fn sign(&self, shape: K8sdShape, mut data: Data) -> Result<Data, Refusal> {
        let (text, mut signature) =
            (shape.signed_bytes(&data)?, vec![0; self.0.public().modulus_len()]);
        // This padding draws nothing from the random source.
        let signed =
            self.0.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature);
        signed.map_err(|_| refusal("the key cannot sign"))?;
        data.insert(SIGNATURE.into(), BASE64.encode(signature));
        Ok(data)
    }
}
