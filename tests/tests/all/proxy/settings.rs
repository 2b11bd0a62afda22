//! The public reports that need no cluster.

use reconvoy_reconcilers::{admin, config, proxy_env::ProxySettings};
use rstest::rstest;
use serde_json::{Value, json};

use super::{BASE, PROXY, network};

fn checked(network: &Value) -> Result<config::EndState, String> {
    config::check(&config::parse(&network.to_string()).unwrap())
        .map_err(|problems| problems.to_string())
}

fn no_proxy(list: &str) -> Result<String, String> {
    let settings = ProxySettings::builder().https_proxy(PROXY).no_proxy(list).build();
    settings.map(|it| it.variables()["NO_PROXY"].clone()).map_err(|error| error.to_string())
}

#[rstest]
#[case::p01_a_service_name("https://hook.ingress.svc:443", Some(".svc"))]
#[case::p01_the_outside("registry.example.com", None)]
#[case::p02_the_api_address("https://10.96.0.1", Some("10.96.0.0/12"))]
#[case::p03_a_final_dot("http://events.ops.svc.cluster.local./", Some(".cluster.local"))]
#[tokio::test]
async fn the_cluster_is_direct_for_every_client(#[case] url: &str, #[case] entry: Option<&str>) {
    let network =
        config::parse(&network(json!({"httpProxy": PROXY, "httpsProxy": PROXY})).to_string())
            .unwrap();
    let settings = admin::proxy_settings(&network, None).await.unwrap();
    let route = settings.route(url).unwrap();
    assert_eq!(settings.variables()["NO_PROXY"], BASE);
    assert_eq!(
        (route.entry.as_deref(), route.proxy.is_some(), &route.differing[..]),
        (entry, entry.is_none(), &[][..])
    );
}

#[test]
fn p02_an_external_api_host_is_direct_unless_omitted() {
    let mut network = network(json!({"httpsProxy": PROXY}));
    network["spec"]["apiServer"] = json!({"host": "API.example.com"});
    assert_eq!(checked(&network).unwrap().no_proxy_origins["api.example.com"], "apiServer.host");
    network["spec"]["proxy"]["noProxyOmit"] = json!(["api.example.com"]);
    assert_eq!(checked(&network).unwrap().proxy_env["NO_PROXY"], BASE);
}

#[test]
fn p06_only_an_ipv6_cluster_gets_ipv6_entries_and_a_warning() {
    let mut network = network(json!({"httpsProxy": PROXY}));
    assert!(!checked(&network).unwrap().proxy_env["NO_PROXY"].contains(':'));
    network["spec"]["serviceCIDRs"] = json!(["fd00:96::/112"]);
    let end = checked(&network).unwrap();
    assert!(
        end.proxy_env["NO_PROXY"].contains("fd00:96::/112,fd00:96::1,")
            && end.warnings[0].contains("httpx")
    );
}

#[rstest]
#[case::p03(".a.com., .a.com", ".a.com,.a.com.")]
#[case::p07("fd00:10:0::1 [fd00:10::1]:5000 [FD00:10::1]", "[fd00:10::1]:5000,fd00:10::1")]
#[case::p08("*.Example.com", ".example.com")]
#[case::p09("a.example.com,*", "*")]
#[case::p10("b.example.com, A.example.com,\r\n\tb.example.com,", "a.example.com,b.example.com")]
#[case::p11("a.example.com;b.example.com", "a.example.com,b.example.com")]
#[case::p12("c 10.0.0.7/8 b:80 a", "10.0.0.0/8,a,b:80,c")]
fn equal_meaning_gives_equal_bytes(#[case] list: &str, #[case] expected: &str) {
    assert_eq!(no_proxy(list).unwrap(), expected);
    assert_eq!(
        no_proxy(&list.split([' ', ',']).rev().collect::<Vec<_>>().join(",")).unwrap(),
        expected
    );
}

#[rstest]
#[case::p08("10.*", "10.* has a wildcard, which clients do not understand; use 10.0.0.0/8")]
#[case::p08_two_octets("192.168.*.*", "use 192.168.0.0/16")]
#[case::p08_in_a_name("*, a*.example.com", "a*.example.com has a wildcard")]
#[case("a..b", "is not a host")]
fn a_bad_entry_is_refused_with_a_remedy(#[case] list: &str, #[case] expected: &str) {
    assert!(no_proxy(list).unwrap_err().contains(expected));
}

#[rstest]
#[case::p08(json!({"httpsProxy": PROXY, "noProxy": ["*.example.com"]}), PROXY, "written as .example.com")]
#[case::p11(json!({"httpsProxy": PROXY, "noProxy": ["a;b"]}), PROXY, "semicolons")]
#[case::p15(json!({"httpsProxy": "http://svc%40corp:s3cret%21@p:3128"}), "http://***@p:3128", "no workload gets")]
#[case::p18_an_address(json!({"httpsProxy": "192.0.2.10:3128"}), "http://192.0.2.10:3128", "no scheme")]
#[case::p18_a_name(json!({"httpsProxy": " proxy.example.com:3128"}), PROXY, "no scheme")]
fn a_repair_is_visible(#[case] proxy: Value, #[case] url: &str, #[case] notice: &str) {
    let end = checked(&network(proxy)).unwrap();
    assert!(
        end.proxy_env["https_proxy"] == url && end.warnings.concat().contains(notice),
        "{end:?}"
    );
}

#[rstest]
#[case("http://svc:abc#def@proxy.example.com:3128", "%23")]
#[case("svc:abc/def@proxy.example.com", "%2F")]
#[case("http://svc:abc@def@proxy.example.com", "%40")]
#[case("http://svc:abc%zzdef@proxy.example.com", "%25")]
#[case("http://svc:abc#def", "not a proxy's URL")]
#[case("ftp://svc:abcdef@proxy", "not a proxy's URL")]
fn p17_a_bad_password_is_refused_and_not_shown(#[case] url: &str, #[case] remedy: &str) {
    let error = checked(&network(json!({"httpProxy": url}))).unwrap_err();
    assert!(error.contains(remedy) && !error.contains("abc") && !error.contains("def"), "{error}");
}
