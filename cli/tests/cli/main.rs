//! The command line, as a user meets it.

#![cfg(test)]

mod files;
mod streams;

use std::process::Command;

use serde_json::Value;

/// The exit status, standard output and standard error.
fn reconvoy(arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reconvoy"));
    let output = command
        .args(arguments.split(' '))
        .env("KUBECONFIG", "no-such-kubeconfig")
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn with_file(arguments: &str, content: &str) -> (i32, String, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    reconvoy(&format!("{arguments} {}", file.path().display()))
}

#[test]
fn the_upgrade_passes_with_one_trace_whatever_the_number_of_jobs() {
    let [one, two] = [1, 2].map(|jobs| {
        let (status, json, _) =
            reconvoy(&format!("sim run upgrade --seeds 2 --json --jobs {jobs}"));
        assert_eq!(status, 0, "{json}");
        serde_json::from_str::<Value>(&json).unwrap()
    });
    assert_eq!((&one["seeds"], &one["deterministic"]), (&2.into(), &true.into()));
    assert_eq!((&one["traceHash"], &one["faults"]), (&two["traceHash"], &two["faults"]));
}

#[test]
fn the_naive_upgrade_fails_with_a_short_story_that_replays() {
    let (status, story, _) = reconvoy("sim run naive-upgrade --seeds 3");
    assert_eq!(status, 1);
    assert!(story.lines().count() <= 20, "{story}");
    let verdict = story
        .lines()
        .find(|line| line.contains(" broken on node-") && line.contains(" at 1m"))
        .expect(&story);
    let replay = story.lines().find_map(|line| line.strip_prefix("Replay: reconvoy ")).unwrap();
    assert!(reconvoy(replay).1.contains(verdict));

    let file = tempfile::NamedTempFile::new().unwrap();
    reconvoy(&format!("{replay} --save {}", file.path().display()));
    let (status, again, _) = reconvoy(&format!("sim run --replay {}", file.path().display()));
    assert!(status == 1 && again.contains(verdict), "{again}");
    let idle = "{version: 1, scenario: proxy-takeover, seed: 1, faults: [{fault: crash, at: {event: nothing}}]}";
    let (status, story, _) = with_file("sim run --replay", idle);
    assert!(status == 1 && story.contains("crash never struck"), "{story}");
}

#[test]
fn a_mistake_in_a_scenario_file_gets_its_line_and_a_suggestion() {
    let (_, file, _) = reconvoy("sim show naive-upgrade");
    for (right, wrong, complaint) in [
        (
            "nodes: 5",
            "ndoes: 5",
            r#"line 5: there is no field "ndoes" here; did you mean "nodes"?"#,
        ),
        (
            "cilium-1.18,",
            "cillium-1.18,",
            r#"line 6: there is no fixture "cillium-1.18"; did you mean "cilium-1.18"?"#,
        ),
        ("nodes: 5", "nodes:\u{a0}5", "line 5 has a no-break space"),
        ("nodes: 5", "nodes: 20001", "the limit is 20000 nodes"),
        ("at: 1m", "at: 60", "is not a duration; write it with a unit"),
        ("at: 1m", "at: 1M", "in lower case"),
        ("nodes: 5", "nodes: -5", "line 5: this must be a whole number"),
        ("version: 1\n", "version: 2\n", "line 1: this release reads version 1"),
        ("version: 1\n", "version: 2\nnews: 1\n", "line 1: this release reads version 1"),
        ("version: 1\n", "kind: ClusterNetwork\n", "is a Kubernetes manifest"),
        ("steps:", "seeds: 10000001\nsteps:", "the limit is 10000000 seeds"),
        ("at: 1m", "when: later", "must be rest, now, every-write, or a partial object"),
        ("steps:", "tolerate: [{invariant: port, by: a}]\nsteps:", r#"did you mean "ports"?"#),
        ("steps:", "quietFor: 31m\nsteps:", "longer than the quiet time"),
        ("steps:", "faults: {only: crash}\nsteps:", "must be a list"),
        ("steps:", "expect: [{kind: Pod}]\nsteps:", "line 17: this needs an apiVersion"),
        (
            "steps:",
            "expect: [{apiVersion: v1, kind: Pod, metadata: {name: a}, spek: {}}]\nsteps:",
            r#"there is no field spek; did you mean "spec"?"#,
        ),
        ("podCIDRs", "podCidrs", r#"no field spec.podCidrs; did you mean "podCIDRs"?"#),
        ("{enabled: false}", "{enable: false}", r#"kubeProxy.enable; did you mean "enabled"?"#),
        ("  kind: ClusterNetwork", "  kind: ClusterNetwrk", r#"did you mean "ClusterNetwork"?"#),
    ] {
        let (status, _, errors) = with_file("sim run --seeds 1", &file.replace(right, wrong));
        assert!(status == 2 && errors.contains(complaint), "{errors}");
    }
}

#[test]
fn a_scenario_means_the_same_however_it_was_saved() {
    let map = |number| {
        format!(
            "    - {{apiVersion: v1, kind: ConfigMap, metadata: {{name: m{number}}}, data: *data}}\n"
        )
    };
    let objects = (0..200).map(map).collect::<String>().replacen("*data", "&data {a: b}", 1);
    let clean = format!("version: 1\nname: a\nprocesses: []\ncluster:\n  objects:\n{objects}");
    let trace = |text: &str| {
        let (status, json, errors) = with_file("sim run --seeds 1 --json", text);
        assert_eq!(status, 0, "{errors}");
        serde_json::from_str::<Value>(&json).unwrap()["traceHash"].take()
    };
    let expected = trace(&clean);
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{clean}---\n# nothing more\n"),
    ] {
        assert_eq!(trace(&saved), expected);
    }
    assert!(with_file("sim run", &format!("{clean}---\n{clean}")).2.contains("several scenarios"));
}

#[test]
fn check_prints_the_end_state() {
    let (status, json, errors) = reconvoy("check --json -f ../docs/cluster-network.yaml");
    assert_eq!(status, 0, "{errors}");
    let end: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(end["proxyEnv"]["https_proxy"], "http://proxy.example.com:3128");
    assert!(end["kubeProxy"].is_null());
    assert_eq!(end["ciliumValues"]["kubeProxyReplacement"], "true");
    assert_eq!(end["ciliumValues"]["k8sServiceHost"], "192.0.2.10");
}

#[test]
fn check_names_the_field_and_the_remedy_but_no_password() {
    for (spec, complaint) in [
        ("{proxy: {httpProxi: x}}", "spec.proxy.httpProxi: no such field; did you mean httpProxy?"),
        (
            "{clusterDomain: 'a b,c', proxy: {httpProxy: 'http://p:1'}}",
            "spec.clusterDomain: \"a b,c\" is not a domain",
        ),
        ("{proxy: {rollout: {timeout: 0s}}}", "spec.proxy.rollout.timeout: would halt"),
        ("{rollout: {soak: 5M}}", "spec.rollout.soak: \"5M\" is not a duration"),
        ("{rollout: {nodeSelector: {matchLabels: {a: true}}}}", "matchLabels.a: must be a string"),
        (
            "{rollout: {nodeSelector: {matchExpressions: [{key: a, operator: in, values: [b]}]}}}",
            "spec.rollout.nodeSelector: each expression needs the operator In",
        ),
        ("{kubelet: {clusterDNS: [10.96.0.10]}}", "must be one string, without brackets"),
        ("{kubeProxy: {enabled: false}}", "spec.kubeProxy.enabled: false needs a replacement"),
        (
            "{apiServer: {host: b}, cilium: {version: 1.19.4, values: {k8sServiceHost: a}}}",
            "k8sServiceHost is computed",
        ),
        (
            "{cilium: {version: 1.19.4, values: {a: 1}, nullValues: [a]}}",
            "spec.cilium.nullValues: \"a\"",
        ),
        (
            "{proxy: {httpProxy: 'http://me:hunter2#@proxy'}}",
            "spec.proxy.httpProxy: its credentials have",
        ),
    ] {
        let file = format!(
            "{{apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {{name: cluster}}, spec: {spec}}}"
        );
        let (status, _, errors) = with_file("check -f", &file);
        assert!(
            status == 2 && errors.contains(complaint) && !errors.contains("hunter2"),
            "{errors}"
        );
    }
}

#[test]
fn check_reads_a_file_as_kubectl_does() {
    let file = "{apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, \
        spec: {cilium: {version: 1.19.4, values: {mode: 0755}}}}";
    let (_, json, errors) = with_file("check --json -f", file);
    assert!(json.contains(r#""mode":493"#), "{json}{errors}");
    let (_, _, errors) = with_file("check -f", &file.replace("cluster}", "cluster, lables: {}}"));
    assert!(errors.contains("metadata.lables: no such field; did you mean labels?"), "{errors}");
}

#[test]
fn keygen_overwrites_no_file() {
    let (status, secret, errors) = with_file("agent keygen --public-key-out", "an earlier key");
    assert!(status == 2 && secret.is_empty() && errors.contains("exists"), "{errors}");
}

#[test]
fn completions_know_the_scenarios() {
    assert!(reconvoy("completions bash").1.contains("handover-back"));
}

#[test]
fn the_operator_refuses_a_missing_kubeconfig_rather_than_look_for_another() {
    let (status, _, errors) = reconvoy("operator");
    assert!(status == 2 && errors.contains("no-such-kubeconfig"), "{errors}");
}

#[test]
fn the_graph_shows_its_edges_and_machines() {
    let (_, mermaid, _) = reconvoy("graph");
    assert!(
        mermaid.contains("-. Plan .->") && mermaid.contains("StartingKpr --> Overlap"),
        "{mermaid}"
    );
}

#[test]
fn manifests_hold_no_namespace_and_give_helm_what_it_needs() {
    let (status, all, _) = reconvoy(
        "manifests --namespace net --helm-env proxy --helm-ca ca --registry-login login --chart-volume pvc/charts",
    );
    assert!(
        status == 0
            && !all.contains("kind: Namespace")
            && all.contains("kubectl create namespace net")
    );
    for part in [
        "--allow-charts=/charts",
        "claimName: charts",
        "SSL_CERT_DIR",
        "HELM_REGISTRY_CONFIG",
        "envFrom",
        "serviceaccount:net:reconvoy",
    ] {
        assert!(all.contains(part), "{part}");
    }
    assert!(!reconvoy("manifests --disable policy").1.contains("ValidatingAdmissionPolicy"));
}

#[test]
fn manifests_leave_out_the_rights_of_what_is_disabled() {
    let (_, all, _) = reconvoy("manifests --probes-port 9440");
    let (_, few, _) =
        reconvoy("manifests --disable handover --disable proxy-secrets --disable webhook");
    for part in
        ["escalate", "secrets", "pods/eviction", "livenessProbe", "MutatingWebhookConfiguration"]
    {
        assert!(all.contains(&format!(" {part}")) && !few.contains(&format!(" {part}")), "{part}");
    }
    assert!(few.contains("--disable=cilium") && few.contains("reconvoy-proxy-env"));
}

#[test]
fn route_names_the_entry_that_decides() {
    let route = |url| reconvoy(&format!("route -f ../docs/cluster-network.yaml {url}"));
    let (direct, proxied) = (route("http://db.prod.svc:5432").1, route("https://example.org").1);
    assert!(direct.contains("direct") && direct.contains(" .svc"), "{direct}");
    assert!(proxied.contains("proxy.example.com:3128"), "{proxied}");
    assert_eq!(route("ftp://example.org").0, 2);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = std::fs::read_to_string("../docs/cluster-network.yaml").unwrap();
    let object: Value = serde_saphyr::from_str(&clean).unwrap();
    let mut exported = object.clone();
    exported["metadata"]["resourceVersion"] = "7".into();
    exported["status"] = serde_json::json!({"conditions": []});
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [exported]});
    let expected = with_file("check -f", &clean);
    assert_eq!(expected.0, 0);
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{clean}---\n# nothing more\n"),
        object.to_string(),
        list.to_string(),
    ] {
        assert_eq!(with_file("check -f", &saved), expected, "{saved}");
    }
}

#[test]
fn input_past_a_limit_is_refused_within_little_memory() {
    let laughs: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)))
        .collect();
    let wrap = |text: String| {
        format!("version: 1\nname: a\nprocesses: []\nexpect:\n- {}", text.replace('\n', "\n  "))
    };
    for (text, complaint) in [
        (format!("a0: &a0 [x]\n{laughs}"), "50,000 aliases and"),
        (format!("a: {}{}", "[".repeat(200), "]".repeat(200)), "64 levels of nesting"),
        (format!("a: {}", "x".repeat(5 << 20)), "MiB"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, wrap(text)).unwrap();
        for command in ["check -f", "sim run"] {
            let script = format!("ulimit -d 2000000 -t 60; exec \"$0\" {command} \"$1\"");
            let mut capped = Command::new("bash");
            capped.args(["-c", &script, env!("CARGO_BIN_EXE_reconvoy")]).arg(file.path());
            let output = capped.output().unwrap();
            let errors = String::from_utf8_lossy(&output.stderr);
            assert!(
                output.status.code() == Some(2) && errors.contains(complaint),
                "{command}: {errors}"
            );
        }
    }
}

#[test]
fn a_log_line_that_cannot_be_written_is_dropped() {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_reconvoy"));
    command
        .args(["sim", "run", "proxy-takeover", "--seeds", "0"])
        .env("RUST_LOG", "reconvoy=debug");
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    assert!(command.stderr(full).output().unwrap().status.success());
}

#[test]
fn a_program_that_cannot_be_tested_is_bad_input_with_its_cause() {
    let complains = |(status, _, said): (i32, String, String), cause: &str| {
        assert!(status == 2 && said.contains(cause), "{status}: {said}");
    };
    complains(reconvoy("sim test -- no-such-program"), "no-such-program");
    complains(reconvoy("sim test -- true"), "before it makes any request");
    complains(reconvoy("sim test --apply missing.yaml -- true"), "missing.yaml: ");
    complains(reconvoy("sim test --service-account mine -- true"), "--service-account: ");
    let scenario = |more: &str| {
        format!(
            "version: 1\nname: a\nprograms: {{a: {{command: ['true']}}}}\nprocesses: [{{name: a, runs: a}}]\n{more}"
        )
    };
    complains(with_file("sim run", &scenario("")), "only `sim test`");
    let misspelt = scenario("invariants: [{name: few, rule: size(pdos) < 3}]");
    complains(with_file("sim test", &misspelt), r#"line 5: the rule "few""#);
    complains(with_file("sim test", &scenario("cluster: {without: [job]}")), "jobs");
}
