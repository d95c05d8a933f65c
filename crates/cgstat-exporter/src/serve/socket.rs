//! A client's socket, which tells its [`Connection`] whenever bytes move.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::connections::Connection;

/// Left alone, the kernel would queue megabytes for each client that does not read.
const UNSENT_BYTES: u32 = 256 << 10;
/// Idle connections have no deadline, so the kernel looks for peers that have vanished.
const KEEPALIVE_TIME: Duration = Duration::from_secs(300);
const TLS_HANDSHAKE_RECORD: u8 = 22;

pub struct Socket {
    stream: TcpStream,
    connection: Arc<Connection>,
    is_write_blocked: bool,
}

impl Socket {
    pub fn new(stream: TcpStream, connection: Arc<Connection>) -> Self {
        // The socket works without any of these.
        let options = SockRef::from(&stream);
        let _ = options.set_tcp_nodelay(true);
        let _ = options.set_tcp_notsent_lowat(UNSENT_BYTES);
        let _ = options.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_TIME));
        Self {
            stream,
            connection,
            is_write_blocked: false,
        }
    }

    pub async fn starts_with_tls(&self) -> bool {
        let mut first = [0];
        self.stream.peek(&mut first).await.is_ok() && first == [TLS_HANDSHAKE_RECORD]
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A reset frees what the kernel has queued, and no client takes it for the response's end.
        if self.is_write_blocked || self.connection.is_cut_off() {
            let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO));
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            self.connection.note_read();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.is_write_blocked = written.is_pending();
        if written.is_ready() {
            self.connection.note_write();
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
