//! Loopback ports that stay free while a server is down.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the range that the kernel gives to outgoing connections, one of which could take a killed broker's port.
const CANDIDATES: Range<u16> = 12_000..32_000;

/// A claim on a TCP port of 127.0.0.1, which holds against other users of this crate in any process.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it needs no file, and the kernel releases it.
    _lock: UdpSocket,
}

impl Port {
    /// Claims any free port.
    pub fn free() -> Result<Self> {
        (0..1000).find_map(|_| Self::exactly(fastrand::u16(CANDIDATES)).ok()).context("no loopback port is free")
    }

    /// Claims the port `number`.
    pub fn exactly(number: u16) -> Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let lock = UdpSocket::bind(address)
            .and_then(|lock| TcpListener::bind(lock.local_addr()?).map(|_| lock))
            .with_context(|| format!("cannot listen on port {number}; choose another"))?;
        Ok(Self { number: lock.local_addr()?.port(), _lock: lock })
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_port_can_be_listened_on_but_not_claimed_again() {
        let port = Port::free().unwrap();
        assert!(Port::exactly(port.number()).unwrap_err().to_string().contains("choose another"));
        TcpListener::bind(port.address()).unwrap();
    }
}
