//! The entries that the settings stand for in one workload, before the user's own are considered.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::{
    ADD_ANNOTATION, CA_FOLDER, CA_NAMES, CA_VOLUME, Identity, OMIT_ANNOTATION, PROXY_NAMES,
    ProxySettings, shape::Texts,
};
use crate::fields::Problem;

const CA_FILE: &str = "ca-bundle.crt";

#[derive(Default)]
pub(super) struct Offer {
    /// The entries of each setting: its spellings stand or fall together.
    pub(super) variables: Vec<(&'static str, Vec<Value>)>,
    /// The name of the Secret with the credentials, and of the ConfigMap with the CA bundle.
    pub(super) login: Option<String>,
    pub(super) bundle: Option<String>,
    pub(super) withholds_credentials: bool,
}

impl Offer {
    /// # Errors
    /// If the workload's own additions or omissions are invalid.
    pub(super) fn new(
        settings: &ProxySettings,
        identity: &Identity,
        [additions, omissions]: &[String; 2],
        namespace_labels: &Texts,
    ) -> Result<Self, String> {
        if !settings.has_proxy() {
            return Ok(Self::default());
        }
        let mut bypass = std::borrow::Cow::Borrowed(&settings.bypass);
        let refused =
            |annotation| move |Problem(_, why)| format!("its annotation {annotation}: {why}");
        if !additions.is_empty() || !omissions.is_empty() {
            bypass
                .to_mut()
                .add(additions, "the workload", &mut Vec::new())
                .map_err(refused(ADD_ANNOTATION))?;
            bypass.to_mut().omit(omissions).map_err(refused(OMIT_ANNOTATION))?;
        }
        let delivery = &settings.delivery;
        let trusted =
            delivery.credential_namespaces.as_ref().is_some_and(|it| it.matches(namespace_labels));
        // Copies are named for their content, so that a rotation changes the pod template once.
        let name = |stem: &str, content: &str| {
            let digest = ring::digest::digest(
                &ring::digest::SHA256,
                format!("{}\n{content}", identity.manager).as_bytes(),
            );
            digest.as_ref()[..5]
                .iter()
                .fold(format!("{stem}-"), |name, byte| format!("{name}{byte:02x}"))
        };
        let login = (trusted && settings.has_credentials())
            .then(|| name("proxy-login", &format!("{}{}", delivery.salt, json!(logins(settings)))));

        // Kubernetes would expand $(NAME) and collapse $$.
        let literal = |text: &str| json!({"value": text.replace('$', "$$")});
        let urls = settings.urls.iter().zip(PROXY_NAMES).map(|(url, key)| {
            url.as_ref().map(|url| match login.as_ref().filter(|_| url.login.is_some()) {
                Some(secret) => {
                    json!({"valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
                }
                None => literal(&url.without_login()),
            })
        });
        let contents =
            urls.chain([Some(bypass.text()).filter(|it| !it.is_empty()).map(|it| literal(&it))]);
        let entry = |name: String, mut content: Value| {
            content["name"] = name.into();
            content
        };
        let mut variables: Vec<_> = (PROXY_NAMES.into_iter().zip(contents))
            .filter_map(|(name, content)| Some((name, content?)))
            .map(|(name, content)| {
                (name, settings.spellings(name).map(|it| entry(it, content.clone())).collect())
            })
            .collect();
        // The public roots are not in the name: an operator with newer ones must restart nothing.
        let bundle = delivery.trusted_ca.as_ref().map(|pem| name("proxy-ca", pem));
        if bundle.is_some() {
            variables.extend(CA_NAMES.map(|name| {
                (name, vec![entry(name.into(), literal(&format!("{CA_FOLDER}/{CA_FILE}")))])
            }));
        }
        Ok(Self {
            variables,
            withholds_credentials: settings.has_credentials() && !trusted,
            login,
            bundle,
        })
    }

    pub(super) fn mount() -> Value {
        json!({"name": CA_VOLUME, "mountPath": CA_FOLDER, "readOnly": true})
    }

    pub(super) fn volume(&self) -> Option<Value> {
        // The mode is the server's default, spelt out so that the entry reads back as it was sent.
        self.bundle
            .as_ref()
            .map(|name| json!({"name": CA_VOLUME, "configMap": {"name": name, "defaultMode": 420}}))
    }
}

fn logins(settings: &ProxySettings) -> BTreeMap<String, ByteString> {
    let urls = PROXY_NAMES.into_iter().zip(&settings.urls);
    urls.filter_map(|(key, url)| Some((key.into(), ByteString(url.as_ref()?.secret()?.into()))))
        .collect()
}

/// The Secret with the credentials.
pub(super) fn login(settings: &ProxySettings) -> Secret {
    Secret { immutable: Some(true), data: Some(logins(settings)), ..Secret::default() }
}

/// The ConfigMap with the private CA, followed by Mozilla's roots.
pub(super) fn bundle(settings: &ProxySettings) -> ConfigMap {
    let mut pem = settings.delivery.trusted_ca.clone().unwrap_or_default();
    for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in root.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    ConfigMap {
        immutable: Some(true),
        data: Some([(CA_FILE.into(), pem)].into()),
        ..ConfigMap::default()
    }
}
