//! `--healthcheck`, for images that have no shell or `wget`.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::time::Duration;

use hyper::StatusCode;

use super::routes::{HEALTH_PATH, LACKS_TLS};
use super::{Address, Listen};
use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_RESPONSE_BYTES: u64 = 4096;

/// Asks the exporter that listens there whether it is healthy.
pub fn check_health(listen: &Listen) -> Result<(), Error> {
    let address = match listen {
        Listen::Addresses(addresses) => addresses.first(),
        Listen::Systemd => None,
    };
    let address = address.ok_or("name the socket's address with --web.listen-address")?;
    let response = ask(address).map_err(|error| format!("no answer from {address}: {error}"))?;
    let (head, body) = response.split_once("\r\n\r\n").unwrap_or_default();
    match head.split(' ').nth(1).and_then(|code| code.parse().ok()) {
        Some(StatusCode::OK) => Ok(()),
        Some(LACKS_TLS) if body.contains("HTTPS only") => Ok(()),
        Some(status) => Err(format!("{address} answered {status}: {}", body.trim()).into()),
        None => Err(format!("{address} did not answer in HTTP").into()),
    }
}

fn ask(address: &Address) -> io::Result<String> {
    let mut stream = connect(address)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(format!("GET {HEALTH_PATH} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut response = Vec::new();
    stream.take(MAX_RESPONSE_BYTES).read_to_end(&mut response)?;
    Ok(String::from_utf8_lossy(&response).into())
}

fn connect(address: &Address) -> io::Result<TcpStream> {
    let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
    for mut candidate in address.candidates()? {
        match candidate.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => candidate.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => candidate.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        connected = connected.or_else(|_| TcpStream::connect_timeout(&candidate, TIMEOUT));
    }
    connected
}
