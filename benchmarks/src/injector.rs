//! What injecting a proxy costs against a real API server, beside the baseline.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use reconvoy_tests::{ControlPlane, Rest, Running, tools};
use serde_json::json;

use crate::{
    objects::{network, workload},
    usage,
};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const PROXIES: &str = "/apis/config.openshift.io/v1/proxies";
/// A phase is over when no write has come for this long.
const QUIET: Duration = Duration::from_secs(8);
/// One change costs less than the CPU clock shows.
const SINGLE_CHANGES: u32 = 200;

#[tokio::main(flavor = "current_thread")]
pub async fn compare() {
    measure("baseline", false, 2000).await;
    measure("reconvoy", false, 2000).await;
    measure("reconvoy", true, 2000).await;
}

async fn measure(program: &str, is_admitting: bool, count: u32) {
    let plane = ControlPlane::start().await;
    let rest = plane.rest().await;
    plane.apply(&std::fs::read_to_string(tools::crd("openshift-proxy-crd.yaml")).unwrap());
    plane.install_crd();
    let flags = if is_admitting {
        vec!["--webhook".into(), plane.install_with_webhook()]
    } else {
        Vec::new()
    };
    plane.apply(&network(json!({"proxy": {"from": "OpenShift"}})).to_string());
    let proxy = json!({"apiVersion": "config.openshift.io/v1", "kind": "Proxy", "metadata": {"name": "cluster"}, "spec": {}});
    rest.create(PROXIES, proxy).await;
    set_proxy(&rest, "one").await;
    stream::iter(0..count).for_each_concurrent(8, |it| put_workload(&rest, it, 1)).await;
    let start = || {
        let mut command = tools::confined(tools::built(program), &plane.kubeconfig("admin"));
        Running::start(command.arg("operator").args(&flags), &plane.folder().join("injector.log"))
    };

    println!("{program} {flags:?}, {count} Deployments");
    let (mut meter, process) = (Meter::new(&rest).await, start());
    meter.report("first start", &process).await;
    set_proxy(&rest, "two").await;
    meter.report("proxy change", &process).await;
    for number in 0..SINGLE_CHANGES {
        put_workload(&rest, number, 2).await;
        // Apart, so that no two share a pass.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    meter.writes += u64::from(SINGLE_CHANGES);
    meter.report(&format!("{SINGLE_CHANGES} scalings"), &process).await;
    process.terminate().await;
    Meter::new(&rest).await.report("restart", &start()).await;
}

pub async fn put_workload(rest: &Rest, number: u32, replicas: u32) {
    let path = format!("{DEPLOYMENTS}/w{number}?fieldManager=installer");
    let (code, reply) =
        rest.send("PATCH", &path, "apply-patch+yaml", &workload(number, replicas)).await;
    assert!((200..300).contains(&code), "{reply}");
}

async fn set_proxy(rest: &Rest, host: &str) {
    let url = format!("http://{host}.example.com:3128");
    let status = json!({"httpProxy": url, "httpsProxy": url, "noProxy": ".svc"});
    rest.merge(&format!("{PROXIES}/cluster/status"), json!({"status": status})).await;
}

/// The counters at the end of the last phase.
struct Meter<'a> {
    rest: &'a Rest,
    writes: u64,
    cpu: f64,
}

impl<'a> Meter<'a> {
    async fn new(rest: &'a Rest) -> Self {
        Self { rest, writes: writes(rest).await, cpu: 0.0 }
    }

    async fn report(&mut self, phase: &str, process: &Running) {
        let (before, spent, mut last) = (self.writes, self.cpu, Instant::now());
        while last.elapsed() < QUIET {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let (writes, cpu) = (writes(self.rest).await, usage::cpu_seconds(process.id()));
            // Reading a long list takes a while before the first write.
            if writes != self.writes || cpu - self.cpu > 0.05 {
                last = Instant::now();
            }
            (self.writes, self.cpu) = (writes, cpu);
        }
        let peak = usage::peak_mib(process.id()).unwrap();
        println!(
            "  {phase}: {} writes, {:.2} CPU-s, peak {peak:.0} MiB",
            self.writes - before,
            self.cpu - spent
        );
    }
}

/// How many writes to Deployments the API server has counted.
async fn writes(rest: &Rest) -> u64 {
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let metrics = rest.0.request_text(request).await.unwrap();
    let is_write = |line: &&str| {
        line.starts_with("apiserver_request_total{")
            && line.contains(r#"resource="deployments""#)
            && ["APPLY", "PATCH", "PUT"].iter().any(|verb| line.contains(&format!("verb={verb:?}")))
    };
    metrics
        .lines()
        .filter(is_write)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}
