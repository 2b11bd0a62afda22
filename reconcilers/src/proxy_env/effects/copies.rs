//! The Secrets and ConfigMaps that we copy into workloads' namespaces, and their removal.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{Api, ResourceExt, core::Expression};
use reconvoy::{
    Access, Context, Creates, Deletes, ErrorKind, Found, Input, Inputs, Key, Kind, Outcome, Result,
    Rights, Source, Verb, Watched,
};
use serde::{Serialize, de::IgnoredAny};

use crate::{
    proxy_env::{model::workload::Workload, observe::Uses, spec::Identity},
    support::pages,
};

/// How long a copy must have had no user, which covers a pod that is just being replaced. One that
/// a pod uses is looked at again as often.
const GRACE: Duration = Duration::from_secs(30);

inputs! {
    pub(crate) struct Copies(identity: &Identity) {
        pub(crate) secrets: CopiesOf<Secret> = CopiesOf::declare(identity),
        pub(crate) config_maps: CopiesOf<ConfigMap> = CopiesOf::declare(identity),
    }
}

pub(crate) struct CopiesOf<K> {
    label: Arc<str>,
    existing: Watched<()>,
    creates: Creates<K>,
    deletes: Deletes<()>,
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

    pub(crate) async fn ensure(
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
            Err(it) if it.kind() == ErrorKind::Conflict => self.existing.fetch(key).await.map(drop),
            outcome => outcome,
        }
    }
}

inputs! {
    pub(crate) struct Sweeper(copies: &Input<Copies>, workloads: &[Source<Workload>]) {
        copies: Copies = copies,
        workloads: Vec<Watched<Workload>> = Vec::from_iter(workloads.iter().cloned().map(Watched::declare)),
        pods: Access = Access::declare(Rights::of(&Source::<Pod>::all(), &[Verb::List])),
    }
}

/// The names that each namespace's pods refer to, so that those are listed once a pass.
type InUse = BTreeMap<String, Vec<String>>;

impl Sweeper {
    pub(crate) async fn reconcile(self, context: Context) -> Result<()> {
        self.teardown(context).await.map(drop)
    }

    /// Deletes the copies that nothing uses, and waits while any is left.
    pub(crate) async fn teardown(self, context: Context) -> Result<Outcome> {
        let Copies { secrets, config_maps: maps } = &self.copies;
        let (mut outcome, mut in_use) = (Outcome::ready(), InUse::new());
        for (existing, deletes) in
            [(&secrets.existing, &secrets.deletes), (&maps.existing, &maps.deletes)]
        {
            let (copies, mut unused) = (existing.read().await, Vec::new());
            // Without that right we cannot have made any.
            if copies.as_ref().is_err_and(|error| error.kind() == ErrorKind::Forbidden) {
                continue;
            }
            for copy in copies?.list() {
                match self.is_needed(&copy, &mut in_use, &context).await? {
                    true => {
                        outcome =
                            waiting!("InUse", "the copy {} goes when no pod uses it", copy.key())
                    }
                    false => unused.push(copy),
                }
            }
            context.commit(deletes.delete_all(&unused)).await?;
        }
        Ok(outcome)
    }

    async fn is_needed(
        &self,
        copy: &Found<()>,
        in_use: &mut InUse,
        context: &Context,
    ) -> Result<bool> {
        let (key, namespace) = (copy.key(), copy.key().namespace().unwrap_or_default());
        for workloads in &self.workloads {
            if workloads.read().await?.has(&Uses(key.clone())) {
                return Ok(true);
            }
        }
        if !context.has_lasted(copy.uid(), GRACE) {
            return Ok(true);
        }
        // A pod of an earlier revision needs it for as long as its containers may restart.
        if !in_use.contains_key(namespace) {
            let pods = Api::namespaced(self.pods.client(), namespace);
            let names = pages::collect(pods, pages::UNFINISHED, usize::MAX, references).await?;
            in_use.insert(namespace.into(), names.concat());
        }
        let is_used =
            in_use.get(namespace).is_some_and(|all| all.iter().any(|it| it == key.name()));
        if is_used {
            context.recheck_after(GRACE);
        }
        Ok(is_used)
    }
}

/// The Secrets and ConfigMaps that a pod refers to in the ways that we inject them.
fn references(pod: Pod) -> Option<Vec<String>> {
    let pod = pod.spec?;
    let containers = pod.containers.into_iter().chain(pod.init_containers.into_iter().flatten());
    let variables = containers.flat_map(|it| it.env).flatten();
    let secrets = variables.filter_map(|it| Some(it.value_from?.secret_key_ref?.name));
    let maps = pod.volumes.into_iter().flatten().filter_map(|it| Some(it.config_map?.name));
    Some(secrets.chain(maps).collect())
}
