//! PersistentVolumes and their claims.

use serde_json::Value;

use super::{PACKAGE, resources};
use crate::{
    api::{
        formats::{Format, QUALIFIED, SUBDOMAIN, SUBDOMAIN_OR_EMPTY},
        kinds::group::{Group, PLAIN},
        resource::{Preparation, Strategy},
        schema::quantity,
        validation::{Place, Rule::*},
    },
    json::Json,
};

const RESIZABLE: Format = Format(
    |it| it == "storage" || (QUALIFIED.allows(it) && resources::is_extended(it)),
    "must be storage, or an extended resource",
);
const SOURCES: &str = "hostPath gcePersistentDisk awsElasticBlockStore glusterfs flocker nfs rbd quobyte cephfs \
    iscsi cinder fc flexVolume azureFile vsphereVolume photonPersistentDisk portworxVolume azureDisk scaleIO \
    local storageos csi";

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[
        (
            "persistentvolumeclaims",
            Strategy {
                returns_deleted: true,
                prepare: align_data_sources,
                check_update: claim_update,
                ..PLAIN
            },
        ),
        (
            "persistentvolumes",
            Strategy {
                returns_deleted: true,
                defaults: default_volume,
                prepare: begin_pending,
                prepare_status: time_phase,
                ..PLAIN
            },
        ),
    ],
    types: &[
        (
            "PersistentVolumeClaimSpec",
            &[
                Needs("accessModes"),
                Is("storageClassName volumeAttributesClassName", SUBDOMAIN_OR_EMPTY),
                Also(access_modes),
                Also(claim),
            ],
        ),
        ("PersistentVolumeClaimStatus", &[Enter("allocatedResourceStatuses"), Also(claim_status)]),
        ("TypedLocalObjectReference TypedObjectReference", &[Is("apiGroup", SUBDOMAIN_OR_EMPTY)]),
        ("PersistentVolume", &[Also(volume)]),
        (
            "PersistentVolumeSpec",
            &[
                Needs("accessModes"),
                ExactlyOne(SOURCES),
                Is("storageClassName volumeAttributesClassName", SUBDOMAIN),
                Also(access_modes),
            ],
        ),
        ("VolumeNodeAffinity", &[Needs("required")]),
    ],
};

fn access_modes(spec: &Place) {
    let modes = spec.at("accessModes");
    if modes.lists("ReadWriteOncePod") && modes.items().iter().any(|it| it != "ReadWriteOncePod") {
        modes.forbidden("may not use ReadWriteOncePod with other access modes");
    }
}

fn is_size(it: &Place) {
    it.need();
    it.must(it.amount().is_none_or(|it| it > 0), "must be greater than zero");
}

fn is_core(source: &Value) -> bool {
    source["apiGroup"].text().is_empty()
}

fn claim(spec: &Place) {
    let resources = spec.at("resources");
    is_size(&resources.key("storage").holding(&resources["requests"]["storage"]));
    resources::warn_of_fraction(&resources.at("requests").key("storage"));
    let sources = [spec.at("dataSource"), spec.at("dataSourceRef")];
    for source in sources.iter().filter(|it| it.is_set() && is_core(it)) {
        source.must(
            source["kind"] == "PersistentVolumeClaim",
            "must be a PersistentVolumeClaim, or name its apiGroup",
        );
    }
    let [old, new] = sources;
    spec.must(
        old.is_null() || new.is_null() || old.value == new.value,
        "dataSource must match dataSourceRef",
    );
}

fn align_data_sources(claim: &mut Value, with: &mut Preparation) {
    let spec = claim.field("spec");
    if !spec["dataSourceRef"]["namespace"].text().is_empty() {
        spec.unset("dataSourceRef");
    }
    let source = &spec["dataSource"];
    let is_snapshot =
        source["kind"] == "VolumeSnapshot" && source["apiGroup"] == "snapshot.storage.k8s.io";
    let is_known = is_snapshot || (is_core(source) && source["kind"] == "PersistentVolumeClaim");
    let had_one = with.old.is_some_and(|it| it["spec"]["dataSource"].is_object());
    // The old field has always dropped in silence what it does not know.
    if !is_known && !had_one && spec["dataSourceRef"].is_null() {
        spec.unset("dataSource");
    }
    spec.fill("dataSourceRef", spec["dataSource"].clone());
    spec.fill("dataSource", spec["dataSourceRef"].clone());
}

fn claim_update(claim: &Place, subresource: &str) {
    let (spec, is_bound) = (claim.at("spec"), claim["status"]["phase"] == "Bound");
    if !subresource.is_empty() || !spec.has_changed() {
        return;
    }
    let [new, old] = [spec.value, spec.old].map(|it| {
        let mut it = it.clone();
        for field in
            ["volumeName", "storageClassName"].into_iter().filter(|it| spec.old[it].is_null())
        {
            it.unset(field);
        }
        if is_bound {
            it.within("resources.requests").unset("storage");
            it.unset("volumeAttributesClassName");
        }
        it
    });
    if new != old {
        spec.forbidden("spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims");
    }
    let size = spec.at("resources.requests.storage");
    if size.amount() < quantity::nanos(size.old.text())
        && size.amount() <= claim.at("status.capacity.storage").amount()
    {
        size.forbidden("field can not be less than status.capacity");
    }
    let class = spec.at("volumeAttributesClassName");
    if class.has_changed()
        && class.text().is_empty()
        && claim["status"]["currentVolumeAttributesClassName"].is_string()
    {
        class.forbidden("cannot be removed once it is in effect");
    }
}

fn claim_status(it: &Place) {
    it.at("capacity").keyed().for_each(|(_, it)| it.at_least(0));
    it.at("allocatedResources").keyed().for_each(|(_, it)| it.at_least(0));
    ["allocatedResources", "allocatedResourceStatuses"]
        .iter()
        .for_each(|map| it.at(map).keys_are(RESIZABLE));
}

fn default_volume(volume: &mut Value) {
    let spec = volume.field("spec");
    spec.fill("persistentVolumeReclaimPolicy", "Retain");
    spec.fill("volumeMode", "Filesystem");
}

fn begin_pending(volume: &mut Value, with: &mut Preparation) {
    if with.old.is_none() {
        volume.field("status").set("lastPhaseTransitionTime", crate::time::rfc3339(with.now));
    }
}

fn time_phase(volume: &mut Value, with: &Preparation) {
    const TIME: &str = "lastPhaseTransitionTime";
    let (status, old) = (volume.field("status"), with.old.map_or(&Value::Null, |it| &it["status"]));
    if status["phase"] == old["phase"] {
        status.fill(TIME, old[TIME].clone());
    } else if status[TIME].is_null() || status[TIME] == old[TIME] {
        status.set(TIME, crate::time::rfc3339(with.now));
    }
}

fn volume(it: &Place) {
    let spec = it.at("spec");
    let capacity = spec.at("capacity");
    is_size(&capacity.key("storage"));
    capacity.must(capacity.entries().count() < 2, "may only have storage");
    if spec["local"].is_object() {
        spec.at("nodeAffinity").need();
    }
    if spec["hostPath"]["path"] == "/" && spec["persistentVolumeReclaimPolicy"] == "Recycle" {
        spec.at("persistentVolumeReclaimPolicy")
            .forbidden("may not be 'Recycle' for a hostPath mount of '/'");
    }
    let class = spec.at("volumeAttributesClassName");
    if class.is_set() {
        spec.at("csi").need();
    }
    for field in SOURCES.split(' ').map(|field| spec.at(field)).filter(Place::has_changed) {
        let mut before = field.old.clone();
        if before["driver"].is_string() {
            before.fill("controllerExpandSecretRef", field["controllerExpandSecretRef"].clone());
        }
        if before != *field.value {
            spec.at("persistentvolumesource").forbidden("is immutable after creation");
        }
    }
    if spec["persistentVolumeReclaimPolicy"] == "Recycle" {
        spec.at("persistentVolumeReclaimPolicy").warn("the Recycle reclaim policy is deprecated");
    }
    spec.at("volumeMode").fixed();
    if !spec.old["nodeAffinity"].is_null() {
        spec.at("nodeAffinity").fixed();
    }
}
