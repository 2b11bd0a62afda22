//! The agent in its own unit, under a real systemd, with launchers that wait as the snap's do.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    path::Path,
    process::Command,
};

use reconvoy_tests::{ControlPlane, NETWORK, Running, eventually, is_ready, tools};
use serde_json::json;

use super::namespaces::{is_inside_a_cgroup, kube_proxy_configuration};
use crate::network::network;

const RUNTIME: &str = "/run/user/0";
const OWNER: u32 = 4242;

fn script(path: &Path, text: &str) {
    fs::write(path, format!("#!/bin/bash\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// The user manager, which touches nothing outside these namespaces.
async fn start_systemd(root: &Path) -> Running {
    tools::run(
        Command::new("sh")
            .args(["-c", "mount -t tmpfs tmpfs /run && mount -t cgroup2 cgroup2 /sys/fs/cgroup"]),
    );
    ["/run/systemd/system", RUNTIME].iter().for_each(|it| fs::create_dir_all(it).unwrap());
    // For root it looks where process 1 would have made these, with which it hides files.
    symlink(format!("{RUNTIME}/systemd/inaccessible"), "/run/systemd/inaccessible").unwrap();
    script(
        &root.join("bin/systemctl"),
        &format!(r#"XDG_RUNTIME_DIR={RUNTIME} exec /usr/bin/systemctl --user "$@""#),
    );
    let mut manager = Command::new("/lib/systemd/systemd");
    manager
        .arg("--user")
        .env("HOME", root)
        .env("XDG_RUNTIME_DIR", RUNTIME)
        .env("SYSTEMD_LOG_TARGET", "console");
    let manager = Running::start(&manager, &root.join("systemd.log"));
    let answers = || {
        Command::new(root.join("bin/systemctl"))
            .arg("show-environment")
            .output()
            .unwrap()
            .status
            .success()
    };
    eventually("systemd answers", async || answers().then_some(())).await;
    manager
}

fn install_services(plane: &ControlPlane) {
    let root = plane.folder();
    let units = root.join(".config/systemd/user");
    [&units, &root.join("bin"), &root.join("my args")]
        .iter()
        .for_each(|it| fs::create_dir_all(it).unwrap());
    script(&root.join("bin/kubelet"), "[[ $* != *10.96.0.66* ]] && while true; do sleep 1; done");
    let kube_proxy = tools::program("kube-proxy");
    for (name, wait, program) in
        [("kubelet", 6, &root.join("bin/kubelet")), ("kube-proxy", 2, &kube_proxy)]
    {
        let launcher = root.join(format!("bin/launch-{name}"));
        let lines = format!(
            r#"cd {root:?}; echo {name} >>starts; sleep {wait}; declare -a flags="($(cat 'my args/{name}'))"; exec {program:?} "${{flags[@]}}""#
        );
        script(&launcher, &lines);
        let unit = format!(
            "[Service]\nExecStart={}\nRestart=always\n[Install]\nWantedBy=default.target\n",
            launcher.display()
        );
        fs::write(units.join(format!("{name}.service")), unit).unwrap();
    }
    fs::write(
        root.join("kube-proxy.json"),
        kube_proxy_configuration(json!({"mode": "IPTABLES"}), &plane.kubeconfig("admin")),
    )
    .unwrap();
    fs::write(root.join("my args/kube-proxy"), "--config=kube-proxy.json\n").unwrap();
    fs::write(root.join("my args/kubelet"), "--cluster-dns=$(cat /dev/null /dev/null)\n--v=2\n")
        .unwrap();
    chown(root.join("my args/kubelet"), Some(OWNER), Some(OWNER)).unwrap();

    let mut agent = tools::confined(tools::built("reconvoy"), &plane.kubeconfig("node"));
    agent.current_dir(root).args([
        "agent",
        "unit",
        "--node-name=node-1",
        "--kubeconfig=node.kubeconfig",
        "--public-key=keys.pem",
    ]);
    let unit = tools::run(
        agent
            .args(["--state-dir=100% state", "--args-dir=my args", "--kube-proxy"])
            .arg(kube_proxy),
    );
    let surroundings = format!(
        "Environment=PATH={0}/bin:/usr/sbin:/usr/bin\nStandardError=append:{0}/agent.log\n",
        root.display()
    );
    fs::write(units.join("reconvoy-agent.service"), unit + &surroundings).unwrap();
}

#[tokio::test]
async fn the_hardened_agent_waits_for_launchers_and_restores_bad_flags() {
    if !is_inside_a_cgroup() {
        return;
    }
    let plane = ControlPlane::start().await;
    let (rest, root) = (plane.rest().await, plane.folder());
    install_services(&plane);
    let _systemd = start_systemd(root).await;
    let systemctl = |arguments: &str| {
        tools::run(Command::new(root.join("bin/systemctl")).args(arguments.split(' ')))
    };
    plane.install_crd();
    plane.apply(&plane.reconvoy(&["manifests"]));
    plane.log_in_as("reconvoy");
    rest.add_node("node-1").await;
    let spec = json!({
        "kubeProxy": {"enabled": true, "runsAs": "HostService"}, "cilium": {"external": true},
        "kubelet": {"clusterDNS": "10.96.0.10"}, "rollout": {"soak": "0s", "accept": ["NoProbe"]},
    });
    plane.apply(&network(spec).to_string());
    let _operator = plane.start_operator("reconvoy", "operator", &["--disable=proxy-env"]);
    let config = rest
        .until(
            "/api/v1/namespaces/kube-system/configmaps/reconvoy-node-config",
            "is published",
            |_| true,
        )
        .await;
    fs::write(root.join("keys.pem"), config["data"]["public-keys.pem"].as_str().unwrap()).unwrap();
    systemctl("enable --now kubelet kube-proxy reconvoy-agent");
    rest.until(NETWORK, "is ready", is_ready).await;

    let file = root.join("my args/kubelet");
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    let good = "--cluster-dns=\"10.96.0.10\"\n--v=2\n";
    assert_eq!((&*read(&file), fs::metadata(&file).unwrap().uid()), (good, OWNER));
    let agent = systemctl("show --property=MainPID --value reconvoy-agent");
    let status = read(format!("/proc/{}/status", agent.trim()).as_ref());
    assert!(
        status.contains("CapEff:\t000000000000300b") && status.contains("Seccomp:\t2"),
        "{status}"
    );
    assert!(fs::write(format!("/proc/{}/root{}/other", agent.trim(), root.display()), "").is_err());

    let has_rules = || tools::run(&mut Command::new("iptables-save")).contains("KUBE-SERVICES");
    for enabled in [false, true] {
        eventually("the rules are as before", async || (has_rules() != enabled).then_some(()))
            .await;
        rest.merge(NETWORK, json!({"spec": {"kubeProxy": {"enabled": enabled}}})).await;
        rest.until(NETWORK, "has followed", is_ready).await;
    }
    rest.merge(NETWORK, json!({"spec": {"kubelet": {"clusterDNS": "10.96.0.66"}}})).await;
    eventually("the bad flag is tried", async || (read(&file) != good).then_some(())).await;
    eventually("it is taken back", async || (read(&file) == good).then_some(())).await;
    assert_eq!(read(&root.join("starts")).matches("kube-proxy").count(), 2);
    assert!(!read(&root.join("agent.log")).contains("check its launcher"));
}
