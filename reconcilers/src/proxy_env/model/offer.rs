//! The entries that the settings stand for in one workload, before the user's own are considered.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::local;

pub(crate) const PROXY_NAMES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// Where OpenSSL and Go, Python's requests, and Node.js look for a CA bundle.
pub(crate) const CA_NAMES: [&str; 3] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
pub(crate) const CA_VOLUME: &str = "proxy-ca";
pub(crate) const CA_FOLDER: &str = "/etc/proxy-ca";
pub(crate) const CA_FILE: &str = "ca-bundle.crt";
/// By these annotations a workload adds to its `NO_PROXY`, and omits from it.
pub(crate) const ADJUSTMENTS: [&str; 2] = ["reconvoy.dev/no-proxy", "reconvoy.dev/no-proxy-omit"];

/// It holds no secret. Under admission a pod template carries it as its pin, so that the workload's pods
/// keep getting the same until it has had its turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Offer {
    pub(crate) containers: Vec<String>,
    /// For HTTP and for HTTPS.
    pub(crate) proxies: [Option<Proxy>; 2],
    pub(crate) no_proxy: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) upper_case_only: bool,
    /// The name of the Secret with the credentials, and of the ConfigMap with the CA bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) login: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bundle: Option<String>,
    /// If `NO_PROXY` gets the local names: which of them are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) local_names_but: Option<Vec<String>>,
    /// Those names, once an entry is about to be written.
    #[serde(skip)]
    pub(crate) local_names: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Proxy {
    /// Without credentials.
    pub(crate) url: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_login: bool,
}

/// Clients disagree on which spelling they read.
pub(crate) fn spellings(name: &str, upper_case_only: bool) -> impl Iterator<Item = String> + use<> {
    [name.to_owned()].into_iter().chain((!upper_case_only).then(|| name.to_lowercase()))
}

impl Offer {
    pub(crate) fn is_empty(&self) -> bool {
        self.containers.is_empty()
    }

    pub(crate) fn copies(&self) -> impl Iterator<Item = &String> {
        self.login.iter().chain(&self.bundle)
    }

    pub(super) fn withholds_credentials(&self) -> bool {
        self.login.is_none() && self.proxies.iter().flatten().any(|it| it.has_login)
    }

    pub(crate) fn localised(self, locality: &local::Locality) -> Self {
        let names = self.local_names_but.iter().flat_map(|omitted| locality.names(omitted).0);
        Self { local_names: names.map(|it| it.0).collect::<Vec<_>>().join(","), ..self }
    }

    /// The entries of each setting: its spellings stand or fall together.
    pub(super) fn variables(&self) -> Vec<(&'static str, Vec<Value>)> {
        // Kubernetes would expand $(NAME) and collapse $$.
        let literal =
            |name: String, text: &str| json!({"name": name, "value": text.replace('$', "$$")});
        let (mut variables, spelt) = (Vec::new(), |key| spellings(key, self.upper_case_only));
        for (key, proxy) in PROXY_NAMES.into_iter().zip(&self.proxies) {
            let Some(proxy) = proxy else { continue };
            let entry = |name| match self.login.as_ref().filter(|_| proxy.has_login) {
                Some(secret) => {
                    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
                }
                None => literal(name, &proxy.url),
            };
            variables.push((key, spelt(key).map(entry).collect()));
        }
        if !self.no_proxy.is_empty() {
            let (key, list) = (PROXY_NAMES[2], local::extended(&self.no_proxy, &self.local_names));
            variables.push((key, spelt(key).map(|name| literal(name, &list)).collect()));
        }
        let ca = |name: &'static str| {
            (name, vec![literal(name.into(), &format!("{CA_FOLDER}/{CA_FILE}"))])
        };
        variables.extend(self.bundle.iter().flat_map(|_| CA_NAMES.map(ca)));
        variables
    }

    pub(super) fn mount() -> Value {
        json!({"name": CA_VOLUME, "mountPath": CA_FOLDER, "readOnly": true})
    }

    pub(super) fn volume(&self) -> Option<Value> {
        // The mode is the server's default, spelt out so that the entry reads back as it was sent.
        let source = json!({"name": self.bundle.as_ref()?, "defaultMode": 420});
        Some(json!({"name": CA_VOLUME, "configMap": source}))
    }
}
