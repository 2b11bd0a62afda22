//! The rule for every write to Cilium: it may change only what the spec asks it to.
//!
//! What is in force is compared with the live objects. Where they differ, someone else has had a
//! hand in it, and a write that would undo that is refused.

use kube::Client;
use reconvoy::Result;
use serde_json::{Value, json};

use super::{
    CiliumSettings, Helm, Installation, Profile, Version,
    comparison::{Difference, Live, Rendering, differences},
    objections::Objections,
    paths::{self, join, leaves},
    stamps::{Installed, OF_DAEMON_SETS, Restart, WAS_ON_DELETE, is_stamp},
    values::OWNED,
};
use crate::{observe::Role, secrecy::masked};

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

/// What the cluster does not show of our earlier writes.
#[derive(Default)]
pub(crate) struct Past {
    /// The release has been ours, so a revision that is not is someone's interference.
    pub(crate) was_ours: bool,
    /// A run of ours was killed, and may have left some of its objects behind.
    pub(crate) was_interrupted: bool,
    /// The version and values in Flux's ConfigMap.
    pub(crate) handed: Option<(String, Value)>,
}

pub(crate) struct Verdict {
    /// The values to deliver, unless there are objections.
    pub(crate) values: Value,
    pub(crate) objections: Objections,
    /// What others have done to the fields that the spec steers. The write sets those right.
    pub(crate) undone: Vec<Difference>,
    /// Whether what is in force is ours.
    pub(crate) is_ours: bool,
    pub(super) live: Live,
}

impl Review<'_> {
    pub(crate) async fn verdict(&self) -> Result<Verdict> {
        let mut verdict = match self.ours() {
            _ if !self.installation.exists() => self.blank(self.last(), Restart::IfChanged),
            Some(ours) => self.after_ours(ours).await?,
            None => self.after_theirs().await?,
        };
        verdict.objections.revision = self.installation.revision.as_ref().map_or(0, |it| it.number);
        Ok(verdict)
    }

    /// Everything in the cluster that these values would change, but for our bookkeeping.
    pub(crate) async fn changes(&self, values: &Value) -> Result<Vec<Difference>> {
        let applied = self.applied().await?;
        let (mut found, ..) = self.compare(&applied, values).await?;
        found.retain(|it| !it.is_bookkeeping());
        Ok(found)
    }

    /// The values that would follow these, which are for the spec's version.
    pub(crate) fn values_after(&self, earlier: &Value) -> Value {
        let version = &self.cilium.version.to_string();
        self.values(Some(Installed { version, values: earlier }), Restart::IfChanged)
    }

    /// Whether the plan's version and values are what was last delivered.
    pub(super) fn is_recorded(&self) -> bool {
        let is_deployed = self.installation.revision.as_ref().is_some_and(|it| it.is_deployed());
        let last = match self.is_by_flux() {
            true => self.handed().filter(|it| !self.cilium.is_forged(*it)),
            false => self.ours().filter(|_| is_deployed),
        };
        last.is_some_and(|it| it.stamp() == Some(&self.cilium.stamp(self.default)))
    }

    fn is_by_flux(&self) -> bool {
        self.cilium.config_map.is_some()
    }

    fn handed(&self) -> Option<Installed<'_>> {
        self.past.handed.as_ref().map(|(version, values)| Installed { version, values })
    }

    /// The version and values in force, as far as anything records them.
    pub(super) fn last(&self) -> Option<Installed<'_>> {
        self.ours()
            .or(self.installation.recorded())
            .or(self.handed().filter(|it| it.stamp().is_none()))
    }

    /// The same, if we delivered them.
    pub(crate) fn ours(&self) -> Option<Installed<'_>> {
        let (installed, is_sealed) = match self.is_by_flux() {
            true => (self.handed().filter(|_| self.installation.stamp().is_some())?, None),
            false => (self.installation.recorded()?, self.installation.revision.as_ref()?.is_ours),
        };
        installed.stamp()?;
        is_sealed.unwrap_or_else(|| !self.cilium.is_forged(installed)).then_some(installed)
    }

    fn values(&self, last: Option<Installed>, restart: Restart) -> Value {
        self.cilium.stamped(
            self.installation.values(self.cilium, self.default),
            self.default,
            last,
            restart,
        )
    }

    fn blank(&self, last: Option<Installed>, restart: Restart) -> Verdict {
        Verdict {
            values: self.values(last, restart),
            objections: Objections::default(),
            undone: Vec::new(),
            is_ours: self.ours().is_some(),
            live: Live::default(),
        }
    }

    async fn render(&self, version: &str, values: &Value) -> Result<Rendering> {
        Ok(Rendering::new(self.helm.render(&self.cilium.upgrade(version, values)).await?))
    }

    /// The spec's version with these values. Under Flux, the secret ones stay with the `HelmRelease`.
    async fn render_next(&self, values: &Value) -> Result<Rendering> {
        let mut whole = json!({});
        for (path, secret) in self.recorded_secrets().into_iter().filter(|_| self.is_by_flux()) {
            paths::put(&mut whole, &path, secret);
        }
        paths::overlay(&mut whole, values);
        self.render(&self.cilium.version.to_string(), &whole).await
    }

    fn recorded_secrets(&self) -> Vec<(String, Value)> {
        let recorded = self.installation.recorded().into_iter().flat_map(|it| leaves(it.values));
        let shown =
            masked(self.installation.recorded().map(|it| it.values.clone()).unwrap_or_default());
        recorded
            .filter(|(path, it)| paths::at(&shown, path) != *it)
            .map(|(path, it)| (path, it.clone()))
            .collect()
    }

    /// The objects of the last revision.
    async fn applied(&self) -> Result<Rendering> {
        match (&self.installation.revision, self.ours()) {
            (Some(revision), _) => Ok(Rendering::new(
                self.helm.applied(&self.installation.release, revision.number).await?,
            )),
            (None, Some(ours)) => self.render(ours.version, ours.values).await,
            (None, None) => Ok(Rendering::default()),
        }
    }

    /// The recorded values as the spec's source of charts renders them, if it has that version.
    async fn recorded(&self) -> Option<Rendering> {
        let recorded = self.installation.recorded()?;
        self.render(recorded.version, recorded.values).await.ok()
    }

    /// What these values would change, what they render, and the objects that this was judged by.
    async fn compare(
        &self,
        applied: &Rendering,
        values: &Value,
    ) -> Result<(Vec<Difference>, Rendering, Live)> {
        let (wanted, mut live) = (self.render_next(values).await?, Live::default());
        for rendering in [applied, &wanted] {
            live.add(self.client, &self.cilium.release.namespace, rendering).await?;
        }
        let mut found = differences(&live, applied, &wanted);
        // Flux will run its post-renderers again, so what they have changed stays.
        if self.is_by_flux()
            && let Some(recorded) = self.recorded().await
        {
            found.retain(|it| !(it.comes_from(applied) && it.leads_to(&recorded)));
        }
        Ok((found, wanted, live))
    }

    /// Whether a run of ours explains it, by being cut short or changed at admission.
    fn is_our_doing(&self, difference: &Difference, is_unfinished: bool) -> bool {
        let is_delivered = difference.set_by.iter().any(|it| DELIVERERS.contains(&&**it));
        is_delivered || (is_unfinished && difference.set_by.is_empty())
    }

    /// We made what is in force, so every change to it is the spec's. Only edits since can be lost.
    async fn after_ours(&self, ours: Installed<'_>) -> Result<Verdict> {
        let (applied, mut verdict) =
            (self.applied().await?, self.blank(Some(ours), Restart::IfChanged));
        verdict.live.add(self.client, &self.cilium.release.namespace, &applied).await?;
        let is_unfinished = self.past.was_interrupted
            || self
                .installation
                .revision
                .as_ref()
                .map_or(ours.stamp() != self.installation.stamp(), |it| !it.is_deployed());
        let mut edits = differences(&verdict.live, &applied, &applied);
        edits.retain(|it| !self.is_our_doing(it, is_unfinished));
        if !edits.is_empty() {
            let wanted = self.render_next(&verdict.values).await?;
            edits.retain(|it| !it.comes_from(&wanted));
        }
        if edits.iter().any(Difference::needs_restart) {
            verdict.values =
                self.values(Some(self.installation.recorded().unwrap_or(ours)), Restart::Always);
        }
        (verdict.undone, verdict.objections.differences) =
            edits.into_iter().partition(|it| it.is_steered(self.cilium));
        Ok(verdict)
    }

    /// Someone else made what is in force. A change is the spec's only if the record explains what
    /// runs, and the spec has another value in place of the record's.
    async fn after_theirs(&self) -> Result<Verdict> {
        let (applied, last) = (self.applied().await?, self.last());
        let mut verdict = self.blank(last, Restart::Never);
        let (mut found, wanted, live) = self.compare(&applied, &verdict.values).await?;
        let is_upgrade = last
            .and_then(|it| Version::parse(it.version))
            .is_some_and(|it| it != self.cilium.version);
        // A run that was killed may have changed the settings, and not yet the pods.
        let restarts = is_upgrade
            || found.iter().any(Difference::needs_restart)
            || (self.past.was_interrupted && applied.needs_restart_for(&wanted));
        found.retain(|it| !(self.past.was_interrupted && self.is_our_doing(it, true)));
        let (steered, mut others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|it| it.is_steered(self.cilium));
        let dropped = self.dropped(last, &verdict.values);

        if let Some(last) = last.filter(|_| !self.past.was_ours && !others.is_empty()) {
            let base = if self.is_by_flux() && !applied.is_empty() {
                Some(applied)
            } else {
                self.render(last.version, last.values).await.ok()
            };
            let mut both = last.values.clone();
            paths::overlay(&mut both, &verdict.values);
            let kept =
                if dropped.is_empty() { Some(wanted) } else { self.render_next(&both).await.ok() };
            let is_asked = |it: &Difference| {
                base.iter().zip(&kept).any(|(base, kept)| it.comes_from(base) && it.leads_to(kept))
            };
            others.retain(|it| !is_asked(it));
        }
        // Certificates cannot be compared, so a secret value counts whether or not it shows.
        let secrets = self.recorded_secrets();
        let is_secret =
            |path: &String| !self.is_by_flux() && secrets.iter().any(|(it, _)| it == path);
        verdict.objections = Objections {
            claims: self.claims().await?,
            values: dropped
                .into_iter()
                .filter(|path| !others.is_empty() || is_secret(path))
                .collect(),
            differences: others,
            ..Objections::default()
        };
        verdict.values = self.values(last, if restarts { Restart::Always } else { Restart::Never });
        for (role, path) in [Role::Agent, Role::Envoy].into_iter().zip(OF_DAEMON_SETS) {
            let set = live
                .workload("DaemonSet", role.app())
                .filter(|_| !self.past.was_ours && !self.past.was_interrupted);
            if set.is_some_and(|it| it["spec"]["updateStrategy"]["type"] == "OnDelete")
                && self.is_untouched()
            {
                paths::put(&mut verdict.values, &join(path, WAS_ON_DELETE), json!("true"));
            }
        }
        verdict.undone = if self.past.was_ours { steered } else { Vec::new() };
        Ok(Verdict { live, ..verdict })
    }

    /// Whether nothing of ours has ever reached the release.
    fn is_untouched(&self) -> bool {
        self.installation.stamp().is_none()
            && self.installation.revision.as_ref().is_none_or(|it| it.is_ours != Some(true))
    }

    /// The paths of the values in force that the next ones lack.
    fn dropped(&self, last: Option<Installed>, next: &Value) -> Vec<String> {
        let (next, old) =
            (leaves(next), last.into_iter().flat_map(|it| leaves(it.values).into_keys()));
        let is_ours = |path: &str| {
            is_stamp(path)
                || OWNED.iter().any(|(key, _)| *key == path && *key != "rollOutCiliumPods")
        };
        old.filter(|path| !next.contains_key(path) && !is_ours(path)).collect()
    }

    /// Why the release is not ours to take, whatever its values.
    async fn claims(&self) -> Result<Vec<String>> {
        let (Installation { config, revision, release, .. }, mut claims) =
            (self.installation, Vec::new());
        let is_own_install = self.past.was_interrupted || self.past.was_ours;
        if !self.is_by_flux() {
            if let Some(owner) = self.installation.any_owner(self.client).await? {
                claims.push(format!("{} manages it, and must be stopped first, or given its values by spec.cilium.configMap", owner.name()));
            } else if revision.is_none() && !is_own_install {
                claims.push(format!(
                    "Helm has no record of the release {}/{}, so something else has installed it",
                    release.namespace, release.name
                ));
            }
        }
        claims.extend(revision.as_ref().and_then(|it| it.other_chart.as_ref()).map(|chart| {
            format!("the release is of the chart {chart}, which is not Cilium's own")
        }));
        if let Some(live) =
            config.as_ref().filter(|it| it.replaces() && self.is_untouched() && !is_own_install)
        {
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
