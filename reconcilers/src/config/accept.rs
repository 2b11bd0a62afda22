//! The sub-reconciler that checks each section, and remembers the last valid one.

use reconvoy::{Context, Outcome, Result, SubReconciler, async_trait};
use serde::{Deserialize, Serialize};

use crate::{
    ClusterNetwork, ClusterNetworkSpec, handover::NetworkSettings, proxy_env::source::Section,
    resource,
};

/// A section that is invalid runs on as it was last accepted, and does not affect the others.
pub(crate) struct Config;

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

#[async_trait]
impl SubReconciler<ClusterNetwork> for Config {
    async fn reconcile(&self, network: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        if network.metadata.name.as_deref() != Some(resource::NAME) {
            return Ok(Outcome::blocked(
                "Invalid",
                "metadata.name: must be \"cluster\"; this one is ignored",
            ));
        }
        let mut accepted: Accepted = context.recall("accepted").await?.unwrap_or_default();
        let (mut problems, mut warnings) = (Vec::new(), Vec::new());
        let section = accepted.proxy(&network.spec, &mut warnings, &mut problems);
        let mut settings = accepted.network(&network.spec, &mut warnings, &mut problems);
        let is_deleting = network.metadata.deletion_timestamp.is_some();
        if is_deleting {
            settings = settings.or_else(|| {
                NetworkSettings::from_spec(&ClusterNetworkSpec::default(), &mut warnings).ok()
            });
            settings.iter_mut().for_each(|it| (it.frozen, it.kube_proxy.mode) = (true, None));
        }
        context.remember("accepted", Some(&accepted)).await?;
        section.into_iter().for_each(|section| context.publish(section));
        settings.into_iter().for_each(|settings| context.publish(settings));
        problems.dedup();
        Ok(match problems.is_empty() || is_deleting {
            true => Outcome::ready_with("Valid", warnings.join("; ")),
            false => Outcome::blocked("Invalid", problems.join("; ")),
        })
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
