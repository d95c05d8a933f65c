//! The text format, compressed.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};

use super::TextChunks;
use crate::snapshot::Snapshot;

/// Compresses one snapshot after another, sizing its buffer from the last.
#[derive(Default)]
pub struct Gzip {
    last_size: usize,
}

impl Gzip {
    pub fn encode(&mut self, snapshot: &Arc<Snapshot>) -> Bytes {
        let output = Vec::with_capacity(self.last_size + self.last_size / 16);
        let mut encoder = GzEncoder::new(output, Compression::new(2));
        for chunk in TextChunks::new(snapshot.clone()) {
            // Writing to a Vec cannot fail.
            let _ = encoder.write_all(&chunk);
        }
        let output = encoder.finish().unwrap_or_default();
        self.last_size = output.len();
        output.into()
    }
}
