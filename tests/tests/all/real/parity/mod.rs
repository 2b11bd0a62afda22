//! The same requests go to the simulated and the real API server, which must answer alike.

mod access;
mod policies;
mod reads;
mod webhooks;

use std::time::Duration;

use reconvoy_tests::{ControlPlane, Rest};
use serde_json::{Value, json};

const ADMIN: &str = "";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

struct Both {
    /// The real one first.
    sides: [Rest; 2],
    plane: ControlPlane,
}

#[derive(Debug, PartialEq)]
struct Reply {
    code: u16,
    body: Value,
    warnings: Vec<String>,
}

impl Reply {
    fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

impl Both {
    async fn start() -> Self {
        let plane = ControlPlane::start().await;
        Self { sides: [plane.rest().await, Rest(reconvoy_sim::client())], plane }
    }

    /// Applies the same YAML to both, and gives the real server's caches time.
    async fn load(&self, yaml: &str) {
        let client = &self.sides[1].0;
        reconvoy_tests::tools::feed(
            self.plane.command("kubectl").args([
                "apply",
                "--server-side",
                "--force-conflicts",
                "-f",
                "-",
            ]),
            yaml,
        );
        for object in serde_saphyr::from_multiple::<kube::api::DynamicObject>(yaml).unwrap() {
            let kind = object.types.clone().unwrap().try_into().unwrap();
            let (resource, capabilities) =
                kube::discovery::pinned_kind(client, &kind).await.unwrap();
            let api: kube::Api<kube::api::DynamicObject> = match capabilities.scope {
                kube::discovery::Scope::Cluster => kube::Api::all_with(client.clone(), &resource),
                _ => kube::Api::namespaced_with(
                    client.clone(),
                    object.metadata.namespace.as_deref().unwrap_or("default"),
                    &resource,
                ),
            };
            let (name, options) = (
                object.metadata.name.clone().unwrap(),
                kube::api::PatchParams::apply("kubectl").force(),
            );
            api.patch(&name, &options, &kube::api::Patch::Apply(object)).await.unwrap();
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }

    /// `request` is a method and a path. A `PATCH` is a merge patch unless it names a field manager.
    async fn ask(&self, headers: &[(&str, &str)], request: &str, body: &Value) -> [Reply; 2] {
        let (method, path) = request.split_once(' ').unwrap();
        let media = match method {
            "PATCH" if path.contains("fieldManager") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let send = async |side: &Rest| {
            let request =
                http::Request::builder().method(method).uri(path).header("content-type", media);
            let request = headers
                .iter()
                .filter(|it| !it.1.is_empty())
                .fold(request, |it, (name, value)| it.header(*name, *value));
            let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
            let response = side.0.send(request.body(bytes.into()).unwrap()).await.unwrap();
            let warnings = response
                .headers()
                .get_all("warning")
                .iter()
                .map(|it| it.to_str().unwrap().to_owned())
                .collect();
            let (code, bytes) =
                (response.status().as_u16(), response.into_body().collect_bytes().await.unwrap());
            let documents: Vec<Value> = serde_json::Deserializer::from_slice(&bytes)
                .into_iter()
                .map_while(Result::ok)
                .collect();
            Reply {
                code,
                warnings,
                body: if path.contains("watch=") {
                    json!(documents)
                } else {
                    json!(documents.first())
                },
            }
        };
        [send(&self.sides[0]).await, send(&self.sides[1]).await]
    }

    /// Both must answer with this code, and with the same warnings.
    async fn expect(&self, code: u16, user: &str, request: &str, body: Value) -> [Reply; 2] {
        let replies = self.ask(&[("impersonate-user", user)], request, &body).await;
        let [real, simulated] = &replies;
        assert_eq!(
            (real.code, simulated.code),
            (code, code),
            "{request} {body}\n{}\n{}",
            real.message(),
            simulated.message()
        );
        assert_eq!(real.warnings, simulated.warnings, "{request} {body}");
        replies
    }

    /// The same, and with the same value at a JSON pointer, which this returns.
    async fn agree(
        &self,
        code: u16,
        user: &str,
        request: &str,
        body: Value,
        pointer: &str,
    ) -> Value {
        let [real, simulated] =
            self.expect(code, user, request, body).await.map(|it| json!(it.body.pointer(pointer)));
        assert_eq!(real, simulated, "{pointer} of {request}");
        real
    }
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}
