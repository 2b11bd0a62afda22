//! Files as people and kubectl write them.

use serde_json::{Value, json};

use super::{reconvoy, with_file};

fn check(spec: &str) -> (i32, String, String) {
    with_file(
        "check -f",
        &format!(
            "apiVersion: reconvoy.dev/v1alpha1\nkind: ClusterNetwork\nmetadata: {{name: cluster}}\nspec: {spec}"
        ),
    )
}

#[test]
fn a_message_names_the_field_and_its_advice_works() {
    for (spec, wrong, message, right) in [
        (
            "{rollout: {maxUnavailable: @}}",
            "0.25",
            "spec.rollout.maxUnavailable: must be a whole number, or a percentage such as 25%",
            "25%",
        ),
        ("{podCIDRs: [10.0.0.0/16, @]}", "null", "spec.podCIDRs[1]: is empty", "10.1.0.0/16"),
        (
            "{rollout: {nodeSelector: {matchLabels: {canary: @}}}}",
            "",
            "matchLabels.canary: has no value",
            "\"\"",
        ),
        (
            "{cilium: {version: @}}",
            "1.19",
            "spec.cilium.version: must be a version of three numbers, as in 1.19.4",
            "1.19.4",
        ),
        (
            "{rollout: {timeout: @}}",
            "600",
            "spec.rollout.timeout: must be a duration with a unit, as in 30s or 10m",
            "10m",
        ),
    ] {
        let (status, _, said) = check(&spec.replace('@', wrong));
        assert!(status == 2 && said.contains(message), "{said}");
        let (status, _, said) = check(&spec.replace('@', right));
        assert_eq!(status, 0, "{said}");
    }
}

#[test]
fn a_config_map_may_come_in_a_list_and_a_refusal_is_json_too() {
    let folder = tempfile::tempdir().unwrap();
    let key = folder.path().join("key.pem").display().to_string();
    assert_eq!(reconvoy(&format!("agent keygen --public-key-out {key}")).0, 0);
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"payload": "e30="}});
    let verify =
        |text: String| with_file(&format!("agent verify --json --public-key {key} -f"), &text);
    let (status, verdict, _) = verify(map.to_string());
    assert_eq!((status, &verdict.parse::<Value>().unwrap()["accepted"]), (1, &json!(false)));
    for text in [json!({"kind": "List", "items": [map]}).to_string(), format!("---\n{map}\n---\n")]
    {
        assert_eq!(verify(text).1, verdict);
    }
    assert!(verify(format!("{map}\n---\n{map}")).2.contains("several ConfigMaps"));
}
