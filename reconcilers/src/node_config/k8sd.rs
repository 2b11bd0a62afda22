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

use super::{Data, KubeletSettings, PublicKeys, Refusal};

pub(crate) const SIGNATURE: &str = "k8sd-mac";
pub(crate) const KUBE_PROXY: &str = "kube-proxy-enabled";
const TAINTS: &str = "control-plane-taints";
const KUBELET: [&str; 3] = ["cloud-provider", "cluster-dns", "cluster-domain"];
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
        // Go reads a null in the list as an empty string.
        let taints = data
            .get(TAINTS)
            .map(|text| serde_json::from_str::<Option<Vec<Option<String>>>>(text))
            .transpose();
        let taints =
            taints.map_err(|_| Refusal(format!("{TAINTS} is not a JSON array of strings")))?;
        let taints = taints.map(|list| {
            json!(
                list.map(|all| all.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>())
            )
        });
        let fields: Vec<_> = match self {
            Self::Struct => KUBELET
                .into_iter()
                .filter_map(|key| Some((key, json!(data.get(key)?))))
                .chain(taints.map(|it| (TAINTS, it)))
                .collect(),
            Self::Map if data.get(KUBE_PROXY).is_some_and(|it| it != "true" && it != "false") => {
                return Err(Refusal(format!("{KUBE_PROXY} is neither true nor false")));
            }
            Self::Map => data
                .iter()
                .filter(|(key, _)| *key != SIGNATURE)
                .map(|(key, text)| (key.as_str(), json!(text)))
                .collect(),
        };
        let fields: Vec<_> = fields
            .iter()
            .map(|(key, value)| format!("{}:{}", go_json(&json!(key)), go_json(value)))
            .collect();
        Ok(format!("{{{}}}", fields.join(",")))
    }

    /// Checks the data as a k8sd node that reads this shape does.
    ///
    /// # Errors
    /// If that node would refuse it.
    pub fn verify(self, data: &Data, keys: &PublicKeys) -> Result<(), Refusal> {
        let (message, encoded) = (
            self.signed_bytes(data)?,
            data.get(SIGNATURE).ok_or_else(|| Refusal("it is not signed".into()))?,
        );
        let signature = BASE64
            .decode(encoded.replace(['\r', '\n'], ""))
            .map_err(|_| Refusal(format!("{SIGNATURE} is not base64")))?;
        let is_valid = |key| {
            UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key)
                .verify(message.as_bytes(), &signature)
                .is_ok()
        };
        match keys.rsa.iter().any(is_valid) {
            true => Ok(()),
            false => Err(Refusal(
                "no trusted key has signed it; it was edited, or the key is another".into(),
            )),
        }
    }
}

pub(crate) fn read(data: &Data, keys: &PublicKeys) -> Result<Config, Refusal> {
    let shape = match K8sdShape::Struct.verify(data, keys) {
        Ok(()) => K8sdShape::Struct,
        Err(_) => K8sdShape::Map.verify(data, keys).map(|()| K8sdShape::Map)?,
    };
    let [cloud_provider, cluster_dns, cluster_domain] = KUBELET.map(|key| data.get(key).cloned());
    // An older publisher's silence is not a word to start kube-proxy.
    let kube_proxy =
        data.get(KUBE_PROXY).filter(|_| shape == K8sdShape::Map).map(|it| it == "true");
    Ok(Config {
        shape,
        kubelet: KubeletSettings { cloud_provider, cluster_dns, cluster_domain },
        kube_proxy,
    })
}

impl K8sdSigner {
    /// Reads an RSA private key in PKCS#1 or PKCS#8 PEM.
    ///
    /// # Errors
    /// If it is anything else.
    pub fn from_pem(text: &str) -> Result<Self, Refusal> {
        let read = |block: pem::Pem| {
            RsaKeyPair::from_der(block.contents())
                .or_else(|_| RsaKeyPair::from_pkcs8(block.contents()))
                .ok()
        };
        pem::parse(text)
            .ok()
            .and_then(read)
            .map(Self)
            .ok_or_else(|| Refusal("is not an RSA private key in PEM".into()))
    }

    /// The data with its signature.
    ///
    /// # Errors
    /// If a reader of that shape would refuse one of the values.
    pub fn sign(&self, shape: K8sdShape, mut data: Data) -> Result<Data, Refusal> {
        let mut signature = vec![0; self.0.public().modulus_len()];
        // This padding draws nothing from the random source.
        let signed = self.0.sign(
            &RSA_PKCS1_SHA256,
            &SystemRandom::new(),
            shape.signed_bytes(&data)?.as_bytes(),
            &mut signature,
        );
        signed.map_err(|_| Refusal("the key cannot sign".into()))?;
        data.insert(SIGNATURE.into(), BASE64.encode(signature));
        Ok(data)
    }
}
