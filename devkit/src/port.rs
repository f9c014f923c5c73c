//! Loopback ports that stay reserved while their server is down.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// A port on 127.0.0.1 that the kernel gives to nobody else until this is dropped.
///
/// It is a socket that is bound but does not listen. On Linux, a server that sets `SO_REUSEADDR`
/// (Go, PostgreSQL, gRPC and tokio all do) can listen beside it. Other systems forbid that, so
/// there the port is only known to have been free.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: Option<TcpSocket>,
}

impl Port {
    /// Reserves any free port.
    pub fn reserve() -> Result<Self> {
        Self::reserve_number(0)
    }

    /// Reserves this port.
    pub fn reserve_number(number: u16) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket
            .bind((Ipv4Addr::LOCALHOST, number).into())
            .with_context(|| format!("cannot use port {number} of 127.0.0.1"))?;
        Ok(Self {
            address: socket.local_addr()?,
            _reservation: cfg!(target_os = "linux").then_some(socket),
        })
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_server_can_come_and_go_on_a_reserved_port() {
        let port = Port::reserve().unwrap();
        assert!(TcpStream::connect(port.address()).is_err());
        let _server = TcpListener::bind(port.address()).unwrap();
        TcpStream::connect(port.address()).unwrap();
        assert!(Port::reserve_number(port.number()).is_err());
    }
}
