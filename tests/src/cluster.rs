//! The real nodes of `cluster/run`.

use std::{env, path::PathBuf, process::Command, time::Duration};

use serde_json::Value;

use crate::{NETWORK, Rest, is_ready, network, rest::within, tools};

/// The nodes are emulated, so everything on them is slow.
const PATIENCE: Duration = Duration::from_secs(900);

pub struct Cluster {
    pub rest: Rest,
    kubeconfig: PathBuf,
}

impl Cluster {
    /// The cluster beside which this program runs. Without one, it runs the program again beside a
    /// new one, with these arguments, and returns nothing.
    pub async fn around(arguments: &[&str]) -> Option<Self> {
        let Some(folder) = env::var_os("RECONVOY_CLUSTER") else {
            let mut run = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../cluster/run"));
            let status = run.arg(env::current_exe().unwrap()).args(arguments).status().unwrap();
            assert!(status.success(), "it failed beside the cluster");
            return None;
        };
        let kubeconfig = PathBuf::from(folder).join("super-admin.conf");
        Some(Self { rest: Rest(tools::client(&kubeconfig).await), kubeconfig })
    }

    pub fn command(&self) -> Command {
        tools::confined(tools::program("kubectl"), &self.kubeconfig)
    }

    /// The words are parted by spaces.
    pub fn kubectl(&self, words: &str) -> String {
        tools::run(self.command().args(words.split(' ')))
    }

    pub fn apply(&self, manifests: &str) {
        tools::apply(self.command(), manifests);
    }

    /// Waits until only the newest pods of a workload are left, and are Ready.
    pub fn roll_out(&self, namespace: &str, workload: &str) {
        self.kubectl(&format!("-n {namespace} rollout status --timeout 15m {workload}"));
    }

    /// What a script prints on each node, in the node's network and among its processes.
    pub async fn on_each_node(&self, script: &str) -> Vec<String> {
        let run = |shell: &Value| {
            let name = shell["metadata"]["name"].as_str().unwrap();
            tools::run(self.command().args([
                "-n=kube-system",
                "exec",
                name,
                "--",
                "sh",
                "-c",
                script,
            ]))
        };
        self.rest.running("shell").await.iter().map(run).collect()
    }

    /// Replaces the spec of the `ClusterNetwork`.
    pub fn ask_for(&self, spec: Value) {
        self.apply(&network(spec).to_string());
    }

    /// Waits until `holds` for an object or a list.
    pub async fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        within(PATIENCE, path, async || self.rest.get(path).await.filter(&holds)).await
    }

    pub async fn until_ready(&self) -> Value {
        self.until(NETWORK, is_ready).await
    }
}
