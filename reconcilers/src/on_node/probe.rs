//! The two halves of a probe. One runs in a pod, which is also the Service's only backend, and the
//! other on the host's network. Each opens new connections to the ClusterIP and the NodePort.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    time::Duration,
};

use futures::future::{Either, TryFutureExt, select};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, timeout},
};

use super::{rules::kube_proxy_knows, stopgap, tools::Tools};
use crate::model::Router;

const ATTEMPT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(250);
/// How long the backend stays for a host's half that is slow to start.
const LINGER: Duration = Duration::from_secs(180);
/// What the host's half says when it needs the backend no longer.
const DONE: &[u8] = b"done";
const HAIRPIN: &str =
    "if other Services answer there, let a pod reach itself through one (hairpin)";

/// A check of the Service that was made for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    cluster_ip: SocketAddr,
    node_port: SocketAddr,
    token: String,
    /// How long it keeps trying: [`Self::PATIENCE`] by default.
    pub patience: Duration,
}

impl Probe {
    /// The port of the Service, and of its backend.
    pub const PORT: u16 = 8080;
    /// Twice as long as an agent may take from being Ready to routing.
    pub const PATIENCE: Duration = Duration::from_secs(30);

    /// `token` is the backend's answer, by which no other backend passes for it.
    pub fn new(cluster_ip: IpAddr, node_port: SocketAddr, token: &str) -> Self {
        let cluster_ip = SocketAddr::new(cluster_ip, Self::PORT);
        Self { cluster_ip, node_port, token: token.into(), patience: Self::PATIENCE }
    }

    /// The pod's half: it serves, checks, and goes on serving until the host's half is done.
    ///
    /// # Errors
    /// If it cannot listen, or an address does not lead back to it in time.
    pub async fn from_pod(&self) -> io::Result<()> {
        let any: IpAddr = match self.cluster_ip {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let listener = TcpListener::bind((any, Self::PORT)).await?;
        let check =
            self.check(Router::Any).map_err(|why| io::Error::other(format!("{why}; {HAIRPIN}")));
        match select(pin!(check), pin!(self.serve(&listener))).await {
            Either::Left((checked, serving)) => {
                checked?;
                timeout(LINGER, serving).await.unwrap_or(Ok(()))
            }
            Either::Right((served, checking)) => {
                served?;
                select(checking, pin!(self.serve(&listener))).await.factor_first().0
            }
        }
    }

    /// The host's half. Once it has seen kube-proxy route, it lifts a
    /// [stopgap](super::remove_rules_but_for_a_stopgap).
    ///
    /// # Errors
    /// If an address does not lead to the backend in time, or not by that router.
    pub async fn from_host(&self, router: Router) -> io::Result<()> {
        let outcome = self.check(router).await;
        let farewell = async { self.ask(self.cluster_ip).await?.write_all(DONE).await };
        timeout(ATTEMPT, farewell).await.ok();
        match outcome {
            Ok(()) if router == Router::KubeProxy => stopgap::lift(&Tools::in_folders([])).await,
            outcome => outcome,
        }
    }

    /// Returns once a client has said that it is done.
    async fn serve(&self, listener: &TcpListener) -> io::Result<()> {
        loop {
            let (mut client, mut said) = (listener.accept().await?.0, [0; DONE.len()]);
            let talk = async {
                client.write_all(self.token.as_bytes()).await?;
                client.read_exact(&mut said).await
            };
            if timeout(ATTEMPT / 4, talk).await.is_ok() && said == DONE {
                return Ok(());
            }
        }
    }

    async fn check(&self, router: Router) -> io::Result<()> {
        let began = Instant::now();
        loop {
            match self.check_once(router).await {
                Err(_) if began.elapsed() < self.patience => sleep(PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    async fn check_once(&self, router: Router) -> io::Result<()> {
        let reach = async |name: &str, address| {
            let asked =
                timeout(ATTEMPT, self.ask(address)).await.unwrap_or_else(|it| Err(it.into()));
            asked.map_err(|why| {
                io::Error::other(format!("the {name} {address} does not answer: {why}"))
            })
        };
        let (service, tools) = (self.cluster_ip, Tools::in_folders([]));
        let is_translated = is_translated(&reach("ClusterIP", service).await?, service);
        reach("NodePort", self.node_port).await?;
        let doubt = match router {
            Router::Replacement if !is_translated? => "not by way of Cilium",
            Router::KubeProxy if !kube_proxy_knows(&tools, service.ip()).await? => {
                "kube-proxy has no rule for it"
            }
            _ => return Ok(()),
        };
        Err(io::Error::other(format!("the Service answers, but {doubt}")))
    }

    async fn ask(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let (mut stream, mut answer) =
            (TcpStream::connect(address).await?, vec![0; self.token.len()]);
        stream.read_exact(&mut answer).await?;
        (answer == self.token.as_bytes())
            .then_some(stream)
            .ok_or(io::Error::other("another backend does"))
    }
}

/// Whether the kernel has connected the socket to another address than the one that was asked for.
/// Cilium may hide that from `getpeername`, but not from the table of sockets.
fn is_translated(stream: &TcpStream, asked: SocketAddr) -> io::Result<bool> {
    let own = stream.local_addr()?;
    let table =
        std::fs::read_to_string(if asked.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" })?;
    Ok(has_other_peer(&table, own, asked))
}

fn has_other_peer(table: &str, own: SocketAddr, asked: SocketAddr) -> bool {
    let spelt = |address: SocketAddr| {
        let octets = match address.ip() {
            IpAddr::V4(it) => it.octets().to_vec(),
            IpAddr::V6(it) => it.octets().to_vec(),
        };
        let words =
            octets.as_chunks().0.iter().map(|it| format!("{:08X}", u32::from_ne_bytes(*it)));
        format!("{}:{:04X}", words.collect::<String>(), address.port())
    };
    let rows =
        table.lines().map(|line| line.split_whitespace().skip(1).take(2).collect::<Vec<_>>());
    let peers: Vec<_> =
        rows.filter(|row| row.len() == 2 && row[0] == spelt(own)).map(|row| row[1]).collect();
    !peers.is_empty() && !peers.contains(&&*spelt(asked))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_endian = "little")]
    fn a_socket_that_goes_to_the_backend_itself_was_translated() {
        let table = "sl local_address rem_address st\n0: 0B0200C0:9C40 0500F40A:1F90 01\n1: 0B0200C0:9C41 0900600A:1F90 01";
        let is_translated = |own: &str| {
            has_other_peer(table, own.parse().unwrap(), "10.96.0.9:8080".parse().unwrap())
        };
        assert_eq!(
            ["192.0.2.11:40000", "192.0.2.11:40001", "192.0.2.11:1"].map(is_translated),
            [true, false, false]
        );
    }
}
