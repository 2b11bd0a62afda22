//! Keys, in the PEM forms that OpenSSL reads and writes.

use std::{collections::BTreeMap, fmt};

use pem::{EncodeConfig, LineEnding, Pem};
use pkcs8::{
    AlgorithmIdentifierRef, ObjectIdentifier, PrivateKeyInfo, SubjectPublicKeyInfoRef,
    der::{
        self, Encode,
        asn1::{BitStringRef, OctetStringRef},
    },
};
use ring::{
    rand::{SystemRandom, generate},
    signature::{Ed25519KeyPair, KeyPair},
};

const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const ALGORITHM: AlgorithmIdentifierRef = AlgorithmIdentifierRef { oid: ED25519, parameters: None };

pub(super) const UNTRUSTED: &str =
    "no trusted key has signed it; it was edited, or the key is another";

/// The data of a ConfigMap.
pub type Data = BTreeMap<String, String>;

/// Why a configuration or a key is not accepted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

pub(crate) fn refusal(why: impl Into<String>) -> Refusal {
    Refusal(why.into())
}

/// An Ed25519 key that signs node configuration.
pub struct SigningKey {
    pair: Ed25519KeyPair,
    pkcs8: Vec<u8>,
}

/// The keys that a node trusts: Ed25519 for our format, and RSA for k8sd's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PublicKeys {
    pub(crate) ed25519: Vec<Vec<u8>>,
    pub(crate) rsa: Vec<Vec<u8>>,
}

fn encode(label: &str, der: Vec<u8>) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

fn public_pem(ed25519: &[u8]) -> String {
    let info =
        |subject_public_key| SubjectPublicKeyInfoRef { algorithm: ALGORITHM, subject_public_key };
    let der = BitStringRef::from_bytes(ed25519).and_then(|it| info(it).to_der());
    encode("PUBLIC KEY", der.unwrap_or_default())
}

fn private_der(seed: [u8; 32]) -> der::Result<Vec<u8>> {
    PrivateKeyInfo::new(ALGORITHM, &OctetStringRef::new(&seed)?.to_der()?).to_der()
}

fn key_id(public: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, public);
    digest.as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl SigningKey {
    /// A new key from the system's random source.
    ///
    /// # Errors
    /// If the system has none.
    pub fn generate() -> Result<Self, Refusal> {
        let seed = generate(&SystemRandom::new()).ok();
        let key = seed.and_then(|it| Self::from_der(private_der(it.expose()).ok()?));
        key.ok_or(refusal("the system has no source of randomness"))
    }

    fn from_der(pkcs8: Vec<u8>) -> Option<Self> {
        Some(Self { pair: Ed25519KeyPair::from_pkcs8_maybe_unchecked(&pkcs8).ok()?, pkcs8 })
    }

    /// Reads what `openssl genpkey -algorithm ed25519` writes.
    ///
    /// # Errors
    /// If it is anything else.
    pub fn from_pem(text: &str) -> Result<Self, Refusal> {
        let why = "is not an Ed25519 private key in PEM; `reconvoy agent keygen` makes one";
        pem::parse(text).ok().and_then(|it| Self::from_der(it.into_contents())).ok_or(refusal(why))
    }

    /// The private key, which belongs in a Secret and nowhere else.
    pub fn to_pem(&self) -> String {
        encode("PRIVATE KEY", self.pkcs8.clone())
    }

    /// The public key, for nodes.
    pub fn public_pem(&self) -> String {
        public_pem(self.public())
    }

    /// Eight hex digits that name it.
    pub fn id(&self) -> String {
        key_id(self.public())
    }

    pub(crate) fn public(&self) -> &[u8] {
        self.pair.public_key().as_ref()
    }

    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.pair.sign(message).as_ref().into()
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({})", self.id())
    }
}

impl PublicKeys {
    /// Reads one or more PEM public keys.
    ///
    /// # Errors
    /// If there is none, or something else is among them.
    pub fn from_pem(text: &str) -> Result<Self, Refusal> {
        let refusal = || refusal("must hold Ed25519 or RSA public keys in PEM, and nothing else");
        let mut keys = Self::default();
        for block in pem::parse_many(text).map_err(|_| refusal())? {
            let info = SubjectPublicKeyInfoRef::try_from(block.contents()).ok();
            let info = info.filter(|_| block.tag() == "PUBLIC KEY");
            match info.map(|it| (it.algorithm.oid, it.subject_public_key.raw_bytes())) {
                Some((ED25519, bytes)) => keys.ed25519.push(bytes.into()),
                Some((RSA, bytes)) => keys.rsa.push(bytes.into()),
                None if block.tag() == "RSA PUBLIC KEY" => keys.rsa.push(block.into_contents()),
                _ => return Err(refusal()),
            }
        }
        Some(keys).filter(|it| *it != Self::default()).ok_or_else(refusal)
    }

    pub(crate) fn to_pem(&self) -> String {
        let ours = self.ed25519.iter().map(|key| public_pem(key));
        ours.chain(self.rsa.iter().map(|key| encode("RSA PUBLIC KEY", key.clone()))).collect()
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.ed25519.iter().map(|key| key_id(key)).collect()
    }
}
