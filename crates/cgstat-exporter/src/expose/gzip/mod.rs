//! The text format, compressed from its structure.
//!
//! A general compressor searches every byte for repeats, which costs about as much as reading the
//! cgroups. Here the writer of the text says which pieces recur, so each is searched only once.
//! Most lines differ from the last scrape's in a few digits at most, and are not compressed again.

mod bits;
mod checksum;
mod copies;
mod encoder;
mod fitted;
mod last;
mod patch;
mod plans;
mod renumbering;
mod runs;
mod step;

use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::CHUNK_BYTES;
use super::pieces::Pieces;
use crate::lock::lock;
use crate::metrics::Snapshot;
use encoder::{Encoder, Progress};
use last::{Last, Runs};
use renumbering::Renumbering;

const MIB: usize = 1 << 20;

/// What a body may take, in bytes. A chunk runs over by its last line, or by a run of lines
/// that it takes from the last body.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The first chunk, which is made at once and shared. Most bodies end within it.
    pub first_chunk: usize,
    /// Each later one. With less than 32 KiB, a body can be larger than its text.
    pub chunk: usize,
    /// What the encoder remembers of the pieces that recur.
    pub plans: usize,
    /// A snapshot and its body, which are kept until the next scrape.
    pub kept: usize,
}

impl Sizes {
    /// Smaller under a tight memory limit, which costs CPU and nothing else.
    fn within(room_for_readers: Option<usize>) -> Self {
        let room = room_for_readers.unwrap_or(usize::MAX);
        Self {
            first_chunk: (room / 16).clamp(MIB, 4 * MIB),
            chunk: CHUNK_BYTES,
            plans: (room / 4).clamp(MIB, 12 * MIB),
            kept: (room / 4).min(12 * MIB),
        }
    }
}

/// A gzip body. Clones share its memory.
#[derive(Clone)]
pub enum Compressed {
    Whole(Bytes),
    Streamed(GzipChunks),
}

/// Compresses one snapshot after another.
#[derive(Default)]
pub struct Gzip {
    encoder: Encoder,
    kept: Option<Kept>,
    renumbering: Renumbering,
    /// Buffers for the next body, and for its runs.
    spare: (Bytes, Runs),
}

/// The last scrape, from which the next takes what has not changed.
struct Kept {
    snapshot: Arc<Snapshot>,
    body: Bytes,
    runs: Runs,
}

impl Gzip {
    pub fn encode(&mut self, snapshot: &Arc<Snapshot>) -> Compressed {
        // The room has to do for two scrapes, since a pair of servers may be reading.
        let room = snapshot.summary.room_for_readers;
        let room = room.map(|room| room.saturating_sub(2 * snapshot.bytes()));
        self.encode_in(Sizes::within(room), snapshot)
    }

    /// How many lines of the last body were taken from the one before.
    #[cfg(test)]
    pub fn spliced_lines(&self) -> usize {
        self.kept
            .as_ref()
            .map_or(0, |kept| kept.runs.spliced_lines())
    }

    pub fn encode_in(&mut self, sizes: Sizes, snapshot: &Arc<Snapshot>) -> Compressed {
        let (kept, (spare, mut runs)) = (self.kept.take(), std::mem::take(&mut self.spare));
        let last_length = kept.as_ref().map_or(spare.len(), |kept| kept.body.len());
        let room = last_length + last_length / 16;
        // Unless a client is still reading it.
        let mut output = spare.try_into_mut().map(Vec::from).unwrap_or_default();
        output.clear();
        output.shrink_to(room * 2);
        if output.capacity() < last_length {
            output.reserve_exact(room);
        }

        let (encoder, pieces) = (&mut self.encoder, Pieces::new(snapshot));
        let last = kept.as_ref().map(|kept| {
            let old = Pieces::new(&kept.snapshot);
            self.renumbering.update(&old, &pieces);
            Last {
                pieces: old,
                body: &kept.body,
                runs: &kept.runs,
                renumbering: &self.renumbering,
            }
        });
        let history = (last.as_ref(), &mut runs);
        let progress = encoder.first_chunk(
            &pieces,
            history,
            sizes.plans,
            sizes.first_chunk,
            &mut output,
        );
        if progress.is_at_end() {
            let body = Bytes::from(output);
            if progress.is_fitted() || snapshot.bytes() + body.len() > sizes.kept {
                self.spare = (body.clone(), runs);
            } else {
                self.spare = kept.map(|it| (it.body, it.runs)).unwrap_or_default();
                let (snapshot, body) = (snapshot.clone(), body.clone());
                self.kept = Some(Kept {
                    snapshot,
                    body,
                    runs,
                });
            }
            return Compressed::Whole(body);
        }
        output.shrink_to_fit();
        let stream = Stream {
            snapshot: snapshot.clone(),
            chunk_bytes: sizes.chunk,
            bytes: output.len() + encoder.reserve(),
            encoder: Mutex::new(std::mem::take(encoder)),
        };
        Compressed::Streamed(GzipChunks {
            first: Some(output.into()),
            progress,
            stream: Arc::new(stream),
        })
    }
}

/// A large body, compressed a chunk at a time as it is asked for. Each clone reads on by itself.
#[derive(Clone)]
pub struct GzipChunks {
    first: Option<Bytes>,
    progress: Progress,
    stream: Arc<Stream>,
}

/// What all readers of a body share.
struct Stream {
    snapshot: Arc<Snapshot>,
    encoder: Mutex<Encoder>,
    chunk_bytes: usize,
    bytes: usize,
}

impl GzipChunks {
    pub fn snapshot(&self) -> &Snapshot {
        &self.stream.snapshot
    }

    /// The most that the first chunk and the encoder take, however many read them.
    pub fn shared_bytes(&self) -> usize {
        self.stream.bytes
    }
}

impl Iterator for GzipChunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.first.is_some() || self.progress.is_at_end() {
            return self.first.take();
        }
        let (stream, limit) = (&*self.stream, self.stream.chunk_bytes);
        let mut output = Vec::with_capacity(limit + limit / 8);
        let pieces = Pieces::new(&stream.snapshot);
        lock(&stream.encoder).later_chunk(&pieces, &mut self.progress, limit, &mut output);
        Some(output.into())
    }
}
