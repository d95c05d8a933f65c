//! Response bodies, none of which is copied for a client.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use super::connections::{Delivery, Pinned};
use crate::engine::flight::Collection;
use crate::expose::{CHUNK_BYTES, Compressed, TextChunks};
use crate::metrics::Snapshot;

/// A client has one chunk on its way while the next is made, and each runs over a little.
const STREAM_BYTES: usize = 2 * (CHUNK_BYTES + CHUNK_BYTES / 8);

pub enum Content {
    /// No larger than a connection's buffers.
    Message(String),
    /// The status page, which those who asked for it together share.
    Page(Collection, Bytes),
    Gzip(Collection, Compressed),
    Text(Collection, Arc<Snapshot>),
}

impl Content {
    pub fn pinned(&self) -> Option<Pinned> {
        let (collection, snapshot, gzip) = match self {
            Self::Message(_) => return None,
            Self::Gzip(collection, Compressed::Whole(bytes)) | Self::Page(collection, bytes) => {
                (collection, None, bytes.len())
            }
            Self::Gzip(collection, Compressed::Streamed(chunks)) => {
                (collection, Some(chunks.snapshot()), chunks.shared_bytes())
            }
            Self::Text(collection, snapshot) => (collection, Some(&**snapshot), 0),
        };
        Some(Pinned {
            collection: *collection,
            snapshot: snapshot.map_or(0, Snapshot::bytes),
            gzip,
            own: snapshot.map_or(0, |_| STREAM_BYTES),
        })
    }
}

pub enum Body {
    Whole(Option<Bytes>),
    Streamed {
        chunks: Box<dyn Iterator<Item = Bytes> + Send>,
        has_had_turn: bool,
        _delivery: Delivery,
    },
}

impl Body {
    pub fn new(content: Content, delivery: Delivery) -> Self {
        match content {
            Content::Message(text) => Self::whole(text.into(), delivery),
            Content::Gzip(_, Compressed::Whole(bytes)) | Content::Page(_, bytes) => {
                Self::whole(bytes, delivery)
            }
            Content::Gzip(_, Compressed::Streamed(chunks)) => Self::streamed(chunks, delivery),
            Content::Text(_, snapshot) => Self::streamed(TextChunks::new(snapshot), delivery),
        }
    }

    fn streamed(chunks: impl Iterator<Item = Bytes> + Send + 'static, delivery: Delivery) -> Self {
        Self::Streamed {
            chunks: Box::new(chunks),
            has_had_turn: false,
            _delivery: delivery,
        }
    }

    fn whole(bytes: Bytes, delivery: Delivery) -> Self {
        Self::Whole(Some(Bytes::from_owner(Queued {
            bytes,
            _delivery: delivery,
        })))
    }
}

/// hyper drops a body once it has queued the bytes, so the delivery has to travel with those.
struct Queued {
    bytes: Bytes,
    _delivery: Delivery,
}

impl AsRef<[u8]> for Queued {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let data = match self.get_mut() {
            Self::Whole(bytes) => bytes.take(),
            Self::Streamed {
                chunks,
                has_had_turn,
                ..
            } => {
                // One thread serves everyone, and a fast reader's socket is never full.
                if std::mem::take(has_had_turn) {
                    // Unlike waking at once, this lets the runtime look at the other sockets first.
                    let _ = pin!(tokio::task::yield_now()).poll(context);
                    return Poll::Pending;
                }
                *has_had_turn = true;
                chunks.next()
            }
        };
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(None))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Streamed { .. } => SizeHint::new(),
        }
    }
}
