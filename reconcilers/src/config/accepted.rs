//! The spec under which each section was last valid, and which edits of it take effect.

use serde::{Deserialize, Serialize};

use crate::{
    ClusterNetworkSpec as Spec,
    api::{
        names::SYSTEM,
        resource::{Cilium, KubeProxy},
    },
    model::Stage,
    proxy_env::Section,
    spec::NetworkSettings,
};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Accepted {
    proxy: Option<Spec>,
    network: Option<Spec>,
    /// `cilium` in `network` has since been removed from the spec.
    #[serde(default)]
    frozen: bool,
    /// The last value of `kubeProxy.enabled` that was set.
    goal: Option<bool>,
}

#[derive(Default)]
pub(super) struct Remarks {
    pub(super) warnings: Vec<String>,
    pub(super) problems: Vec<String>,
}

impl Accepted {
    pub(super) fn proxy(&mut self, spec: &Spec, remarks: &mut Remarks) -> Option<Section> {
        match Section::from_spec(spec) {
            Ok(section) => {
                let mut kept = spec.clone();
                (kept.cilium, kept.kube_proxy, kept.kubelet, kept.rollout) = Default::default();
                // A password in a URL is not copied. Without an accepted spec, workloads stay as they are.
                self.proxy = Some(kept).filter(|_| !section.has_inline_credentials());
                remarks.warnings.extend_from_slice(&section.warnings);
                Some(section)
            }
            Err(problem) => {
                remarks.problems.push(problem.to_string());
                Section::from_spec(self.proxy.as_ref()?).ok()
            }
        }
    }

    /// The spec with the accepted value of each field that cannot change in this stage, and their names.
    pub(super) fn without_untimely_edits(
        &self,
        spec: &Spec,
        stage: Stage,
    ) -> (Spec, Vec<&'static str>) {
        let (mut spec, mut deferred, is_under_way) =
            (spec.clone(), Vec::new(), stage.is_under_way());
        let goal = spec.kube_proxy.as_ref().and_then(|it| it.enabled).or(self.goal);
        let is_going_back = matches!(stage, Stage::Replaced | Stage::Both) && goal == Some(true);
        let Some(earlier) = self.network.as_ref().filter(|_| is_under_way || is_going_back) else {
            return (spec, deferred);
        };
        let identity = |cilium: &Cilium| {
            let (helm, is_external) =
                (cilium.helm.clone().unwrap_or_default(), cilium.external == Some(true));
            (
                is_external,
                helm.release.unwrap_or("cilium".into()),
                helm.namespace.unwrap_or(SYSTEM.into()),
            )
        };
        if let (Some(new), Some(old)) = (&spec.cilium, &earlier.cilium)
            && identity(new) != identity(old)
            && (is_under_way || old.external != Some(true))
        {
            (spec.cilium, spec.pod_cidrs) = (earlier.cilium.clone(), earlier.pod_cidrs.clone());
            deferred.push("spec.cilium");
        }
        if spec.cilium.is_some() && spec.api_server.is_none() && earlier.api_server.is_some() {
            spec.api_server = earlier.api_server.clone();
            deferred.push("spec.apiServer");
        }
        let on_host =
            |it: &Option<String>| it.iter().any(|it| it.eq_ignore_ascii_case("HostService"));
        let runs_as = earlier.kube_proxy.as_ref().and_then(|it| it.runs_as.clone());
        let moved = spec.kube_proxy.as_mut().filter(|it| on_host(&it.runs_as) != on_host(&runs_as));
        if let Some(kube_proxy) = moved.filter(|_| is_under_way) {
            kube_proxy.runs_as = runs_as;
            deferred.push("spec.kubeProxy.runsAs");
        }
        (spec, deferred)
    }

    pub(super) fn network(
        &mut self,
        spec: &Spec,
        remarks: &mut Remarks,
    ) -> Option<NetworkSettings> {
        let checked = NetworkSettings::from_spec(spec);
        match &checked {
            Ok(settings) => {
                remarks.warnings.extend(settings.warnings());
                self.keep(Spec { proxy: None, ..spec.clone() }, settings.too_new.is_some());
            }
            Err(problem) => remarks.problems.push(problem.to_string()),
        }
        let mut settings = NetworkSettings::from_spec(self.network.as_ref()?).ok()?;
        (settings.kube_proxy.enabled, settings.frozen) = (self.goal, self.frozen);
        settings.too_new = checked.ok().and_then(|it| it.too_new);
        if let Some(it) =
            settings.check().err().filter(|_| !self.frozen && remarks.problems.is_empty())
        {
            // The goal that is kept does not go with the new spec, so nothing moves.
            remarks.problems.push(it.to_string());
            settings.frozen = true;
        }
        Some(settings)
    }

    /// Removing a section changes nothing, so what nodes in transit depend on is kept.
    fn keep(&mut self, mut spec: Spec, is_too_new: bool) {
        let earlier = self.network.take().unwrap_or_default();
        let goal = spec.kube_proxy.as_ref().and_then(|it| it.enabled);
        self.goal = goal.filter(|_| !is_too_new).or(self.goal);
        spec.cilium.take_if(|_| is_too_new);
        self.frozen = spec.cilium.is_none() && earlier.cilium.is_some();
        if self.frozen {
            (spec.cilium, spec.api_server) = (earlier.cilium, earlier.api_server);
            (spec.pod_cidrs, spec.service_cidrs) = (earlier.pod_cidrs, earlier.service_cidrs);
        }
        if let Some(kube_proxy) = &mut spec.kube_proxy {
            kube_proxy.enabled.take_if(|_| self.frozen || is_too_new);
        } else if let Some(runs_as) = earlier.kube_proxy.and_then(|it| it.runs_as) {
            spec.kube_proxy = Some(KubeProxy { runs_as: Some(runs_as), ..Default::default() });
        }
        self.network = Some(spec);
    }
}
