//! The sources of volumes, in pods and in PersistentVolumes.

use std::collections::BTreeSet;

use super::{PACKAGE, containers::field_path};
use crate::{
    api::{
        formats::{
            ABSOLUTE, DRIVER, Format, LABEL, NO_BACKSTEPS, NOT_EMPTY, RELATIVE, SUBDOMAIN,
            is_made_of,
        },
        kinds::group::Group,
        validation::{Place, Rule::*, metadata},
    },
    json::Json,
};

const FILE: Format = Format(
    |it| RELATIVE.allows(it) && !it.starts_with(".."),
    "must be a relative path that neither contains nor starts with '..'",
);
const ISCSI_NAME: Format = Format(
    |it| {
        let is_hex = |digits: &str, count| digits.len() == count && is_made_of(digits, "");
        match it.split_at_checked(4) {
            Some(("iqn.", rest)) => rest
                .split_once('.')
                .is_some_and(|(date, rest)| date.len() == 7 && rest.contains(':')),
            Some(("eui.", digits)) => is_hex(digits, 16),
            Some(("naa.", digits)) => is_hex(digits, 32),
            _ => false,
        }
    },
    "must be a valid iSCSI name, starting with iqn, eui or naa",
);
const HOSTS_AND_PORTS: Format = Format(
    |it| it.split(',').all(|it| it.matches(':').count() == 1 || it.contains("]:")),
    "must be host:port pairs, with commas between them",
);
const FLEX_OPTION: Format = Format(
    |it| {
        let domain = format!(".{}", it.split('/').next().unwrap_or_default().to_lowercase());
        !domain.ends_with(".kubernetes.io") && !domain.ends_with(".k8s.io")
    },
    "kubernetes.io and k8s.io namespaces are reserved",
);
const METADATA: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.labels",
    "metadata.annotations",
    "metadata.uid",
];

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[],
    types: &[
        (
            "Volume",
            &[
                Is("name", LABEL),
                Also(one_source),
                Deprecated(
                    "gitRepo glusterfs photonPersistentDisk scaleIO flocker storageos quobyte cephfs rbd",
                    "this kind of volume is deprecated",
                ),
            ],
        ),
        ("EmptyDirVolumeSource", &[AtLeast("sizeLimit", 0)]),
        ("HostPathVolumeSource LocalVolumeSource", &[Is("path", NO_BACKSTEPS)]),
        ("GitRepoVolumeSource", &[Is("directory", RELATIVE)]),
        (
            "GCEPersistentDiskVolumeSource AWSElasticBlockStoreVolumeSource",
            &[Between("partition", 0, 255)],
        ),
        ("SecretVolumeSource", &[Needs("secretName")]),
        ("ConfigMapVolumeSource ConfigMapProjection SecretProjection", &[Needs("name")]),
        (
            "SecretVolumeSource ConfigMapVolumeSource DownwardAPIVolumeSource ProjectedVolumeSource",
            &[Between("defaultMode", 0, 0o777)],
        ),
        ("KeyToPath DownwardAPIVolumeFile", &[Is("path", FILE), Between("mode", 0, 0o777)]),
        ("DownwardAPIVolumeFile", &[ExactlyOne("fieldRef resourceFieldRef"), Also(downward_file)]),
        ("ProjectedVolumeSource", &[Also(projected_paths)]),
        ("VolumeProjection", &[AtMostOne("secret downwardAPI configMap serviceAccountToken")]),
        (
            "ServiceAccountTokenProjection",
            &[Is("path", FILE), Between("expirationSeconds", 600, 1 << 32)],
        ),
        ("NFSVolumeSource", &[Is("path", ABSOLUTE)]),
        (
            "ISCSIVolumeSource ISCSIPersistentVolumeSource",
            &[Is("iqn initiatorName", ISCSI_NAME), Between("lun", 0, 255), Also(iscsi_login)],
        ),
        ("GlusterfsPersistentVolumeSource", &[Is("endpointsNamespace", LABEL)]),
        (
            "FlockerVolumeSource",
            &[
                ExactlyOne("datasetName datasetUUID"),
                Also(|it| {
                    it.at("datasetName")
                        .must(!it["datasetName"].text().contains('/'), "must not contain '/'")
                }),
            ],
        ),
        (
            "CinderVolumeSource StorageOSVolumeSource",
            &[Also(|it| need_within(&it.at("secretRef"), &["name"]))],
        ),
        (
            "CinderPersistentVolumeSource StorageOSPersistentVolumeSource",
            &[Also(|it| need_within(&it.at("secretRef"), &["name", "namespace"]))],
        ),
        (
            "StorageOSVolumeSource StorageOSPersistentVolumeSource",
            &[Needs("volumeName"), Is("volumeName volumeNamespace", LABEL)],
        ),
        ("QuobyteVolumeSource", &[Is("registry", HOSTS_AND_PORTS), Longest("tenant", 64)]),
        ("FCVolumeSource", &[ExactlyOne("targetWWNs wwids"), Also(fibre_channel_unit)]),
        ("FlexVolumeSource FlexPersistentVolumeSource", &[Keys("options", FLEX_OPTION)]),
        ("AzureFilePersistentVolumeSource", &[Is("secretNamespace", NOT_EMPTY)]),
        ("AzureDiskVolumeSource", &[Also(azure_address)]),
        (
            "ScaleIOVolumeSource ScaleIOPersistentVolumeSource",
            &[Needs("volumeName"), Lax("secretRef")],
        ),
        (
            "CSIVolumeSource",
            &[
                Is("driver", DRIVER),
                Is("nodePublishSecretRef.name", SUBDOMAIN),
                Also(|it| need_within(&it.at("nodePublishSecretRef"), &["name"])),
            ],
        ),
        ("CSIPersistentVolumeSource", &[Is("driver", DRIVER), Also(csi_secrets)]),
        ("EphemeralVolumeSource", &[Needs("volumeClaimTemplate")]),
        (
            "PersistentVolumeClaimTemplate",
            &[Also(|it| metadata::only_labels_and_annotations(&it.at("metadata")))],
        ),
    ],
};

fn need_within(it: &Place, fields: &[&str]) {
    fields.iter().filter(|_| it.is_set()).for_each(|field| it.at(field).need());
}

fn one_source(volume: &Place) {
    // In the order in which the server looks, which decides the one that it blames.
    const SOURCES: &str = "emptyDir hostPath gitRepo gcePersistentDisk awsElasticBlockStore secret nfs \
        iscsi glusterfs flocker persistentVolumeClaim rbd cinder cephfs quobyte downwardAPI fc \
        flexVolume configMap azureFile vsphereVolume photonPersistentDisk portworxVolume azureDisk \
        storageos projected scaleIO csi ephemeral image";
    let mut sources = SOURCES.split_ascii_whitespace().filter(|it| !volume[it].is_null());
    if sources.next().is_none() {
        volume.missing();
    }
    sources.for_each(|it| volume.at(it).forbidden("may not specify more than 1 volume type"));
}

fn downward_file(it: &Place) {
    field_path(&it.at("fieldRef.fieldPath"), METADATA);
    need_within(&it.at("resourceFieldRef"), &["containerName"]);
}

fn projected_paths(it: &Place) {
    let sources = it["sources"].items().iter().flat_map(Json::entries);
    let mut seen = BTreeSet::new();
    for file in sources.flat_map(|(_, source)| source["items"].items()) {
        it.must(seen.insert(file["path"].text()), "conflicting duplicate paths");
    }
}

fn iscsi_login(it: &Place) {
    if it["chapAuthDiscovery"] == true || it["chapAuthSession"] == true {
        it.at("secretRef").need();
    }
    if it.object["kind"] == "PersistentVolume" {
        need_within(&it.at("secretRef"), &["name"]);
    }
}

fn fibre_channel_unit(it: &Place) {
    if it.at("targetWWNs").is_set() {
        it.at("lun").need();
        it.at("lun").between(0, 255);
    }
}

fn azure_address(it: &Place) {
    let start = if it["kind"] == "Managed" { "/subscriptions/" } else { "https://" };
    it.at("diskURI")
        .must(it["diskURI"].text().starts_with(start), &format!("must start with {start}"));
}

fn csi_secrets(it: &Place) {
    for action in ["controllerPublish", "controllerExpand", "nodePublish", "nodeExpand"] {
        let field = format!("{action}SecretRef");
        let reference = it.at(&field);
        need_within(&reference, &["name", "namespace"]);
        reference.at("name").is(SUBDOMAIN);
        reference.at("namespace").is(LABEL);
    }
}
