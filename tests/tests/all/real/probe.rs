//! The probe's two halves over real sockets, in a network namespace of their own.

use std::process::Command;

use reconvoy_tests::tools;
use rstest::rstest;

/// Loopback stands in for the Service, so the backend's own port is the only one that answers.
const SCRIPT: &str = r#"
ip link set lo up
probe() { "$0" probe --cluster-ip 127.0.0.1 --node-ip 127.0.0.1 --token a "$@"; }
probe --node-port 8080 &
probe --node-port "$1" --from-host "$2" --patience 3s 2>&1 && echo routes
wait $!"#;

#[rstest]
#[case("8080", "any", "routes")]
#[case("30000", "any", "the NodePort 127.0.0.1:30000 does not answer")]
#[case("8080", "replacement", "not by way of Cilium")]
fn the_hosts_half_says(#[case] node_port: &str, #[case] router: &str, #[case] verdict: &str) {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "bash", "-c", SCRIPT]).arg(tools::built("reconvoy"));
    let said = tools::run(command.args([node_port, router]));
    assert!(said.contains(verdict), "{said}");
}
