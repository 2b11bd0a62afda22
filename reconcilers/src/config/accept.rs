//! The sub-reconciler that checks each section, and remembers the last valid one.

use std::sync::Arc;

use reconvoy::{Context, Input, Inputs, Machine, Outcome, Result, Stored};
use serde::{Deserialize, Serialize};

use crate::{
    ClusterNetwork, ClusterNetworkSpec, SYSTEM,
    handover::{NetworkSettings, Stage},
    proxy_env::source::Section,
    resource,
};

/// A section that is invalid runs on as it was last accepted, and does not affect the others.
pub(crate) struct Config {
    accepted: Stored<Accepted>,
    stage: Stored<Machine<Stage>>,
}

/// Each is `None` while it has never been valid.
#[derive(PartialEq)]
pub(crate) struct Sections {
    pub(crate) proxy: Option<Arc<Section>>,
    pub(crate) network: Option<Arc<NetworkSettings>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Accepted {
    /// The spec under which each section was last valid.
    proxy: Option<ClusterNetworkSpec>,
    network: Option<ClusterNetworkSpec>,
    /// `cilium` in `network` has since been removed from the spec.
    #[serde(default)]
    frozen: bool,
    /// The last value of `kubeProxy.enabled` that was set.
    goal: Option<bool>,
}

impl Config {
    pub(crate) fn declare() -> Input<Self> {
        (Stored::declare("accepted"), Stored::machine())
            .given_as(|(accepted, stage)| Self { accepted, stage })
    }

    pub(crate) async fn reconcile(
        self,
        network: Arc<ClusterNetwork>,
        _: Context,
    ) -> Result<(Outcome, Sections)> {
        if network.metadata.name.as_deref() != Some(resource::NAME) {
            let message = "metadata.name: must be \"cluster\"; this one is ignored";
            return Err(Outcome::blocked("Invalid", message).into());
        }
        let mut accepted = self.accepted.recall().await?.unwrap_or_default();
        let (mut problems, mut warnings) = (Vec::new(), Vec::new());
        let section = accepted.proxy(&network.spec, &mut warnings, &mut problems);
        // A stage that we do not know is for the handover to report.
        let stage = self.stage.read().await.map_or(Stage::Unknown, |it| *it.state());
        let (spec, deferred) = accepted.without_untimely_edits(&network.spec, stage);
        let mut settings = accepted.network(&spec, &mut warnings, &mut problems);
        let is_deleting = network.metadata.deletion_timestamp.is_some();
        if is_deleting {
            settings = settings.or_else(|| {
                NetworkSettings::from_spec(&ClusterNetworkSpec::default(), &mut warnings).ok()
            });
            settings.iter_mut().for_each(|it| (it.frozen, it.kube_proxy.mode) = (true, None));
        }
        self.accepted.remember(Some(&accepted)).await?;
        problems.dedup();
        let outcome = match problems.is_empty() || is_deleting {
            true if !deferred.is_empty() && !is_deleting => Outcome::waiting(
                "Deferred",
                format!(
                    "{}: stays as it was until the handover has ended, since nodes depend on it",
                    deferred.join(", ")
                ),
            ),
            true => Outcome::ready_with("Valid", warnings.join("; ")),
            false => Outcome::blocked("Invalid", problems.join("; ")),
        };
        Ok((outcome, Sections { proxy: section.map(Arc::new), network: settings.map(Arc::new) }))
    }
}

impl Accepted {
    fn proxy(
        &mut self,
        spec: &ClusterNetworkSpec,
        warnings: &mut Vec<String>,
        problems: &mut Vec<String>,
    ) -> Option<Section> {
        match Section::from_spec(spec, warnings) {
            Ok(section) => {
                // A password in a URL is not copied. Without an accepted spec, workloads stay as they are.
                let kept = ClusterNetworkSpec {
                    cilium: None,
                    kube_proxy: None,
                    kubelet: None,
                    rollout: None,
                    ..spec.clone()
                };
                self.proxy = Some(kept).filter(|_| !section.has_inline_credentials());
                Some(section)
            }
            Err(problem) => {
                problems.push(problem.to_string());
                Section::from_spec(self.proxy.as_ref()?, &mut Vec::new()).ok()
            }
        }
    }

    /// The spec with the accepted value of each field that cannot change in this stage, and their names.
    fn without_untimely_edits(
        &self,
        spec: &ClusterNetworkSpec,
        stage: Stage,
    ) -> (ClusterNetworkSpec, Vec<&'static str>) {
        let (mut spec, mut deferred) = (spec.clone(), Vec::new());
        let goal = spec.kube_proxy.as_ref().and_then(|it| it.enabled).or(self.goal);
        let is_going_back = matches!(stage, Stage::Replaced | Stage::Both) && goal == Some(true);
        let Some(earlier) = self.network.as_ref().filter(|_| stage.is_under_way() || is_going_back)
        else {
            return (spec, deferred);
        };
        let identity = |cilium: &resource::Cilium| {
            let helm = cilium.helm.clone().unwrap_or_default();
            (
                cilium.external == Some(true),
                helm.release.unwrap_or("cilium".into()),
                helm.namespace.unwrap_or(SYSTEM.into()),
            )
        };
        let is_other = spec.cilium.iter().zip(&earlier.cilium).any(|(new, old)| {
            identity(new) != identity(old) && (stage.is_under_way() || old.external != Some(true))
        });
        if is_other {
            (spec.cilium, spec.pod_cidrs) = (earlier.cilium.clone(), earlier.pod_cidrs.clone());
            deferred.push("spec.cilium");
        }
        if spec.cilium.is_some() && spec.api_server.is_none() && earlier.api_server.is_some() {
            spec.api_server = earlier.api_server.clone();
            deferred.push("spec.apiServer");
        }
        let is_on_host = |it: &Option<String>| {
            it.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("HostService"))
        };
        let runs_as = earlier.kube_proxy.as_ref().and_then(|it| it.runs_as.clone());
        let moved =
            spec.kube_proxy.as_mut().filter(|it| is_on_host(&it.runs_as) != is_on_host(&runs_as));
        if let Some(kube_proxy) = moved.filter(|_| stage.is_under_way()) {
            kube_proxy.runs_as = runs_as;
            deferred.push("spec.kubeProxy.runsAs");
        }
        (spec, deferred)
    }

    fn network(
        &mut self,
        spec: &ClusterNetworkSpec,
        warnings: &mut Vec<String>,
        problems: &mut Vec<String>,
    ) -> Option<NetworkSettings> {
        let mut too_new = None;
        match NetworkSettings::from_spec(spec, warnings) {
            Ok(settings) => {
                let mut kept = ClusterNetworkSpec { proxy: None, ..spec.clone() };
                too_new = settings.too_new;
                if too_new.is_some() {
                    kept.cilium = None;
                    kept.kube_proxy.iter_mut().for_each(|it| it.enabled = None);
                }
                // Removing a section changes nothing, so what nodes in transit depend on is kept.
                let earlier = self.network.take().unwrap_or_default();
                self.frozen = kept.cilium.is_none() && earlier.cilium.is_some();
                if self.frozen {
                    (kept.cilium, kept.api_server, kept.pod_cidrs) =
                        (earlier.cilium, earlier.api_server, earlier.pod_cidrs);
                    kept.service_cidrs = earlier.service_cidrs;
                    kept.kube_proxy.iter_mut().for_each(|it| it.enabled = None);
                }
                if let (None, Some(earlier)) =
                    (&kept.kube_proxy, earlier.kube_proxy.filter(|it| it.runs_as.is_some()))
                {
                    kept.kube_proxy = Some(resource::KubeProxy {
                        runs_as: earlier.runs_as,
                        ..Default::default()
                    });
                }
                self.goal = settings.kube_proxy.enabled.filter(|_| too_new.is_none()).or(self.goal);
                self.network = Some(kept);
            }
            Err(problem) => problems.push(problem.to_string()),
        }
        let mut settings =
            NetworkSettings::from_spec(self.network.as_ref()?, &mut Vec::new()).ok()?;
        (settings.kube_proxy.enabled, settings.frozen) = (self.goal, self.frozen);
        settings.too_new = too_new;
        if let Some(problem) =
            settings.check().err().filter(|_| !self.frozen && problems.is_empty())
        {
            // The goal that is kept does not go with the new spec, so nothing moves.
            problems.push(problem.to_string());
            settings.frozen = true;
        }
        Some(settings)
    }
}
