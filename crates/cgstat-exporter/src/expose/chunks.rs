//! The text format, uncompressed.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::text::{self, Sink};
use crate::metrics::Family;
use crate::metrics::Snapshot;

/// The text is several times the size of the snapshot, so it is never held whole.
const CHUNK_BYTES: usize = 32 * 1024;
/// The last line of a chunk runs over.
const BUFFER_BYTES: usize = CHUNK_BYTES + CHUNK_BYTES / 8;

/// A snapshot's text, rendered a piece at a time as it is asked for.
pub struct TextChunks {
    snapshot: Arc<Snapshot>,
    /// An index into `Family::ALL`; the exporter's own metrics follow the last.
    family: usize,
    sample: usize,
    /// Each is used again once the chunk that it holds has been dropped.
    buffers: Vec<BytesMut>,
}

impl TextChunks {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self {
            snapshot,
            family: 0,
            sample: 0,
            buffers: Vec::new(),
        }
    }

    fn fill(&mut self, text: &mut BytesMut) {
        while let Some(&family) = Family::ALL.get(self.family) {
            while self.sample < self.snapshot.column(family).len() {
                if text.len() >= CHUNK_BYTES {
                    return;
                }
                text::write_sample(text, &self.snapshot, family, self.sample);
                self.sample += 1;
            }
            self.family += 1;
            self.sample = 0;
        }
        text::write_own_metrics(text, &self.snapshot);
        self.family += 1;
    }
}

impl Iterator for TextChunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.family > Family::ALL.len() {
            return None;
        }
        let mut buffers = self.buffers.iter_mut();
        let mut buffer = match buffers.position(|buffer| buffer.try_reclaim(BUFFER_BYTES)) {
            Some(free) => self.buffers.swap_remove(free),
            None => BytesMut::with_capacity(BUFFER_BYTES),
        };
        self.fill(&mut buffer);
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
