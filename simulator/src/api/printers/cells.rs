//! The cells that take more than one field to fill.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    api::selector::Selector,
    json::{Json, dotted},
};

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null | Value::String(_) => value.text().into(),
        other => other.to_string(),
    }
}

pub(super) fn or(text: String, otherwise: &str) -> String {
    if text.is_empty() { otherwise.into() } else { text }
}

pub(super) fn joined<'a>(
    items: impl IntoIterator<Item = &'a Value>,
    part: impl Fn(&Value) -> String,
) -> String {
    items.into_iter().map(part).collect::<Vec<_>>().join(",")
}

/// The first three, and how many more there are.
pub(super) fn few(all: Vec<String>, otherwise: &str) -> String {
    let more = all.len().checked_sub(3).filter(|it| *it > 0).map(|it| format!(" + {it} more..."));
    or(all[..all.len().min(3)].join(",") + &more.unwrap_or_default(), otherwise)
}

/// The time from `then` to `now`, in two units while the second still says something.
pub(super) fn age(then: &Value, now: Timestamp) -> Option<String> {
    const UNITS: [(i64, &str); 5] =
        [(1, "s"), (60, "m"), (3600, "h"), (86_400, "d"), (365 * 86_400, "y")];
    // For each unit but the first, how many of it are still shown with the smaller one.
    const DETAILED: [i64; 5] = [0, 10, 8, 8, 8];
    let seconds = now.duration_since(then.text().parse().ok()?).as_secs().max(0);
    let unit =
        [120, 3 * 3600, 2 * 86_400, 2 * 365 * 86_400].iter().filter(|it| seconds >= **it).count();
    let ((size, name), (smaller, minor)) = (UNITS[unit], UNITS[unit.saturating_sub(1)]);
    let (whole, rest) = (seconds / size, seconds % size / smaller);
    Some(if whole < DETAILED[unit] && rest > 0 {
        format!("{whole}{name}{rest}{minor}")
    } else {
        format!("{whole}{name}")
    })
}

pub(super) fn ratio(object: &Value, part: &str, whole: &str) -> String {
    format!("{}/{}", dotted(object, part).int(), dotted(object, whole).int())
}

pub(super) fn of_containers(object: &Value, field: &str) -> String {
    let templates = ["spec.template", "spec.jobTemplate.spec.template", "template"]
        .map(|it| dotted(object, it));
    joined(templates.iter().flat_map(|it| it["spec"]["containers"].items()), |it| text(&it[field]))
}

pub(super) fn selector(selector: &Value) -> String {
    or(Selector::from_json(selector).to_string(), "<none>")
}

pub(super) fn labels(labels: &Value) -> String {
    or(Selector::from_labels(labels).to_string(), "<none>")
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object["status"]["conditions"]
        .items()
        .iter()
        .find(|it| it["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub(super) fn phase(object: &Value) -> String {
    if object["metadata"]["deletionTimestamp"].is_string() {
        "Terminating".into()
    } else {
        text(&object["status"]["phase"])
    }
}

pub(super) fn pod_readiness(pod: &Value) -> String {
    let sidecars =
        pod["spec"]["initContainers"].items().iter().filter(|it| it["restartPolicy"] == "Always");
    let names: Vec<_> =
        pod["spec"]["containers"].items().iter().chain(sidecars).map(|it| &it["name"]).collect();
    let ready =
        container_statuses(pod).filter(|it| it["ready"] == true && names.contains(&&it["name"]));
    format!("{}/{}", ready.count(), names.len())
}

pub(super) fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"]
        .iter()
        .flat_map(|list| pod["status"][list].items())
}

pub(super) fn pod_state(pod: &Value) -> String {
    let status = &pod["status"];
    if pod["metadata"]["deletionTimestamp"].is_string()
        && !matches!(status["phase"].text(), "Succeeded" | "Failed")
    {
        return "Terminating".into();
    }
    let of_containers = status["containerStatuses"]
        .items()
        .iter()
        .flat_map(|it| ["waiting", "terminated"].map(|state| &it["state"][state]["reason"]));
    let gated =
        Some(&condition(pod, "PodScheduled")["reason"]).filter(|it| *it == "SchedulingGated");
    let mut reasons = of_containers.chain(gated).chain([&status["reason"], &status["phase"]]);
    reasons.find_map(Value::as_str).unwrap_or_default().into()
}

pub(super) fn readiness_gates(pod: &Value) -> String {
    let gates = pod["spec"]["readinessGates"].items();
    let open =
        gates.iter().filter(|it| condition(pod, it["conditionType"].text())["status"] == "True");
    if gates.is_empty() { "<none>".into() } else { format!("{}/{}", open.count(), gates.len()) }
}

pub(super) fn node_state(node: &Value) -> String {
    let state = match condition(node, "Ready")["status"].as_str() {
        None => "Unknown",
        Some("True") => "Ready",
        Some(_) => "NotReady",
    };
    [state, if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" }].concat()
}

pub(super) fn node_roles(node: &Value) -> String {
    let roles = node["metadata"]["labels"]
        .entries()
        .filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"));
    or(roles.collect::<Vec<_>>().join(","), "<none>")
}

pub(super) fn node_address(node: &Value, kind: &str) -> String {
    let found = node["status"]["addresses"].items().iter().find(|it| it["type"] == kind);
    found.map_or("<none>", |it| it["address"].text()).into()
}

pub(super) fn load_balancer(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["loadBalancer"]["ingress"]
        .items()
        .iter()
        .map(|it| it.get("ip").unwrap_or(&it["hostname"]))
}

pub(super) fn external_addresses(service: &Value) -> String {
    let spec = &service["spec"];
    let all = joined(load_balancer(service).chain(spec["externalIPs"].items()), text);
    match spec["type"].text() {
        "ExternalName" => text(&spec["externalName"]),
        "LoadBalancer" => or(all, "<pending>"),
        _ => or(all, "<none>"),
    }
}

pub(super) fn service_ports(service: &Value) -> String {
    let port = |it: &Value| {
        let node_port = it.get("nodePort").map(|it| format!(":{it}")).unwrap_or_default();
        format!("{}{node_port}/{}", it["port"], it["protocol"].text())
    };
    or(joined(service["spec"]["ports"].items(), port), "<none>")
}

pub(super) fn endpoints(object: &Value) -> String {
    let of_subset = |subset: &Value| -> Vec<_> {
        let ports: Vec<_> =
            subset["ports"].items().iter().map(|it| format!(":{}", it["port"])).collect();
        let ports = if ports.is_empty() { vec![String::new()] } else { ports };
        ports
            .iter()
            .flat_map(|port| {
                subset["addresses"].items().iter().map(move |it| text(&it["ip"]) + port)
            })
            .collect()
    };
    few(
        object["subsets"].items().iter().flat_map(of_subset).collect(),
        if object["subsets"].is_null() { "<none>" } else { "" },
    )
}

pub(super) fn access_modes(modes: &Value) -> String {
    let all = [
        ("ReadWriteOnce", "RWO"),
        ("ReadOnlyMany", "ROX"),
        ("ReadWriteMany", "RWX"),
        ("ReadWriteOncePod", "RWOP"),
    ];
    all.iter().filter(|it| modes.lists(it.0)).map(|it| it.1).collect::<Vec<_>>().join(",")
}

pub(super) fn job_state(job: &Value) -> String {
    let mut states =
        ["Complete", "Failed", "Suspended", "FailureTarget", "SuccessCriteriaMet"].into_iter();
    states.find(|it| condition(job, it)["status"] == "True").unwrap_or("Running").into()
}

pub(super) fn scaling_targets(scaler: &Value) -> String {
    let target = |(index, metric): (usize, &Value)| {
        let source = metric
            .entries()
            .find(|(field, _)| *field != "type")
            .map_or(("", &Value::Null), |(a, b)| (a, b));
        let amount = |it: &Value| match it["averageUtilization"].as_i64() {
            Some(percent) => format!("{percent}%"),
            None => text(it.get("averageValue").unwrap_or(&it["value"])),
        };
        let name = source.1["name"].as_str().map(|it| format!("{it}: ")).unwrap_or_default();
        let current = amount(&scaler["status"]["currentMetrics"][index][source.0]["current"]);
        format!("{name}{}/{}", or(current, "<unknown>"), amount(&source.1["target"]))
    };
    scaler["spec"]["metrics"].items().iter().enumerate().map(target).collect::<Vec<_>>().join(", ")
}

pub(super) fn quota_usage(quota: &Value, of_limits: bool) -> String {
    let hard = quota["status"]["hard"]
        .entries()
        .filter(|(name, _)| name.starts_with("limits.") == of_limits);
    let spell = |(name, most): (&String, &Value)| {
        format!("{name}: {}/{}", or(text(&quota["status"]["used"][name]), "0"), most.text())
    };
    hard.map(spell).collect::<Vec<_>>().join(", ")
}

pub(super) fn subjects(binding: &Value, kind: &str) -> String {
    let of_kind = binding["subjects"].items().iter().filter(|it| it["kind"] == kind);
    let name = |it: &Value| {
        if kind == "ServiceAccount" {
            format!("{}/{}", it["namespace"].text(), it["name"].text())
        } else {
            text(&it["name"])
        }
    };
    of_kind.map(name).collect::<Vec<_>>().join(", ")
}

/// A reference, as in `Deployment/web`.
pub(super) fn kind_and_name(reference: &Value) -> String {
    format!("{}/{}", reference["kind"].text(), reference["name"].text())
}
