//! Connections to count. It has no use for signals, so in a pod it works until its grace period ends.
//!
//! `traffic serve` echoes. `traffic call COLLECTOR PATH=ADDRESSES...` connects to each path over and
//! over, and sends the collector a line `PATH OUTCOME` for each connection. Of several addresses it
//! uses those whose nodes pass kube-proxy's health check, as a load balancer does.

mod balancer;
mod exchange;

use std::{io, time::Duration};

use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    spawn,
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::sleep,
};

use self::{
    balancer::Balancer,
    exchange::{PATIENCE, ask, connect},
};

const INTERVAL: Duration = Duration::from_millis(250);
/// An open connection outlasts a hiccup.
const LONG_PATIENCE: Duration = Duration::from_secs(10);

// A thread for each connection would be too much for an emulated node.
#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match &words[..] {
        [verb] if verb == "serve" => serve().await,
        [verb, collector, paths @ ..] if verb == "call" => call(collector, paths).await,
        _ => Err(io::Error::other("traffic serve, or traffic call COLLECTOR PATH=ADDRESSES...")),
    }
}

async fn serve() -> io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:8080").await?;
    loop {
        let (mut from, mut to) = listener.accept().await?.0.into_split();
        spawn(async move { tokio::io::copy(&mut from, &mut to).await });
    }
}

async fn call(collector: &str, paths: &[String]) -> io::Result<()> {
    let (outcomes, mut lines) = unbounded_channel();
    let mut collector = TcpStream::connect(collector).await?;
    for (path, addresses) in paths.iter().filter_map(|it| it.split_once('=')) {
        let balancer = Balancer::start(addresses.split(',').map(|it| it.parse().unwrap()));
        let caller = Caller { path: path.into(), balancer, outcomes: outcomes.clone() };
        spawn(caller.clone().keep_one_open());
        spawn(caller.open_new_ones());
    }
    while let Some(line) = lines.recv().await {
        collector.write_all(line.as_bytes()).await?;
    }
    Ok(())
}

#[derive(Clone)]
struct Caller {
    path: String,
    balancer: Balancer,
    outcomes: UnboundedSender<String>,
}

impl Caller {
    fn report(&self, outcome: &str) {
        self.outcomes.send(format!("{} {outcome}\n", self.path)).ok();
    }

    async fn open(&self) -> io::Result<TcpStream> {
        let mut stream =
            connect(self.balancer.pick().ok_or(io::ErrorKind::HostUnreachable)?).await?;
        ask::<1>(&mut stream, b"?", PATIENCE).await.map(|_| stream)
    }

    /// Those which hang do not lower the rate.
    async fn open_new_ones(self) {
        loop {
            let it = self.clone();
            spawn(
                async move { it.report(if it.open().await.is_ok() { "answered" } else { "lost" }) },
            );
            sleep(INTERVAL).await;
        }
    }

    async fn keep_one_open(self) {
        loop {
            if let Ok(mut stream) = self.open().await {
                while ask::<1>(&mut stream, b"?", LONG_PATIENCE).await.is_ok() {
                    sleep(4 * INTERVAL).await;
                }
                self.report("broken");
            }
            sleep(INTERVAL).await;
        }
    }
}
