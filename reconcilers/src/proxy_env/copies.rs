//! The Secrets and ConfigMaps that we copy into workloads' namespaces, and their removal.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, PodSpec, Secret};
use kube::{Api, ResourceExt, api::ListParams, core::Expression};
use reconvoy::{
    Access, Context, Creates, Deletes, ErrorKind, Found, Input, Inputs, Key, Kind, Outcome, Result,
    Rights, Source, Verb, Watched,
};
use serde::{Serialize, de::IgnoredAny};

use super::{
    Identity,
    workload::{Uses, Workload},
};
use crate::pages;

/// How long a copy must have had no user, which covers a pod that is just being replaced.
const GRACE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(30);

pub(super) struct Copies {
    pub(super) secrets: CopiesOf<Secret>,
    pub(super) config_maps: CopiesOf<ConfigMap>,
}

pub(super) struct CopiesOf<K> {
    label: Arc<str>,
    existing: Watched<()>,
    creates: Creates<K>,
    deletes: Deletes<()>,
}

impl Copies {
    pub(super) fn declare(identity: &Identity) -> Input<Self> {
        (CopiesOf::declare(identity), CopiesOf::declare(identity))
            .given_as(|(secrets, config_maps)| Self { secrets, config_maps })
    }
}

impl<K: Kind + Serialize> CopiesOf<K> {
    fn declare(identity: &Identity) -> Input<Self> {
        let label = Arc::<str>::from(identity.manager.as_str());
        let ours = Source::<K>::all().labels(Expression::Exists(identity.manager.clone()));
        let ours = ours.project(|_: IgnoredAny| Some(()));
        (Deletes::declare(&ours), Watched::on_demand(ours), Creates::declare(Source::all()))
            .given_as(move |(deletes, existing, creates): (_, _, Creates<K>)| Self {
                label: label.clone(),
                existing,
                creates: creates.writing_as(label.clone()),
                deletes,
            })
    }

    pub(super) async fn ensure(
        &self,
        key: Key,
        make: impl FnOnce() -> K,
        context: &Context,
    ) -> Result<()> {
        if self.existing.get(&key).await?.is_some() {
            return Ok(());
        }
        let mut copy = make();
        copy.labels_mut().insert(self.label.to_string(), "copy".into());
        match context.commit(self.creates.create(&key, &copy)).await {
            // Its name stands for its content, so another workload's pass has made this very copy.
            Err(error) if error.kind() == ErrorKind::Conflict => {
                self.existing.fetch(key).await.map(drop)
            }
            outcome => outcome,
        }
    }
}

pub(super) struct Sweeper {
    copies: Copies,
    workloads: Vec<Watched<Workload>>,
    pods: Access,
}

impl Sweeper {
    pub(super) fn declare(copies: &Input<Copies>, workloads: &[Source<Workload>]) -> Input<Self> {
        let workloads: Vec<_> = workloads.iter().cloned().map(Watched::declare).collect();
        let pods = Access::declare(Rights::of(&Source::<Pod>::all(), &[Verb::List]));
        (copies, workloads, pods).given_as(|(copies, workloads, pods)| Self {
            copies,
            workloads,
            pods,
        })
    }

    pub(super) async fn reconcile(self, context: Context) -> Result<()> {
        self.sweep(&context).await.map(drop)
    }

    pub(super) async fn teardown(self, context: Context) -> Result<Outcome> {
        let waiting =
            |key| Outcome::waiting("InUse", format!("the copy {key} goes when no pod uses it"));
        Ok(self.sweep(&context).await?.map_or_else(Outcome::ready, waiting))
    }

    /// Deletes the copies that nothing uses, and returns one that is left.
    async fn sweep(&self, context: &Context) -> Result<Option<Key>> {
        let (Copies { secrets, config_maps }, mut left, mut in_use) =
            (&self.copies, None, BTreeMap::new());
        for (existing, deletes) in
            [(&secrets.existing, &secrets.deletes), (&config_maps.existing, &config_maps.deletes)]
        {
            let copies = match existing.read().await {
                // Without that right we cannot have made any.
                Err(error) if error.kind() == ErrorKind::Forbidden => continue,
                reader => reader?.list(),
            };
            let mut unused = Vec::new();
            for copy in copies {
                match self.is_needed(&copy, &mut in_use, context).await? {
                    true => left = Some(copy.key().clone()),
                    false => unused.push(copy),
                }
            }
            context.commit(deletes.delete_all(&unused)).await?;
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
        for workloads in &self.workloads {
            if workloads.read().await?.has(&Uses(key.clone())) {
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
                (Api::<Pod>::namespaced(self.pods.client(), namespace), BTreeSet::new());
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
