//! The entries that the settings stand for in one workload, before the user's own are considered.

use serde_json::{Value, json};

pub(crate) const PROXY_NAMES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// Where OpenSSL and Go, Python's requests, and Node.js look for a CA bundle.
pub(crate) const CA_NAMES: [&str; 3] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
pub(crate) const CA_VOLUME: &str = "proxy-ca";
pub(crate) const CA_FOLDER: &str = "/etc/proxy-ca";
pub(crate) const CA_FILE: &str = "ca-bundle.crt";
/// By these annotations a workload adds to its `NO_PROXY`, and omits from it.
pub(crate) const ADJUSTMENTS: [&str; 2] = ["reconvoy.dev/no-proxy", "reconvoy.dev/no-proxy-omit"];

#[derive(Default)]
pub(crate) struct Offer {
    /// The entries of each setting: its spellings stand or fall together.
    pub(crate) variables: Vec<(&'static str, Vec<Value>)>,
    /// The name of the Secret with the credentials, and of the ConfigMap with the CA bundle.
    pub(crate) login: Option<String>,
    pub(crate) bundle: Option<String>,
    pub(crate) withholds_credentials: bool,
}

impl Offer {
    pub(super) fn mount() -> Value {
        json!({"name": CA_VOLUME, "mountPath": CA_FOLDER, "readOnly": true})
    }

    pub(super) fn volume(&self) -> Option<Value> {
        // The mode is the server's default, spelt out so that the entry reads back as it was sent.
        let source = json!({"name": self.bundle.as_ref()?, "defaultMode": 420});
        Some(json!({"name": CA_VOLUME, "configMap": source}))
    }
}
