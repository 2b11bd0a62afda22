//! Connecting and asking, within a time.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

/// It allows for one packet that has to be sent again.
pub(crate) const PATIENCE: Duration = Duration::from_millis(2500);

pub(crate) async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    timeout(PATIENCE, TcpStream::connect(address)).await?
}

/// The start of the answer.
pub(crate) async fn ask<const N: usize>(
    stream: &mut TcpStream,
    question: &[u8],
    patience: Duration,
) -> io::Result<[u8; N]> {
    let mut answer = [0; N];
    stream.write_all(question).await?;
    timeout(patience, stream.read_exact(&mut answer)).await?.map(|_| answer)
}
