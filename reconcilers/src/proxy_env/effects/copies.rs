//! The Secrets and ConfigMaps that we copy into workloads' namespaces.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{ResourceExt, core::Expression};
use reconvoy::{
    Context, Creates, Deletes, ErrorKind, Input, Inputs, Key, Kind, Result, Source, Watched,
};
use serde::{Serialize, de::IgnoredAny};

use crate::proxy_env::{
    model::offer::Offer,
    spec::{Identity, ProxySettings},
};

inputs! {
    pub(crate) struct Copies(identity: &Identity) {
        pub(super) secrets: CopiesOf<Secret> = CopiesOf::declare(identity),
        pub(super) config_maps: CopiesOf<ConfigMap> = CopiesOf::declare(identity),
    }
}

impl Copies {
    /// Makes those of an offer that are in use.
    pub(crate) async fn ensure(
        &self,
        (namespace, offer): (&str, &Offer),
        is_used: impl Fn(&str) -> bool,
        settings: &ProxySettings,
        context: &Context,
    ) -> Result<()> {
        let key = |name: &String| is_used(name).then(|| Key::new(namespace, name));
        if let Some(key) = offer.login.as_ref().and_then(key) {
            self.secrets.ensure(key, || settings.login(), context).await?;
        }
        if let Some(key) = offer.bundle.as_ref().and_then(key) {
            self.config_maps.ensure(key, || settings.bundle(), context).await?;
        }
        Ok(())
    }
}

pub(crate) struct CopiesOf<K> {
    label: Arc<str>,
    pub(super) existing: Watched<()>,
    creates: Creates<K>,
    pub(super) deletes: Deletes<()>,
}

impl<K: Kind + Serialize> CopiesOf<K> {
    fn declare(identity: &Identity) -> Input<Self> {
        let label = Arc::<str>::from(identity.manager.as_str());
        let ours = Source::<K>::all().labels(Expression::Exists(identity.manager.clone()));
        let ours = ours.project(|_: IgnoredAny| Some(()));
        let inputs =
            (Deletes::declare(&ours), Watched::on_demand(ours), Creates::declare(Source::all()));
        inputs.given_as(move |(deletes, existing, creates): (_, _, Creates<K>)| {
            let creates = creates.writing_as(label.clone());
            Self { label: label.clone(), existing, creates, deletes }
        })
    }

    async fn ensure(&self, key: Key, make: impl FnOnce() -> K, context: &Context) -> Result<()> {
        if self.existing.get(&key).await?.is_some() {
            return Ok(());
        }
        let mut copy = make();
        copy.labels_mut().insert(self.label.to_string(), "copy".into());
        match context.commit(self.creates.create(&key, &copy)).await {
            // Its name stands for its content, so another workload's pass has made this very copy.
            Err(it) if it.kind() == ErrorKind::Conflict => self.existing.fetch(key).await.map(drop),
            outcome => outcome,
        }
    }
}
