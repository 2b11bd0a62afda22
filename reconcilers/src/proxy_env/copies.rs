//! The Secrets and ConfigMaps that we copy into workloads' namespaces, and their removal.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{Api, api::ListParams, core::Expression};
use reconvoy::{
    Context, ErrorKind, Found, Key, Outcome, Result, Source, SubReconciler, async_trait,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Identity, workload::Workload};
use crate::pages;

/// How long a copy must have had no user, which covers a pod that is just being replaced.
const GRACE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Copies {
    identity: Arc<Identity>,
    pub(super) secrets: Source<()>,
    pub(super) config_maps: Source<()>,
    workloads: Vec<Source<Workload>>,
}

impl Copies {
    pub(super) fn new(identity: &Arc<Identity>, workloads: &[Source<Workload>]) -> Self {
        let ours = || Expression::Exists(identity.manager.clone());
        Self {
            secrets: Source::<Secret>::all().labels(ours()).project(|_: IgnoredAny| Some(())),
            config_maps: Source::<ConfigMap>::all()
                .labels(ours())
                .project(|_: IgnoredAny| Some(())),
            identity: identity.clone(),
            workloads: workloads.into(),
        }
    }

    pub(super) async fn exists(source: &Source<()>, key: &Key, context: &Context) -> Result<bool> {
        Ok(context.read(source).await?.get(key)?.is_some())
    }

    pub(super) async fn create(
        &self,
        source: &Source<()>,
        key: &Key,
        data: Value,
        context: &Context,
    ) -> Result<()> {
        let metadata = json!({"name": key.name(), "namespace": key.namespace(), "labels": {&self.identity.manager: "copy"}});
        match context
            .create(source, json!({"metadata": metadata, "immutable": true, "data": data}))
            .await
        {
            // Its name stands for its content, so another workload's pass has made this very copy.
            Err(error) if error.kind() == ErrorKind::Conflict => {
                context.fetch(source, key).await.map(drop)
            }
            outcome => outcome,
        }
    }

    /// Deletes the copies that nothing uses, and returns one that is left.
    async fn sweep(&self, context: &Context) -> Result<Option<Key>> {
        let mut left = None;
        for source in [&self.secrets, &self.config_maps] {
            let copies = match context.read(source).await {
                // Without that right we cannot have made any.
                Err(error) if error.kind() == ErrorKind::Forbidden => continue,
                reader => reader?.list(),
            };
            for copy in copies {
                if self.is_needed(&copy, context).await? {
                    left = Some(copy.key().clone());
                } else {
                    context.delete(&copy).await?;
                }
            }
        }
        Ok(left)
    }

    async fn is_needed(&self, copy: &Found<()>, context: &Context) -> Result<bool> {
        let key = copy.key();
        for source in &self.workloads {
            if context.read(source).await?.has(&key.to_string()) {
                return Ok(true);
            }
        }
        if !context.has_lasted(copy.uid(), GRACE) {
            return Ok(true);
        }
        // A pod of an earlier revision needs it for as long as its containers may restart.
        let pods = Api::<Pod>::namespaced(context.client(), key.namespace().unwrap_or_default());
        let uses = |pod: Pod| json!(pod.spec).to_string().contains(key.name()).then_some(());
        let is_used =
            !pages::collect(&pods, ListParams::default().fields(pages::UNFINISHED), 1, uses)
                .await?
                .is_empty();
        if is_used {
            context.recheck_after(POLL);
        }
        Ok(is_used)
    }
}

#[async_trait]
impl<P: Sync> SubReconciler<P> for Copies {
    async fn reconcile(&self, _: &P, context: &Context) -> Result<Outcome> {
        self.sweep(context).await.map(|_| Outcome::ready())
    }

    async fn teardown(&self, _: &P, context: &Context) -> Result<Outcome> {
        let waiting =
            |key| Outcome::waiting("InUse", format!("the copy {key} goes when no pod uses it"));
        Ok(self.sweep(context).await?.map_or_else(Outcome::ready, waiting))
    }
}
