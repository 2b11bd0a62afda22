//! Keeping kube-proxy's DaemonSet and ConfigMap as the plan wants them. It is parked, never deleted.

use k8s_openapi::api::{
    core::v1::{ConfigMap, ServiceAccount},
    rbac::v1::ClusterRoleBinding,
};
use reconvoy::{
    Context, Error, Found, Key, Kind, Outcome, Patch, Result, Source, SubReconciler, async_trait,
};
use serde_json::{Value, json};

use super::{
    CONFIG_STAMP, KEY, UNSEEN_ROUTER, WAS_ROLLING, configuration, manifests, other_pod,
    why_unconfigurable,
};
use crate::{
    ClusterNetwork, SYSTEM,
    handover::{Plan, Stage},
    node_report::{EXCLUDED, KUBE_PROXY_LABEL, Placement, WANTED},
    observe::{DaemonSetView, Role, Sources, major_minor, split_image, term},
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn terms(pod_spec: &Value) -> Vec<Value> {
    let terms = pod_spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array();
    terms.cloned().unwrap_or_else(|| vec![json!({})])
}

/// A parked DaemonSet wants a label that a node has only when it has had to go back.
fn requirement(placement: Placement) -> Value {
    let (operator, value) =
        if placement == Placement::Parked { ("In", WANTED) } else { ("NotIn", EXCLUDED) };
    json!({"key": KUBE_PROXY_LABEL, "operator": operator, "values": [value]})
}

pub(crate) fn placement_of(pod_spec: &Value) -> Placement {
    // Terms are alternatives, so a requirement counts only if every one of them has it.
    let holds = |placement: &Placement| {
        terms(pod_spec).iter().all(|term| {
            term["matchExpressions"]
                .as_array()
                .is_some_and(|all| all.contains(&requirement(*placement)))
        })
    };
    [Placement::Parked, Placement::Steerable]
        .into_iter()
        .find(holds)
        .unwrap_or(Placement::Everywhere)
}

/// OnDelete goes in the same patch, or the new template would restart kube-proxy everywhere.
fn placing(placement: Placement, pod_spec: &Value, is_rolling: bool) -> Value {
    let mut terms = terms(pod_spec);
    for term in &mut terms {
        let theirs = term["matchExpressions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["key"] != KUBE_PROXY_LABEL);
        term["matchExpressions"] = theirs.cloned().chain([requirement(placement)]).collect();
    }
    let affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}});
    let mut patch = json!({"spec": {"updateStrategy": {"type": "OnDelete"}, "template": {"spec": {"affinity": affinity}}}});
    if is_rolling {
        patch["metadata"] = json!({"annotations": {WAS_ROLLING: "true"}});
    }
    patch
}

/// The image of the cluster's own version, if that is another minor version than this one's.
pub(super) async fn newer_image(image: &str, context: &Context) -> Result<Option<String>> {
    let version = context.client().apiserver_version().await?.git_version;
    let (release, (repository, tag)) =
        (version.split(['-', '+']).next().unwrap_or_default(), split_image(image));
    let is_other = tag.is_empty() && !image.contains('@')
        || major_minor(tag).is_some_and(|it| Some(it) != major_minor(release));
    Ok(is_other.then(|| format!("{repository}:{release}")))
}

/// Whether a parked kube-proxy could come back now.
pub(crate) async fn is_fit_to_start(
    set: Option<&DaemonSetView>,
    plan: &Plan,
    context: &Context,
) -> Result<bool> {
    let Some(set) = set else { return Ok(false) };
    Ok(!lacks_config_map(set, context).await?
        && configuration::pending(set, plan, context).await?.is_none()
        && newer_image(&set.image, context).await?.is_none())
}

async fn lacks_config_map(set: &DaemonSetView, context: &Context) -> Result<bool> {
    let mounts_it = set.pod_spec["volumes"]
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it["configMap"]["name"] == "kube-proxy"));
    Ok(mounts_it && context.read(&configuration::source()).await?.get(KEY)?.is_none())
}

pub(super) struct Steering(pub(super) Sources);

#[async_trait]
impl SubReconciler<ClusterNetwork> for Steering {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let is_steered =
            plan.stage.placement() != Placement::Everywhere && !plan.settings.kube_proxy.on_host;
        context.report(
            "kubeProxySteered",
            (is_steered
                && (plan.cilium.is_some() || plan.settings.external || plan.stage.is_under_way()))
            .then_some(true),
        )?;
        if plan.settings.kube_proxy.on_host {
            return Ok(Outcome::ready_with("HostService", "node agents run it"));
        }
        let Some(set) = context.read(&self.0.daemon_sets).await?.get(KEY)? else {
            return self.rebuild_if_needed(&plan, context).await;
        };
        if plan.stage == Stage::BackToOverlap && lacks_config_map(&set, context).await? {
            create_config_map(&plan, context).await?;
        }
        // The ConfigMap goes first, so that a pod with the new stamp has read the new content.
        let may_configure = plan.stage == Stage::Reconfiguring
            || (set.placement == Placement::Parked && plan.stage.placement() == Placement::Parked);
        if may_configure
            && let Some((live, merged)) = configuration::pending(&set, &plan, context).await?
        {
            plan.confirm(context).await?;
            let text = serde_saphyr::to_string(&merged).map_err(Error::other)?;
            context
                .patch(&live, Patch::Merge(json!({"data": {configuration::FILE: text}})))
                .await?;
        }
        let placement = wanted_placement(&plan, &set);
        if let Some(patch) = self.patch(&plan, &set, placement, context).await? {
            plan.confirm(context).await?;
            context.patch(&set, Patch::Merge(patch)).await?;
        }
        context.remember::<bool>(UNSEEN_ROUTER, None).await?;
        Ok(match why_unconfigurable(&set.pod_spec, &plan.settings.kube_proxy.configuration) {
            Some(why) => Outcome::blocked("Refused", set.manager.map_or(why, |it| format!("spec.kubeProxy.mode: {it} owns kube-proxy; set the mode there, and remove it here"))),
            None if set.manager.is_none() && plan.settings.kube_proxy.mode.is_some() && lacks_config_map(&set, context).await? && placement != Placement::Parked => {
                Outcome::blocked("Refused", format!("spec.kubeProxy.mode: the ConfigMap {KEY} does not exist; restore it"))
            }
            None => Outcome::ready_with(format!("{placement:?}"), ""),
        })
    }
}

fn wanted_placement(plan: &Plan, set: &DaemonSetView) -> Placement {
    match (plan.stage.placement(), set.placement) {
        (Placement::Everywhere, Placement::Parked) if !plan.is_idle() => Placement::Steerable,
        (Placement::Everywhere, present) => present,
        // The handover has to take note of a lost affinity before the traces go.
        (_, Placement::Everywhere) if plan.delays_repair || plan.course.is_steered() => {
            Placement::Everywhere
        }
        // A node that joins changes the DaemonSet's status, and so makes the patch conflict rather
        // than take kube-proxy from a node whose agent is not up yet.
        (_, present) if plan.stage == Stage::Parking && !set.wants_no_pods => {
            present.max(Placement::Steerable)
        }
        (wanted, _) => wanted,
    }
}

impl Steering {
    async fn patch(
        &self,
        plan: &Plan,
        set: &Found<DaemonSetView>,
        placement: Placement,
        context: &Context,
    ) -> Result<Option<Value>> {
        let mut patch = if placement == set.placement {
            json!({})
        } else {
            placing(placement, &set.pod_spec, !set.on_delete)
        };
        let change = plan.reconfiguration().filter(|_| placement != Placement::Everywhere);
        if let Some(change) = change.filter(|it| it.stamp != set.config) {
            patch["spec"]["template"]["metadata"] =
                json!({"annotations": {CONFIG_STAMP: change.stamp}});
        }
        if plan.stage == Stage::BackToOverlap
            && placement == Placement::Parked
            && let Some(image) = newer_image(&set.image, context).await?
        {
            let mut containers = set.pod_spec["containers"].clone();
            containers[0]["image"] = image.into();
            patch["spec"]["template"]["spec"]["containers"] = containers;
        }
        let is_done_with_it =
            plan.stage == Stage::Proxy || (plan.is_deleting && plan.stage == Stage::Replaced);
        if is_done_with_it && set.was_rolling && patch == json!({}) {
            let templates = context.read(&self.0.pods).await?.terms(&term(
                SYSTEM,
                Role::KubeProxy,
                "template:",
            ));
            if templates == [set.template.to_string()]
                || (templates.is_empty() && set.wants_no_pods)
            {
                patch = json!({"metadata": {"annotations": {WAS_ROLLING: null}}, "spec": {"updateStrategy": {"type": "RollingUpdate"}}});
            }
        }
        Ok(Some(patch).filter(|it| *it != json!({})))
    }

    async fn rebuild_if_needed(&self, plan: &Plan, context: &Context) -> Result<Outcome> {
        let is_needed = match plan.stage.placement() {
            Placement::Everywhere => {
                plan.stage == Stage::Proxy
                    && plan.cilium.is_some()
                    && plan.settings.kube_proxy.enabled == Some(true)
            }
            Placement::Steerable => true,
            Placement::Parked => plan.stage == Stage::BackToOverlap,
        };
        let has_mode =
            plan.settings.kube_proxy.mode.is_some() && plan.stage.placement() != Placement::Parked;
        if is_needed || has_mode {
            let managed = context.read(&self.0.nodes).await?.terms("managed:").pop();
            let unseen = context
                .recall::<bool>(UNSEEN_ROUTER)
                .await?
                .map(|_| "something that the API does not show".into());
            let other = other_pod(&context.client()).await?.map(|pod| format!("the pod {pod}"));
            if let Some(other) = managed.or(other).or(unseen) {
                return Ok(match has_mode {
                    true => Outcome::blocked(
                        "Refused",
                        format!(
                            "spec.kubeProxy.mode: {other} runs kube-proxy, and no DaemonSet {KEY}; set the mode there, and remove it here"
                        ),
                    ),
                    false => Outcome::ready_with(
                        "Elsewhere",
                        format!("{other} routes Services, so no DaemonSet is made"),
                    ),
                });
            }
        }
        if !is_needed {
            return Ok(match has_mode && plan.settings.kube_proxy.enabled != Some(false) {
                true => Outcome::blocked(
                    "Refused",
                    format!(
                        "spec.kubeProxy.mode: there is no DaemonSet {KEY} to take it; remove it"
                    ),
                ),
                false => Outcome::ready_with("Absent", "there is no kube-proxy DaemonSet"),
            });
        }
        plan.confirm(context).await?;
        match context.fetch(&configuration::source(), KEY).await? {
            None => create_config_map(plan, context).await?,
            Some(live) => {
                if let Some(merged) = live.merged(&plan.settings.kube_proxy.configuration) {
                    context
                        .patch(
                            &live,
                            Patch::Merge(
                                json!({"data": {configuration::FILE: format!("{merged:#}")}}),
                            ),
                        )
                        .await?;
                }
            }
        }
        ensure::<ServiceAccount>(manifests::service_account(), context).await?;
        ensure::<ClusterRoleBinding>(manifests::binding(), context).await?;
        let mut set = manifests::daemon_set(
            &newer_image(manifests::REPOSITORY, context).await?.unwrap_or_default(),
        );
        if plan.stage.placement() != Placement::Everywhere {
            json_patch::merge(&mut set, &placing(plan.stage.placement(), &Value::Null, true));
        }
        context.create(&self.0.daemon_sets, set).await?;
        Ok(Outcome::waiting("Rebuilding", "kube-proxy's DaemonSet has been made anew"))
    }
}

async fn create_config_map(plan: &Plan, context: &Context) -> Result<()> {
    let missing = || {
        Outcome::blocked(
            "Refused",
            "spec.apiServer: is needed to configure a kube-proxy from nothing; set its host",
        )
    };
    let endpoint = plan.settings.endpoint.as_ref().ok_or_else(missing)?;
    ensure::<ConfigMap>(manifests::config_map(&plan.settings, endpoint), context).await
}

/// One that exists already is left as it is.
async fn ensure<K: Kind>(object: Value, context: &Context) -> Result<()> {
    let [namespace, name] =
        ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
    match context.fetch(&Source::<K>::all(), Key::new(namespace, name)).await? {
        Some(_) => Ok(()),
        None => context.create(&Source::<K>::all(), object).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_existing_term_gets_the_requirement_and_keeps_its_own() {
        let own = |arch: &str| json!({"key": "arch", "operator": "In", "values": [arch]});
        let terms =
            json!([{"matchExpressions": [own("amd64")]}, {"matchExpressions": [own("arm64")]}]);
        let before =
            json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}});
        let steerable =
            placing(Placement::Steerable, &before, true)["spec"]["template"]["spec"].take();
        let parked =
            placing(Placement::Parked, &steerable, false)["spec"]["template"]["spec"].take();
        let expected = ["amd64", "arm64"]
            .map(|arch| json!({"matchExpressions": [own(arch), requirement(Placement::Parked)]}));
        assert_eq!(super::terms(&parked), expected);
    }
}
