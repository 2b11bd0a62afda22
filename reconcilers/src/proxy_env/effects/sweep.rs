//! Removing the copies that nothing needs any more.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    batch::v1::Job,
    core::v1::Pod,
};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject},
};
use reconvoy::{Access, Context, Found, Input, Outcome, Result, Rights, Source, Verb, Watched};
use serde::Deserialize;

use super::copies::Copies;
use crate::{
    proxy_env::{
        model::{note, offer::Offer, workload::Workload},
        observe::{Shape, Surroundings, Uses, locality::if_allowed, pods::references},
        spec::{Identity, ProxySettings},
    },
    support::{macros::constant, pages},
};

/// How long a copy must have had no user, which covers a pod that is just being replaced. One that
/// a pod uses is looked at again as often.
const GRACE: Duration = Duration::from_secs(30);
/// The same for one that only an earlier revision names, as it may for months.
const HISTORY_LASTS: Duration = Duration::from_secs(3600);

inputs! {
    pub(crate) struct Sweeper(identity: &Arc<Identity>, copies: &Input<Copies>, workloads: &[Source<Workload>]) {
        identity: Arc<Identity> = constant(identity.clone()),
        copies: Copies = copies,
        workloads: Vec<Watched<Workload>> = Vec::from_iter(workloads.iter().cloned().map(Watched::declare)),
        surroundings: Surroundings = Surroundings::declare(),
        users: Access = Access::declare(Rights::on("", &["pods"], &[Verb::List])
            .and(Rights::on("apps", &["replicasets", "controllerrevisions"], &[Verb::List]))),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Users {
    Pods,
    /// What `kubectl rollout undo` brings back.
    Revisions,
}

/// The names that are referred to in each namespace, so that it is listed once a pass.
type InUse = BTreeMap<(Users, String), Vec<String>>;

impl Sweeper {
    pub(crate) async fn reconcile(
        self,
        settings: Arc<ProxySettings>,
        context: Context,
    ) -> Result<()> {
        self.sweep(&settings, &context).await.map(drop)
    }

    pub(crate) async fn teardown(self, context: Context) -> Result<Outcome> {
        self.sweep(&ProxySettings::none(), &context).await
    }

    /// Deletes the copies that nothing uses, and waits while any is left.
    async fn sweep(&self, settings: &ProxySettings, context: &Context) -> Result<Outcome> {
        let Copies { secrets, config_maps: maps } = &self.copies;
        let (mut outcome, mut in_use) = (Outcome::ready(), InUse::new());
        for (existing, deletes, is_login) in
            [(&secrets.existing, &secrets.deletes, true), (&maps.existing, &maps.deletes, false)]
        {
            let mut unused = Vec::new();
            // Without that right we cannot have made any.
            let copies = if_allowed(existing.read().await)?.map(|it| it.list());
            for copy in copies.unwrap_or_default() {
                let is_needed = self.is_needed(&copy, &mut in_use, context).await?
                    || self.is_history(&copy, is_login, settings, &mut in_use, context).await?;
                match is_needed {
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
        for workloads in &self.workloads {
            if workloads.read().await?.has(&Uses(copy.key().clone())) {
                return Ok(true);
            }
        }
        if !context.has_lasted(copy.uid(), GRACE) {
            return Ok(true);
        }
        // A pod of an earlier revision needs it for as long as its containers may restart.
        let is_used = self.is_named_by(Users::Pods, copy, in_use).await?;
        if is_used {
            context.recheck_after(GRACE);
        }
        Ok(is_used)
    }

    /// No revision keeps credentials in a namespace that may no longer have them.
    async fn is_history(
        &self,
        copy: &Found<()>,
        is_login: bool,
        settings: &ProxySettings,
        in_use: &mut InUse,
        context: &Context,
    ) -> Result<bool> {
        let Some(terms) = settings.terms(&self.identity) else { return Ok(false) };
        let namespace = copy.key().namespace().unwrap_or_default();
        if is_login && terms.copies(&self.surroundings.labels(namespace).await?).login.is_none() {
            return Ok(false);
        }
        let is_named =
            if_allowed(self.is_named_by(Users::Revisions, copy, in_use).await)? == Some(true);
        if is_named {
            context.recheck_after(HISTORY_LASTS);
        }
        Ok(is_named)
    }

    async fn is_named_by(
        &self,
        users: Users,
        copy: &Found<()>,
        in_use: &mut InUse,
    ) -> Result<bool> {
        let entry = (users, copy.key().namespace().unwrap_or_default().to_owned());
        if !in_use.contains_key(&entry) {
            let names = match users {
                Users::Pods => [
                    self.named_in::<Pod>(&entry.1, "", pages::UNFINISHED).await?,
                    // That of a CronJob may be between two pods.
                    self.named_in::<Job>(&entry.1, "/spec/template", "").await?,
                ]
                .concat(),
                Users::Revisions => [
                    self.named_in::<ReplicaSet>(&entry.1, "/spec/template", "").await?,
                    self.named_in::<ControllerRevision>(&entry.1, "/data/spec/template", "")
                        .await?,
                ]
                .concat(),
            };
            in_use.insert(entry.clone(), names);
        }
        Ok(in_use[&entry].iter().any(|it| it == copy.key().name()))
    }

    /// `pointer` leads from an object to a pod or its template.
    async fn named_in<K: Resource<DynamicType = ()>>(
        &self,
        namespace: &str,
        pointer: &str,
        fields: &str,
    ) -> Result<Vec<String>> {
        let objects =
            Api::namespaced_with(self.users.client(), namespace, &ApiResource::erase::<K>(&()));
        let names = |object: DynamicObject| {
            let is_over = Shape::deserialize(&object.data).is_ok_and(|it| it.is_finished_job());
            let pod = object.data.pointer(pointer).filter(|_| !is_over)?;
            let pin = pod["metadata"]["annotations"][self.identity.pin()].as_str();
            let pinned = pin.and_then(|it| note::read::<Offer>(it).ok());
            Some(
                [
                    references(&pod["spec"]),
                    pinned.iter().flat_map(Offer::copies).cloned().collect(),
                ]
                .concat(),
            )
        };
        Ok(pages::collect(objects, fields, usize::MAX, names).await?.concat())
    }
}
