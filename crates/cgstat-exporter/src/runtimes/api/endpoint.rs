//! The value of `--docker.host`.

use std::fmt;
use std::os::unix::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use hyper::http::uri::Authority;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// A path as this process sees it.
    Unix(PathBuf),
    /// A host and a port.
    Tcp(Authority),
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once("://") {
            Some(("unix", path)) if !path.starts_with('/') => {
                Err("the socket's path must be absolute, as in unix:///run/docker.sock")
            }
            Some(("unix", path)) => match SocketAddr::from_pathname(path) {
                Ok(_) => Ok(Self::Unix(path.into())),
                Err(_) => Err("the path of a socket has at most 107 bytes"),
            },
            Some(("tcp", address)) => {
                let address = address.strip_suffix('/').unwrap_or(address);
                let authority = address.parse::<Authority>().ok();
                match authority.filter(|it| !it.host().is_empty() && !address.contains('@')) {
                    Some(it) if it.port_u16().is_some_and(|port| port > 0) => Ok(Self::Tcp(it)),
                    Some(_) => Err("expected a port from 1 to 65535, as in tcp://proxy:2375"),
                    None => Err("expected only a host and a port, as in tcp://proxy:2375"),
                }
            }
            _ => Err("expected unix:///PATH or tcp://HOST:PORT; TLS and SSH are not supported"),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(formatter, "unix://{}", path.display()),
            Self::Tcp(authority) => write!(formatter, "tcp://{authority}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_sockets_and_addresses() {
        for text in ["unix:///a b/c.sock", "tcp://my_proxy:2375", "tcp://[::1]:1"] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), text);
        }
        assert_eq!("tcp://a:1/".parse::<Endpoint>(), "tcp://a:1".parse());
    }

    #[test]
    fn says_what_is_wrong_with_any_other_value() {
        for (text, cause) in [
            ("", "expected unix:///PATH or"),
            ("/run/a.sock", "expected unix:///PATH or"),
            ("https://a:2376", "TLS"),
            ("unix://run/a.sock", "absolute"),
            ("unix://", "absolute"),
            (&format!("unix:///{}", "a".repeat(107)), "107 bytes"),
            ("tcp://a", "a port from"),
            ("tcp://a:0", "a port from"),
            ("tcp://a:65536", "a port from"),
            ("tcp://:1", "only a host"),
            ("tcp://a:1/v1.41", "only a host"),
            ("tcp://user:word@a:1", "only a host"),
        ] {
            let error = text.parse::<Endpoint>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
