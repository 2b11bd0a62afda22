//! An HTTPS server on loopback that answers reviews.

use std::{convert::Infallible, process::Command, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::{server::conn::http1, service::service_fn};
use reconvoy_tests::tools;
use serde_json::{Value, json};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

pub struct WebhookServer {
    pub port: u16,
    pub ca_bundle: String,
}

/// From a request's path and the `request` of its review to the `response`, without its `uid`.
pub type Answer = Arc<dyn Fn(String, Value) -> BoxFuture<'static, Value> + Send + Sync>;

impl WebhookServer {
    /// Its certificate is for 127.0.0.1, and for the Service `hook` in `default`.
    #[expect(deprecated, reason = "ring is the provider that the whole workspace has")]
    pub async fn start(answer: Answer) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        let leaf = "-subj /CN=hook -keyout key -out crt -CA ca -CAkey ca.key -addext basicConstraints=CA:FALSE \
                    -addext subjectAltName=IP:127.0.0.1,DNS:hook.default.svc";
        for own in ["-subj /CN=authority -keyout ca.key -out ca", leaf] {
            tools::run(
                Command::new("openssl")
                    .args(format!("{common} {own}").split_whitespace())
                    .current_dir(&folder),
            );
        }
        let file = |name: &str| folder.path().join(name);
        let (certificate, key) = (
            CertificateDer::from_pem_file(file("crt")).unwrap(),
            PrivateKeyDer::from_pem_file(file("key")).unwrap(),
        );
        let acceptor = TlsAcceptor::from(Arc::new(
            ServerConfig::builder_with_provider(ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(vec![certificate], key)
                .unwrap(),
        ));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            ca_bundle: BASE64_STANDARD.encode(std::fs::read(file("ca")).unwrap()),
        };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let Ok(stream) = acceptor.accept(socket).await else { continue };
                let answer = answer.clone();
                let service = service_fn(move |request| reply(answer.clone(), request));
                tokio::spawn(
                    http1::Builder::new()
                        .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
                );
            }
        });
        server
    }
}

async fn reply(
    answer: Answer,
    request: http::Request<hyper::body::Incoming>,
) -> Result<http::Response<String>, Infallible> {
    let path = request.uri().path().to_owned();
    let review: Value =
        serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
    let mut response = answer(path, review["request"].clone()).await;
    response["uid"] = review["request"]["uid"].clone();
    let body =
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    Ok(http::Response::builder()
        .header("content-type", "application/json")
        .body(body.to_string())
        .unwrap())
}
