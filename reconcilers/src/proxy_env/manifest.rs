//! Injecting into a manifest before it is applied, so that its first pod already has the proxy.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    effects::write::Write,
    injector::ProxyEnv,
    model::edit::Edit,
    observe::{Shape, project},
    spec::ProxySettings,
};
use crate::support::paths::{items, text};

/// A manifest that could not be edited, and is as it was.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{object}: {why}")]
pub struct ManifestError {
    object: String,
    why: String,
}

fn refused(manifest: &Value, why: impl ToString) -> ManifestError {
    let [kind, name] = [&manifest["kind"], &manifest["metadata"]["name"]].map(text);
    ManifestError { object: format!("{kind} {name}"), why: why.to_string() }
}

/// `None` for a kind that has no pod template of ours.
fn shape(manifest: &Value) -> Result<Option<Shape>, ManifestError> {
    let kinds = ["Deployment", "DaemonSet", "StatefulSet", "CronJob", "Job"];
    let need = "it needs a pod template with lists where they belong, and labels and annotations that are strings";
    match Shape::deserialize(manifest) {
        _ if kinds.iter().all(|kind| manifest["kind"] != *kind) => Ok(None),
        Ok(it) if it.template().is_some_and(|(_, it)| it.pod().is_some()) => Ok(Some(it)),
        _ => Err(refused(manifest, need)),
    }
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
        let workload = shape(manifest)?.and_then(|it| project(&it, "", &self.0));
        let Some(workload) = workload else { return Ok(false) };
        if let Some(key) = workload.newer_note() {
            return Err(refused(manifest, format!("its annotation {key} is a newer release's")));
        }
        let offer = settings.terms(&self.0).map(|it| it.offer(&workload, namespace_labels));
        let offer = offer.transpose().map_err(|why| refused(manifest, why))?.unwrap_or_default();
        let edit = Edit::new(&workload, &offer, &Vec::new());
        Write::new(&edit, &self.0).edit(manifest).map_err(|why| refused(manifest, why))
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
        let both = manifest.pointer_mut(pointer).zip(self.0.annotations.first());
        let Some((template, key)) = both else { return Ok(false) };
        let all =
            ["initContainers", "containers"].map(|list| items(&template["spec"][list])).concat();
        let mut named = containers.to_vec();
        named.retain(|name| *name == "*" || all.iter().any(|it| it["name"] == *name));
        if is_decided || is_annotated(template) || named.is_empty() {
            return Ok(false);
        }
        json_patch::merge(template, &json!({"metadata": {"annotations": {key: named.join(",")}}}));
        Ok(true)
    }
}
