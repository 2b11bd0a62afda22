//! A load balancer that knows nothing but its health checks.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::exchange::{PATIENCE, ask, connect};

const HEALTH_PORT: u16 = 10256;
const PERIOD: Duration = Duration::from_secs(1);
/// A node goes in or out after so many checks in a row.
const THRESHOLD: u8 = 2;

#[derive(Clone)]
pub(crate) struct Balancer(Vec<(SocketAddr, Arc<AtomicBool>)>);

impl Balancer {
    /// A single address is used whatever its health.
    pub(crate) fn start(addresses: impl Iterator<Item = SocketAddr>) -> Self {
        let members: Vec<_> = addresses.map(|it| (it, Arc::new(AtomicBool::new(true)))).collect();
        for (address, is_in) in members.iter().filter(|_| members.len() > 1).cloned() {
            tokio::spawn(follow(SocketAddr::new(address.ip(), HEALTH_PORT), is_in));
        }
        Self(members)
    }

    pub(crate) fn pick(&self) -> Option<SocketAddr> {
        let healthy = self.0.iter().filter(|it| it.1.load(Relaxed));
        fastrand::choice(healthy.map(|it| it.0).collect::<Vec<_>>())
    }
}

async fn follow(address: SocketAddr, is_in: Arc<AtomicBool>) {
    let mut dissent = 0;
    loop {
        let is_healthy = check(address).await.unwrap_or(false);
        dissent = if is_healthy == is_in.load(Relaxed) { 0 } else { dissent + 1 };
        if dissent == THRESHOLD {
            is_in.store(is_healthy, Relaxed);
            dissent = 0;
        }
        tokio::time::sleep(PERIOD).await;
    }
}

async fn check(address: SocketAddr) -> io::Result<bool> {
    let request = b"GET /healthz HTTP/1.0\r\n\r\n";
    Ok(ask::<12>(&mut connect(address).await?, request, PATIENCE).await?.ends_with(b" 200"))
}
