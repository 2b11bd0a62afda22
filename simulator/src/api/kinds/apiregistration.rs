//! APIServices.

use serde_json::{Value, json};

use super::group::{Group, PLAIN};
use crate::{
    api::{
        formats::{LETTER_LABEL, PATH_SEGMENT, SUBDOMAIN},
        resource::{Preparation, Strategy},
        validation::{Place, Rule::*},
    },
    json::Json,
};

pub(super) const GROUP: Group = Group {
    package: "io.k8s.kube-aggregator.pkg.apis.apiregistration.v1",
    kinds: &[(
        "apiservices",
        Strategy {
            name: PATH_SEGMENT,
            updates_need_version: true,
            strict_finalizers: false,
            prepare: make_available,
            ..PLAIN
        },
    )],
    types: &[
        ("APIService", &[Also(service)]),
        (
            "APIServiceSpec",
            &[
                Needs("version"),
                Is("group", SUBDOMAIN),
                Is("version", LETTER_LABEL),
                Between("groupPriorityMinimum", 1, 20000),
                Between("versionPriority", 1, 1000),
            ],
        ),
        ("ServiceReference", &[Needs("name namespace"), Port("port")]),
        (
            "APIServiceStatus",
            &[Also(|it| {
                it.at("conditions")
                    .each()
                    .for_each(|it| it.at("status").among(&["True", "False", "Unknown"]))
            })],
        ),
    ],
};

fn make_available(service: &mut Value, with: &mut Preparation) {
    if with.old.is_none() {
        service.set("status", json!({"conditions": [{
            "type": "Available", "status": "True", "reason": "Local",
            "message": "Local APIServices are always available", "lastTransitionTime": crate::time::rfc3339(with.now),
        }]}));
    }
}

fn service(it: &Place) {
    let spec = it.at("spec");
    let name = format!("{}.{}", spec["version"].text(), spec["group"].text());
    it.at("metadata.name")
        .must(it["metadata"]["name"] == name, "must be spec.version+\".\"+spec.group");
    it.at("metadata.generateName").ban("its name follows from its spec");
    if spec["version"] != "v1" {
        spec.at("group").need();
    }
    if spec["service"].is_object() {
        return spec.at("service").not_modelled("aggregated APIs");
    }
    ["caBundle", "insecureSkipTLSVerify"]
        .iter()
        .for_each(|field| spec.at(field).ban("may not be set on a local APIService"));
}
