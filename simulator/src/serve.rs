//! The simulated API server over HTTP, for kubectl, Helm and programs in other languages.

use std::{convert::Infallible, io, net::Ipv4Addr, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tower::Service;

use crate::{ApiError, Body, Cluster, Connection, api::http::refusal};

/// A [`Cluster`] listening on loopback. Whoever reaches it may act as anyone, which is why it can
/// listen nowhere else.
pub struct Server {
    cluster: Cluster,
    listener: TcpListener,
    port: u16,
}

impl Cluster {
    /// Listens on 127.0.0.1. Port 0 picks a free one.
    ///
    /// # Errors
    /// If the port cannot be bound.
    pub async fn listen(&self, port: u16) -> io::Result<Server> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        self.with(crate::controllers::publish_root_ca);
        Ok(Server { cluster: self.clone(), port: listener.local_addr()?.port(), listener })
    }
}

impl Server {
    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A kubeconfig that names only this server.
    pub fn kubeconfig(&self) -> String {
        kubeconfig(self.port, "default")
    }

    /// Answers requests until it is dropped.
    ///
    /// # Errors
    /// Never: a connection that cannot be accepted, as when file descriptors have run out, waits.
    pub async fn run(self) -> io::Result<Infallible> {
        Ok(answer(self.listener, self.cluster.connection()).await)
    }
}

/// It is JSON, which any YAML parser reads too.
pub(crate) fn kubeconfig(port: u16, namespace: &str) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "sim",
        "clusters": [{"name": "sim", "cluster": {"server": format!("http://127.0.0.1:{port}")}}],
        "users": [{"name": "sim", "user": {}}],
        "contexts": [{"name": "sim", "context": {"cluster": "sim", "user": "sim", "namespace": namespace}}],
    });
    format!("{config:#}\n")
}

/// Passes each request that comes in on to the connection.
pub(crate) async fn answer(listener: TcpListener, connection: Connection) -> Infallible {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        socket.set_nodelay(true).ok();
        let connection = connection.clone();
        let service = service_fn(move |request| {
            let reply = names_loopback(&request).then(|| connection.clone().call(request));
            async move {
                match reply {
                    Some(reply) => reply.await,
                    None => {
                        let why = "the Host header must be 127.0.0.1 or localhost";
                        Ok(refusal(&ApiError::new(403, "Forbidden", why)).map(Body::whole))
                    }
                }
            }
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// A web page can reach loopback through a name that it controls; a real client has no need to.
fn names_loopback<B>(request: &http::Request<B>) -> bool {
    request.headers().get(http::header::HOST).is_none_or(|host| {
        matches!(
            host.to_str().unwrap_or_default().split(':').next(),
            Some("127.0.0.1" | "localhost")
        )
    })
}
