//! What the real kube-proxy needs to run without touching the machine's network.

use std::{env, fs, path::Path, process::Command};

use reconvoy_reconcilers::config;
use reconvoy_tests::tools;
use serde_json::{Value, json};

use crate::network::network;

const OUTSIDE: &str = "RECONVOY_OUTER_NETWORK";

/// Outside, it runs this test again inside and returns false.
pub fn is_inside() -> bool {
    is_inside_of(Command::new("unshare"))
}

/// The same with a cgroup of its own, which is all that it sees. That takes root.
pub fn is_inside_a_cgroup() -> bool {
    const WRAPPER: &str = r#"
        group=$(findmnt -n -t cgroup2 -o TARGET | head -n 1)/reconvoy-test-$$ && mkdir "$group" || exit
        sh -c 'echo $$ >"$0/cgroup.procs" && exec unshare --cgroup "$@"' "$group" "$@"
        status=$?
        find "$group" -depth -type d -exec rmdir {} +
        exit $status"#;
    let mut wrapper = Command::new("sh");
    wrapper.args(["-c", WRAPPER, "sh"]);
    is_inside_of(wrapper)
}

/// `inner` takes the arguments of `unshare`.
fn is_inside_of(mut inner: Command) -> bool {
    let namespace = fs::read_link("/proc/self/ns/net").unwrap();
    if let Some(outer) = env::var_os(OUTSIDE) {
        assert_ne!(
            outer,
            namespace.as_os_str(),
            "kube-proxy must never run in the machine's own network"
        );
        tools::run(Command::new("ip").args(["link", "set", "lo", "up"]));
        return true;
    }
    // They cannot be downloaded from in there.
    tools::program("kube-proxy");
    inner.args(
        (tools::run(Command::new("id").arg("-u")).trim() != "0").then_some("--map-root-user"),
    );
    inner
        .args(["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"])
        .arg(env::current_exe().unwrap());
    let output = inner
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(OUTSIDE, namespace)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    false
}

/// What `check` prints for kube-proxy, with what it needs to run in here.
pub fn kube_proxy_configuration(settings: Value, kubeconfig: &Path) -> String {
    let mut document = config::check(
        &config::parse(&network(json!({"kubeProxy": settings})).to_string()).unwrap(),
    )
    .unwrap()
    .kube_proxy;
    let conntrack =
        json!({"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"});
    json_patch::merge(
        &mut document,
        &json!({"conntrack": conntrack, "hostnameOverride": "node-1", "clientConnection": {"kubeconfig": kubeconfig}}),
    );
    document.to_string()
}
