//! What each pod read from ConfigMaps and Secrets into its environment. It never reads those again.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Model, Object, PodStart, World, json::Json, world::stable_name};

pub(crate) struct Environments;

/// By the pod's UID.
#[derive(Default)]
struct Read(BTreeMap<String, Sources>);

/// The value of each source, under the words for it.
type Sources = BTreeMap<String, Value>;

impl Model for Environments {
    fn start_pod(&self, world: &mut World, pod: &Object) -> Option<PodStart> {
        let sources = sources(world, pod);
        world.state_mut::<Read>().0.insert(pod.uid().into(), sources);
        None
    }

    fn stop_pod(&self, world: &mut World, pod: &Object) {
        world.state_mut::<Read>().0.remove(pod.uid());
    }
}

fn sources(world: &World, pod: &Object) -> Sources {
    let mut sources = Sources::new();
    for container in pod["spec"]["containers"].items() {
        let keys = container["env"].items().iter().map(|it| &it["valueFrom"]);
        for (field, reference) in keys.chain(container["envFrom"].items()).flat_map(Json::entries) {
            let (kind, resource) = match field.as_str() {
                "configMapRef" | "configMapKeyRef" => ("ConfigMap", "configmaps"),
                "secretRef" | "secretKeyRef" => ("Secret", "secrets"),
                _ => continue,
            };
            let name = reference["name"].text();
            let Some(object) = world.get(resource, pod.namespace(), name) else { continue };
            match reference["key"].as_str() {
                Some(key) => {
                    sources.insert(format!("{key} of {kind} {name}"), object["data"][key].clone())
                }
                None => sources.insert(format!("data of {kind} {name}"), object["data"].clone()),
            };
        }
    }
    sources
}

/// The running pods for which a source has changed since, each with the words for that source.
pub(super) fn outdated(world: &World) -> BTreeMap<String, String> {
    let Some(Read(read)) = world.state() else { return BTreeMap::new() };
    let pods = world.list("pods", "").filter_map(|pod| {
        let (then, now) = (read.get(pod.uid())?, sources(world, pod));
        let (source, _) =
            now.into_iter().find(|(source, value)| then.get(source) != Some(value))?;
        Some((stable_name("pods", pod), source))
    });
    pods.collect()
}
