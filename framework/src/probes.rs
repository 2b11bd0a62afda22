//! `/healthz`, `/readyz` and `/metrics` over HTTP.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::net::TcpListener;

use crate::Health;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// One request per connection, within this time, so that idle peers cannot pile up.
const CONNECTION_LIMIT: Duration = Duration::from_secs(10);

/// Serves `/healthz`, `/readyz` and `/metrics` until it is dropped.
pub async fn serve_probes(listener: TcpListener, health: Health, registry: Registry) -> Infallible {
    let shared = Arc::new((health, registry));
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Most likely out of file descriptors, which passes.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let shared = shared.clone();
        let service = service_fn(move |request: http::Request<_>| {
            std::future::ready(answer(request.uri().path(), &shared.0, &shared.1))
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
        tokio::spawn(tokio::time::timeout(CONNECTION_LIMIT, connection));
    }
}

fn answer(path: &str, health: &Health, registry: &Registry) -> http::Result<Response<String>> {
    let verdict = match path {
        "/healthz" => {
            health.is_live().then_some(()).ok_or_else(|| "the operator is not running".into())
        }
        "/readyz" => health.readiness(),
        "/metrics" => {
            let mut text = String::new();
            encode(&mut text, registry).ok();
            return Response::builder().header(header::CONTENT_TYPE, OPEN_METRICS).body(text);
        }
        _ => return Response::builder().status(StatusCode::NOT_FOUND).body("not found\n".into()),
    };
    match verdict {
        Ok(()) => Response::builder().body("ok\n".into()),
        Err(why) => Response::builder().status(StatusCode::SERVICE_UNAVAILABLE).body(why + "\n"),
    }
}
