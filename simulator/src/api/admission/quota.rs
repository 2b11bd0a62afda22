//! ResourceQuotas: what each object counts for, and whether there is room for it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::request::Request;
use crate::{
    api::{
        error::Result,
        kinds::core::{
            pod_spec::containers,
            resources::{is_extended, is_huge_pages, of_pod},
        },
        object::Object,
        schema::quantity::{NANOS, nanos, spell_like},
    },
    json::Json,
};

pub(crate) const QUOTAS: &str = "resourcequotas";
const COUNTED: [&str; 7] = [
    "configmaps",
    "secrets",
    "replicationcontrollers",
    QUOTAS,
    "services",
    "persistentvolumeclaims",
    "pods",
];

/// In billionths, by the names that a quota uses.
pub(crate) type Usage = BTreeMap<String, i128>;

/// What an object counts for under one quota.
pub(crate) fn usage(quota: &Object, resource: &str, object: &Value) -> Usage {
    let mut usage = Usage::new();
    if !is_in_scope(&quota["spec"], resource, object) {
        return usage;
    }
    let (spec, mut add) =
        (&object["spec"], |name: &str, amount: i128| _ = usage.insert(name.into(), amount));
    add(&format!("count/{resource}"), NANOS);
    let is_over =
        resource == "pods" && matches!(object["status"]["phase"].text(), "Succeeded" | "Failed");
    if COUNTED.contains(&resource) && !is_over {
        add(resource, NANOS);
    }
    match resource {
        "pods" if !is_over => {
            for (name, _) in quota["spec"]["hard"].entries() {
                let (side, own) = compute(name);
                let overhead = nanos(spec["overhead"][own].text()).unwrap_or(0);
                of_pod(spec, side, own)
                    .filter(|_| !is_extended(name))
                    .into_iter()
                    .for_each(|it| add(name, it.saturating_add(overhead)));
            }
        }
        "services" => {
            let ports = spec["ports"].items().iter().filter(|it| it["nodePort"].is_number());
            add("services.nodeports", ports.count() as i128 * NANOS);
            add("services.loadbalancers", i128::from(spec["type"] == "LoadBalancer") * NANOS);
        }
        "persistentvolumeclaims" => {
            let size = nanos(spec["resources"]["requests"]["storage"].text()).unwrap_or(0);
            let class = format!("{}.storageclass.storage.k8s.io", spec["storageClassName"].text());
            add("requests.storage", size);
            add(&format!("{class}/requests.storage"), size);
            add(&format!("{class}/{resource}"), NANOS);
        }
        _ => {}
    }
    usage
}

/// The side and the resource that a name such as `limits.cpu` is about.
fn compute(name: &str) -> (&str, &str) {
    match name.split_once('.') {
        Some(("limits", own)) if !is_extended(own) && !is_huge_pages(own) => ("limits", own),
        Some(("requests", own)) => ("requests", own),
        _ => ("requests", name),
    }
}

fn is_in_scope(quota: &Value, resource: &str, object: &Value) -> bool {
    let spec = &object["spec"];
    let is_best_effort = || {
        ["requests", "limits"]
            .iter()
            .all(|side| ["cpu", "memory"].iter().all(|it| of_pod(spec, side, it).unwrap_or(0) == 0))
    };
    let meets = |scope: &str, operator: &str, values: &Value| {
        let class = match (resource, scope) {
            ("pods", "Terminating" | "NotTerminating") => {
                return spec["activeDeadlineSeconds"].is_number() == (scope == "Terminating");
            }
            ("pods", "BestEffort" | "NotBestEffort") => {
                return is_best_effort() == (scope == "BestEffort");
            }
            ("pods", "CrossNamespacePodAffinity") => {
                return spec["affinity"].to_string().contains("\"namespace");
            }
            ("pods", "PriorityClass") => spec["priorityClassName"].text(),
            ("persistentvolumeclaims", "VolumeAttributesClass") => {
                spec["volumeAttributesClassName"].text()
            }
            _ => return false,
        };
        match operator {
            "In" | "NotIn" => values.lists(class) == (operator == "In"),
            _ => class.is_empty() == (operator == "DoesNotExist"),
        }
    };
    quota["scopes"].items().iter().all(|it| meets(it.text(), "Exists", &Value::Null))
        && (quota["scopeSelector"]["matchExpressions"].items().iter())
            .all(|it| meets(it["scopeName"].text(), it["operator"].text(), &it["values"]))
}

impl Request<'_> {
    /// For each quota that the write counts against, its name and a patch of its status. Like the
    /// real one, this goes by the status, and so enforces nothing until a controller has written it.
    pub(crate) fn charges(&self, object: &Value) -> Result<Vec<(String, Value)>> {
        let (resource, mut charges) = (&*self.target.resource.id, Vec::new());
        if !self.target.resource.namespaced || !matches!(self.target.subresource, "" | "resize") {
            return Ok(charges);
        }
        for quota in self.list(QUOTAS, self.target.namespace) {
            let (name, status) = (quota.name(), &quota["status"]);
            let (new, old) = (
                usage(quota, resource, object),
                self.old.map(|it| usage(quota, resource, it)).unwrap_or_default(),
            );
            let mut used = json!({});
            for (counted, hard) in status["hard"].entries() {
                let (side, own) = compute(counted);
                let is_lacking = |it: &&Value| {
                    it["resources"][side][own].is_null() && object["spec"]["resources"].is_null()
                };
                let must_be_given = self.old.is_none()
                    && new.contains_key("pods")
                    && matches!(own, "cpu" | "memory");
                if let Some(container) =
                    containers(&object["spec"]).find(is_lacking).filter(|_| must_be_given)
                {
                    return Err(self.forbid(
                        object,
                        &format!(
                            "failed quota: {name}: must specify {counted} for: {}",
                            container["name"].text()
                        ),
                    ));
                }
                let [new, old] = [&new, &old].map(|it| it.get(counted).copied().unwrap_or(0));
                let before = match nanos(status["used"][counted].text()) {
                    _ if new <= old => continue,
                    None => {
                        return Err(self.forbid(
                            object,
                            &format!("status unknown for quota: {name}, resources: {counted}"),
                        ));
                    }
                    Some(before) => before,
                };
                let (after, spell) =
                    (before.saturating_add(new - old), |amount| spell_like(amount, hard.text()));
                if Some(after) > nanos(hard.text()) {
                    let [requested, used, limited] =
                        [spell(new - old), spell(before), hard.text().into()]
                            .map(|it| format!("{counted}={it}"));
                    return Err(self.forbid(object, &format!("exceeded quota: {name}, requested: {requested}, used: {used}, limited: {limited}")));
                }
                used.set(counted, spell(after));
            }
            charges.extend(
                used.entries().next().map(|_| (name.to_owned(), json!({"status": {"used": used}}))),
            );
        }
        Ok(charges)
    }
}
