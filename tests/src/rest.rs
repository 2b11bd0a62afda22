//! Plain JSON requests, so that one test body can drive any server.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

const PATIENCE: Duration = Duration::from_secs(180);

/// Tries until `attempt` gives a value.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Option<T>) -> T {
    within(PATIENCE, what, attempt).await
}

/// The longer it may take, the less often it tries.
pub(crate) async fn within<T>(
    patience: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Option<T>,
) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(began.elapsed() < patience, "gave up waiting until {what}");
        sleep(patience / 1800).await;
    }
}

#[derive(Clone)]
pub struct Rest(pub kube::Client);

impl Rest {
    /// The status code and the body.
    pub async fn send(&self, method: &str, path: &str, media: &str, body: &Value) -> (u16, Value) {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", format!("application/{media}"));
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let Ok(response) = self.0.send(request.body(bytes.into()).unwrap()).await else {
            return (0, Value::Null);
        };
        let code = response.status().as_u16();
        let bytes = response.into_body().collect_bytes().await.unwrap_or_default();
        (code, serde_json::from_slice(&bytes).unwrap_or_default())
    }

    async fn succeed(&self, method: &str, path: &str, media: &str, body: &Value) -> Value {
        let (code, reply) = self.send(method, path, media, body).await;
        assert!((200..300).contains(&code), "{method} {path}: {reply}");
        reply
    }

    pub async fn get(&self, path: &str) -> Option<Value> {
        let (code, reply) = self.send("GET", path, "json", &Value::Null).await;
        (code == 200).then_some(reply)
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.succeed("GET", path, "json", &Value::Null).await["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.succeed("POST", path, "json", &object).await
    }

    pub async fn merge(&self, path: &str, patch: Value) -> Value {
        self.succeed("PATCH", path, "merge-patch+json", &patch).await
    }

    pub async fn delete(&self, path: &str, propagation: &str) {
        self.succeed("DELETE", path, "json", &json!({"propagationPolicy": propagation})).await;
    }

    /// Waits until the object exists and `holds` for it.
    pub async fn until(&self, path: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{path}: {what}"), async || self.get(path).await.filter(&holds)).await
    }

    pub async fn until_gone(&self, path: &str) {
        eventually(&format!("{path} is gone"), async || {
            (self.send("GET", path, "json", &Value::Null).await.0 == 404).then_some(())
        })
        .await;
    }

    /// The running pods of an app in `kube-system`.
    pub async fn running(&self, app: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3D{app}");
        let mut pods = self.list(&path).await;
        pods.retain(|it| it["status"]["phase"] == "Running");
        pods
    }

    /// Registers a Ready Linux node.
    pub async fn add_node(&self, name: &str) {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"kubeletVersion": "v1.34.3"}});
        self.create("/api/v1/nodes", json!({"metadata": {"name": name, "labels": {"kubernetes.io/os": "linux"}}, "status": status})).await;
    }
}
