//! What `check` makes of the sections about nodes.

use reconvoy_reconcilers::config::{self, EndState};
use rstest::rstest;
use serde_json::{Value, json};

use super::{network, spec};

fn checked(more: Value) -> Result<EndState, String> {
    let parsed =
        config::parse(&network(spec(more)).to_string()).map_err(|error| error.to_string())?;
    config::check(&parsed).map_err(|problems| problems.to_string())
}

#[rstest]
#[case(json!({"tcpTimeoutSeconds": 900, "tcpFinTimeoutSeconds": 120, "udpTimeoutSeconds": 300, "scheduler": "LeastConnection"}))]
#[case(json!({"TCPTimeoutSeconds": 900, "TCPFINTimeoutSeconds": 120, "UDPTimeoutSeconds": 300, "scheduler": "leastconnection"}))]
fn an_aks_block_works_in_both_spellings(#[case] ipvs: Value) {
    let end = checked(json!({"kubeProxy": {"enabled": true, "mode": "IPVS", "ipvsConfig": ipvs}}))
        .unwrap();
    let expected = json!({"scheduler": "lc", "tcpTimeout": "900s", "tcpFinTimeout": "120s", "udpTimeout": "300s"});
    assert_eq!((&end.kube_proxy["mode"], &end.kube_proxy["ipvs"]), (&json!("ipvs"), &expected));
}

#[rstest]
#[case::r01(json!({"kubeProxy": {"enabled": false}, "apiServer": null}), "spec.apiServer: is needed")]
#[case::r01_a_service(json!({"serviceCIDRs": ["10.96.0.0/12"], "apiServer": {"host": "10.96.0.1"}}), "is a Service")]
#[case::r11(json!({"cilium": {"values": {"kubeProxyReplacement": "strict"}}}), "use spec.kubeProxy.enabled")]
#[case::r14(json!({"apiServer": {"host": "auto"}}), "must be a name or an IP address")]
#[case(json!({"cilium": {"values": {"extraArgs": ["--kube-proxy-replacement=true"]}}}), "extraArgs")]
#[case(json!({"kubeProxy": {"enabled": true}, "cilium": {"values": {"bpf": {"masquerade": true}}}}), "bpf.masquerade needs")]
#[case(json!({"kubeProxy": {"mode": "IPAM"}}), "use IPTABLES or IPVS or NFTABLES")]
#[case(json!({"kubeProxy": {"mode": "iptables", "ipvsConfig": {}}}), "only with mode IPVS")]
#[case(json!({"kubeProxy": {"mode": "ipvs", "ipvsConfig": {"udpTimeoutSeconds": 0}}}), "at least 1")]
#[case(json!({"cilium": {"external": true}}), "remove the other fields")]
#[case(json!({"kubelet": {"clusterDNS": "$(reboot)"}}), "must be IP addresses")]
fn a_refusal_names_the_field_and_the_remedy(#[case] more: Value, #[case] complaint: &str) {
    let error = checked(more).unwrap_err();
    assert!(error.contains(complaint), "{error}");
}

#[test]
fn r11_the_replacement_is_always_spelt_out_and_secrets_are_masked() {
    let values = checked(json!({"cilium": {"values": {"upgradeCompatibility": "1.13", "tls": {"ca": {"key": "c2VjcmV0"}}}}})).unwrap().cilium_values;
    assert_eq!(
        (&values["kubeProxyReplacement"], &values["tls"]["ca"]["key"]),
        (&json!("false"), &json!("***"))
    );
}

#[rstest]
#[case::direct_return(true, json!({"loadBalancer": {"mode": "dsr"}}), "loadBalancer.mode dsr is held back")]
#[case::ipsec(false, json!({"encryption": {"enabled": true}}), "refuse IPsec")]
fn a_warning_comes_only_where_it_applies(
    #[case] enabled: bool,
    #[case] values: Value,
    #[case] warning: &str,
) {
    let warns = |enabled: bool| {
        let more = json!({"kubeProxy": {"enabled": enabled}, "cilium": {"values": values}});
        checked(more).unwrap().warnings.iter().any(|it| it.contains(warning))
    };
    assert!(warns(enabled) && !warns(!enabled));
}
