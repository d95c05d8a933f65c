//! Sends GETs, and nothing else. Each has a connection of its own, and a deadline.

use std::future::poll_fn;
use std::io::{self, Read};
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::Request;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper::header::{CONNECTION, HOST, USER_AGENT};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::endpoint::Endpoint;
use super::failure::{Failure, to_io_error};

/// For connecting, asking and reading the whole answer.
pub const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
const MAX_BUFFER_BYTES: usize = 64 << 10;
const AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub struct Client<'a> {
    endpoint: &'a Endpoint,
    /// Those of a TCP endpoint.
    addresses: Vec<SocketAddr>,
    runtime: Runtime,
}

/// The body of an answer. Dropping it closes the connection.
pub struct Reply<'a> {
    /// From then on, a read that needs more data fails with `TimedOut`, and loses none.
    pub deadline: Instant,
    runtime: &'a Runtime,
    body: Incoming,
    unread: Bytes,
    _connection: JoinSet<hyper::Result<()>>,
}

impl<'a> Client<'a> {
    /// Looks up the host's name, which takes as long as the system's resolver does.
    pub fn new(endpoint: &'a Endpoint) -> io::Result<Self> {
        let addresses = match endpoint {
            Endpoint::Unix(_) => Vec::new(),
            Endpoint::Tcp(authority) => authority.as_str().to_socket_addrs()?.collect(),
        };
        Ok(Self {
            endpoint,
            addresses,
            runtime: Builder::new_current_thread().enable_all().build()?,
        })
    }

    /// The path names no API version, since Docker 20 and Docker 29 have none in common. Each
    /// then answers in its newest.
    pub fn get(&self, path: &'static str, query: &str) -> Result<Reply<'_>, Failure> {
        let deadline = Instant::now() + TIME_TO_ANSWER;
        let request = |host| {
            let request = Request::get(format!("{path}{query}"))
                .header(HOST, host)
                .header(USER_AGENT, AGENT)
                .header(CONNECTION, "close");
            request.body(String::new()).map_err(io::Error::other)
        };
        let mut connection = JoinSet::new();
        let response = finish_by(deadline, &self.runtime, async {
            Ok::<_, Failure>(match self.endpoint {
                Endpoint::Unix(socket) => {
                    let stream = UnixStream::connect(socket).await?;
                    send(stream, request("localhost")?, &mut connection).await?
                }
                Endpoint::Tcp(authority) => {
                    let stream = TcpStream::connect(&self.addresses[..]).await?;
                    send(stream, request(authority.as_str())?, &mut connection).await?
                }
            })
        })??;
        if !response.status().is_success() {
            return Err(Failure::Status(response.status(), path));
        }
        Ok(Reply {
            deadline,
            runtime: &self.runtime,
            body: response.into_body(),
            unread: Bytes::new(),
            _connection: connection,
        })
    }
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<String>,
    tasks: &mut JoinSet<hyper::Result<()>>,
) -> hyper::Result<hyper::Response<Incoming>> {
    let (mut sender, connection) = http1::Builder::new()
        .max_buf_size(MAX_BUFFER_BYTES)
        .handshake(TokioIo::new(stream))
        .await?;
    tasks.spawn(connection);
    sender.send_request(request).await
}

fn finish_by<T>(
    deadline: Instant,
    runtime: &Runtime,
    work: impl Future<Output = T>,
) -> io::Result<T> {
    // A timeout alone would never end a peer that always has more to say.
    let time = deadline.checked_duration_since(Instant::now());
    let timed = async { tokio::time::timeout(time?, work).await.ok() };
    (runtime.block_on(timed)).ok_or(io::ErrorKind::TimedOut.into())
}

impl Read for Reply<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let next = poll_fn(|context| Pin::new(&mut self.body).poll_frame(context));
            let Some(frame) = finish_by(self.deadline, self.runtime, next)? else {
                return Ok(0);
            };
            let frame = frame.map_err(|error| to_io_error(&error))?;
            self.unread = frame.into_data().unwrap_or_default();
        }
        let data = self.unread.split_to(buffer.len().min(self.unread.len()));
        buffer[..data.len()].copy_from_slice(&data);
        Ok(data.len())
    }
}
