//! Keeping the certificates in their Secret, and the API server's trust in them.
//!
//! Every replica does this. Each write lands only on the version that was read, so they need no leader.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::select;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::certificates::{Certificate, Certificates, Names};
use crate::{
    Env, Error, ErrorKind, Found, Patch, Result, Source,
    cache::Tracker,
    webhooks::set::Webhooks,
    write::{Method, Write},
};

const FILE: &str = "certificates.json";
const LOOK_EVERY: Duration = Duration::from_secs(20);
/// It keeps a fight over the bundle slow.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(PartialEq, Deserialize)]
struct Configuration {
    #[serde(default)]
    webhooks: Vec<Value>,
}

impl Configuration {
    fn clients(&self) -> impl Iterator<Item = &Value> {
        self.webhooks.iter().map(|it| &it["clientConfig"])
    }
}

/// The name by which the API server calls.
fn host(client: &Value) -> Option<String> {
    let service = &client["service"];
    match client["url"].as_str() {
        Some(url) => Some(url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).into()),
        None => {
            Some(format!("{}.{}.svc", service["name"].as_str()?, service["namespace"].as_str()?))
        }
    }
}

/// What is damaged is replaced.
fn stored(secret: Option<&Found<Secret>>) -> Certificates {
    let file = secret.and_then(|it| it.data.as_ref()?.get(FILE));
    file.and_then(|it| serde_json::from_slice(&it.0).ok()).unwrap_or_default()
}

pub(super) struct Keeper<'a> {
    pub(super) webhooks: &'a Webhooks,
    pub(super) env: &'a Env,
}

impl Keeper<'_> {
    pub(super) async fn run(&self, serve: impl Fn(&Certificate) -> Result<()>) -> Infallible {
        let (changed, mut complaint) = (Arc::new(Notify::new()), None);
        loop {
            let listener = changed.clone();
            let tracker = Tracker::new(self.env.cache(), Arc::new(move |_| listener.notify_one()));
            let outcome = tokio::time::timeout(LOOK_EVERY, self.keep(&tracker, &serve)).await;
            let error =
                outcome.ok().and_then(Result::err).filter(|it| it.kind() != ErrorKind::Conflict);
            let error = error.map(|it| it.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != complaint) {
                tracing::warn!("the webhooks' certificate: {error}");
            }
            complaint = error;
            select(pin!(changed.notified()), pin!(tokio::time::sleep(LOOK_EVERY))).await;
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn keep(
        &self,
        tracker: &Arc<Tracker>,
        serve: impl Fn(&Certificate) -> Result<()>,
    ) -> Result<()> {
        let (name, mut configurations) = (&*self.webhooks.name, Vec::new());
        for source in self.webhooks.configurations() {
            configurations.extend(
                self.read(tracker, source.decoded_as::<Configuration>(), name.into()).await?,
            );
        }
        let lack =
            || Error::msg(format!("no webhook configuration is named {name}; apply the manifests"));
        let owner = configurations.first().ok_or_else(lack)?;
        let names: Names =
            configurations.iter().flat_map(|it| it.clients()).filter_map(host).collect();
        let secret = self.read(tracker, self.webhooks.secret(), self.webhooks.key()).await?;
        let (all, now) = (stored(secret.as_ref()), self.env.now());
        let (bundle, renewed) = (BASE64_STANDARD.encode(all.bundle()), all.renewed(&names, now)?);
        all.to_serve(&names, now).map(&serve).transpose()?;
        if renewed != all {
            return self.store(&renewed, secret.as_ref(), owner).await;
        }
        for configuration in &configurations {
            self.trust(configuration, &bundle, &all).await?;
        }
        Ok(())
    }

    async fn read<T: Send + Sync + 'static>(
        &self,
        tracker: &Arc<Tracker>,
        source: Source<T>,
        key: crate::Key,
    ) -> Result<Option<Found<T>>> {
        let reader = self.env.cache().open(&source).tracked_by(tracker);
        reader.synced().await?;
        reader.get(key)
    }

    async fn store(
        &self,
        all: &Certificates,
        secret: Option<&Found<Secret>>,
        owner: &Found<Configuration>,
    ) -> Result<()> {
        let mut body = json!({"data": {FILE: BASE64_STANDARD.encode(serde_json::to_vec(all)?)}});
        if let Some(secret) = secret {
            return self.send(Write::merge(&secret.identity, body)).await;
        }
        // So it goes when the manifests are deleted.
        let kind = &owner.identity.address.resource;
        body["metadata"]["ownerReferences"] = json!([{"apiVersion": kind.api_version, "kind": kind.kind, "name": self.webhooks.name, "uid": owner.uid()}]);
        self.send(Write::whole(
            Method::Create,
            &self.webhooks.secret(),
            &self.webhooks.key(),
            body,
        )?)
        .await
    }

    async fn trust(
        &self,
        configuration: &Found<Configuration>,
        bundle: &str,
        all: &Certificates,
    ) -> Result<()> {
        let behind = configuration.clients().enumerate().filter(|(_, it)| it["caBundle"] != bundle);
        let set = |(index, _)| json!({"op": "add", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": bundle});
        let operations: Vec<_> = behind.map(set).collect();
        if operations.is_empty() {
            return Ok(());
        }
        // An old view of the Secret would take out what another replica has just put in.
        let secret = self.webhooks.secret();
        let live = self.env.cache().fetch(&secret.address(self.webhooks.key())).await?;
        let live = live.map(|it| secret.interpret(&it)).transpose()?.flatten();
        match stored(live.as_ref()) == *all {
            true => self.send(Write::patch(&configuration.identity, Patch::Json(operations))).await,
            false => Ok(()),
        }
    }

    async fn send(&self, write: Write) -> Result<()> {
        let (verb, method, uri, media) = write.request(&format!("{}/webhooks", self.env.domain))?;
        let reply = self.env.cache().send(&write.address, method, uri, Some((media, &write.body)));
        reply.await.map(drop).map_err(|error| error.during(format!("{verb} {}", write.address)))
    }
}
