//! The part of a live cluster that a rehearsal needs.

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use reconvoy::Result;
use reconvoy_reconcilers::{admin::Present, node_config};
use reconvoy_sim::{ApiError, World};
use serde_json::{Value, json};

use crate::{
    invariants,
    models::{self, SYSTEM, datapath, flux, helm, items},
};

const OUR_PROFILES: [&str; 3] = ["reconvoy-off", "reconvoy-overlap", "reconvoy-full"];

pub(super) struct Snapshot {
    nodes: Vec<Value>,
    objects: Vec<Value>,
    cilium: Option<Present>,
    is_by_flux: bool,
    /// Whether a `ClusterNetwork` is fully in effect.
    pub(super) is_settled: bool,
    /// How many nodes and workloads there are.
    pub(super) size: usize,
}

/// The models know Cilium under one name, and Flux's values under one. They have no node agent.
pub(super) fn relocate(spec: &mut Value) {
    // The real pods have been asked. Those of the copy have an emptyDir for each claim, and no consent.
    let accepted = items(&spec["rollout"]["accept"]).iter().cloned().chain(["EmptyDir".into()]);
    json_patch::merge(
        spec,
        &json!({"kubelet": null, "rollout": {"accept": accepted.collect::<Value>()}}),
    );
    if let Some(cilium) = spec.get_mut("cilium").and_then(Value::as_object_mut) {
        cilium.remove("helm");
        cilium
            .get_mut("configMap")
            .into_iter()
            .for_each(|it| *it = json!({"namespace": "default", "name": flux::VALUES_MAP}));
    }
}

struct Reader<'a>(&'a Client);

impl Reader<'_> {
    /// `kind` is `GROUP/VERSION/KIND`. A kind that the cluster lacks has no objects.
    async fn list(
        &self,
        kind: &str,
        fields: &str,
        keep: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>> {
        let [group, version, name] =
            [0, 1, 2].map(|part| kind.split('/').nth(part).unwrap_or_default());
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, name));
        let (api, mut page) = (
            Api::<DynamicObject>::all_with(self.0.clone(), &resource),
            ListParams::default().fields(fields).limit(250),
        );
        let mut kept = Vec::new();
        loop {
            let listed = match api.list(&page).await {
                Err(kube::Error::Api(status)) if status.code == 404 => return Ok(kept),
                listed => listed?,
            };
            for mut object in listed.items.into_iter().map(|it| json!(it)).filter(&keep) {
                let header = json!({"apiVersion": resource.api_version, "kind": name, "metadata": {"ownerReferences": null, "finalizers": null}});
                json_patch::merge(&mut object, &header);
                kept.push(object);
            }
            page.continue_token = listed.metadata.continue_.filter(|it| !it.is_empty());
            if page.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    async fn named(&self, kind: &str, namespace: &str, name: &str) -> Result<Vec<Value>> {
        let Some(mut object) = self.get(kind, namespace, name).await? else {
            return Ok(Vec::new());
        };
        object["metadata"] = json!({"name": name, "namespace": namespace});
        Ok(vec![object])
    }

    async fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind));
        Ok(Api::<DynamicObject>::namespaced_with(self.0.clone(), namespace, &resource)
            .get_opt(name)
            .await?
            .map(|it| json!(it)))
    }
}

/// A workload that can run in the simulator: what its pods need from elsewhere is made optional.
fn runnable(mut workload: Value) -> Value {
    fn loosen(value: &mut Value) {
        match value {
            Value::Array(all) => all.iter_mut().for_each(loosen),
            Value::Object(fields) => {
                if fields.remove("persistentVolumeClaim").is_some() {
                    fields.insert("emptyDir".into(), json!({}));
                }
                for (name, field) in fields {
                    let is_input = ["configMap", "secret"].iter().any(|it| name.starts_with(it))
                        && field.is_object();
                    let is_copy = field["name"].as_str().is_some_and(|it| it.starts_with("proxy-"));
                    if is_input && !is_copy {
                        field["optional"] = json!(true)
                    } else {
                        loosen(field)
                    }
                }
            }
            _ => {}
        }
    }
    workload["status"].take();
    if workload["metadata"]["name"] != "kube-proxy" {
        loosen(&mut workload["spec"]);
    }
    workload
}

impl Snapshot {
    pub(super) async fn take(
        client: &Client,
        cilium: Option<Present>,
        spec: &Value,
    ) -> Result<Self> {
        let reader = Reader(client);
        let mut networks =
            reader.list("reconvoy.dev/v1alpha1/ClusterNetwork", "", |_| true).await?;
        let is_ready = |it: &Value| {
            items(&it["status"]["conditions"])
                .iter()
                .any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        let is_settled = networks.iter().any(is_ready);
        let mut objects = reader
            .list("/v1/Namespace", "", |it| it["metadata"]["deletionTimestamp"].is_null())
            .await?;
        let namespaces: Vec<_> = objects.iter().map(|it| it["metadata"]["name"].clone()).collect();
        objects.extend(reader.list("config.openshift.io/v1/Proxy", "", |_| true).await?);
        for name in ["kubeadm-config", "kube-proxy"] {
            objects.extend(reader.named("ConfigMap", SYSTEM, name).await?);
        }
        for spec in networks.iter().map(|it| &it["spec"]).chain([spec]) {
            let references = [
                ("Secret", &spec["proxy"]["credentialsSecretRef"]),
                ("ConfigMap", &spec["proxy"]["trustedCA"]),
                ("Secret", &spec["cilium"]["valuesSecretRef"]),
                ("Secret", &spec["kubelet"]["k8sd"]["signingKeySecretRef"]),
            ];
            for (kind, reference) in references {
                if let Some(name) = reference["name"].as_str() {
                    objects.extend(
                        reader
                            .named(kind, reference["namespace"].as_str().unwrap_or(SYSTEM), name)
                            .await?,
                    );
                }
            }
        }
        let key = json!({"key.pem": models::SIGNING_KEY});
        objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": node_config::KEY_SECRET, "namespace": SYSTEM}, "stringData": key}));

        let before = objects.len();
        for kind in
            ["apps/v1/DaemonSet", "apps/v1/Deployment", "apps/v1/StatefulSet", "batch/v1/CronJob"]
        {
            let matters = |it: &Value| {
                let (name, text) =
                    (it["metadata"]["name"].as_str().unwrap_or_default(), it.to_string());
                // Daemons on the host's network may be kube-proxy, or a CNI.
                let is_network = kind.ends_with("DaemonSet")
                    && it["spec"]["template"]["spec"]["hostNetwork"] == true;
                !name.starts_with("cilium")
                    && (is_network
                        || text.contains("/inject-proxy\"")
                        || text.contains("reconvoy.dev/proxy-env"))
            };
            objects.extend(reader.list(kind, "", matters).await?.into_iter().map(runnable));
        }
        let workloads = objects.len() - before;
        // Pods with a hostPort bear on the way back. They need not run.
        let has_host_port = |pod: &Value| {
            pod["spec"]["hostNetwork"] != true
                && pod["spec"]["containers"].to_string().contains("\"hostPort\"")
        };
        for pod in reader.list("/v1/Pod", "status.phase=Running", has_host_port).await? {
            let containers = items(&pod["spec"]["containers"])
                .iter()
                .map(|it| json!({"name": it["name"], "image": "app", "ports": it["ports"]}));
            let metadata =
                json!({"name": pod["metadata"]["name"], "namespace": pod["metadata"]["namespace"]});
            objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers.collect::<Value>(), "tolerations": [{"operator": "Exists"}]}}));
        }
        // Ours follow from the ClusterNetwork, and are made anew.
        let is_theirs =
            |it: &Value| !OUR_PROFILES.iter().any(|name| it["metadata"]["name"] == *name);
        let profiles = match cilium {
            Some(_) => reader.list("cilium.io/v2/CiliumNodeConfig", "", is_theirs).await?,
            None => Vec::new(),
        };
        for mut profile in profiles {
            profile["metadata"] = json!({"name": profile["metadata"]["name"], "namespace": SYSTEM});
            objects.push(profile);
        }
        for network in &mut networks {
            relocate(&mut network["spec"]);
            network["status"].take();
            json_patch::merge(
                network,
                &json!({"metadata": {"annotations": {"reconvoy.dev/state.publication": null, "reconvoy.dev/state.custody": null}}}),
            );
        }
        objects.extend(networks);

        // What is in a terminating namespace is about to go, and could not be created in the copy.
        objects.retain(|it| {
            it["metadata"].get("namespace").is_none_or(|it| it.is_null() || namespaces.contains(it))
        });

        let is_by_flux = spec["cilium"]["configMap"].is_object();
        let nodes = reader.list("/v1/Node", "", |_| true).await?;
        Ok(Self { size: nodes.len() + workloads, nodes, objects, cilium, is_by_flux, is_settled })
    }

    pub(super) fn restore(&self, world: &mut World) -> Result<(), ApiError> {
        for node in &self.nodes {
            let [metadata, spec] = [&node["metadata"], &node["spec"]];
            let kept = json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
            let mut copy = json!({"apiVersion": "v1", "kind": "Node", "metadata": kept, "status": {"nodeInfo": node["status"]["nodeInfo"]}});
            copy["spec"] =
                json!({"unschedulable": spec["unschedulable"], "taints": spec["taints"]});
            // No node agent runs in the copy.
            json_patch::merge(
                &mut copy,
                &json!({"metadata": {"annotations": {"reconvoy.dev/agent": null}}}),
            );
            world.write_as("kubelet").create(copy)?;
        }
        if self.cilium.is_some() {
            world.write_as("cilium-operator").load(models::CILIUM_CRD)?;
        }
        // Created with their managers, by which the injector knows whose entries are whose.
        for object in &self.objects {
            let mut object = object.clone();
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"resourceVersion": null, "uid": null}}),
            );
            match object["metadata"]["managedFields"].is_array()
                && object["spec"].get("selector").is_some()
            {
                true => drop(world.write_as("kubectl").create(object)?),
                false => {
                    object
                        .as_object_mut()
                        .into_iter()
                        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
                    world.write_as("kubectl").load(&object.to_string())?;
                }
            }
        }
        if let Some(Present { version, values, .. }) = &self.cilium {
            helm::Stored { version: version.clone(), values: values.clone(), is_ours: Some(true) }
                .deploy(world)?;
            if self.is_by_flux {
                let data = json!({"version": version, "values.yaml": values.to_string()});
                let metadata = json!({"name": flux::VALUES_MAP, "namespace": "default"});
                world.write_as("kubectl").create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))?;
            }
            datapath::keep_forwarding(world);
        }
        invariants::accept_as_found(world);
        Ok(())
    }
}
