//! The Pod Security Standards, in their latest version whichever a namespace names.

use serde_json::Value;

use super::request::{Request, Verdict};
use crate::{
    api::{error::Result, kinds::core::pod_spec::containers, problems::Problems},
    json::{Json, dotted},
};

const PREFIX: &str = "pod-security.kubernetes.io/";
const LEVELS: [&str; 3] = ["privileged", "baseline", "restricted"];
const USUAL_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE \
    SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const SAFE_SYSCTLS: &str = "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.tcp_syncookies \
    net.ipv4.ping_group_range net.ipv4.ip_unprivileged_port_start net.ipv4.ip_local_reserved_ports \
    net.ipv4.tcp_keepalive_time net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl \
    net.ipv4.tcp_keepalive_probes net.ipv4.tcp_rmem net.ipv4.tcp_wmem";
const SAFE_VOLUMES: &str = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
const SAFE_SELINUX_TYPES: &str = "container_t container_init_t container_kvm_t container_engine_t";
const HANDLERS: [&str; 5] =
    ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"];

/// What a pod or a template is found to have, from which level on that is forbidden, and the test.
type Check = (&'static str, usize, fn(&Value) -> bool);

const CHECKS: &[Check] = &[
    ("forbidden AppArmor profile", 1, |pod| {
        let annotated = pod["metadata"]["annotations"]
            .entries()
            .any(|(key, it)| key.starts_with("container.apparmor.") && it == "unconfined");
        annotated || contexts(pod).any(|it| it["appArmorProfile"]["type"] == "Unconfined")
    }),
    ("non-default capabilities", 1, |pod| {
        added_capabilities(pod).any(|it| !lists(USUAL_CAPABILITIES, it))
    }),
    ("host namespaces", 1, |pod| {
        ["hostNetwork", "hostPID", "hostIPC"].iter().any(|it| pod["spec"][it] == true)
    }),
    ("hostPath volumes", 1, |pod| {
        pod["spec"]["volumes"].items().iter().any(|it| it["hostPath"].is_object())
    }),
    ("hostPort", 1, |pod| {
        containers(&pod["spec"])
            .flat_map(|it| it["ports"].items())
            .any(|it| it["hostPort"].int() != 0)
    }),
    ("probe or lifecycle host", 1, |pod| {
        let mut handlers =
            containers(&pod["spec"]).flat_map(|it| HANDLERS.map(|path| dotted(it, path)));
        handlers.any(|it| it["httpGet"]["host"].is_string() || it["tcpSocket"]["host"].is_string())
    }),
    ("privileged", 1, |pod| contexts(pod).any(|it| it["privileged"] == true)),
    ("procMount", 1, |pod| contexts(pod).any(|it| it["procMount"] == "Unmasked")),
    ("seLinuxOptions", 1, |pod| {
        contexts(pod).map(|it| &it["seLinuxOptions"]).any(|it| {
            it["user"].is_string()
                || it["role"].is_string()
                || it["type"].as_str().is_some_and(|it| !lists(SAFE_SELINUX_TYPES, it))
        })
    }),
    ("unconfined seccompProfile", 1, |pod| {
        contexts(pod).any(|it| it["seccompProfile"]["type"] == "Unconfined")
    }),
    ("forbidden sysctls", 1, |pod| {
        pod["spec"]["securityContext"]["sysctls"]
            .items()
            .iter()
            .any(|it| !lists(SAFE_SYSCTLS, it["name"].text()))
    }),
    ("hostProcess", 1, |pod| contexts(pod).any(|it| it["windowsOptions"]["hostProcess"] == true)),
    ("allowPrivilegeEscalation != false", 2, |pod| {
        is_linux(pod) && own_contexts(pod).any(|it| it["allowPrivilegeEscalation"] != false)
    }),
    ("unrestricted capabilities", 2, |pod| {
        let keeps_some = own_contexts(pod).any(|it| !it["capabilities"]["drop"].lists("ALL"));
        is_linux(pod) && (keeps_some || added_capabilities(pod).any(|it| it != "NET_BIND_SERVICE"))
    }),
    ("restricted volume types", 2, |pod| {
        pod["spec"]["volumes"]
            .items()
            .iter()
            .flat_map(Json::entries)
            .any(|(it, _)| !lists(SAFE_VOLUMES, it))
    }),
    ("runAsNonRoot != true", 2, |pod| {
        is_unset(pod, "runAsNonRoot") || contexts(pod).any(|it| it["runAsNonRoot"] == false)
    }),
    ("runAsUser=0", 2, |pod| contexts(pod).any(|it| it["runAsUser"] == 0)),
    ("seccompProfile", 2, |pod| is_linux(pod) && is_unset(pod, "seccompProfile")),
];

fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}

fn is_linux(pod: &Value) -> bool {
    pod["spec"]["os"]["name"] != "windows"
}

fn own_contexts(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(&pod["spec"]).map(|it| &it["securityContext"])
}

fn contexts(pod: &Value) -> impl Iterator<Item = &Value> {
    own_contexts(pod).chain([&pod["spec"]["securityContext"]])
}

fn added_capabilities(pod: &Value) -> impl Iterator<Item = &str> {
    own_contexts(pod).flat_map(|it| it["capabilities"]["add"].items()).map(Json::text)
}

/// Whether some container has a setting neither of its own nor from its pod.
fn is_unset(pod: &Value, field: &str) -> bool {
    pod["spec"]["securityContext"][field].is_null()
        && own_contexts(pod).any(|it| it[field].is_null())
}

fn level(request: &Request, mode: &str) -> Option<usize> {
    let label = request.namespace()?.label(&format!("{PREFIX}{mode}"))?;
    LEVELS.iter().position(|it| *it == label)
}

fn breach(pod: &Value, level: usize) -> Option<String> {
    let found: Vec<_> =
        CHECKS.iter().filter(|(_, from, has)| level >= *from && has(pod)).map(|it| it.0).collect();
    found.first().map(|_| format!("PodSecurity \"{}:latest\": {}", LEVELS[level], found.join(", ")))
}

pub(super) fn check_pod(request: &Request, pod: &Value) -> Verdict {
    let images = |pod| containers(pod).map(|it| &it["image"]);
    if request.old.is_some_and(|old| images(&old["spec"]).eq(images(&pod["spec"]))) {
        return Ok(());
    }
    match level(request, "enforce").and_then(|level| breach(pod, level)) {
        Some(breach) => Err(format!("violates {breach}")),
        None => warn_of_template(request, pod),
    }
}

pub(super) fn warn_of_template(request: &Request, workload: &Value) -> Verdict {
    let template = dotted(workload, request.target.resource.strategy.template.unwrap_or_default());
    if let Some(breach) = level(request, "warn")
        .or_else(|| level(request, "enforce"))
        .and_then(|it| breach(template, it))
    {
        request.caller.warn(format!("would violate {breach}"));
    }
    Ok(())
}

pub(super) fn check_namespace(request: &Request, namespace: &Value) -> Result<()> {
    if &*request.target.resource.id != "namespaces" {
        return Ok(());
    }
    let mut problems = Problems::default();
    for (key, value) in namespace["metadata"]["labels"].entries() {
        let field = format!("metadata.labels[{key}]");
        let is_version = value == "latest"
            || value.text().strip_prefix("v1.").is_some_and(|it| it.parse::<u16>().is_ok());
        match key.strip_prefix(PREFIX) {
            Some("enforce" | "audit" | "warn") => problems.one_of(field, value, &LEVELS),
            Some("enforce-version" | "audit-version" | "warn-version") if !is_version => {
                problems.invalid(field, value, "must be \"latest\" or \"v1.x\"")
            }
            _ => {}
        }
    }
    problems.into_result("Namespace", request.name(Some(namespace)))
}
