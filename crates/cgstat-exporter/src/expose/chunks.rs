//! The text format, uncompressed.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::CHUNK_BYTES;
use super::pieces::Pieces;
use super::text::{Cursor, Sink};
use crate::metrics::Snapshot;

/// The last line of a chunk runs over.
const BUFFER_BYTES: usize = CHUNK_BYTES + CHUNK_BYTES / 8;

/// A snapshot's text, rendered a piece at a time as it is asked for.
pub struct TextChunks {
    snapshot: Arc<Snapshot>,
    cursor: Cursor,
    /// Each is used again once the chunk that it holds has been dropped.
    buffers: Vec<BytesMut>,
}

impl TextChunks {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self {
            snapshot,
            cursor: Cursor::default(),
            buffers: Vec::new(),
        }
    }
}

impl Iterator for TextChunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.cursor.is_at_end() {
            return None;
        }
        let mut buffers = self.buffers.iter_mut();
        let mut buffer = match buffers.position(|buffer| buffer.try_reclaim(BUFFER_BYTES)) {
            Some(free) => self.buffers.swap_remove(free),
            None => BytesMut::with_capacity(BUFFER_BYTES),
        };
        let is_full = |text: &BytesMut| text.len() >= CHUNK_BYTES;
        (self.cursor).write(&mut buffer, &Pieces::new(&self.snapshot), is_full);
        let chunk = buffer.split().freeze();
        self.buffers.push(buffer);
        Some(chunk)
    }
}

impl Sink for BytesMut {
    fn bytes(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
    }
}
