//! Real Helm on every chart.

use reconvoy_reconcilers::config;
use reconvoy_tests::tools;
use serde_json::{Value, json};

use crate::network::network;

fn rendered(version: &str, values: &Value) -> Vec<Value> {
    let home = tempfile::tempdir().unwrap();
    let mut helm = tools::confined(tools::program("helm"), &home.path().join("no-cluster"));
    helm.args(["template", "cilium", "-n", "kube-system", "--values", "-"])
        .arg(tools::chart(version));
    serde_saphyr::from_multiple(&tools::feed(&mut helm, &values.to_string())).unwrap()
}

#[test]
fn our_values_give_the_wanted_cilium_config() {
    let (v4, v6) = ("10.244.0.0/16", "fd00:10:244::/104");
    for version in tools::CILIUM_VERSIONS {
        for (enabled, pools) in
            [(true, vec![v4]), (false, vec![v6]), (false, vec![v4, v6, "10.245.0.0/16"])]
        {
            let cilium = json!({"version": version, "helm": {"chart": tools::charts()}, "values": {"MTU": 1400, "hubbel": {}, "operator": {"replica": 1}}});
            let spec = json!({"podCIDRs": pools, "apiServer": {"host": "192.0.2.10"}, "kubeProxy": {"enabled": enabled}, "cilium": cilium});
            let end = config::check(&config::parse(&network(spec).to_string()).unwrap()).unwrap();
            assert_eq!(
                end.warnings,
                [
                    "spec.cilium.values: the chart does not know hubbel, operator.replica, and ignores it"
                ],
                "{version}"
            );
            let objects = rendered(version, &end.cilium_values);
            let find = |kind: &str, name: &str| {
                objects
                    .iter()
                    .find(|it| it["kind"] == kind && it["metadata"]["name"] == name)
                    .unwrap()
            };
            let setting = |key: &str| {
                find("ConfigMap", "cilium-config")["data"][key].as_str().unwrap_or_default()
            };
            let pool = |is_v6: bool| {
                pools
                    .iter()
                    .copied()
                    .filter(|it| it.contains(':') == is_v6)
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            let expected = [
                ("kube-proxy-replacement", (!enabled).to_string()),
                (
                    "kube-proxy-replacement-healthz-bind-address",
                    if enabled { "" } else { "0.0.0.0:10256" }.into(),
                ),
                ("enable-health-check-nodeport", "true".into()),
                ("enable-ipv4", pools.contains(&v4).to_string()),
                ("enable-ipv6", pools.contains(&v6).to_string()),
                ("cluster-pool-ipv4-cidr", pool(false)),
                ("cluster-pool-ipv6-cidr", pool(true)),
                ("mtu", "1400".into()),
            ];
            expected
                .iter()
                .for_each(|(key, value)| assert_eq!(setting(key), value, "{version} {key}"));
            let agents = &find("DaemonSet", "cilium")["spec"];
            assert!(
                agents["updateStrategy"]["type"] == "OnDelete"
                    && agents.to_string().contains("192.0.2.10")
            );
        }
    }
}

/// What the simulated nodes read of a rendered object.
fn essentials(object: &Value) -> Value {
    let (data, spec, pod) = (&object["data"], &object["spec"], &object["spec"]["template"]);
    let keys = [
        "kube-proxy-replacement",
        "kube-proxy-replacement-healthz-bind-address",
        "enable-health-check-nodeport",
        "cluster-pool-ipv4-cidr",
        "enable-l2-announcements",
        "enable-bpf-masquerade",
        "enable-ip-masq-agent",
        "enable-bbr",
        "bpf-lb-mode",
    ];
    let env = pod["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    json!({
        "config": keys.map(|key| data[key].as_str().unwrap_or_default()),
        "stamps": [object["metadata"]["annotations"]["stamp"], pod["metadata"]["annotations"]["stamp"]],
        "strategy": spec["strategy"]["rollingUpdate"],
        "isAlone": object["kind"] == "Deployment" && pod["spec"]["affinity"]["podAntiAffinity"].is_object(),
        "onDelete": spec["updateStrategy"]["type"] == "OnDelete",
        "endpoint": env.filter(|it| it["name"].as_str().unwrap().starts_with("KUBERNETES_SERVICE")).collect::<Vec<_>>(),
        "readsProfiles": pod["spec"]["initContainers"].to_string().contains("build-config"),
    })
}

#[test]
fn the_chart_model_agrees_with_every_real_chart() {
    let stamps = |name: &str| json!({"annotations": {"stamp": name}, "podAnnotations": {"stamp": format!("{name}-pods")}});
    let mut full = json!({
        "kubeProxyReplacement": "true", "kubeProxyReplacementHealthzBindAddr": "0.0.0.0:10256",
        "k8sServiceHost": "192.0.2.10", "k8sServicePort": 6443, "l2announcements": {"enabled": true}, "operator": stamps("operator"),
        "bpf": {"masquerade": true}, "ipMasqAgent": {"enabled": true}, "bandwidthManager": {"enabled": true, "bbr": true}, "loadBalancer": {"mode": "dsr"},
        "updateStrategy": {"type": "OnDelete"}, "envoy": {"updateStrategy": {"type": "OnDelete"}},
    });
    json_patch::merge(&mut full, &stamps("agent"));
    let overlap = json!({"kubeProxyReplacement": "true", "nodePort": {"enableHealthCheck": false}});
    for (version, values) in tools::CILIUM_VERSIONS
        .iter()
        .flat_map(|it| [json!({}), overlap.clone(), full.clone()].map(|values| (it, values)))
    {
        let real = rendered(version, &values);
        for model in reconvoy_scenarios::render_chart(version, &values) {
            let twin = real.iter().find(|it| {
                it["kind"] == model["kind"] && it["metadata"]["name"] == model["metadata"]["name"]
            });
            assert_eq!(
                twin.map(essentials),
                Some(essentials(&model)),
                "{version} {} {values}",
                model["metadata"]["name"]
            );
        }
    }
}

#[test]
fn the_operator_may_write_every_kind_in_every_chart() {
    let helm = reconvoy_reconcilers::cilium::HelmProgram::new("helm");
    let graph = reconvoy_reconcilers::Reconcilers::new(helm).graph().build().unwrap();
    let rules = &graph.rights_of("cilium").rules()[&None];
    let writable = rules
        .iter()
        .filter(|it| it.verbs.contains(&"patch".into()))
        .flat_map(|it| it.resources.iter().flatten());
    let writable: Vec<_> = writable.collect();
    for version in tools::CILIUM_VERSIONS {
        let mut templates = std::process::Command::new("tar");
        let text = tools::run(
            templates
                .args(["-xzO", "--wildcards", "cilium/templates/*", "-f"])
                .arg(tools::chart(version)),
        );
        for kind in
            text.lines().filter_map(|it| it.strip_prefix("kind: ")).filter(|it| !it.contains('{'))
        {
            let kind = kube::api::GroupVersionKind::gvk("", "v1", kind.trim());
            assert!(
                writable.contains(&&kube::api::ApiResource::from_gvk(&kind).plural),
                "{version}: {}",
                kind.kind
            );
        }
    }
}
