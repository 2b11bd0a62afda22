//! ConfigMaps that k8sd's own functions signed and judged.

use reconvoy_reconcilers::node_config::{self, Data, K8sdShape, PublicKeys};
use serde_json::Value;

fn vectors() -> Value {
    include_str!("../../../fixtures/k8sd-vectors.json").parse().unwrap()
}

pub(super) fn key() -> String {
    vectors()["public_key_pem"].as_str().unwrap().into()
}

pub(super) fn data(name: &str) -> Data {
    serde_json::from_value(vectors()["cases"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["data"].clone()).unwrap()
}

#[test]
fn each_reader_agrees_with_k8sd() {
    let keys = PublicKeys::from_pem(&key()).unwrap();
    for case in vectors()["cases"].as_array().unwrap() {
        let (name, verdicts) = (case["name"].as_str().unwrap(), &case["accepted_by"]);
        for (shape, reader) in [(K8sdShape::Struct, "struct"), (K8sdShape::Map, "map")] {
            assert_eq!(
                shape.verify(&data(name), &keys).is_ok(),
                verdicts[reader],
                "{name} by {reader}"
            );
            if let (true, Ok(bytes)) = (case["shape"] == reader, shape.signed_bytes(&data(name))) {
                assert_eq!(bytes, case["signed_bytes"], "{name}");
            }
        }
        assert_eq!(
            node_config::verify(&data(name), &keys).is_ok(),
            verdicts["struct"] == true || verdicts["map"] == true,
            "{name}"
        );
    }
}
