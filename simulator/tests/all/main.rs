//! The simulator, through its public API alone.

#![cfg(test)]

mod admission;
mod api;
mod bugs;
mod conformance;
mod ordinary;
mod rights;
mod runs;
mod search;
mod spares;

use kube::client::Body;
use serde_json::Value;

/// The status code and text of the reply.
async fn send(
    client: &kube::Client,
    method: &str,
    path: &str,
    media: &str,
    body: Vec<u8>,
) -> (u16, String) {
    let request = http::Request::builder().method(method).uri(path).header("content-type", media);
    let request = request.header("user-agent", "replay");
    let response = client.send(request.body(Body::from(body)).unwrap()).await.unwrap();
    let code = response.status().as_u16();
    (code, String::from_utf8(response.into_body().collect_bytes().await.unwrap().into()).unwrap())
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
