//! The columns of the built-in kinds.

use serde_json::Value;

use super::cells::*;
use crate::json::Json;
use Cell::*;

/// How a cell is filled. Each `&str` but the second of `Or` is a dotted path.
#[derive(Clone, Copy)]
pub(super) enum Cell {
    Text(&'static str),
    /// With what to show if it is absent.
    Or(&'static str, &'static str),
    Number(&'static str),
    Flag(&'static str),
    /// The number of items or entries.
    Size(&'static [&'static str]),
    /// The time since the first of these that is set, or else what to show.
    Since(&'static [&'static str], &'static str),
    /// The time from one field to another, or until now.
    Span(&'static str, &'static str),
    Made(fn(&Value) -> String),
}

/// A name that ends in `+` is shown only by `-o wide`.
pub(super) type Heading = (&'static str, Cell);

const NAME: Heading = ("Name", Text("metadata.name"));
const AGE: Heading = ("Age", Since(&["metadata.creationTimestamp"], "<unknown>"));
const CONTAINERS: Heading = ("Containers+", Made(|it| of_containers(it, "name")));
const IMAGES: Heading = ("Images+", Made(|it| of_containers(it, "image")));
const SELECTOR: Heading = ("Selector+", Made(|it| selector(&it["spec"]["selector"])));
const LABEL_SELECTOR: Heading = ("Selector+", Made(|it| labels(&it["spec"]["selector"])));
const DESIRED: Heading = ("Desired", Number("spec.replicas"));
const CURRENT: Heading = ("Current", Number("status.replicas"));
const READY: Heading = ("Ready", Number("status.readyReplicas"));
const READY_OF_ALL: Heading =
    ("Ready", Made(|it| ratio(it, "status.readyReplicas", "spec.replicas")));
const CLASS: Heading = ("StorageClass", Text("spec.storageClassName"));
const ATTRIBUTES: Heading =
    ("VolumeAttributesClass", Or("spec.volumeAttributesClassName", "<unset>"));
const VOLUME_MODE: Heading = ("VolumeMode+", Text("spec.volumeMode"));

pub(super) fn headings(plural: &str) -> &'static [Heading] {
    match plural {
        "pods" => &[
            NAME,
            ("Ready", Made(pod_readiness)),
            ("Status", Made(pod_state)),
            (
                "Restarts",
                Made(|it| {
                    container_statuses(it)
                        .map(|it| it["restartCount"].int())
                        .sum::<i64>()
                        .to_string()
                }),
            ),
            AGE,
            ("IP+", Or("status.podIP", "<none>")),
            ("Node+", Or("spec.nodeName", "<none>")),
            ("Nominated Node+", Or("status.nominatedNodeName", "<none>")),
            ("Readiness Gates+", Made(readiness_gates)),
        ],
        "nodes" => &[
            NAME,
            ("Status", Made(node_state)),
            ("Roles", Made(node_roles)),
            AGE,
            ("Version", Text("status.nodeInfo.kubeletVersion")),
            ("Internal-IP+", Made(|it| node_address(it, "InternalIP"))),
            ("External-IP+", Made(|it| node_address(it, "ExternalIP"))),
            ("OS-Image+", Or("status.nodeInfo.osImage", "<unknown>")),
            ("Kernel-Version+", Or("status.nodeInfo.kernelVersion", "<unknown>")),
            ("Container-Runtime+", Or("status.nodeInfo.containerRuntimeVersion", "<unknown>")),
        ],
        "services" => &[
            NAME,
            ("Type", Text("spec.type")),
            ("Cluster-IP", Or("spec.clusterIP", "<none>")),
            ("External-IP", Made(external_addresses)),
            ("Port(s)", Made(service_ports)),
            AGE,
            LABEL_SELECTOR,
        ],
        "deployments" => &[
            NAME,
            READY_OF_ALL,
            ("Up-to-date", Number("status.updatedReplicas")),
            ("Available", Number("status.availableReplicas")),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "replicasets" => &[NAME, DESIRED, CURRENT, READY, AGE, CONTAINERS, IMAGES, SELECTOR],
        "replicationcontrollers" => {
            &[NAME, DESIRED, CURRENT, READY, AGE, CONTAINERS, IMAGES, LABEL_SELECTOR]
        }
        "statefulsets" => &[NAME, READY_OF_ALL, AGE, CONTAINERS, IMAGES],
        "daemonsets" => &[
            NAME,
            ("Desired", Number("status.desiredNumberScheduled")),
            ("Current", Number("status.currentNumberScheduled")),
            ("Ready", Number("status.numberReady")),
            ("Up-to-date", Number("status.updatedNumberScheduled")),
            ("Available", Number("status.numberAvailable")),
            ("Node Selector", Made(|it| labels(&it["spec"]["template"]["spec"]["nodeSelector"]))),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "jobs" => &[
            NAME,
            ("Status", Made(job_state)),
            (
                "Completions",
                Made(|it| {
                    format!(
                        "{}/{}",
                        it["status"]["succeeded"].int(),
                        it["spec"]["completions"].as_i64().unwrap_or(1)
                    )
                }),
            ),
            ("Duration", Span("status.startTime", "status.completionTime")),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "cronjobs" => &[
            NAME,
            ("Schedule", Text("spec.schedule")),
            ("Timezone", Or("spec.timeZone", "<none>")),
            (
                "Suspend",
                Made(|it| if it["spec"]["suspend"] == true { "True" } else { "False" }.into()),
            ),
            ("Active", Size(&["status.active"])),
            ("Last Schedule", Since(&["status.lastScheduleTime"], "<none>")),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "horizontalpodautoscalers" => &[
            NAME,
            ("Reference", Made(|it| kind_and_name(&it["spec"]["scaleTargetRef"]))),
            ("Targets", Made(scaling_targets)),
            ("MinPods", Text("spec.minReplicas")),
            ("MaxPods", Number("spec.maxReplicas")),
            ("Replicas", Number("status.currentReplicas")),
            AGE,
        ],
        "poddisruptionbudgets" => &[
            NAME,
            ("Min Available", Or("spec.minAvailable", "N/A")),
            ("Max Unavailable", Or("spec.maxUnavailable", "N/A")),
            ("Allowed Disruptions", Number("status.disruptionsAllowed")),
            AGE,
        ],
        "events" => &[
            (
                "Last Seen",
                Since(
                    &["series.lastObservedTime", "lastTimestamp", "firstTimestamp", "eventTime"],
                    "<unknown>",
                ),
            ),
            ("Type", Text("type")),
            ("Reason", Text("reason")),
            (
                "Object",
                Made(|it| {
                    kind_and_name(it.get("regarding").unwrap_or(&it["involvedObject"]))
                        .to_lowercase()
                }),
            ),
            ("Message", Made(|it| text(it.get("note").unwrap_or(&it["message"])).trim().into())),
            ("Name+", NAME.1),
        ],
        "namespaces" => &[NAME, ("Status", Text("status.phase")), AGE],
        "configmaps" => &[NAME, ("Data", Size(&["data", "binaryData"])), AGE],
        "secrets" => &[NAME, ("Type", Text("type")), ("Data", Size(&["data"])), AGE],
        "serviceaccounts" => &[NAME, ("Secrets", Size(&["secrets"])), AGE],
        "endpoints" => &[NAME, ("Endpoints", Made(endpoints)), AGE],
        "endpointslices" => &[
            NAME,
            ("AddressType", Text("addressType")),
            (
                "Ports",
                Made(|it| {
                    few(
                        it["ports"]
                            .items()
                            .iter()
                            .map(|it| text(it.get("port").unwrap_or(&it["name"])))
                            .collect(),
                        "<unset>",
                    )
                }),
            ),
            (
                "Endpoints",
                Made(|it| {
                    few(
                        it["endpoints"]
                            .items()
                            .iter()
                            .flat_map(|it| it["addresses"].items())
                            .map(text)
                            .collect(),
                        "<unset>",
                    )
                }),
            ),
            AGE,
        ],
        "persistentvolumeclaims" => &[
            NAME,
            ("Status", Made(phase)),
            ("Volume", Text("spec.volumeName")),
            ("Capacity", Text("status.capacity.storage")),
            ("Access Modes", Made(|it| access_modes(&it["status"]["accessModes"]))),
            CLASS,
            ATTRIBUTES,
            AGE,
            VOLUME_MODE,
        ],
        "persistentvolumes" => &[
            NAME,
            ("Capacity", Text("spec.capacity.storage")),
            ("Access Modes", Made(|it| access_modes(&it["spec"]["accessModes"]))),
            ("Reclaim Policy", Text("spec.persistentVolumeReclaimPolicy")),
            ("Status", Made(phase)),
            (
                "Claim",
                Made(|it| {
                    it["spec"]
                        .get("claimRef")
                        .map(|it| format!("{}/{}", it["namespace"].text(), it["name"].text()))
                        .unwrap_or_default()
                }),
            ),
            CLASS,
            ATTRIBUTES,
            ("Reason", Text("status.reason")),
            AGE,
            VOLUME_MODE,
        ],
        "storageclasses" => &[
            NAME,
            ("Provisioner", Text("provisioner")),
            ("ReclaimPolicy", Text("reclaimPolicy")),
            ("VolumeBindingMode", Text("volumeBindingMode")),
            ("AllowVolumeExpansion", Flag("allowVolumeExpansion")),
            AGE,
        ],
        "ingresses" => &[
            NAME,
            ("Class", Or("spec.ingressClassName", "<none>")),
            (
                "Hosts",
                Made(|it| {
                    few(
                        it["spec"]["rules"]
                            .items()
                            .iter()
                            .filter_map(|it| it.get("host"))
                            .map(text)
                            .collect(),
                        "*",
                    )
                }),
            ),
            ("Address", Made(|it| joined(load_balancer(it), text))),
            (
                "Ports",
                Made(|it| if it["spec"]["tls"].is_array() { "80, 443" } else { "80" }.into()),
            ),
            AGE,
        ],
        "networkpolicies" => {
            &[NAME, ("Pod-Selector", Made(|it| selector(&it["spec"]["podSelector"]))), AGE]
        }
        "resourcequotas" => &[
            NAME,
            ("Request", Made(|it| quota_usage(it, false))),
            ("Limit", Made(|it| quota_usage(it, true))),
            AGE,
        ],
        "rolebindings" | "clusterrolebindings" => &[
            NAME,
            ("Role", Made(|it| kind_and_name(&it["roleRef"]))),
            AGE,
            ("Users+", Made(|it| subjects(it, "User"))),
            ("Groups+", Made(|it| subjects(it, "Group"))),
            ("ServiceAccounts+", Made(|it| subjects(it, "ServiceAccount"))),
        ],
        "leases" => &[NAME, ("Holder", Text("spec.holderIdentity")), AGE],
        "priorityclasses" => &[
            NAME,
            ("Value", Number("value")),
            ("Global-Default", Flag("globalDefault")),
            AGE,
            ("PreemptionPolicy", Text("preemptionPolicy")),
        ],
        "runtimeclasses" => &[NAME, ("Handler", Text("handler")), AGE],
        "mutatingwebhookconfigurations" | "validatingwebhookconfigurations" => {
            &[NAME, ("Webhooks", Size(&["webhooks"])), AGE]
        }
        "roles" | "clusterroles" | "limitranges" | "customresourcedefinitions" => {
            &[NAME, ("Created At", Text("metadata.creationTimestamp"))]
        }
        _ => &[NAME, AGE],
    }
}
