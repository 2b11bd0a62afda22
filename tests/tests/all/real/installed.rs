//! A real control plane on which someone has installed Cilium, and the operator under its own rights.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Output},
};

use reconvoy_tests::{ControlPlane, Kubelets, NETWORK, Rest, Running, condition, is_ready, tools};
use serde_json::{Value, json};

pub const CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/cilium-config";
pub const AGENTS: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/cilium";

pub struct Site {
    pub kubelets: Kubelets,
    pub rest: Rest,
    pub plane: ControlPlane,
}

pub fn charts() -> &'static str {
    tools::charts().to_str().unwrap()
}

impl Site {
    pub async fn new(has_kube_proxy: bool) -> Self {
        let plane = ControlPlane::with_controllers().await;
        let rest = plane.rest().await;
        rest.add_node("node-1").await;
        if has_kube_proxy {
            plane.apply(include_str!("../../../../scenarios/src/models/kubeadm.yaml"));
        }
        plane.apply(&fs::read_to_string(tools::crd("ciliumnodeconfig-crd.yaml")).unwrap());
        plane.apply(&plane.reconvoy(&["manifests", "--allow-charts", charts()]));
        plane.log_in_as("reconvoy");
        Self { kubelets: Kubelets::start(&rest), rest, plane }
    }

    /// `helm upgrade --install`, as an administrator's pipeline runs it.
    pub fn pipeline(&self, chart: &Path, values: &Value, flags: &[&str]) -> Output {
        let file = self.plane.folder().join("values.json");
        fs::write(&file, values.to_string()).unwrap();
        let mut helm = self.plane.command("helm");
        helm.env("HELM_PLUGINS", self.plane.folder().join("plugins"));
        helm.args(["upgrade", "--install", "cilium", "-n", "kube-system", "--no-hooks", "-f"])
            .arg(file)
            .arg(chart);
        helm.args(flags).output().unwrap()
    }

    /// On the client's side, as Helm 3 and `cilium install` do.
    pub fn install(&self, chart: &Path, values: &Value, flags: &[&str]) {
        let output = self.pipeline(chart, values, &[&["--server-side=false"], flags].concat());
        assert!(output.status.success(), "{values}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Helm's flags for a post-renderer that runs this Kustomization.
    pub fn post_renderer(&self, mut kustomization: Value) -> [&'static str; 2] {
        let folder = self.plane.folder().join("plugins/own");
        fs::create_dir_all(&folder).unwrap();
        let script = folder.join("render");
        kustomization["resources"] = json!(["all.yaml"]);
        fs::write(folder.join("kustomization.yaml"), kustomization.to_string()).unwrap();
        fs::write(
            &script,
            format!(
                "#!/bin/sh\ncd {folder:?} && cat >all.yaml && {:?} kustomize .\n",
                tools::program("kubectl")
            ),
        )
        .unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        let plugin = json!({"apiVersion": "v1", "type": "postrenderer/v1", "name": "own", "version": "0.1.0", "runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": script}]}});
        fs::write(folder.join("plugin.yaml"), plugin.to_string()).unwrap();
        ["--post-renderer", "own"]
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        let mut command = self.plane.command("kubectl");
        command.args(["-n", "kube-system"]).args(arguments.split(' '));
        command
    }

    pub fn init(&self) -> String {
        self.plane.reconvoy(&[
            "init",
            "--chart",
            charts(),
            "--helm",
            tools::program("helm").to_str().unwrap(),
        ])
    }

    /// Whether it passes, and what it prints.
    pub fn plan(&self, network: &str) -> (bool, String) {
        let file = self.plane.folder().join("plan.yaml");
        fs::write(&file, network).unwrap();
        let mut plan = tools::confined(tools::built("reconvoy"), &self.plane.kubeconfig("admin"));
        let output = plan
            .args(["plan", "--seeds", "0", "--helm"])
            .arg(tools::program("helm"))
            .arg("-f")
            .arg(file)
            .output()
            .unwrap();
        (
            output.status.success(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
        )
    }

    /// `check` and `kubectl apply`, as the runbook has them.
    pub fn apply(&self, network: &str) {
        tools::feed(Command::new(tools::built("reconvoy")).args(["check", "-f", "-"]), network);
        tools::feed(&mut self.kubectl("apply -f -"), network);
    }

    pub fn operator(&self) -> Running {
        self.plane.start_operator(
            "reconvoy",
            "operator",
            &["--allow-charts", charts(), "--lease-duration", "8s"],
        )
    }

    pub async fn ready(&self) {
        self.rest.until(NETWORK, "is Ready", is_ready).await;
    }

    /// The message of `CiliumReady`, once it has this reason.
    pub async fn cilium_is(&self, reason: &str) -> String {
        let has_it = |it: &Value| {
            let cilium = condition(it, "CiliumReady");
            cilium["reason"] == reason
                && cilium["observedGeneration"] == it["metadata"]["generation"]
        };
        condition(&self.rest.until(NETWORK, reason, has_it).await, "CiliumReady")["message"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Gives the annotation that a refusal names.
    pub async fn consent(&self, refusal: &str) {
        let digest = &refusal.split_once("reconvoy.dev/overwrite=").unwrap().1[..8];
        self.rest
            .merge(
                NETWORK,
                json!({"metadata": {"annotations": {"reconvoy.dev/overwrite": digest}}}),
            )
            .await;
    }

    /// Every pod template, and every setting in a ConfigMap of Cilium's or kube-proxy's.
    pub async fn running(&self) -> BTreeMap<String, Value> {
        let mut all = BTreeMap::new();
        for kind in ["daemonsets", "deployments", "statefulsets"] {
            for it in self.rest.list(&format!("/apis/apps/v1/{kind}")).await {
                all.insert(
                    format!("pods of {}", it["metadata"]["name"]),
                    it["spec"]["template"].clone(),
                );
            }
        }
        for it in self.rest.list("/api/v1/configmaps").await {
            let name = it["metadata"]["name"].as_str().unwrap();
            let settings = it["data"].as_object().filter(|_| {
                ["cilium", "hubble", "kube-proxy"].iter().any(|it| name.starts_with(it))
            });
            all.extend(
                settings
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (format!("{name}: {key}"), value.clone())),
            );
        }
        all
    }

    #[track_caller]
    pub fn assert_same(
        before: &BTreeMap<String, Value>,
        after: &BTreeMap<String, Value>,
        story: &str,
    ) {
        for key in before.keys().chain(after.keys()) {
            let [old, new] = [before, after].map(|it| it.get(key).unwrap_or(&Value::Null));
            assert!(old == new, "{key}: {}\n{story}", json_patch::diff(old, new));
        }
    }
}
