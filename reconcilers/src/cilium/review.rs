//! The rule for every write to Cilium: it may change only what the spec asks it to.
//!
//! What is in force is compared with the live objects. Where they differ, someone else has had a
//! hand in it, and a write that would undo that is refused.

use kube::Client;
use reconvoy::Result;
use serde_json::{Value, json};

use super::{
    comparison::{Difference, Live, Rendering, differences},
    flux,
    helm::{Helm, Revision, Upgrade},
    installation::Installation,
    objections::Objections,
};
use crate::{
    api::{Custody, names::*},
    model::Profile,
    spec::cilium::{CiliumSettings, Version, stamps::*, values::OWNED},
    support::{
        paths::{self, join, leaves},
        secrecy::secret_leaves,
    },
};

/// The field managers under which our values reach the cluster.
const DELIVERERS: [&str; 3] = ["helm", "helm-controller", "argocd-controller"];

/// A write that is about to be made, or only thought of.
pub(crate) struct Review<'a> {
    pub(crate) client: &'a Client,
    pub(crate) helm: &'a dyn Helm,
    pub(crate) cilium: &'a CiliumSettings,
    pub(crate) default: Profile,
    pub(crate) installation: &'a Installation,
    pub(crate) past: Past,
}

/// What Cilium's objects do not show of our earlier writes.
pub(crate) struct Past {
    custody: Custody,
    /// The version and values in Flux's ConfigMap.
    pub(crate) handed: Option<(String, Value)>,
}

#[derive(Default)]
pub(crate) struct Verdict {
    /// The values to deliver, unless there are objections.
    pub(crate) values: Value,
    pub(crate) objections: Objections,
    /// What others have done to the fields that the spec steers. The write sets those right.
    pub(crate) undone: Vec<Difference>,
    pub(crate) live: Live,
}

impl Past {
    pub(crate) async fn read(
        client: &Client,
        cilium: &CiliumSettings,
        custody: Custody,
    ) -> Result<Self> {
        Ok(Self { custody, handed: flux::handed(client, cilium).await? })
    }
}

impl Review<'_> {
    pub(crate) async fn verdict(&self) -> Result<Verdict> {
        let mut verdict = match self.ours() {
            _ if !self.installation.exists() => Verdict {
                values: self.values(self.last(), Restart::IfChanged),
                ..Verdict::default()
            },
            Some(ours) => self.after_ours(ours).await?,
            None => self.after_theirs().await?,
        };
        verdict.objections.revision = self.revision().map_or(0, |it| it.number);
        Ok(verdict)
    }

    /// Everything in the cluster that these values would change, but for our bookkeeping.
    pub(crate) async fn changes(&self, values: &Value) -> Result<Vec<Difference>> {
        let (found, ..) = self.compare(&self.applied().await?, values).await?;
        Ok(found.into_iter().filter(|it| !it.is_bookkeeping()).collect())
    }

    /// Whether the plan's version and values are what was last delivered.
    pub(crate) fn is_recorded(&self) -> bool {
        let last = match self.is_by_flux() {
            true => self.handed().filter(|it| !self.cilium.is_forged(*it)),
            false => self.ours().filter(|_| self.revision().is_some_and(Revision::is_deployed)),
        };
        last.is_some_and(|it| it.stamp() == Some(&self.cilium.stamp(self.default)))
    }

    fn is_by_flux(&self) -> bool {
        self.cilium.config_map.is_some()
    }

    fn revision(&self) -> Option<&Revision> {
        self.installation.revision.as_ref()
    }

    fn handed(&self) -> Option<Installed<'_>> {
        self.past.handed.as_ref().map(|(version, values)| Installed { version, values })
    }

    /// The version and values in force, as far as anything records them.
    pub(crate) fn last(&self) -> Option<Installed<'_>> {
        let theirs = self.handed().filter(|it| it.stamp().is_none());
        self.ours().or(self.installation.recorded()).or(theirs)
    }

    /// The same, if we delivered them.
    pub(crate) fn ours(&self) -> Option<Installed<'_>> {
        let (installed, is_sealed) = match self.is_by_flux() {
            true => (self.handed().filter(|_| self.installation.stamp().is_some())?, None),
            false => (self.installation.recorded()?, self.revision()?.is_ours),
        };
        installed.stamp()?;
        is_sealed.unwrap_or_else(|| !self.cilium.is_forged(installed)).then_some(installed)
    }

    /// The values that would follow these, spelt as what runs.
    pub(crate) fn values(&self, last: Option<Installed>, restart: Restart) -> Value {
        let (Self { cilium, default, .. }, host) = (self, self.installation.endpoint("HOST"));
        let values = match &self.installation.config {
            Some(live) => cilium.values_beside(*default, live, host.unwrap_or_default()),
            None => cilium.values_with(*default),
        };
        cilium.stamped(values, *default, last, restart)
    }

    async fn render(&self, Installed { version, values }: Installed<'_>) -> Result<Rendering> {
        Ok(Rendering::new(self.helm.render(&Upgrade::of(self.cilium, version, values)).await?))
    }

    /// The spec's version with these values. Under Flux, the secret ones stay with the `HelmRelease`.
    async fn render_next(&self, values: &Value) -> Result<Rendering> {
        let mut whole = json!({});
        for (path, secret) in self.recorded_secrets().filter(|_| self.is_by_flux()) {
            paths::put(&mut whole, &path, secret.clone());
        }
        paths::overlay(&mut whole, values);
        self.render(Installed { version: &self.cilium.version.to_string(), values: &whole }).await
    }

    fn recorded_secrets(&self) -> impl Iterator<Item = (String, &Value)> {
        self.installation.recorded().into_iter().flat_map(|it| secret_leaves(it.values))
    }

    /// The objects of the last revision.
    async fn applied(&self) -> Result<Rendering> {
        let release = &self.installation.release;
        match (self.revision(), self.ours()) {
            (Some(it), _) => self.helm.applied(release, it.number).await.map(Rendering::new),
            (None, Some(ours)) => self.render(ours).await,
            (None, None) => Ok(Rendering::default()),
        }
    }

    /// What these values would change, what they render, and the objects that this was judged by.
    async fn compare(
        &self,
        applied: &Rendering,
        values: &Value,
    ) -> Result<(Vec<Difference>, Rendering, Live)> {
        let wanted = self.render_next(values).await?;
        let live =
            Live::read(self.client, &self.cilium.release.namespace, &[applied, &wanted]).await?;
        let mut found = differences(&live, applied, &wanted);
        // Flux will run its post-renderers again, so what they have changed stays.
        if let Some(recorded) = self.installation.recorded().filter(|_| self.is_by_flux())
            && let Ok(recorded) = self.render(recorded).await
        {
            found.retain(|it| !(it.comes_from(applied) && it.leads_to(&recorded)));
        }
        Ok((found, wanted, live))
    }

    /// We made what is in force, so every change to it is the spec's. Only edits since can be lost.
    async fn after_ours(&self, ours: Installed<'_>) -> Result<Verdict> {
        let (applied, mut values) =
            (self.applied().await?, self.values(Some(ours), Restart::IfChanged));
        let live = Live::read(self.client, &self.cilium.release.namespace, &[&applied]).await?;
        let is_applied = ours.stamp() == self.installation.stamp();
        let is_finished = self.revision().map_or(is_applied, Revision::is_deployed);
        let mut edits = differences(&live, &applied, &applied);
        edits.retain(|it| !is_our_doing(it, self.past.custody.is_interrupted || !is_finished));
        if !edits.is_empty() {
            let wanted = self.render_next(&values).await?;
            edits.retain(|it| !it.comes_from(&wanted));
        }
        if edits.iter().any(Difference::needs_restart) {
            values = self.values(self.installation.recorded().or(Some(ours)), Restart::Always);
        }
        let (undone, differences) = edits.into_iter().partition(|it| it.is_steered(self.cilium));
        let objections = Objections { differences, ..Objections::default() };
        Ok(Verdict { values, objections, undone, live })
    }

    /// Someone else made what is in force.
    async fn after_theirs(&self) -> Result<Verdict> {
        let (applied, last, custody) = (self.applied().await?, self.last(), self.past.custody);
        let mut values = self.values(last, Restart::Never);
        let (mut found, wanted, live) = self.compare(&applied, &values).await?;
        let version = last.and_then(|it| Version::parse(it.version));
        // A run that was killed may have changed the settings, and not yet the pods.
        let restarts = version.is_some_and(|it| it != self.cilium.version)
            || found.iter().any(Difference::needs_restart)
            || (custody.is_interrupted && applied.needs_restart_for(&wanted));
        found.retain(|it| !(custody.is_interrupted && is_our_doing(it, true)));
        let (mut undone, mut differences): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|it| it.is_steered(self.cilium));
        let mut dropped = dropped(last, &values);
        // A change is the spec's only if the record explains what runs, and the spec has another
        // value in place of the record's.
        if let Some(last) = last.filter(|_| !custody.is_ours && !differences.is_empty()) {
            let is_base = self.is_by_flux() && !applied.is_empty();
            let base = if is_base { Ok(applied) } else { self.render(last).await };
            let mut both = last.values.clone();
            paths::overlay(&mut both, &values);
            let kept = if dropped.is_empty() { Ok(wanted) } else { self.render_next(&both).await };
            if let (Ok(base), Ok(kept)) = (base, kept) {
                differences.retain(|it| !(it.comes_from(&base) && it.leads_to(&kept)));
            }
        }
        // Certificates cannot be compared, so a secret value counts whether or not it shows.
        let is_secret =
            |path: &String| !self.is_by_flux() && self.recorded_secrets().any(|it| it.0 == *path);
        dropped.retain(|path| !differences.is_empty() || is_secret(path));
        if restarts {
            values = self.values(last, Restart::Always);
        }
        for (role, path) in [Role::Agent, Role::Envoy].into_iter().zip(OF_DAEMON_SETS) {
            let strategy = &live.daemon_set(role.app())["spec"]["updateStrategy"]["type"];
            if strategy == "OnDelete" && self.is_untouched() {
                paths::put(&mut values, &join(path, WAS_ON_DELETE), json!("true"));
            }
        }
        undone.retain(|_| custody.is_ours);
        let (claims, revision) = (self.claims().await?, 0);
        let objections = Objections { claims, values: dropped, differences, revision };
        Ok(Verdict { values, objections, undone, live })
    }

    /// Whether nothing of ours has ever reached the release.
    fn is_untouched(&self) -> bool {
        self.past.custody == Custody::default()
            && self.installation.stamp().is_none()
            && self.revision().is_none_or(|it| it.is_ours != Some(true))
    }

    /// Why the release is not ours to take, whatever its values.
    async fn claims(&self) -> Result<Vec<String>> {
        let (Installation { config, release, .. }, mut claims) = (self.installation, Vec::new());
        if !self.is_by_flux() {
            if let Some(owner) = self.installation.any_owner(self.client).await? {
                claims.push(format!("{owner} manages it, and must be stopped first, or given its values by spec.cilium.configMap"));
            } else if self.revision().is_none() && self.past.custody == Custody::default() {
                let key = self.cilium.key(&release.name);
                claims.push(format!(
                    "Helm has no record of the release {key}, so something else has installed it"
                ));
            }
        }
        if let Some(chart) = self.revision().and_then(|it| it.other_chart.as_ref()) {
            claims.push(format!("the release is of the chart {chart}, which is not Cilium's own"));
        }
        if let Some(live) = config.as_ref().filter(|it| it.replaces() && self.is_untouched()) {
            let (_, healthz, checks) = live.routing();
            if !healthz.is_empty() && healthz != self.cilium.healthz {
                claims.push(format!("it answers load balancers at {healthz} (keep that with spec.cilium.healthzBindAddress)"));
            }
            if !checks && self.cilium.node_port_checks {
                claims.push("its NodePort health checks are off (keep that with spec.cilium.nodePortHealthCheck)".into());
            }
        }
        Ok(claims)
    }
}

/// Whether a run of ours explains it, by being cut short or changed at admission.
fn is_our_doing(difference: &Difference, is_unfinished: bool) -> bool {
    let is_delivered = difference.set_by.iter().any(|it| DELIVERERS.contains(&&**it));
    is_delivered || (is_unfinished && difference.set_by.is_empty())
}

/// The paths of the values in force that the next ones lack.
fn dropped(last: Option<Installed>, next: &Value) -> Vec<String> {
    let (next, old) = (leaves(next), last.into_iter().flat_map(|it| leaves(it.values).into_keys()));
    let is_owned = |path: &str| path != "rollOutCiliumPods" && OWNED.iter().any(|it| it.0 == path);
    old.filter(|path| !next.contains_key(path) && !is_stamp(path) && !is_owned(path)).collect()
}
