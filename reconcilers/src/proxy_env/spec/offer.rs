//! What the settings offer one workload, and the copies that go with that.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::{Selector, SelectorExt};
use pem::{EncodeConfig, LineEnding, Pem};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    identity::Identity,
    no_proxy::{Bypass, omissions},
    settings::{API_HOST, ProxySettings},
    url::ProxyUrl,
};
use crate::{
    proxy_env::model::{offer::*, workload::Workload},
    spec::Problem,
};

/// The settings as far as a workload's entries follow from them. They hold no secret, and are all that a
/// replica needs to answer the webhooks.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Terms {
    /// For a namespace that may have the credentials, and as yet with no containers or list.
    offer: Offer,
    bypass: Bypass,
    credential_namespaces: Option<LabelSelector>,
    /// If it is one of the local names, and not in the list.
    pub(crate) api_host: Option<String>,
}

impl Terms {
    /// A pod template with a pin need not name the API server, so a new address restarts nothing.
    pub(crate) fn for_pins(mut self) -> Self {
        self.api_host = self.bypass.take(API_HOST);
        self
    }

    pub(crate) fn has_credentials(&self) -> bool {
        self.offer.login.is_some()
    }

    pub(crate) fn names(&self, copy: &str) -> bool {
        self.offer.copies().any(|it| it == copy)
    }

    /// The copies that a namespace may have.
    pub(crate) fn copies(&self, namespace_labels: &BTreeMap<String, String>) -> Offer {
        let selector =
            self.credential_namespaces.clone().and_then(|it| Selector::try_from(it).ok());
        let is_trusted = selector.is_some_and(|it| it.matches(namespace_labels));
        Offer { login: self.offer.login.clone().filter(|_| is_trusted), ..self.offer.clone() }
    }

    /// It fails if the workload's own additions or omissions are invalid.
    pub(crate) fn offer(
        &self,
        workload: &Workload,
        namespace_labels: &BTreeMap<String, String>,
    ) -> Result<Offer, String> {
        let (mut bypass, [added, omitted]) = (Cow::Borrowed(&self.bypass), &workload.adjustments);
        let mut offer = Offer { containers: workload.selected(), ..self.copies(namespace_labels) };
        if !added.is_empty() || !omitted.is_empty() {
            let refused = |key| move |Problem(_, why)| format!("its annotation {key}: {why}");
            let added = bypass.to_mut().add(added, "the workload", &mut Vec::new());
            added.map_err(refused(ADJUSTMENTS[0]))?;
            bypass.to_mut().omit(omitted).map_err(refused(ADJUSTMENTS[1]))?;
            offer.local_names_but.iter_mut().for_each(|it| it.extend(omissions(omitted)));
        }
        offer.no_proxy = bypass.text();
        offer.local_names_but.take_if(|_| matches!(&*offer.no_proxy, "*" | ""));
        Ok(offer)
    }
}

impl ProxySettings {
    /// There are none without a proxy.
    pub(crate) fn terms(&self, identity: &Identity) -> Option<Terms> {
        let delivery = self.has_proxy().then_some(&self.delivery)?;
        // Copies are named for their content, so that a rotation changes the pod template once.
        let name = |stem: &str, content: &str| {
            let digest = digest(&SHA256, format!("{}\n{content}", identity.manager).as_bytes());
            digest.as_ref()[..5]
                .iter()
                .fold(format!("{stem}-"), |name, it| format!("{name}{it:02x}"))
        };
        let login =
            || name("proxy-login", &format!("{}{}", delivery.salt, json!(self.login().data)));
        let proxy =
            |it: &ProxyUrl| Proxy { url: it.without_login(), has_login: it.login.is_some() };
        let offer = Offer {
            proxies: self.urls.each_ref().map(|it| it.as_ref().map(proxy)),
            upper_case_only: delivery.upper_case_only,
            login: self.has_credentials().then(login),
            // The public roots are not in the name: an operator with newer ones must restart nothing.
            bundle: delivery.trusted_ca.as_ref().map(|pem| name("proxy-ca", pem)),
            local_names_but: self.local_names_but.clone(),
            ..Offer::default()
        };
        let credential_namespaces = delivery.credential_namespaces.clone().map(Into::into);
        Some(Terms { offer, bypass: self.bypass.clone(), credential_namespaces, api_host: None })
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
