//! What the settings offer one workload, and the copies that go with that.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use kube::core::SelectorExt;
use pem::{EncodeConfig, LineEnding, Pem};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{identity::Identity, settings::ProxySettings};
use crate::{proxy_env::model::offer::*, spec::Problem};

impl ProxySettings {
    /// It fails if the workload's own additions or omissions are invalid.
    pub(crate) fn offer(
        &self,
        identity: &Identity,
        [additions, omissions]: &[String; 2],
        namespace_labels: &BTreeMap<String, String>,
    ) -> Result<Offer, String> {
        if !self.has_proxy() {
            return Ok(Offer::default());
        }
        let (mut bypass, delivery) = (Cow::Borrowed(&self.bypass), &self.delivery);
        if !additions.is_empty() || !omissions.is_empty() {
            let refused = |key| move |Problem(_, why)| format!("its annotation {key}: {why}");
            let added = bypass.to_mut().add(additions, "the workload", &mut Vec::new());
            added.map_err(refused(ADJUSTMENTS[0]))?;
            bypass.to_mut().omit(omissions).map_err(refused(ADJUSTMENTS[1]))?;
        }
        // Copies are named for their content, so that a rotation changes the pod template once.
        let name = |stem: &str, content: &str| {
            let digest = digest(&SHA256, format!("{}\n{content}", identity.manager).as_bytes());
            digest.as_ref()[..5]
                .iter()
                .fold(format!("{stem}-"), |name, it| format!("{name}{it:02x}"))
        };
        let is_trusted =
            delivery.credential_namespaces.iter().any(|it| it.matches(namespace_labels));
        let login = (is_trusted && self.has_credentials()).then(|| {
            name("proxy-login", &format!("{}{}", delivery.salt, json!(self.login().data)))
        });
        // The public roots are not in the name: an operator with newer ones must restart nothing.
        let bundle = delivery.trusted_ca.as_ref().map(|pem| name("proxy-ca", pem));
        // Kubernetes would expand $(NAME) and collapse $$.
        let literal =
            |name: String, text: &str| json!({"name": name, "value": text.replace('$', "$$")});
        let mut variables = Vec::<(_, Vec<Value>)>::new();
        for (key, url) in PROXY_NAMES.into_iter().zip(&self.urls) {
            let Some(url) = url else { continue };
            let entry = |name| match login.as_ref().filter(|_| url.login.is_some()) {
                Some(secret) => {
                    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
                }
                None => literal(name, &url.without_login()),
            };
            variables.push((key, self.spellings(key).map(entry).collect()));
        }
        let (key, list) = (PROXY_NAMES[2], bypass.text());
        if !list.is_empty() {
            variables.push((key, self.spellings(key).map(|name| literal(name, &list)).collect()));
        }
        let ca = |name: &'static str| {
            (name, vec![literal(name.into(), &format!("{CA_FOLDER}/{CA_FILE}"))])
        };
        variables.extend(bundle.iter().flat_map(|_| CA_NAMES.map(ca)));
        let withholds_credentials = self.has_credentials() && !is_trusted;
        Ok(Offer { variables, login, bundle, withholds_credentials })
    }

    /// The Secret with the credentials.
    pub(crate) fn login(&self) -> Secret {
        let urls = PROXY_NAMES.into_iter().zip(&self.urls);
        let data = urls
            .filter_map(|(key, it)| Some((key.into(), ByteString(it.as_ref()?.secret()?.into()))));
        Secret { immutable: Some(true), data: Some(data.collect()), ..Secret::default() }
    }

    /// The ConfigMap with the private CA, followed by Mozilla's roots.
    pub(crate) fn bundle(&self) -> ConfigMap {
        let (mut text, style) =
            (self.delivery.trusted_ca.clone().unwrap_or_default(), EncodeConfig::new());
        for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
            let block = Pem::new("CERTIFICATE", root.to_vec());
            text += &pem::encode_config(&block, style.set_line_ending(LineEnding::LF));
        }
        let data = Some([(CA_FILE.into(), text)].into());
        ConfigMap { immutable: Some(true), data, ..ConfigMap::default() }
    }
}
