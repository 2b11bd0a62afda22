//! The listener.

use std::{
    convert::Infallible,
    io,
    net::{SocketAddr, ToSocketAddrs},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::future::select;
use http::{Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::{certificates::Certificate, keeper::Keeper};
use crate::{
    Env, Error, Result,
    webhooks::set::{Answerer, Webhooks},
};

/// A review holds an object twice, and the API server takes none over 3 MiB.
const LARGEST_BODY: usize = 7 << 20;
/// Anyone on the network can connect, and must not use up the operator's file descriptors.
const MOST_CONNECTIONS: usize = 512;
/// The API server waits no longer for an answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// Longer than the API server keeps an idle connection, so that it never writes to a closed one.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_secs(5);

type Served = Option<(Certificate, TlsAcceptor)>;

impl Webhooks {
    /// Returns the task that answers over HTTPS, and that makes and renews the certificate. Run it on
    /// every replica, beside the [`Operator`](crate::Operator).
    ///
    /// It listens only once it can answer, and replicas on one host share the port. Trouble is logged and
    /// retried, so that it never takes the operator down.
    ///
    /// # Errors
    /// If the address is not of the form `HOST:PORT`.
    pub fn serve(
        self,
        env: Env,
        address: &str,
    ) -> io::Result<impl Future<Output = Infallible> + Send + use<>> {
        let address = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(async move {
            #[expect(clippy::disallowed_methods, reason = "no simulation listens on a socket")]
            let (served, current) = watch::channel(Served::None);
            let serve = |certificate: &Certificate| {
                if served.borrow().as_ref().is_none_or(|it| it.0 != *certificate) {
                    served.send_replace(Some((certificate.clone(), acceptor(certificate)?)));
                }
                Ok(())
            };
            let (keeper, answerer) =
                (Keeper { webhooks: &self, env: &env }, Answerer::new(&self, &env));
            let accepting = accept(address, current, answerer.into());
            select(pin!(keeper.run(serve)), pin!(accepting)).await.factor_first().0
        })
    }
}

fn acceptor(Certificate { certificate, key, .. }: &Certificate) -> Result<TlsAcceptor> {
    let damaged = |_| Error::msg("it is damaged; delete its Secret");
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).map_err(damaged)?];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(damaged)?;
    #[allow(
        deprecated,
        reason = "the other provider needs a C++ toolchain, and kube uses this one"
    )]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|it| it.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(Error::other)?).into())
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_reuseport(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

async fn accept(
    address: SocketAddr,
    mut served: watch::Receiver<Served>,
    answerer: Arc<Answerer>,
) -> Infallible {
    served.wait_for(Option::is_some).await.ok();
    for reader in &answerer.watches {
        reader.synced().await.ok();
    }
    let listener = loop {
        match listen(address) {
            Ok(listener) => break listener,
            Err(error) => tracing::warn!("the webhooks cannot listen on {address}: {error}"),
        }
        sleep(RETRY).await;
    };
    tracing::info!(%address, "answering webhooks");
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let place = room.clone().acquire_owned().await;
        let connection = listener.accept().await.ok();
        let acceptor = served.borrow().as_ref().map(|it| it.1.clone());
        let Some(((socket, _), acceptor)) = connection.zip(acceptor) else {
            // Most likely out of file descriptors, which passes.
            sleep(RETRY).await;
            continue;
        };
        let answerer = answerer.clone();
        tokio::spawn(async move { (converse(socket, acceptor, answerer).await, place) });
    }
}

async fn converse(
    socket: TcpStream,
    acceptor: TlsAcceptor,
    answerer: Arc<Answerer>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let stream = timeout(PATIENCE, acceptor.accept(socket)).await??;
    let service = service_fn(|request| async {
        let reply = timeout(PATIENCE, answer(request, &answerer)).await;
        match reply.unwrap_or_else(|it| Err(Error::other(it))) {
            Ok(body) => Response::builder()
                .header(header::CONTENT_TYPE, "application/json")
                .body(Full::<Bytes>::from(body)),
            Err(error) => {
                tracing::warn!("a webhook has failed: {error}");
                Response::builder()
                    .status(StatusCode::INTERNAL_SERVER_ERROR)
                    .body(error.to_string().into())
            }
        }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(LONGEST_SILENCE);
    http.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}

async fn answer(request: http::Request<Incoming>, answerer: &Answerer) -> Result<Vec<u8>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, LARGEST_BODY).collect().await;
    let body = body.map_err(|error| Error::msg(error.to_string()))?.to_bytes();
    answerer.answer(head.uri.path(), &body).await
}
