//! A write that may be on its way, and how it is kept from landing late.

use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Context, Error, ErrorKind, Result,
    cache::{Address, Identity},
    write::Write,
};

/// Each attempt is one write, and two are needed unless someone else writes too.
const ATTEMPTS: usize = 6;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Intent {
    api_version: String,
    kind: String,
    plural: String,
    key: String,
    uid: Arc<str>,
    version: Arc<str>,
}

#[derive(Deserialize)]
struct Labelled {
    metadata: ObjectMeta,
}

impl Intent {
    pub(crate) fn on(Identity { address, uid, version }: &Identity) -> Self {
        let ApiResource { api_version, kind, plural, .. } = ApiResource::clone(&address.resource);
        let (key, uid, version) = (address.key.to_string(), uid.clone(), version.text.clone());
        Self { api_version, kind, plural, key, uid, version }
    }

    fn address(&self) -> Address {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, &self.kind),
            &self.plural,
        );
        Address { resource: resource.into(), key: self.key.as_str().into() }
    }

    /// Afterwards the write has landed, and the cache shows it, or it never will.
    pub(crate) async fn settle(&self, context: &Context) -> Result<()> {
        match self.move_target(context).await {
            // Else one object that admits no write would hold up every commit for ever.
            Err(error) if error.is_refusal() => {
                tracing::warn!(%error, "an earlier write cannot be fenced, and is taken to be refused too");
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// A server ignores a write that changes nothing, so a label is put on and taken off again. An
    /// annotation would raise a Deployment's generation.
    async fn move_target(&self, context: &Context) -> Result<()> {
        let address = self.address();
        let (cache, label) = (context.0.env.cache(), format!("{}/fence", context.domain()));
        let mut live = cache.fetch(&address).await?;
        for _ in 0..ATTEMPTS {
            let Some(raw) = live.filter(|raw| raw.uid() == &*self.uid) else { return Ok(()) };
            let Labelled { metadata } = serde_json::from_str(raw.json())?;
            let has_label = metadata.labels.is_some_and(|all| all.contains_key(&label));
            if !has_label && raw.version().text != self.version {
                return Ok(());
            }
            let patch = json!({"metadata": {"labels": {&label: (!has_label).then_some("true")}}});
            let write = Write::merge(&raw.identity(&address.resource), patch);
            let manager = Some(format!("{}/commit", context.domain()).into());
            live = match context.send(&Write { manager, ..write }).await {
                Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {
                    cache.fetch(&address).await?
                }
                reply => reply?,
            };
        }
        Err(Error::outdated(address))
    }
}
