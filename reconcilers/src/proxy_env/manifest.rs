//! Injecting into a manifest before it is applied, so that its first pod already has the proxy.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ProxyEnv, ProxySettings,
    edit::Edit,
    offer::Offer,
    shape::{PodSpec, Shape},
    workload::{Workload, items},
    write::Write,
};

/// A manifest that could not be edited, and is as it was.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{object}: {why}")]
pub struct ManifestError {
    object: String,
    why: String,
}

fn refused(manifest: &Value, why: impl ToString) -> ManifestError {
    let [kind, name] = [&manifest["kind"], &manifest["metadata"]["name"]]
        .map(|it| it.as_str().unwrap_or_default());
    ManifestError { object: format!("{kind} {name}"), why: why.to_string() }
}

/// `None` for a kind that has no pod template of ours.
fn shape(manifest: &Value) -> Result<Option<Shape>, ManifestError> {
    if !["Deployment", "DaemonSet", "StatefulSet", "CronJob", "Job"]
        .iter()
        .any(|kind| manifest["kind"] == *kind)
    {
        return Ok(None);
    }
    let is_sound = |it: &Shape| {
        it.template().is_some_and(|(_, it)| serde_json::from_str::<PodSpec>(it.spec.get()).is_ok())
    };
    let shape = Shape::deserialize(manifest).ok().filter(is_sound);
    shape.map(Some).ok_or_else(|| {
        refused(manifest, "it needs a pod template with lists where they belong, and labels and annotations that are strings")
    })
}

impl ProxyEnv {
    /// Puts into a manifest what the running injector would, which then finds nothing to do.
    /// Returns whether it changed. Other kinds, and workloads that have not opted in, stay as they are.
    ///
    /// `namespace_labels` decide whether it gets credentials. The running injector makes the copies
    /// that it refers to, and is alone in seeing what `envFrom` brings.
    ///
    /// # Errors
    /// If the manifest is malformed, or one of its proxy annotations is.
    pub fn inject(
        &self,
        manifest: &mut Value,
        settings: &ProxySettings,
        namespace_labels: &BTreeMap<String, String>,
    ) -> Result<bool, ManifestError> {
        let Some(workload) = shape(manifest)?.and_then(|it| Workload::project(&it, false, &self.0))
        else {
            return Ok(false);
        };
        if workload.is_unknown {
            return Err(refused(
                manifest,
                format!("its annotation {} is a newer release's", self.0.manager),
            ));
        }
        let offer = Offer::new(settings, &self.0, &workload.adjustments, namespace_labels)
            .map_err(|why| refused(manifest, why))?;
        let operations =
            Write::new(&Edit::new(&workload, &offer, &Vec::new()), &self.0, None).operations();
        let patch: json_patch::Patch =
            serde_json::from_value(operations.into()).map_err(|why| refused(manifest, why))?;
        json_patch::patch(manifest, &patch).map_err(|why| refused(manifest, why))?;
        Ok(!patch.is_empty())
    }

    /// Opts in those of these containers that a manifest has, unless it already has one of this
    /// injector's annotations, even an empty one. Returns whether it changed.
    ///
    /// # Errors
    /// If the manifest is malformed.
    pub fn annotate(
        &self,
        manifest: &mut Value,
        containers: &[&str],
    ) -> Result<bool, ManifestError> {
        let Some((pointer, _)) = shape(manifest)?.as_ref().and_then(Shape::template) else {
            return Ok(false);
        };
        let is_annotated = |object: &Value| {
            self.0.annotations.iter().any(|key| !object["metadata"]["annotations"][key].is_null())
        };
        let is_decided = is_annotated(manifest);
        let (Some(template), Some(key)) =
            (manifest.pointer_mut(pointer), self.0.annotations.first())
        else {
            return Ok(false);
        };
        let all = || {
            ["initContainers", "containers"].iter().flat_map(|list| items(&template["spec"][list]))
        };
        let named: Vec<_> = containers
            .iter()
            .copied()
            .filter(|name| *name == "*" || all().any(|it| it["name"] == *name))
            .collect();
        if is_decided || is_annotated(template) || named.is_empty() {
            return Ok(false);
        }
        json_patch::merge(template, &json!({"metadata": {"annotations": {key: named.join(",")}}}));
        Ok(true)
    }
}
