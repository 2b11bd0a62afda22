//! Admission policies, ours among them.

use reconvoy_reconcilers::admin::Manifests;
use serde_json::{Value, json};

use super::{ADMIN, Both, MAPS, config_map};

const POLICY: &str = r#"
{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: kube-system}, data: {most: "2"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: small}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{operations: [CREATE, DELETE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
    excludeResourceRules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], resourceNames: [spared]}]
  matchConditions: [{name: at-home, expression: "request.namespace == 'default'"}]
  variables:
    - {name: data, expression: "object == null ? {} : object.?data.orValue({})"}
    - {name: broken, expression: object.data.absent}
  validations:
    - {expression: size(variables.data) <= int(params.data.most), messageExpression: "'at most ' + params.data.most"}
    - {expression: "request.operation != 'DELETE'", message: maps stay, reason: Forbidden}
    - {expression: "type(request.name) == string && type(dyn(1)) != string && string(1) == '1'"}
    - {expression: "!has(variables.data.fail) || variables.broken == 'a'"}
    - {expression: "variables.data.all(key, key.startsWith(namespaceObject.metadata.name.charAt(0)) || key == 'fail')"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: small}
spec:
  policyName: small
  validationActions: [ACTION]
  paramRef: {name: limits, namespace: kube-system, parameterNotFoundAction: Deny}
"#;

#[tokio::test]
async fn a_policy_denies_and_warns_alike() {
    let (both, create) = (Both::start().await, format!("POST {MAPS}"));
    both.load(&POLICY.replace("ACTION", "Deny")).await;
    let large = json!({"d1": "", "d2": "", "d3": ""});
    for (code, request, body) in [
        (201, &create, config_map("fine", json!({"d1": ""}))),
        (422, &create, config_map("large", large.clone())),
        (201, &create, config_map("spared", large.clone())),
        (422, &create, config_map("misspelt", json!({"x": ""}))),
        (403, &format!("DELETE {MAPS}/fine"), Value::Null),
    ] {
        both.agree(code, ADMIN, request, body, "/message").await;
    }
    both.expect(422, ADMIN, &create, config_map("failing", json!({"fail": ""}))).await;
    both.load(&POLICY.replace("ACTION", "Warn")).await;
    assert_eq!(
        both.expect(201, ADMIN, &create, config_map("large", large)).await[1].warnings.len(),
        1
    );
}

#[tokio::test]
async fn our_own_policy_refuses_the_same_writers() {
    let both = Both::start().await;
    let documents = |is_wanted: fn(&str) -> bool| {
        let objects = Manifests::default()
            .objects()
            .into_iter()
            .filter(|it| is_wanted(it["kind"].as_str().unwrap()));
        objects.map(|it| it.to_string()).collect::<Vec<_>>().join("\n---\n")
    };
    both.load(&documents(|it| !it.starts_with("Validating"))).await;
    let (system, release) = (
        "/api/v1/namespaces/kube-system",
        json!({"meta.helm.sh/release-name": "cilium", "meta.helm.sh/release-namespace": "kube-system"}),
    );
    let network = crate::network::network(
        json!({"cilium": {"version": "1.18.4"}, "kubeProxy": {"mode": "nftables"}}),
    );
    both.expect(201, ADMIN, "POST /apis/reconvoy.dev/v1alpha1/clusternetworks", network).await;
    let status =
        json!({"status": {"ciliumRelease": {"name": "cilium", "namespace": "kube-system"}}});
    both.expect(
        200,
        ADMIN,
        "PATCH /apis/reconvoy.dev/v1alpha1/clusternetworks/cluster/status",
        status,
    )
    .await;
    let mut config = config_map("cilium-config", json!({"kube-proxy-replacement": "false"}));
    config["metadata"]["annotations"] = release;
    for object in [
        config,
        config_map("kube-proxy", json!({"config.conf": "mode: nftables"})),
        config_map("other", json!({})),
    ] {
        both.expect(201, ADMIN, &format!("POST {system}/configmaps"), object).await;
    }
    both.expect(201, ADMIN, "POST /api/v1/nodes", json!({"metadata": {"name": "node-1"}})).await;
    both.load(&documents(|it| it.starts_with("Validating"))).await;

    let (config, operator) = (
        format!("{system}/configmaps/cilium-config"),
        "system:serviceaccount:kube-system:reconvoy",
    );
    let labelled = |key: &str| json!({"metadata": {"labels": {key: "off"}}});
    let record =
        |name: &str| json!({"metadata": {"name": format!("sh.helm.release.v1.{name}.v2")}});
    for (code, user, request, body) in [
        (
            422,
            ADMIN,
            format!("PATCH {config}"),
            json!({"data": {"kube-proxy-replacement": "true"}}),
        ),
        (422, ADMIN, format!("PATCH {config}"), json!({"data": {"debug": "true"}})),
        (200, ADMIN, format!("PATCH {config}"), labelled("a")),
        (422, ADMIN, format!("DELETE {config}"), Value::Null),
        (200, operator, format!("PATCH {config}"), json!({"data": {"debug": "true"}})),
        (
            422,
            ADMIN,
            format!("PATCH {system}/configmaps/kube-proxy"),
            json!({"data": {"config.conf": "mode: ipvs"}}),
        ),
        (200, ADMIN, format!("PATCH {system}/configmaps/other"), json!({"data": {"a": "b"}})),
        (422, ADMIN, format!("POST {system}/secrets"), record("cilium")),
        (201, ADMIN, format!("POST {system}/secrets"), record("other")),
        (422, ADMIN, "PATCH /api/v1/nodes/node-1".into(), labelled("reconvoy.dev/kube-proxy")),
        (200, ADMIN, "PATCH /api/v1/nodes/node-1".into(), labelled("a")),
    ] {
        both.agree(code, user, &request, body, "/message").await;
    }
}
