//! The real agent and the real kube-proxy, in namespaces of their own: network, mounts and processes.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
    time::Duration,
};

use reconvoy_tests::{ControlPlane, Running, eventually, is_ready, tools};
use serde_json::{Value, json};

use super::namespaces::{is_inside, kube_proxy_configuration};
use crate::{network::network, proxy::NETWORK};

const CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/reconvoy-node-config";
const NODE: &str = "/api/v1/nodes/node-1";

#[test]
fn kube_proxy_reads_each_of_our_configurations_as_we_mean_it() {
    if !is_inside() {
        return;
    }
    let ipvs = json!({"scheduler": "LeastConnection", "TCPTimeoutSeconds": 900, "tcpFinTimeoutSeconds": 120, "udpTimeoutSeconds": 30});
    let cases = [
        (json!({"mode": "IPTABLES"}), vec!["mode: iptables"]),
        (json!({"mode": "NFTABLES"}), vec!["mode: nftables"]),
        (
            json!({"mode": "IPVS", "ipvsConfig": ipvs}),
            vec![
                "mode: ipvs",
                "scheduler: lc",
                "tcpTimeout: 15m0s",
                "tcpFinTimeout: 2m0s",
                "udpTimeout: 30s",
            ],
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    let [given, understood, kubeconfig] =
        ["given", "understood", "no-cluster"].map(|name| folder.path().join(name));
    for (settings, lines) in cases {
        fs::write(&given, kube_proxy_configuration(settings, &kubeconfig)).unwrap();
        let mut kube_proxy = tools::confined(tools::program("kube-proxy"), &kubeconfig);
        let output = kube_proxy
            .arg("--config")
            .arg(&given)
            .arg("--write-config-to")
            .arg(&understood)
            .output()
            .unwrap();
        assert!(
            output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("lenient"),
            "{output:?}"
        );
        lines.iter().for_each(|line| {
            assert!(fs::read_to_string(&understood).unwrap().contains(line), "{line}")
        });
    }
}

fn set_up_host(plane: &ControlPlane) {
    let root = plane.folder();
    ["bin", "disk"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
    tools::run(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=128k", "tmpfs"])
            .arg(root.join("disk")),
    );
    fs::create_dir(root.join("disk/args")).unwrap();
    let kubelet = "#!/bin/bash\nwhile true; do sleep 0.1; done\n";
    for (name, script) in
        [("systemctl", include_str!("../../../fixtures/systemctl")), ("kubelet", kubelet)]
    {
        fs::write(root.join("bin").join(name), script).unwrap();
        fs::set_permissions(root.join("bin").join(name), fs::Permissions::from_mode(0o755))
            .unwrap();
    }
    symlink(tools::program("kube-proxy"), root.join("bin/kube-proxy")).unwrap();
    fs::write(
        root.join("kube-proxy.json"),
        kube_proxy_configuration(json!({"mode": "NFTABLES"}), &plane.kubeconfig("admin")),
    )
    .unwrap();
    fs::write(root.join("disk/args/kube-proxy"), "--config=kube-proxy.json\n").unwrap();
    fs::write(root.join("disk/args/kubelet"), "# Mine\n--max-pods=300\n").unwrap();
}

fn agent(plane: &ControlPlane, arguments: &[&str]) -> Command {
    let mut command = tools::confined(tools::built("reconvoy"), &plane.kubeconfig("node"));
    command
        .env("PATH", format!("{}/bin:{}", plane.folder().display(), env::var("PATH").unwrap()))
        .current_dir(plane.folder());
    command.arg("agent").args(arguments).args([
        "--state-dir",
        "disk/state",
        "--args-dir",
        "disk/args",
    ]);
    command
}

#[tokio::test]
async fn the_agent_steers_kube_proxy_and_survives_kills_and_a_full_disk() {
    if !is_inside() {
        return;
    }
    let plane = ControlPlane::start().await;
    let (rest, root) = (plane.rest().await, plane.folder());
    set_up_host(&plane);
    plane.apply(&plane.reconvoy(&["manifests"]));
    tools::run(plane.command("kubectl").args([
        "wait",
        "--for=condition=Established",
        "crd",
        "--all",
    ]));
    plane.log_in_as("reconvoy");
    rest.add_node("node-1").await;
    rest.merge(
        &format!("{NODE}/status"),
        json!({"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.11"}]}}),
    )
    .await;
    let kube_proxy = json!({"enabled": true, "runsAs": "HostService"});
    plane.apply(&network(json!({"kubeProxy": kube_proxy, "cilium": {"external": true}, "kubelet": {}, "rollout": {"soak": "0s", "accept": ["NoProbe"]}})).to_string());
    let _operator = plane.start_operator("reconvoy", "operator", &[]);
    let start = || {
        Running::start(&agent(&plane, &["run", "--node-name", "node-1"]), &root.join("agent.log"))
    };

    let config = rest.until(CONFIG, "is published", |_| true).await;
    fs::write(root.join("config.json"), config.to_string()).unwrap();
    fs::write(root.join("keys.pem"), config["data"]["public-keys.pem"].as_str().unwrap()).unwrap();
    tools::run(&mut agent(&plane, &["join", "-f", "config.json", "--public-key", "keys.pem"]));
    let mut running = start();
    let set = async |spec: Value| rest.merge(NETWORK, json!({"spec": spec})).await;
    let has_rules =
        || tools::run(Command::new("nft").args(["list", "tables"])).contains("kube-proxy");
    for enabled in [true, false, true] {
        set(json!({"kubeProxy": {"enabled": enabled}})).await;
        rest.until(NETWORK, &format!("has kube-proxy at {enabled}"), is_ready).await;
        eventually("the rules follow", async || (has_rules() == enabled).then_some(())).await;
    }

    let read = |file: &str| fs::read_to_string(root.join(file)).unwrap_or_default();
    let is_whole = || {
        read("disk/state/state.json").parse::<Value>().is_ok()
            && read("disk/args/kubelet").starts_with("# Mine\n--max-pods=300\n")
    };
    let runs_with = async |address: &str| {
        let flags = || {
            fs::read_to_string(format!("/proc/{}/cmdline", read("kubelet.pid").trim()))
                .unwrap_or_default()
        };
        eventually(&format!("kubelet runs with {address}"), async || {
            flags().contains(&format!("--cluster-dns={address}\0")).then_some(())
        })
        .await;
        rest.until(NETWORK, "has settled", is_ready).await;
    };
    let mut rng = fastrand::Rng::with_seed(1);
    for address in ["10.0.0.1", "10.0.0.2", "10.0.0.3"] {
        set(json!({"kubelet": {"clusterDNS": address}})).await;
        for _ in 0..8 {
            tokio::time::sleep(Duration::from_millis(rng.u64(..300))).await;
            drop(running);
            assert!(is_whole());
            running = start();
        }
        runs_with(address).await;
    }

    fs::write(root.join("disk/ballast"), vec![1; 256 * 1024]).unwrap_err();
    set(json!({"kubelet": {"clusterDNS": "10.0.0.4"}})).await;
    rest.until(NODE, "reports the disk", |it| it.to_string().contains("No space left")).await;
    assert!(is_whole());
    fs::remove_file(root.join("disk/ballast")).unwrap();
    runs_with("10.0.0.4").await;

    assert!(!running.output().contains("orbidden") && running.terminate().await.success());
    tools::run(&mut agent(&plane, &["remove"]));
    assert!(
        !has_rules()
            && ["disk/args", "disk/state"]
                .iter()
                .all(|it| fs::read_dir(root.join(it)).unwrap().next().is_none())
    );
    // A folder with a mount in it cannot be removed.
    tools::run(Command::new("umount").arg("--lazy").arg(root.join("disk")));
}
