//! Steering kube-proxy's DaemonSet by node affinity. It is parked in the end, never deleted.

use reconvoy::{Context, Outcome, Patch, Result, SubReconciler, async_trait};
use serde_json::{Value, json};

use crate::{
    ClusterNetwork,
    handover::{KUBE_PROXY_LABEL, Plan, Stage},
    observe::{DaemonSetView, Sources},
};

/// The value of [`KUBE_PROXY_LABEL`] that keeps kube-proxy off a node.
pub(crate) const EXCLUDED: &str = "excluded";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Placement {
    Everywhere,
    /// Everywhere but on the nodes that are labelled as excluded.
    Steerable,
    /// Only on nodes with a label that none has.
    Parked,
}

fn terms(pod_spec: &Value) -> Vec<Value> {
    let terms = pod_spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array();
    terms.cloned().unwrap_or_else(|| vec![json!({})])
}

impl Placement {
    pub(crate) fn of(set: &DaemonSetView) -> Self {
        // Terms are alternatives, so a requirement counts only if every one of them has it.
        let holds = |placement: &Self| {
            let requires = |term: &Value| {
                term["matchExpressions"]
                    .as_array()
                    .is_some_and(|all| all.contains(&placement.requirement()))
            };
            set.on_delete && terms(&set.pod_spec).iter().all(requires)
        };
        [Self::Parked, Self::Steerable].into_iter().find(holds).unwrap_or(Self::Everywhere)
    }

    fn requirement(self) -> Value {
        let (operator, value) =
            if self == Self::Parked { ("In", "wanted") } else { ("NotIn", EXCLUDED) };
        json!({"key": KUBE_PROXY_LABEL, "operator": operator, "values": [value]})
    }

    /// OnDelete goes in the same patch, or the new template would restart kube-proxy everywhere.
    fn patch(self, pod_spec: &Value) -> Value {
        let mut terms = terms(pod_spec);
        for term in &mut terms {
            let theirs = term["matchExpressions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["key"] != KUBE_PROXY_LABEL);
            term["matchExpressions"] = theirs.cloned().chain([self.requirement()]).collect();
        }
        let affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}});
        json!({"spec": {"updateStrategy": {"type": "OnDelete"}, "template": {"spec": {"affinity": affinity}}}})
    }
}

pub(super) struct Steering(pub(super) Sources);

#[async_trait]
impl SubReconciler<ClusterNetwork> for Steering {
    async fn reconcile(&self, _: &ClusterNetwork, context: &Context) -> Result<Outcome> {
        let plan = context.input::<Plan>()?;
        let Some(set) = context.read(&self.0.daemon_sets).await?.get(super::KEY)? else {
            return Ok(Outcome::ready_with("Absent", "there is no kube-proxy DaemonSet"));
        };
        let current = Placement::of(&set);
        let wanted = match plan.stage {
            _ if plan.cilium.is_none() => current,
            Stage::Unknown | Stage::Proxy => current,
            // A node that joins changes the DaemonSet's status, and so makes the patch conflict
            // rather than take kube-proxy from a node whose agent is not up yet.
            Stage::Parking if set.wants_no_pods => Placement::Parked,
            stage if stage > Stage::Parking => Placement::Parked,
            _ => Placement::Steerable.max(current),
        };
        if wanted != current {
            context.patch(&set, Patch::Merge(wanted.patch(&set.pod_spec))).await?;
        }
        Ok(Outcome::ready_with(format!("{wanted:?}"), ""))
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
        let steerable = Placement::Steerable.patch(&before)["spec"]["template"]["spec"].take();
        let parked = Placement::Parked.patch(&steerable)["spec"]["template"]["spec"].take();
        let expected = ["amd64", "arm64"]
            .map(|arch| json!({"matchExpressions": [own(arch), Placement::Parked.requirement()]}));
        assert_eq!(super::terms(&parked), expected);
    }
}
