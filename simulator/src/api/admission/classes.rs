//! The small plug-ins, for claims, volumes, Ingresses, priority classes and Nodes.

use serde_json::{Value, json};

use super::request::{Request, Verdict};
use crate::{api::schema::quantity, json::Json};

const STORAGE_CLASSES: &str = "storageclasses.storage.k8s.io";

/// Of several defaults the newest counts, and of equally new ones the first.
fn default_class<'a>(request: &Request<'a>, resource: &str, annotation: &str) -> Option<&'a str> {
    let defaults =
        request.list(resource, "").filter(|it| it.annotation(annotation) == Some("true"));
    defaults
        .min_by_key(|it| std::cmp::Reverse(it["metadata"]["creationTimestamp"].text()))
        .map(|it| it.name())
}

pub(super) fn default_storage(request: &Request, claim: &mut Value) -> Verdict {
    if request.old.is_none()
        && claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].is_null()
    {
        let class =
            default_class(request, STORAGE_CLASSES, "storageclass.kubernetes.io/is-default-class");
        claim.field("spec").fill("storageClassName", class);
    }
    Ok(())
}

pub(super) fn default_ingress(request: &Request, ingress: &mut Value) -> Verdict {
    if request.old.is_none()
        && ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"].is_null()
    {
        let class = default_class(
            request,
            "ingressclasses.networking.k8s.io",
            "ingressclass.kubernetes.io/is-default-class",
        );
        ingress.field("spec").fill("ingressClassName", class);
    }
    Ok(())
}

pub(super) fn protect(request: &Request, storage: &mut Value) -> Verdict {
    let finalizer = match request.target.resource.kind.as_str() {
        "PersistentVolumeClaim" => "kubernetes.io/pvc-protection",
        "PersistentVolume" => "kubernetes.io/pv-protection",
        _ => "kubernetes.io/vac-protection",
    };
    if request.old.is_none() && !storage["metadata"]["finalizers"].lists(finalizer) {
        storage.within("metadata.finalizers").push(finalizer);
    }
    Ok(())
}

pub(super) fn check_growth(request: &Request, claim: &Value) -> Verdict {
    let size =
        |claim: &Value| quantity::nanos(claim["spec"]["resources"]["requests"]["storage"].text());
    let class = request.get(STORAGE_CLASSES, "", claim["spec"]["storageClassName"].text());
    match request.old.is_some_and(|old| size(claim) > size(old)) && class.is_none_or(|it| it["allowVolumeExpansion"] != true) {
        true => Err("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize".into()),
        false => Ok(()),
    }
}

pub(super) fn check_one_default(request: &Request, class: &Value) -> Verdict {
    let mut others = request
        .list(&request.target.resource.id, "")
        .filter(|it| class["metadata"]["name"] != it.name());
    match others.find(|it| it["globalDefault"] == true && class["globalDefault"] == true) {
        Some(other) => Err(format!(
            "PriorityClass {} is already marked as default. Only one default can exist",
            other.name()
        )),
        None => Ok(()),
    }
}

pub(super) fn taint_node(request: &Request, node: &mut Value) -> Verdict {
    let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
    let is_it = |it: &Value| it["key"] == taint["key"] && it["effect"] == taint["effect"];
    if request.old.is_none() && !node["spec"]["taints"].items().iter().any(is_it) {
        node.within("spec.taints").push(taint);
    }
    Ok(())
}
