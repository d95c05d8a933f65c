//! Response bodies, none of which is copied for a client.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use super::connections::{Delivery, Pinned};
use crate::expose::TextChunks;
use crate::metrics::{Sample, Snapshot};

pub enum Content {
    Message(String),
    Gzip(Bytes),
    Text(Arc<Snapshot>),
}

impl Content {
    pub fn pinned(&self) -> Pinned {
        let (address, bytes) = match self {
            Self::Message(text) => (text.as_ptr().addr(), text.len()),
            Self::Gzip(bytes) => (bytes.as_ptr().addr(), bytes.len()),
            Self::Text(snapshot) => (
                Arc::as_ptr(snapshot).addr(),
                snapshot.series() * size_of::<Sample>() + snapshot.own_metrics.len(),
            ),
        };
        Pinned { address, bytes }
    }
}

pub enum Body {
    Whole(Option<Bytes>),
    Streamed {
        chunks: TextChunks,
        _delivery: Delivery,
    },
}

impl Body {
    pub fn new(content: Content, delivery: Delivery) -> Self {
        let bytes = match content {
            Content::Message(text) => text.into(),
            Content::Gzip(bytes) => bytes,
            Content::Text(snapshot) => {
                return Self::Streamed {
                    chunks: TextChunks::new(snapshot),
                    _delivery: delivery,
                };
            }
        };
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
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let data = match self.get_mut() {
            Self::Whole(bytes) => bytes.take(),
            Self::Streamed { chunks, .. } => chunks.next(),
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
