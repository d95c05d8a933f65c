//! Why Docker gave no usable answer, and what would cure that.

use std::error::Error;
use std::{fmt, io};

use hyper::StatusCode;
use nix::libc::{EACCES, EAFNOSUPPORT, EPERM};

use crate::host::is_exhaustion;

#[derive(Debug)]
pub enum Failure {
    /// The connection could not be made, broke, or stayed silent.
    Io(io::Error),
    /// The status of the answer, and the path that was asked for.
    Status(StatusCode, &'static str),
    /// Holds nothing of the answer, which may be secret.
    Malformed,
    TooLarge,
}

impl Failure {
    /// Whether it is one of the ways in which a daemon that stops or hangs shows.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Io(error) => cure_of_setup(error).is_none(),
            Self::Status(status, _) => status.is_server_error(),
            Self::Malformed | Self::TooLarge => false,
        }
    }
}

/// For an error that lies with the exporter's own rights and limits.
fn cure_of_setup(error: &io::Error) -> Option<&'static str> {
    Some(match error.raw_os_error()? {
        EAFNOSUPPORT => {
            "in the exporter's unit, set RestrictAddressFamilies=AF_UNIX for a socket, \
            or PrivateNetwork=no, RestrictAddressFamilies=AF_INET and IPAddressAllow=localhost for TCP"
        }
        EACCES | EPERM => {
            "give the exporter the socket's group (group_add in Compose, \
            SupplementaryGroups=docker in a unit), or use a proxy"
        }
        errno if is_exhaustion(errno) => "raise the exporter's limit on open files or memory",
        _ => return None,
    })
}

/// Follows "Docker at ENDPOINT".
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OUTAGE: &str = "start or restart Docker, or correct --docker.host";
        const ADDRESS: &str =
            "point --docker.host at Docker's socket or a proxy for it, without TLS";
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::TimedOut => {
                write!(formatter, "does not answer in time: {OUTAGE}")
            }
            Self::Io(error) => {
                let cure = cure_of_setup(error).unwrap_or(OUTAGE);
                write!(formatter, "cannot be reached ({error}): {cure}")
            }
            Self::Status(status, path) => {
                let cure = match *status {
                    StatusCode::FORBIDDEN => {
                        "let the proxy pass GET /containers/json and /events (CONTAINERS=1 and EVENTS=1 for docker-socket-proxy)"
                    }
                    _ if status.is_server_error() => OUTAGE,
                    _ => ADDRESS,
                };
                write!(formatter, "answers GET {path} with {status}: {cure}")
            }
            Self::Malformed => write!(formatter, "does not answer as Docker does: {ADDRESS}"),
            Self::TooLarge => formatter
                .write_str("lists more than the exporter has room for: pass --no-collector.health"),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        match error.is_parse() {
            true => Self::Malformed,
            false => Self::Io(to_io_error(&error)),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        match error.is_io() {
            true => Self::Io(error.into()),
            false => Self::Malformed,
        }
    }
}

/// hyper's own text names only the step that failed.
pub fn to_io_error(error: &hyper::Error) -> io::Error {
    let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
    (cause.map_or(io::ErrorKind::ConnectionAborted, io::Error::kind)).into()
}
