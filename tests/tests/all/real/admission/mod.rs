//! Injection at admission, by the operator as `manifests` installs it and under its own roles.

mod corrections;
mod inside;
mod outages;
mod owners;

use std::process::Output;

use reconvoy_tests::{ControlPlane, Kubelets, NETWORK, Rest, Running, eventually, is_ready, tools};
use serde_json::{Value, json};

use crate::proxy::{OPT_IN, network};

const PODS: &str = "/api/v1/namespaces/shop/pods";
const APPS: &str = "/apis/apps/v1/namespaces/shop";
const LOGIN: &str = "/api/v1/namespaces/kube-system/secrets/login";

/// A cluster with the namespace `shop`, which may have the proxy's credentials.
struct Shop {
    plane: ControlPlane,
    rest: Rest,
    address: String,
    _kubelets: Kubelets,
}

impl Shop {
    async fn open(more: Value) -> Self {
        let plane = ControlPlane::with_controllers().await;
        let rest = plane.rest().await;
        let address = plane.install_with_webhook();
        plane.log_in_as("reconvoy");
        rest.add_node("node-1").await;
        rest.create(
            "/api/v1/namespaces",
            json!({"metadata": {"name": "shop", "labels": {"login": "yes"}}}),
        )
        .await;
        let login = json!({"metadata": {"name": "login"}, "stringData": {"username": "svc", "password": "first"}});
        rest.create("/api/v1/namespaces/kube-system/secrets", login).await;
        let mut proxy = json!({
            "httpProxy": "http://proxy.example.com:3128", "httpsProxy": "http://proxy.example.com:3128",
            "credentialsSecretRef": {"name": "login"}, "credentialNamespaces": {"matchLabels": {"login": "yes"}},
        });
        json_patch::merge(&mut proxy, &more);
        plane.apply(&network(proxy).to_string());
        Self { _kubelets: Kubelets::start(&rest), plane, rest, address }
    }

    async fn operator(&self, name: &str) -> Running {
        let flags = ["--webhook", &self.address, "--lease-duration", "5s"];
        let operator = self.plane.start_operator("reconvoy", name, &flags);
        eventually("it listens", async || {
            operator.output().contains("answering webhooks").then_some(())
        })
        .await;
        operator
    }

    /// Until a pod would get the proxy.
    async fn until_admitting(&self) {
        eventually("pods are admitted", async || {
            (!self.dry_run("default").await["spec"]["containers"][0]["env"].is_null()).then_some(())
        })
        .await;
    }

    async fn dry_run(&self, namespace: &str) -> Value {
        self.rest
            .create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod("trial"))
            .await
    }

    /// Until the operator has nothing left to do for so many workloads.
    async fn settled(&self, count: u64) -> Value {
        let is_done = |it: &Value| {
            let tally = it["status"]["workloads"].as_object().into_iter().flatten();
            is_ready(it) && tally.filter_map(|it| it.1.as_u64()).sum::<u64>() == count
        };
        self.rest.until(NETWORK, "is settled", is_done).await["status"].take()
    }

    async fn set(&self, proxy: Value) {
        self.rest.merge(NETWORK, json!({"spec": {"proxy": proxy}})).await;
    }

    /// Waits until an app has pods, and each is Ready and as `holds` says.
    async fn pods(&self, app: &str, holds: impl Fn(&Value) -> bool) -> Vec<Value> {
        let is_right =
            |it: &Value| holds(it) && it["status"]["conditions"].to_string().contains(r#""Ready""#);
        let attempt = async || {
            let pods = self.rest.list(&format!("{PODS}?labelSelector=app%3D{app}")).await;
            (!pods.is_empty() && pods.iter().all(is_right)).then_some(pods)
        };
        eventually(&format!("the pods of {app} are right"), attempt).await
    }

    async fn revisions(&self, app: &str) -> usize {
        self.rest.list(&format!("{APPS}/replicasets?labelSelector=app%3D{app}")).await.len()
    }

    fn kubectl(&self, arguments: &str, manifest: &Value) -> Output {
        let file = self.plane.folder().join("manifest.json");
        std::fs::write(&file, manifest.to_string()).unwrap();
        self.plane
            .command("kubectl")
            .args(arguments.split(' '))
            .args(["-n", "shop", "-f"])
            .arg(file)
            .output()
            .unwrap()
    }

    #[track_caller]
    fn install(&self, arguments: &str, manifest: &Value) {
        let output = self.kubectl(arguments, manifest);
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
    }

    fn helm(&self, manifest: &Value) {
        let (name, chart) =
            (manifest["metadata"]["name"].as_str().unwrap(), self.plane.folder().join("chart"));
        std::fs::create_dir_all(chart.join("templates")).unwrap();
        std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}")
            .unwrap();
        std::fs::write(chart.join("templates/a.yaml"), manifest.to_string()).unwrap();
        tools::run(
            self.plane
                .command("helm")
                .args(["upgrade", "--install", "-n", "shop", name])
                .arg(chart),
        );
    }

    /// As the tool of this name would.
    fn install_by(&self, installer: &str, manifest: &Value) {
        match installer {
            "helm" => self.helm(manifest),
            "server-side" => self.install("apply --server-side", manifest),
            _ => self.install("apply", manifest),
        }
    }
}

const INSTALLERS: [&str; 3] = ["helm", "server-side", "client-side"];

/// It opts in on itself, which its pods do not show.
fn workload(kind: &str, name: &str, env: Value) -> Value {
    let mut workload = crate::proxy::workload(kind, name, env);
    let template = workload["spec"]["template"]["metadata"].as_object_mut().unwrap();
    workload["metadata"]["annotations"] = template.remove("annotations").unwrap();
    workload
}

fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"app": name}, "annotations": {OPT_IN: "*"}}, "spec": {"containers": [{"name": "app", "image": "app"}]}})
}

/// Its value, or the Secret that has it.
fn variable<'a>(pod: &'a Value, name: &str) -> &'a str {
    let mut env = pod["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    let entry = env.rfind(|it| it["name"] == name).unwrap_or(&Value::Null);
    entry["value"]
        .as_str()
        .or(entry["valueFrom"]["secretKeyRef"]["name"].as_str())
        .unwrap_or_default()
}

fn has_login(pod: &Value) -> bool {
    variable(pod, "HTTPS_PROXY").starts_with("proxy-login-")
}
