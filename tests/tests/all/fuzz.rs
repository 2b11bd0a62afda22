//! Seeded damage to valid input, for the parsers that we wrote. Each must answer or refuse, and none
//! may panic. `RECONVOY_FUZZ` multiplies the rounds.

use fastrand::Rng;
use reconvoy_reconcilers::{
    config,
    node_config::{self, Data, PublicKeys, SigningKey},
    proxy_env::{ProxyEnv, ProxySettings},
};
use reconvoy_sim::Cluster;
use serde_json::{Value, json};

const PIECES: [&str; 44] = [
    "",
    " ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "é",
    "İ",
    "\u{feff}",
    "\"",
    "'",
    "\\",
    ",",
    ";",
    ":",
    "::",
    "/",
    "//",
    ".",
    "..",
    "*",
    "@",
    "%",
    "%2",
    "%zz",
    "[",
    "]",
    "{",
    "(",
    ")",
    "=",
    "!",
    "-",
    "#",
    "?",
    "&",
    "0",
    "-1",
    "e999",
    "Ei",
    "y",
    "4294967296",
    "9223372036854775807",
    "99999999999999999999999999",
];

pub fn factor() -> u64 {
    std::env::var("RECONVOY_FUZZ").map_or(1, |it| it.parse().unwrap())
}

fn rounds(usual: u64) -> impl Iterator<Item = Rng> {
    (0..usual * factor()).map(Rng::with_seed)
}

fn damage(text: &str, rng: &mut Rng) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.u8(1..4) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.choice([0, 0, 1, 3, 20]).unwrap());
        text.replace_range(start..end, rng.choice(PIECES).unwrap());
    }
    text
}

/// Damages one value and leaves the syntax whole, which gets past the YAML library to our own code.
fn damage_within(value: &mut Value, rng: &mut Rng) {
    let odd = [
        json!(null),
        json!([]),
        json!({}),
        json!(true),
        json!(0),
        json!(-1),
        json!(u64::MAX),
        json!(1.5),
    ];
    match value {
        _ if rng.u8(..16) == 0 => *value = rng.choice(odd).unwrap(),
        Value::Object(all) if !all.is_empty() => {
            let index = rng.usize(..all.len());
            damage_within(all.values_mut().nth(index).unwrap(), rng)
        }
        Value::Array(all) if !all.is_empty() => {
            let index = rng.usize(..all.len());
            damage_within(&mut all[index], rng)
        }
        Value::String(text) => *text = damage(text, rng),
        _ => *value = rng.choice(odd).unwrap(),
    }
}

fn damage_file(text: &str, within: &str, rng: &mut Rng) -> String {
    if rng.u8(..4) == 0 {
        return damage(text, rng);
    }
    let mut document: Value = serde_saphyr::from_str(text).unwrap();
    damage_within(document.pointer_mut(within).unwrap(), rng);
    document.to_string()
}

/// Both answers must come up, or the damage tells nothing.
#[track_caller]
fn assert_mixed(verdicts: impl Iterator<Item = bool>) {
    let (accepted, refused): (Vec<_>, Vec<_>) = verdicts.partition(|it| *it);
    assert!(
        !accepted.is_empty() && !refused.is_empty(),
        "{} accepted, {} refused",
        accepted.len(),
        refused.len()
    );
}

#[test]
fn cluster_networks() {
    let sample = include_str!("../../../docs/cluster-network.yaml");
    assert_mixed(rounds(200).map(|mut rng| {
        let parsed = config::parse(&damage_file(sample, "/spec", &mut rng));
        parsed.is_ok_and(|network| config::check(&network).is_ok())
    }));
}

#[test]
fn scenario_files() {
    let catalog = reconvoy_scenarios::catalog();
    let names: Vec<_> = catalog.scenarios().map(|(name, _)| name.to_owned()).collect();
    assert_mixed(rounds(200).map(|mut rng| {
        let sample = catalog.source(rng.choice(&names).unwrap()).unwrap();
        catalog.parse(&damage_file(sample, "", &mut rng)).is_ok()
    }));
}

#[test]
fn proxy_urls_and_no_proxy_lists() {
    const PASSWORD: &str = "hunter2";
    assert_mixed(rounds(2000).map(|mut rng| {
        let host = damage("[fd00::1]:3128", &mut rng);
        let url = rng
            .choice([format!("http://me:{PASSWORD}@{host}"), "proxy.example.com:3128".into()])
            .unwrap();
        let list = damage("*.a.example,10.0.0.0/8 [fd00::]:80;b.example:443,fd00::/64", &mut rng);
        match ProxySettings::builder().https_proxy(&url).no_proxy(&list).build() {
            Ok(settings) => {
                let route = settings.route(&damage("https://x.a.example:443/p", &mut rng));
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
        }
    }));
}

#[test]
fn manifests_to_inject() {
    let settings =
        ProxySettings::builder().https_proxy("http://proxy.example.com:3128").build().unwrap();
    let (injector, env) =
        (ProxyEnv::new("a.io/b"), json!([{"name": "NO_PROXY", "value": "$(HTTP_PROXY)"}]));
    let mut sample = crate::proxy::workload("Deployment", "web", env);
    injector.inject(&mut sample, &settings, &Default::default()).unwrap();
    assert_mixed(rounds(2000).map(|mut rng| {
        let mut manifest = sample.clone();
        damage_within(&mut manifest, &mut rng);
        let before = manifest.clone();
        let is_injected = injector.inject(&mut manifest, &settings, &Default::default()).is_ok();
        assert!(is_injected || manifest == before, "half applied: {before}");
        is_injected
    }));
}

#[test]
fn signed_configuration_and_keys() {
    let sample: Value = include_str!("../../fixtures/stored/cluster-1.json").parse().unwrap();
    let signed: Data = serde_json::from_value(sample["objects"][2]["data"].clone()).unwrap();
    let keys = PublicKeys::from_pem(&signed["public-keys.pem"]).unwrap();
    let genuine = node_config::verify(&signed, &keys).unwrap().signed;
    assert_mixed(rounds(300).map(|mut rng| {
        let mut data = signed.clone();
        let text = data.values_mut().nth(rng.usize(..signed.len())).unwrap();
        *text = damage(text, &mut rng);
        assert!(SigningKey::from_pem(text).is_err());
        let keys = PublicKeys::from_pem(text).unwrap_or(keys.clone());
        node_config::verify(&data, &keys).inspect(|it| assert_eq!(it.signed, genuine)).is_ok()
    }));
}

#[tokio::test]
async fn requests_to_the_simulated_server() {
    const PODS: &str = "/api/v1/namespaces/default/pods";
    let client = Cluster::builder().start().client();
    let container = json!({"name": "a", "image": "a", "resources": {"limits": {"cpu": "1.5e3m", "memory": "15Gi"}}});
    let manager = json!({
        "manager": "m", "operation": "Apply", "apiVersion": "v1", "time": "2030-01-01T00:00:00Z",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:containers": {"k:{\"name\":\"a\"}": {}}}},
    });
    let pod = json!({"metadata": {"generateName": "a", "managedFields": [manager]}, "spec": {"containers": [container]}});
    let query = "?labelSelector=a+in+(b,c),!d,e!=f,g%3E1&fieldSelector=spec.nodeName!=n&limit=1&resourceVersion=0";
    let mut verdicts = Vec::new();
    for mut rng in rounds(1500) {
        let mut body = pod.clone();
        damage_within(&mut body, &mut rng);
        let request = match rng.u8(..4) {
            0 => http::Request::get(damage(&format!("{PODS}/a/status"), &mut rng)).body(Vec::new()),
            1 => http::Request::get(format!("{PODS}{}", damage(query, &mut rng))).body(Vec::new()),
            2 => http::Request::post(format!("{PODS}?dryRun=All")).body(body.to_string().into()),
            _ => http::Request::post(format!("{PODS}?dryRun=All"))
                .header("content-type", "application/vnd.kubernetes.protobuf")
                .body(
                    format!(
                        "k8s\0{}",
                        damage("\n\t\n\x02v1\x12\x03Pod\x12\x05\n\x03\n\x01a", &mut rng)
                    )
                    .into(),
                ),
        };
        let Ok(request) = request else { continue };
        match client.request_text(request).await {
            Err(kube::Error::Api(_)) => verdicts.push(false),
            reply => verdicts.push(reply.map(|_| true).unwrap()),
        }
    }
    assert_mixed(verdicts.into_iter());
}
