//! Keys, in the PEM forms that OpenSSL reads and writes.

use std::fmt;

use pem::{EncodeConfig, LineEnding, Pem};
use ring::{
    rand::{SecureRandom, SystemRandom},
    signature::{Ed25519KeyPair, KeyPair},
};
use spki::{ObjectIdentifier, SubjectPublicKeyInfoRef};

use super::Refusal;

const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
/// What RFC 8410 puts in front of the 32 bytes of a private and of a public key.
const PRIVATE_PREFIX: [u8; 16] =
    [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];
const PUBLIC_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];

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
    encode("PUBLIC KEY", [&PUBLIC_PREFIX[..], ed25519].concat())
}

pub(crate) fn key_id(public: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, public).as_ref()[..4]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl SigningKey {
    /// A new key from the system's random source.
    ///
    /// # Errors
    /// If the system has none.
    pub fn generate() -> Result<Self, Refusal> {
        let mut seed = [0; 32];
        SystemRandom::new()
            .fill(&mut seed)
            .map_err(|_| Refusal("the system has no source of randomness".into()))?;
        Self::from_pem(&encode("PRIVATE KEY", [&PRIVATE_PREFIX[..], &seed].concat()))
    }

    /// Reads what `openssl genpkey -algorithm ed25519` writes.
    ///
    /// # Errors
    /// If it is anything else.
    pub fn from_pem(text: &str) -> Result<Self, Refusal> {
        let read = |pkcs8: Vec<u8>| {
            Some(Self { pair: Ed25519KeyPair::from_pkcs8_maybe_unchecked(&pkcs8).ok()?, pkcs8 })
        };
        let key = pem::parse(text).ok().map(Pem::into_contents).and_then(read);
        key.ok_or_else(|| {
            Refusal(
                "is not an Ed25519 private key in PEM; `reconvoy agent keygen` makes one".into(),
            )
        })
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
        let refusal =
            || Refusal("must hold Ed25519 or RSA public keys in PEM, and nothing else".into());
        let mut keys = Self::default();
        for block in pem::parse_many(text).map_err(|_| refusal())? {
            let info = SubjectPublicKeyInfoRef::try_from(block.contents())
                .ok()
                .filter(|_| block.tag() == "PUBLIC KEY");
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
