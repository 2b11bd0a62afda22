//! Dynamic resource allocation: device classes, claims and slices.

use serde_json::Value;

use super::group::{Group, PLAIN, WITH_SPEC};
use crate::{
    api::{
        cel::{Yields, untyped},
        formats::{DRIVER, Format, IDENTIFIER, LABEL, SUBDOMAIN},
        resource::{Preparation, Strategy},
        validation::{Place, Rule::*, metadata},
    },
    json::{Json, edit_each},
};

const ATTRIBUTE: Format = Format(
    |it| {
        let (domain, name) = it.split_once('/').unwrap_or(("a", it));
        DRIVER.allows(domain) && name.len() <= 32 && IDENTIFIER.allows(name)
    },
    "must be an identifier of at most 32 characters, with an optional domain and '/'",
);
const FULL_ATTRIBUTE: Format = Format(
    |it| it.contains('/') && ATTRIBUTE.allows(it),
    "must be a domain, '/' and an identifier",
);
const POOL: Format = Format(
    |it| it.len() <= 253 && it.split('/').all(|it| SUBDOMAIN.allows(it)),
    "must be subdomains with '/' between them",
);
const VERSION: Format =
    Format(|it| semver::Version::parse(it).is_ok(), "must be a semantic version");

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.resource.v1",
    kinds: &[
        (
            "deviceclasses",
            Strategy { returns_deleted: true, gated: &["spec.extendedResourceName"], ..WITH_SPEC },
        ),
        (
            "resourceclaims",
            Strategy {
                returns_deleted: true,
                defaults: |it| default_counts(it.field("spec")),
                prepare: |it, with| prepare_claim(it, "spec", with),
                ..PLAIN
            },
        ),
        (
            "resourceclaimtemplates",
            Strategy {
                returns_deleted: true,
                defaults: |it| default_counts(it.within("spec.spec")),
                prepare: |it, with| prepare_claim(it, "spec.spec", with),
                ..PLAIN
            },
        ),
        (
            "resourceslices",
            Strategy {
                returns_deleted: true,
                selectable: &["spec.nodeName", "spec.driver"],
                defaults: |it| {
                    edit_each(it, "spec.devices.capacity.*", &mut |it| it.fill("value", "0"))
                },
                gated: &[
                    "spec.devices.capacity.*.requestPolicy",
                    "spec.sharedCounters",
                    "spec.perDeviceNodeSelection",
                    "spec.devices.allNodes",
                    "spec.devices.nodeName",
                    "spec.devices.nodeSelector",
                    "spec.devices.consumesCounters",
                    "spec.devices.taints",
                    "spec.devices.allowMultipleAllocations",
                    "spec.devices.bindsToNode",
                    "spec.devices.bindingConditions",
                    "spec.devices.bindingFailureConditions",
                ],
                ..WITH_SPEC
            },
        ),
    ],
    types: &[
        ("ResourceClaim ResourceClaimTemplate", &[Fixed("spec")]),
        (
            "ResourceClaimTemplateSpec",
            &[Also(|it| metadata::only_labels_and_annotations(&it.at("metadata")))],
        ),
        ("DeviceClassSpec", &[Longest("selectors config", 32)]),
        (
            "DeviceClaim",
            &[
                Longest("requests constraints config", 32),
                Unique("requests", &["name"]),
                Also(request_names),
            ],
        ),
        (
            "DeviceRequest",
            &[
                Is("name", LABEL),
                ExactlyOne("exactly firstAvailable"),
                Longest("firstAvailable", 8),
                Unique("firstAvailable", &["name"]),
            ],
        ),
        (
            "ExactDeviceRequest DeviceSubRequest",
            &[
                Is("name", LABEL),
                Is("deviceClassName", SUBDOMAIN),
                Longest("selectors", 32),
                Among("allocationMode", &["All", "ExactCount"]),
                OnlyIf("count", "allocationMode", "ExactCount"),
                AtLeast("count", 1),
            ],
        ),
        ("DeviceSelector", &[Needs("cel")]),
        (
            "CELDeviceSelector",
            &[
                Longest("expression", 10 * 1024),
                Also(|it| _ = it.at("expression").is_cel(&untyped(["device"]), Yields::Bool)),
            ],
        ),
        ("DeviceConstraint", &[Needs("matchAttribute"), Is("matchAttribute", FULL_ATTRIBUTE)]),
        ("DeviceClaimConfiguration DeviceClassConfiguration", &[Needs("opaque")]),
        (
            "OpaqueDeviceConfiguration",
            &[
                Is("driver", DRIVER),
                Also(|it| {
                    it.at("parameters").must(it["parameters"].is_object(), "must be a JSON object")
                }),
            ],
        ),
        (
            "ResourceSliceSpec",
            &[
                Is("driver", DRIVER),
                Is("nodeName", SUBDOMAIN),
                ExactlyOne("nodeName nodeSelector allNodes"),
                Longest("nodeSelector.nodeSelectorTerms", 1),
                Longest("devices", 128),
                Unique("devices", &["name"]),
                Fixed("driver nodeName pool.name"),
                Also(|it| {
                    it.at("allNodes").must(it["allNodes"] != false, "must be either unset or true")
                }),
            ],
        ),
        (
            "ResourcePool",
            &[Is("name", POOL), AtLeast("generation", 0), AtLeast("resourceSliceCount", 1)],
        ),
        (
            "Device",
            &[
                Is("name", LABEL),
                Keys("attributes capacity", ATTRIBUTE),
                Longest("attributes capacity", 32),
            ],
        ),
        (
            "DeviceAttribute",
            &[
                ExactlyOne("int bool string version"),
                Longest("string version", 64),
                Is("version", VERSION),
            ],
        ),
    ],
};

const REQUESTS: [&str; 2] = ["devices.requests.exactly", "devices.requests.firstAvailable"];

fn default_counts(spec: &mut Value) {
    for path in REQUESTS {
        edit_each(spec, path, &mut |it| {
            it.fill("count", (it["allocationMode"] == "ExactCount").then_some(1))
        });
    }
}

fn prepare_claim(claim: &mut Value, spec: &str, with: &mut Preparation) {
    let namespace = with.store.get("namespaces", "", claim["metadata"]["namespace"].text());
    let allows_admins =
        namespace.is_some_and(|it| it.label("resource.kubernetes.io/admin-access") == Some("true"));
    for path in REQUESTS {
        edit_each(claim.within(spec), path, &mut |request| {
            // Its feature is off by default.
            request.unset("capacity");
            if request["adminAccess"] == true && !allows_admins {
                let why =
                    "needs the label resource.kubernetes.io/admin-access=true on the namespace";
                with.problems.forbidden(format!("{spec}.{path}.adminAccess"), why);
            }
        });
    }
}

fn request_names(claim: &Place) {
    let exists = |name: &str| {
        let (request, alternative) =
            name.split_once('/').map_or((name, None), |(a, b)| (a, Some(b)));
        let found = claim["requests"].items().iter().find(|it| it["name"] == request);
        found.is_some_and(|it| {
            alternative
                .is_none_or(|name| it["firstAvailable"].items().iter().any(|it| it["name"] == name))
        })
    };
    for list in [claim.at("constraints"), claim.at("config")] {
        for item in list.each() {
            let names = item.at("requests");
            names.unique(&[]);
            names.each().for_each(|it| {
                it.must(exists(it.text()), "must be the name of a request in the claim")
            });
        }
    }
}
