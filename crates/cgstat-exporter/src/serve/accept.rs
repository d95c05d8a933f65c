//! Takes a connection from the listener through TLS to HTTP.

use std::convert::Infallible;
use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

use super::Server;
use super::connections::Connection;
use super::refusals::Refusal;
use super::routes::{self, Client};
use super::socket::Socket;

/// For the request line and headers. It also bounds the text that is queued for one client.
const MAX_HEADER_BYTES: usize = 16 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const FULL: &str = "too many connections; see --web.max-connections and ulimit -n";

pub async fn accept(listener: TcpListener, server: Arc<Server>) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => match server.connections.admit().await {
                Some(connection) => {
                    tokio::spawn(serve_connection(stream, peer, connection, server.clone()));
                }
                None => turn_away(stream, &server),
            },
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            // Most likely out of descriptors. The client stays in the backlog while one is freed.
            Err(error) => {
                let message = format!("cannot accept a connection: {error}");
                server.refusals.report(Refusal::Full, message);
                server.connections.evict();
                server.flight.free_descriptors();
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// Answers without waiting for anything, since this connection has no slot.
fn turn_away(stream: TcpStream, server: &Server) {
    server.refusals.report(Refusal::Full, FULL);
    if let (Ok(mut stream), None) = (stream.into_std(), &server.access.rules().tls) {
        // Closing with a request unread would send a reset.
        let _ = stream.read(&mut [0; 4096]);
        let response = format!(
            "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
             content-type: text/plain\r\ncontent-length: {}\r\n\r\n{FULL}\n",
            FULL.len() + 1
        );
        let _ = stream.write(response.as_bytes());
    }
}

async fn serve_connection(
    stream: TcpStream,
    peer: SocketAddr,
    connection: Arc<Connection>,
    server: Arc<Server>,
) {
    let socket = Socket::new(stream, connection.clone());
    let client = Client {
        peer,
        connection: connection.clone(),
        handshake: None,
    };
    let (refusal, message) = tokio::select! {
        biased;
        refusal = connection.ended() => (refusal, match refusal {
            Refusal::Slow => "too slow to send its request or take its response".into(),
            _ => "closed while stalled or idle, to make room".into(),
        }),
        result = serve_requests(socket, client, &server) => match result {
            Ok(()) => return,
            Err(refused) => refused,
        },
    };
    server
        .refusals
        .report(refusal, format_args!("{peer}: {message}"));
}

async fn serve_requests(
    socket: Socket,
    mut client: Client,
    server: &Server,
) -> Result<(), (Refusal, String)> {
    if let Some(tls) = &server.access.rules().tls
        && socket.starts_with_tls().await
    {
        client.handshake = Some(tls.demands);
        // Boxed, or every connection's task would have room for TLS.
        return Box::pin(async {
            let stream = tls.accept(socket).await;
            let stream = stream.map_err(|error| (Refusal::Tls, format!("TLS: {error}")))?;
            speak_http(stream, &client, server).await
        })
        .await;
    }
    speak_http(socket, &client, server).await
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    client: &Client,
    server: &Server,
) -> Result<(), (Refusal, String)> {
    let service = service_fn(|request: hyper::Request<_>| async {
        let (request, _) = request.into_parts();
        Ok::<_, Infallible>(routes::respond(server, client, &request).await)
    });
    let served = http1::Builder::new()
        // `Connection` keeps the deadlines: hyper's would also end idle connections.
        .header_read_timeout(None)
        .max_header_size(MAX_HEADER_BYTES)
        .max_buf_size(MAX_HEADER_BYTES)
        .half_close(true)
        // Otherwise hyper copies the body for each client.
        .writev(true)
        .serve_connection(TokioIo::new(stream), service)
        .await;
    match served {
        Err(error) if error.is_parse() => Err((Refusal::Malformed, error.to_string())),
        // A client may hang up whenever it likes.
        _ => Ok(()),
    }
}
