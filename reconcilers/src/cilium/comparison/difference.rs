//! What applying a rendering would change.

use std::{collections::BTreeSet, fmt};

use serde_json::Value;

use super::{
    field::{self, Path},
    managers::{is_inherited, managers},
    objects::{Live, Name, Rendering},
};
use crate::{
    api::{
        LiveConfig,
        names::{STAMP, WAS_ON_DELETE},
    },
    spec::cilium::{CiliumSettings, values::FAMILIES},
    support::paths::join,
};

/// The workloads, and where the chart takes the values for each.
const COMPONENTS: [(&str, &str); 7] = [
    ("cilium", ""),
    ("cilium-envoy", "envoy"),
    ("cilium-operator", "operator"),
    ("cilium-node-init", "nodeinit"),
    ("hubble-relay", "hubble.relay"),
    ("hubble-ui", "hubble.ui"),
    ("clustermesh-apiserver", "clustermesh.apiserver"),
];

/// A field, or a whole object, that applying a rendering would change.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    pub(crate) object: Name,
    pub(crate) path: Path,
    /// For a whole object, null stands for its being there.
    pub(crate) live: Option<Value>,
    pub(crate) wanted: Option<Value>,
    /// The managers of the live value.
    pub(crate) set_by: Vec<String>,
}

/// What would change if `wanted` were applied after `applied`.
pub(crate) fn differences(live: &Live, applied: &Rendering, wanted: &Rendering) -> Vec<Difference> {
    let mut all = Vec::new();
    for name in applied.0.keys().chain(wanted.0.keys()).collect::<BTreeSet<_>>() {
        let (object, rendered) = (live.0.get(name), wanted.0.get(name));
        let (Some(object), Some(rendered)) = (object, rendered) else {
            let [live, wanted] =
                [object.is_some(), rendered.is_some()].map(|it| it.then_some(Value::Null));
            let set_by = object.map(|it| managers(it, None)).unwrap_or_default();
            let whole =
                Difference { object: name.clone(), path: Path::default(), live, wanted, set_by };
            all.extend(Some(whole).filter(|it| it.live != it.wanted));
            continue;
        };
        let mut paths: BTreeSet<_> = field::flatten(object).into_keys().collect();
        paths.retain(|path| is_inherited(name, object, path));
        let renderings = applied.0.get(name).into_iter().chain([rendered]);
        paths.extend(renderings.flat_map(|it| it.fields.keys().cloned()));
        for path in paths {
            let (live, wanted) = (path.find(object), rendered.fields.get(&path));
            if !path.agrees(wanted, live) {
                let (live, wanted) = (live.cloned(), wanted.cloned());
                let set_by = managers(object, Some(&path));
                all.push(Difference { object: name.clone(), path, live, wanted, set_by });
            }
        }
    }
    all
}

impl Difference {
    /// Whether the live value is that rendering's.
    pub(crate) fn comes_from(&self, rendering: &Rendering) -> bool {
        let (theirs, live) = (rendering.get(&self.object, &self.path), self.live.as_ref());
        if self.path.0.is_empty() {
            theirs.is_some() == live.is_some()
        } else {
            self.path.agrees(theirs, live)
        }
    }

    /// Whether the wanted value is that rendering's too.
    pub(crate) fn leads_to(&self, rendering: &Rendering) -> bool {
        rendering.get(&self.object, &self.path) == self.wanted.as_ref()
    }

    /// Whether it is only our own bookkeeping, or the update strategy. Neither changes what runs.
    pub(crate) fn is_bookkeeping(&self) -> bool {
        matches!(
            self.path.words()[..],
            ["metadata", "annotations", STAMP | WAS_ON_DELETE] | ["spec", "updateStrategy", "type"]
        )
    }

    pub(crate) fn is_routing(&self) -> bool {
        self.setting().is_some_and(|key| LiveConfig::ROUTING.contains(&key))
    }

    /// Whether the spec says what this must be, whatever it is now.
    pub(crate) fn is_steered(&self, cilium: &CiliumSettings) -> bool {
        const HOST: &str = "KUBERNETES_SERVICE_HOST";
        let mut pools = FAMILIES.iter().zip(cilium.has_pools).filter(|(_, is_ours)| *is_ours);
        match self.path.words()[..] {
            [] => {
                self.live.is_none()
                    && (self.object.is_config() || self.object.is("DaemonSet", "cilium"))
            }
            [.., "annotations", STAMP] => true,
            // It follows from other keys, which are judged themselves.
            [.., "annotations", name] if name.ends_with("-checksum") => {
                self.live.is_some() && self.wanted.is_some()
            }
            [.., "env", HOST | "KUBERNETES_SERVICE_PORT", "name" | "value"]
            | [.., "env", HOST, "valueFrom", _, _] => cilium.has_endpoint,
            _ => {
                self.is_bookkeeping()
                    || self.is_routing()
                    || pools.any(|(family, _)| self.setting() == Some(&family.pool_key()))
            }
        }
    }

    /// Its key in `cilium-config`, if it is one.
    pub(crate) fn setting(&self) -> Option<&str> {
        match self.path.words()[..] {
            ["data", key] if self.object.is_config() => Some(key),
            _ => None,
        }
    }

    pub(crate) fn needs_restart(&self) -> bool {
        self.object.is_read_at_start() && self.path.words().first() == Some(&"data")
    }

    pub(crate) fn is_in_pod_template(&self) -> bool {
        self.path.words().starts_with(&["spec", "template"])
    }

    /// Where the chart takes the values for this workload.
    pub(crate) fn component(&self) -> Option<&'static str> {
        let is_workload = ["DaemonSet", "Deployment"].contains(&&*self.object.kind);
        COMPONENTS.iter().find(|it| is_workload && it.0 == self.object.name).map(|it| it.1)
    }

    /// The Helm value that would render the live one, if there is such.
    pub(crate) fn kept_by(&self) -> Option<String> {
        self.live.as_ref()?;
        if let Some(key) = self.setting() {
            return Some(join("extraConfig", key));
        }
        let component = self.component()?;
        let steps = match self.path.words()[..] {
            ["spec", "replicas"] => vec!["replicas"],
            ["spec", "template", "metadata", "annotations", name] => vec!["podAnnotations", name],
            ["spec", "template", "metadata", "labels", name] => vec!["podLabels", name],
            [
                _,
                "template",
                "spec",
                it @ ("tolerations" | "nodeSelector" | "priorityClassName"),
            ] => vec![it],
            [_, _, "spec", "containers", name, "resources", kind, it]
                if name.starts_with("cilium-") =>
            {
                vec!["resources", kind, it]
            }
            _ => return None,
        };
        Some(steps.into_iter().fold(component.into(), |path, step| join(&path, step)))
    }
}

/// What it is and who made it so, without any value, since that could be a secret.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by = if self.set_by.is_empty() { "someone".into() } else { self.set_by.join(" and ") };
        match (self.path.0.is_empty(), &self.live) {
            (true, None) => write!(f, "{} does not exist", self.object),
            (true, Some(_)) => write!(f, "{} was made by {by}", self.object),
            (false, None) => write!(f, "{} lacks {}", self.object, self.path),
            (false, Some(_)) => write!(f, "{} has {} from {by}", self.object, self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn agents(pod: Value) -> Value {
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "cilium"}, "spec": {"template": {"spec": pod}}})
    }

    fn container(fields: Value) -> Value {
        let mut container = json!({"name": "a"});
        json_patch::merge(&mut container, &fields);
        json!({"containers": [container]})
    }

    fn found(rendered: Value, live: Value) -> Vec<String> {
        let rendering = Rendering::new(vec![rendered]);
        let live = Live(rendering.0.keys().map(|name| (name.clone(), live.clone())).collect());
        differences(&live, &rendering, &rendering).iter().map(ToString::to_string).collect()
    }

    #[rstest]
    #[case::a_default(json!({}), json!({"dnsPolicy": "ClusterFirst"}))]
    #[case::a_zero(json!({"hostPID": false, "tolerations": []}), json!({}))]
    #[case::a_default_in_a_list(container(json!({"ports": [{"containerPort": 1}]})), container(json!({"ports": [{"containerPort": 1, "protocol": "TCP"}]})))]
    #[case::quantities(
        container(json!({"resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}})),
        container(json!({"resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}}))
    )]
    #[case::an_item_that_stays(container(json!({})), container(json!({"env": [{"name": "A"}]})))]
    fn what_the_server_adds_or_respells_is_no_difference(
        #[case] rendered: Value,
        #[case] live: Value,
    ) {
        assert_eq!(found(agents(rendered), agents(live)), [""; 0]);
    }

    #[rstest]
    #[case::a_longer_list(container(json!({"args": ["-a"]})), container(json!({"args": ["-a", "-b"]})), "containers[a].args")]
    #[case::a_map_that_goes_whole(json!({"nodeSelector": {"a": "b"}}), json!({"nodeSelector": {"a": "b", "c": "d"}}), "nodeSelector")]
    #[case::an_empty_variable(container(json!({"env": [{"name": "A", "value": ""}]})), container(json!({"env": [{"name": "A", "value": "1"}]})), "env[A].value")]
    #[case::a_quantity(container(json!({"resources": {"limits": {"memory": "1G"}}})), container(json!({"resources": {"limits": {"memory": "1Gi"}}})), "limits.memory")]
    #[case::a_removal(json!({"hostPID": true}), json!({}), "lacks spec.template.spec.hostPID")]
    fn what_a_write_would_undo_is_one(
        #[case] rendered: Value,
        #[case] live: Value,
        #[case] named: &str,
    ) {
        let found = found(agents(rendered), agents(live));
        assert!(found.len() == 1 && found[0].contains(named), "{found:?}");
    }

    #[test]
    fn a_setting_that_the_chart_lacks_is_named_with_its_manager() {
        let config = |data: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cilium-config"}, "data": data});
        let mut live = config(json!({"debug": "false", "mtu": "1400"}));
        live["metadata"]["managedFields"] = json!([
            {"manager": "helm", "fieldsV1": {"f:data": {"f:debug": {}}}},
            {"manager": "cilium", "fieldsV1": {"f:data": {"f:mtu": {}}}},
        ]);
        assert_eq!(
            found(config(json!({"debug": "false"})), live),
            ["ConfigMap cilium-config has data.mtu from cilium"]
        );
    }
}
