//! Where to listen.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::{fmt, str::FromStr};

use listenfd::ListenFd;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

use crate::Error;

const BACKLOG: i32 = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listen {
    Addresses(Vec<Address>),
    Systemd,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address. Empty means every address.
    host: String,
    port: u16,
}

impl Listen {
    pub(super) fn bind(&self) -> Result<Vec<TcpListener>, Error> {
        let listeners = match self {
            Self::Addresses(addresses) => addresses.iter().map(Address::bind).collect(),
            Self::Systemd => inherit(),
        };
        let register = |listener: std::net::TcpListener| {
            listener.set_nonblocking(true)?;
            Ok(TcpListener::from_std(listener)?)
        };
        listeners?.into_iter().map(register).collect()
    }
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        let host = host.into();
        Self { host, port }
    }

    /// The socket addresses that this can stand for, best first.
    pub(super) fn candidates(&self) -> io::Result<Vec<SocketAddr>> {
        if self.host.is_empty() {
            let any = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
            return Ok(any.map(|ip| SocketAddr::new(ip, self.port)).into());
        }
        let mut found: Vec<_> = (self.host.as_str(), self.port).to_socket_addrs()?.collect();
        // As in exporters written in Go, `localhost` is 127.0.0.1.
        found.sort_by_key(SocketAddr::is_ipv6);
        Ok(found)
    }

    fn bind(&self) -> Result<std::net::TcpListener, String> {
        self.bind_first_usable().map_err(|error| {
            let cure = match error.kind() {
                ErrorKind::AddrInUse => "stop the program that has the port, or choose another",
                ErrorKind::PermissionDenied => "choose a port above 1023",
                _ => "choose an address of this host",
            };
            format!("cannot listen on {self}: {error}; {cure} with --web.listen-address")
        })
    }

    fn bind_first_usable(&self) -> io::Result<std::net::TcpListener> {
        let mut failure = ErrorKind::AddrNotAvailable.into();
        for candidate in self.candidates()? {
            match bind(candidate) {
                // Only a missing protocol or address is a reason to try the next.
                Err(error) if error.kind() != ErrorKind::AddrInUse => failure = error,
                result => return result,
            }
        }
        Err(failure)
    }
}

fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn inherit() -> Result<Vec<std::net::TcpListener>, String> {
    let mut passed = ListenFd::from_env();
    let listeners = (0..passed.len())
        .filter_map(|index| passed.take_tcp_listener(index).transpose())
        .collect::<io::Result<Vec<_>>>()
        .map_err(|error| format!("--web.systemd-socket: {error}; give ListenStream= a port"))?;
    if listeners.is_empty() {
        return Err("--web.systemd-socket: no socket was passed in; start the socket unit".into());
    }
    Ok(listeners)
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected :PORT, HOST:PORT or [IPV6]:PORT";
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let host = match host.strip_prefix('[') {
            Some(bracketed) => bracketed.strip_suffix(']').ok_or(EXPECTED)?,
            None if host.contains(':') => return Err(EXPECTED),
            None => host,
        };
        Ok(Self::new(host, port.parse().map_err(|_| EXPECTED)?))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(formatter, "[{host}]:{port}")
        } else {
            write!(formatter, "{host}:{port}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_as_in_other_exporters() {
        for good in [":8080", "127.0.0.1:0", "[::1]:9", "localhost:65535"] {
            assert_eq!(good.parse::<Address>().unwrap().to_string(), good);
        }
        for bad in [
            "",
            "8080",
            "::1:80",
            "[::1:80",
            "a:",
            "a:65536",
            "http://a:1",
        ] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }

    #[test]
    fn no_host_is_dual_stack_or_else_ipv4() {
        let candidates = Address::new("", 8080).candidates().unwrap();
        assert_eq!(format!("{candidates:?}"), "[[::]:8080, 0.0.0.0:8080]");
    }
}
