//! Storage classes, and what CSI drivers keep in the cluster.

use serde_json::{Value, json};

use super::group::{Group, PLAIN};
use crate::{
    api::{
        formats::{DRIVER, Format, NOT_EMPTY, QUALIFIED, SUBDOMAIN},
        resource::{Preparation, Strategy},
        validation::{Place, Rule::*},
    },
    json::Json,
};

const PROVISIONER: Format = Format(|it| QUALIFIED.allows(&it.to_lowercase()), QUALIFIED.1);
const DRIVER_SWITCHES: [&str; 4] =
    ["podInfoOnMount", "storageCapacity", "requiresRepublish", "seLinuxMount"];

pub(super) const GROUP: Group = Group {
    package: "io.k8s.api.storage.v1",
    kinds: &[
        ("storageclasses volumeattributesclasses", Strategy { returns_deleted: true, ..PLAIN }),
        (
            "csidrivers",
            Strategy {
                returns_deleted: true,
                updates_need_version: true,
                gated: &["spec.nodeAllocatableUpdatePeriodSeconds"],
                defaults: default_driver,
                prepare: count_changes,
                ..PLAIN
            },
        ),
        ("csinodes", Strategy { returns_deleted: true, updates_need_version: true, ..PLAIN }),
        (
            "volumeattachments",
            Strategy {
                gated: &["status.attachError.errorCode", "status.detachError.errorCode"],
                returns_deleted: true,
                updates_need_version: true,
                ..PLAIN
            },
        ),
        ("csistoragecapacities", Strategy { updates_need_version: true, ..PLAIN }),
    ],
    types: &[
        (
            "StorageClass",
            &[
                Is("provisioner", PROVISIONER),
                Among("reclaimPolicy", &["Delete", "Retain"]),
                Fixed("parameters provisioner reclaimPolicy volumeBindingMode"),
                Also(topologies),
            ],
        ),
        (
            "StorageClass VolumeAttributesClass",
            &[Keys("parameters", NOT_EMPTY), Longest("parameters", 512)],
        ),
        (
            "VolumeAttributesClass",
            &[Needs("parameters"), Is("driverName", PROVISIONER), Fixed("driverName parameters")],
        ),
        (
            "CSIDriverSpec",
            &[
                Among("fsGroupPolicy", &["ReadWriteOnceWithFSType", "File", "None"]),
                Among("volumeLifecycleModes", &["Persistent", "Ephemeral"]),
                Unique("tokenRequests", &["audience"]),
                Fixed("attachRequired volumeLifecycleModes"),
            ],
        ),
        ("TokenRequest", &[Lax("audience"), Between("expirationSeconds", 600, 1 << 32)]),
        ("CSINodeSpec", &[Lax("drivers"), Unique("drivers", &["name"]), Also(registered_drivers)]),
        (
            "CSINodeDriver",
            &[
                Is("name", DRIVER),
                Longest("nodeID", 256),
                AtLeast("allocatable.count", 0),
                Is("topologyKeys", QUALIFIED),
                Unique("topologyKeys", &[]),
            ],
        ),
        ("VolumeAttachment", &[Fixed("spec")]),
        (
            "VolumeAttachmentSpec",
            &[
                Is("attacher", DRIVER),
                Is("nodeName source.persistentVolumeName", SUBDOMAIN),
                ExactlyOne("source.persistentVolumeName source.inlineVolumeSpec"),
            ],
        ),
        ("VolumeAttachmentStatus", &[Longest("attachError.message detachError.message", 1024)]),
        (
            "CSIStorageCapacity",
            &[
                Is("storageClassName", SUBDOMAIN),
                AtLeast("capacity", 0),
                Fixed("nodeTopology storageClassName"),
            ],
        ),
    ],
};

fn default_driver(driver: &mut Value) {
    let spec = driver.field("spec");
    DRIVER_SWITCHES.iter().for_each(|it| spec.fill(it, false));
    spec.fill("volumeLifecycleModes", json!(["Persistent"]));
}

/// Alone among the kinds, it has no generation until its spec first changes.
fn count_changes(driver: &mut Value, with: &mut Preparation) {
    if let Some(old) = with.old.filter(|old| old["spec"] != driver["spec"]) {
        driver.field("metadata").set("generation", old["metadata"]["generation"].int() + 1);
    }
}

fn topologies(class: &Place) {
    class.at("allowedTopologies").unique(&[]);
    for term in class.at("allowedTopologies").each() {
        let requirements = term.at("matchLabelExpressions");
        requirements.need();
        requirements.unique(&["key"]);
        for it in requirements.each() {
            it.at("key").is(QUALIFIED);
            it.at("values").unique(&[]);
        }
    }
}

fn registered_drivers(spec: &Place) {
    for driver in spec.at("drivers").each() {
        let before = spec.old["drivers"].items().iter().find(|it| it["name"] == driver["name"]);
        driver.must(before.is_none_or(|it| *it == *driver), "field is immutable");
    }
}
