//! Seeded damage to valid input, for the parsers that we wrote. Each must answer or refuse, and none
//! may panic. `RECONVOY_FUZZ` multiplies the rounds.

use std::{cell::RefCell, collections::BTreeSet};

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    strategy::Union,
    test_runner::{Config, RngSeed, TestRunner},
};
use reconvoy_reconcilers::{
    config,
    node_config::{self, Data, PublicKeys, SigningKey},
    proxy_env::{ProxyEnv, ProxySettings},
};
use reconvoy_sim::Cluster;
use serde_json::{Value, json};

#[rustfmt::skip]
static PIECES: [&str; 44] = [
    "", " ", "\n", "\r\n", "\t", "\0", "é", "İ", "\u{feff}", "\"", "'", "\\", ",", ";", ":", "::", "/",
    "//", ".", "..", "*", "@", "%", "%2", "%zz", "[", "]", "{", "(", ")", "=", "!", "-", "#", "?", "&",
    "0", "-1", "e999", "Ei", "y", "4294967296", "9223372036854775807", "99999999999999999999999999",
];

/// Checks so many seeded cases, and shrinks one that fails.
#[track_caller]
pub fn for_all<S: Strategy>(usual: u32, cases: S, check: impl Fn(S::Value)) {
    let outcome = runner(usual).run(&cases, |case| {
        check(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

pub fn factor() -> u64 {
    std::env::var("RECONVOY_FUZZ").map_or(1, |it| it.parse().unwrap())
}

fn runner(usual: u32) -> TestRunner {
    let cases = usual * factor() as u32;
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// The same for a check that says whether the case was accepted. Both answers must come up, or the
/// damage tells nothing.
#[track_caller]
fn accepts_some<S: Strategy>(usual: u32, cases: S, check: impl Fn(S::Value) -> bool) {
    let verdicts = RefCell::new(BTreeSet::new());
    for_all(usual, cases, |case| {
        let verdict = check(case);
        verdicts.borrow_mut().insert(verdict);
    });
    assert_eq!(verdicts.into_inner(), [false, true].into());
}

fn damaged(text: &str) -> impl Strategy<Value = String> + use<> {
    let (text, cut) =
        (text.to_owned(), (any::<Index>(), select(&[0, 0, 1, 3, 20]), select(&PIECES)));
    vec(cut, 1..4).prop_map(move |cuts| {
        cuts.into_iter().fold(text.clone(), |mut text, (at, length, piece)| {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + length), piece);
            text
        })
    })
}

fn pointers(value: &Value, at: String) -> Vec<String> {
    let fields = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(index, it)| (index.to_string(), it));
    let inner = fields.chain(items).flat_map(|(key, it)| pointers(it, format!("{at}/{key}")));
    inner.chain([at.clone()]).collect()
}

/// Damages one value and leaves the syntax whole, which gets past the YAML library to our own code.
fn damaged_within(whole: Value, part: &str) -> impl Strategy<Value = Value> + use<> {
    select(pointers(whole.pointer(part).unwrap(), part.into())).prop_flat_map(move |at| {
        let odd = select(vec![
            json!(null),
            json!([]),
            json!({}),
            json!(true),
            json!(0),
            json!(-1),
            json!(u64::MAX),
            json!(1.5),
        ]);
        let replacement = match whole.pointer(&at).unwrap() {
            Value::String(text) => {
                prop_oneof![1 => odd, 7 => damaged(text).prop_map(Value::from)].boxed()
            }
            _ => odd.boxed(),
        };
        let whole = whole.clone();
        replacement.prop_map(move |value| {
            let mut whole = whole.clone();
            *whole.pointer_mut(&at).unwrap() = value;
            whole
        })
    })
}

fn damaged_file(text: &str, part: &str) -> impl Strategy<Value = String> + use<> {
    let within = damaged_within(serde_saphyr::from_str(text).unwrap(), part);
    prop_oneof![1 => damaged(text), 3 => within.prop_map(|it| it.to_string())]
}

#[test]
fn cluster_networks() {
    let sample = include_str!("../../../docs/cluster-network.yaml");
    accepts_some(200, damaged_file(sample, "/spec"), |text| {
        config::parse(&text).is_ok_and(|network| config::check(&network).is_ok())
    });
}

#[test]
fn scenario_files() {
    let catalog = reconvoy_scenarios::catalog();
    let files =
        catalog.scenarios().map(|(name, _)| damaged_file(catalog.source(name).unwrap(), ""));
    accepts_some(200, Union::new(files), |text| catalog.parse(&text).is_ok());
}

#[test]
fn proxy_urls_and_no_proxy_lists() {
    const PASSWORD: &str = "hunter2";
    let with_login =
        damaged("[fd00::1]:3128").prop_map(|host| format!("http://me:{PASSWORD}@{host}"));
    let urls = prop_oneof![with_login, Just("proxy.example.com:3128".into())];
    let lists = damaged("*.a.example,10.0.0.0/8 [fd00::]:80;b.example:443,fd00::/64");
    accepts_some(
        2000,
        (urls, lists, damaged("https://x.a.example:443/p")),
        |(url, list, target)| match ProxySettings::builder()
            .https_proxy(&url)
            .no_proxy(&list)
            .build()
        {
            Ok(settings) => {
                let route = settings.route(&target);
                assert!(
                    !format!("{route:?} {:?}", settings.variables()).contains(PASSWORD),
                    "{url}"
                );
                true
            }
            Err(error) => {
                assert!(!error.to_string().contains(PASSWORD), "{url}");
                false
            }
        },
    );
}

#[test]
fn manifests_to_inject() {
    let settings =
        ProxySettings::builder().https_proxy("http://proxy.example.com:3128").build().unwrap();
    let (injector, env) =
        (ProxyEnv::new("a.io/b"), json!([{"name": "NO_PROXY", "value": "$(HTTP_PROXY)"}]));
    let mut sample = crate::proxy::workload("Deployment", "web", env);
    injector.inject(&mut sample, &settings, &Default::default()).unwrap();
    accepts_some(2000, damaged_within(sample, ""), |mut manifest| {
        let before = manifest.clone();
        let is_injected = injector.inject(&mut manifest, &settings, &Default::default()).is_ok();
        assert!(is_injected || manifest == before, "half applied: {before}");
        is_injected
    });
}

#[test]
fn signed_configuration_and_keys() {
    let sample: Value = include_str!("../../fixtures/stored/cluster-1.json").parse().unwrap();
    let signed: Data = serde_json::from_value(sample["objects"][2]["data"].clone()).unwrap();
    let keys = PublicKeys::from_pem(&signed["public-keys.pem"]).unwrap();
    let genuine = node_config::verify(&signed, &keys).unwrap().signed;
    let entries = signed.iter().map(|(key, text)| (Just(key.clone()), damaged(text)));
    accepts_some(300, Union::new(entries), |(key, text)| {
        assert!(SigningKey::from_pem(&text).is_err());
        let (keys, mut data) =
            (PublicKeys::from_pem(&text).unwrap_or(keys.clone()), signed.clone());
        data.insert(key, text);
        node_config::verify(&data, &keys).inspect(|it| assert_eq!(it.signed, genuine)).is_ok()
    });
}

#[test]
fn requests_to_the_simulated_server() {
    const PODS: &str = "/api/v1/namespaces/default/pods";
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let client = runtime.block_on(async { Cluster::builder().start().client() });
    let container = json!({"name": "a", "image": "a", "resources": {"limits": {"cpu": "1.5e3m", "memory": "15Gi"}}});
    let manager = json!({
        "manager": "m", "operation": "Apply", "apiVersion": "v1", "time": "2030-01-01T00:00:00Z",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:containers": {"k:{\"name\":\"a\"}": {}}}},
    });
    let pod = json!({"metadata": {"generateName": "a", "managedFields": [manager]}, "spec": {"containers": [container]}});
    let query = "?labelSelector=a+in+(b,c),!d,e!=f,g%3E1&fieldSelector=spec.nodeName!=n&limit=1&resourceVersion=0";
    let (create, json) = (|| Just(format!("{PODS}?dryRun=All")), Just("application/json"));
    let protobuf =
        damaged("\n\t\n\x02v1\x12\x03Pod\x12\x05\n\x03\n\x01a").prop_map(|it| format!("k8s\0{it}"));
    let requests = prop_oneof![
        (damaged(&format!("{PODS}/a/status")), json, Just(String::new())),
        (damaged(query).prop_map(|it| format!("{PODS}{it}")), json, Just(String::new())),
        (create(), json, damaged_within(pod, "").prop_map(|it| it.to_string())),
        (create(), Just("application/vnd.kubernetes.protobuf"), protobuf),
    ];
    accepts_some(1500, requests, |(uri, media, body)| {
        let method = if body.is_empty() { "GET" } else { "POST" };
        let request =
            http::Request::builder().method(method).uri(uri).header("content-type", media);
        let Ok(request) = request.body(body.into()) else { return false };
        match runtime.block_on(client.request_text(request)) {
            Err(kube::Error::Api(_)) => false,
            reply => reply.map(|_| true).unwrap(),
        }
    });
}
