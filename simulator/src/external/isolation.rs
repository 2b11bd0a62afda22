//! A network of its own for each program, in which its ports are free and no real cluster can be reached.

use std::{fs, io, os::fd::AsRawFd};

use nix::{
    libc::{IFF_UP, NLM_F_REQUEST, RTM_NEWLINK},
    sched::{CloneFlags, unshare},
    sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, send, socket},
    unistd::{getegid, geteuid, sethostname},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Network {
    /// A namespace that has only a loopback.
    Own,
    Host,
}

impl Network {
    /// Gains the right to make namespaces. That can be done only while this program has one thread.
    pub(crate) fn own() -> io::Result<Self> {
        // This one does no harm, and needs the same right.
        if unshare(CloneFlags::CLONE_NEWUTS).is_err() {
            let (user, group) = (geteuid(), getegid());
            unshare(CloneFlags::CLONE_NEWUSER)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
            fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        }
        let trial = std::thread::Builder::new().spawn(|| Self::Own.enter("trial"))?;
        trial.join().map_err(|_| io::ErrorKind::Other)??;
        Ok(Self::Own)
    }

    /// Moves this thread there, with the sockets and processes that it makes from now on.
    pub(super) fn enter(self, host_name: &str) -> io::Result<()> {
        const LONGEST_NAME: usize = 63;
        if self == Self::Own {
            unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS)?;
            sethostname(&host_name[..host_name.floor_char_boundary(LONGEST_NAME)])?;
            raise_loopback()?;
        }
        Ok(())
    }
}

/// As `ip link set lo up` does.
fn raise_loopback() -> nix::Result<()> {
    const LOOPBACK: u32 = 1;
    let up = IFF_UP.to_ne_bytes();
    let header = [
        &32_u32.to_ne_bytes()[..],
        &RTM_NEWLINK.to_ne_bytes(),
        &(NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
    ];
    let link = [[0; 4], LOOPBACK.to_ne_bytes(), up, up];
    let kernel = socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRoute,
    )?;
    send(kernel.as_raw_fd(), &[header.concat(), link.concat()].concat(), MsgFlags::empty())
        .map(drop)
}
