//! The Secrets and ConfigMaps that we copy into workloads' namespaces, and their removal.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, PodSpec, Secret};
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
        let (mut left, mut in_use) = (None, BTreeMap::new());
        for source in [&self.secrets, &self.config_maps] {
            let copies = match context.read(source).await {
                // Without that right we cannot have made any.
                Err(error) if error.kind() == ErrorKind::Forbidden => continue,
                reader => reader?.list(),
            };
            for copy in copies {
                if self.is_needed(&copy, &mut in_use, context).await? {
                    left = Some(copy.key().clone());
                } else {
                    context.delete(&copy).await?;
                }
            }
        }
        Ok(left)
    }

    /// `in_use` keeps what each namespace's pods refer to, so that they are listed once a pass.
    async fn is_needed(
        &self,
        copy: &Found<()>,
        in_use: &mut BTreeMap<String, BTreeSet<String>>,
        context: &Context,
    ) -> Result<bool> {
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
        let namespace = key.namespace().unwrap_or_default();
        if !in_use.contains_key(namespace) {
            let (pods, mut names) =
                (Api::<Pod>::namespaced(context.client(), namespace), BTreeSet::new());
            pages::collect(&pods, ListParams::default().fields(pages::UNFINISHED), 1, |pod| {
                names.extend(pod.spec.into_iter().flat_map(references));
                None::<()>
            })
            .await?;
            in_use.insert(namespace.into(), names);
        }
        let is_used = in_use.get(namespace).is_some_and(|names| names.contains(key.name()));
        if is_used {
            context.recheck_after(POLL);
        }
        Ok(is_used)
    }
}

/// The Secrets and ConfigMaps that a pod refers to in the ways that we inject them.
fn references(pod: PodSpec) -> impl Iterator<Item = String> {
    let containers = pod.containers.into_iter().chain(pod.init_containers.into_iter().flatten());
    let variables = containers.flat_map(|it| it.env).flatten();
    let secrets = variables.filter_map(|it| Some(it.value_from?.secret_key_ref?.name));
    secrets.chain(pod.volumes.into_iter().flatten().filter_map(|it| Some(it.config_map?.name)))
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
