//! The security contexts of pods and containers.

use super::PACKAGE;
use crate::{
    api::{
        formats::{Format, NOT_EMPTY, RELATIVE, SUBDOMAIN, UNPADDED, is_bounded},
        kinds::group::Group,
        validation::{Place, Rule::*},
    },
    json::Json,
};

const MAX_ID: i64 = i32::MAX as i64;
const SYSCTL: Format = Format(
    |it| {
        let is_word =
            |it| is_bounded(it, |it| it.is_ascii_lowercase() || it.is_ascii_digit(), "-_");
        it.len() <= 253 && it.split(['.', '/']).all(is_word)
    },
    "must be lowercase words between '.' or '/', of at most 253 characters",
);
const WINDOWS_USER: Format = Format(
    |it| {
        let (domain, user) = it.split_once('\\').unwrap_or(("", it));
        let is_domain = domain.is_empty()
            || (domain.len() < 256 && !domain.contains(['/', ':', '*', '?', '"', '<', '>', '|']));
        is_domain
            && user.len() <= 104
            && !user.trim_matches(['.', ' ']).is_empty()
            && !it.contains(char::is_control)
            && !user.contains(|it| "\"/\\:;|=,+*?<>@[]".contains(it))
    },
    "must be a Windows user name, with an optional domain",
);
const LINUX_ONLY: &str = "appArmorProfile seLinuxOptions seccompProfile fsGroup fsGroupChangePolicy sysctls \
    runAsUser runAsGroup supplementalGroups supplementalGroupsPolicy seLinuxChangePolicy capabilities \
    readOnlyRootFilesystem privileged allowPrivilegeEscalation procMount";

pub(in crate::api::kinds) const GROUP: Group = Group {
    package: PACKAGE,
    kinds: &[],
    types: &[
        ("SecurityContext", &[Between("runAsUser runAsGroup", 0, MAX_ID), Also(escalation)]),
        (
            "PodSecurityContext",
            &[
                Between("runAsUser runAsGroup fsGroup supplementalGroups", 0, MAX_ID),
                Unique("sysctls", &["name"]),
                Among("seLinuxChangePolicy", &["MountOption", "Recursive"]),
            ],
        ),
        ("Sysctl", &[Is("name", SYSCTL), Lax("value")]),
        (
            "SeccompProfile",
            &[
                OnlyIf("localhostProfile", "type", "Localhost"),
                Is("localhostProfile", RELATIVE),
                Also(|it| {
                    if it["type"] == "Localhost" && it["localhostProfile"].is_null() {
                        it.at("localhostProfile").missing()
                    }
                }),
            ],
        ),
        (
            "AppArmorProfile",
            &[
                Iff("localhostProfile", "type", "Localhost"),
                Is("localhostProfile", UNPADDED),
                Longest("localhostProfile", 4095),
            ],
        ),
        (
            "WindowsSecurityContextOptions",
            &[
                Is("gmsaCredentialSpecName", SUBDOMAIN),
                Is("gmsaCredentialSpec", NOT_EMPTY),
                Longest("gmsaCredentialSpec", 64 * 1024),
                Is("runAsUserName", WINDOWS_USER),
            ],
        ),
    ],
};

fn escalation(it: &Place) {
    let is_powerful = it["privileged"] == true || it["capabilities"]["add"].lists("CAP_SYS_ADMIN");
    let why = "cannot set `allowPrivilegeEscalation` to false with `privileged` or CAP_SYS_ADMIN";
    it.must(!is_powerful || it["allowPrivilegeEscalation"] != false, why);
}

/// What a pod's contexts and its use of the host demand of each other.
pub(super) fn of_pod(spec: &Place, containers: &[Place]) {
    let contexts = || containers.iter().chain([spec]).map(|it| it.at("securityContext"));
    spec.at("shareProcessNamespace").must(
        spec["shareProcessNamespace"] != true || spec["hostPID"] != true,
        "cannot be enabled with hostPID",
    );
    for sysctl in spec.at("securityContext.sysctls").each() {
        let name = sysctl["name"].text().replace('/', ".");
        let is_ipc = ["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."]
            .iter()
            .any(|it| name.starts_with(it));
        let is_shared = (spec["hostNetwork"] == true && name.starts_with("net."))
            || (spec["hostIPC"] == true && is_ipc);
        sysctl.at("name").must(!is_shared, "may not be set in a namespace that is the host's");
    }
    if spec["hostUsers"] == false {
        ["hostNetwork", "hostPID", "hostIPC"]
            .iter()
            .for_each(|it| spec.at(it).ban("when `hostUsers` is false"));
        containers.iter().for_each(|it| it.at("volumeDevices").ban("when `hostUsers` is false"));
    } else {
        contexts().for_each(|it| {
            it.at("procMount").must(it["procMount"] != "Unmasked", "needs `hostUsers: false`")
        });
    }
    match spec["os"]["name"].text() {
        "linux" => {
            contexts().for_each(|it| it.at("windowsOptions").ban("cannot be set for a linux pod"))
        }
        "windows" => {
            let why = "cannot be set for a windows pod";
            contexts().for_each(|it| {
                LINUX_ONLY.split_whitespace().for_each(|field| it.at(field).ban(why))
            });
            ["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace", "resources"]
                .iter()
                .for_each(|it| spec.at(it).ban(why));
        }
        _ => {}
    }
    host_processes(spec, containers);
}

fn host_processes(spec: &Place, containers: &[Place]) {
    let setting = |it: &Place| it["securityContext"]["windowsOptions"]["hostProcess"].as_bool();
    let mut count = 0;
    for container in containers {
        let agrees = setting(container).zip(setting(spec)).is_none_or(|(own, pods)| own == pods);
        container
            .at("securityContext.windowsOptions.hostProcess")
            .must(agrees, "must be the same as the pod's");
        count += usize::from(setting(container).or(setting(spec)) == Some(true));
    }
    spec.must(
        count == 0 || count == containers.len(),
        "all containers or none must be HostProcess containers",
    );
    spec.at("hostNetwork")
        .must(count == 0 || spec["hostNetwork"] == true, "must be true for HostProcess containers");
}
