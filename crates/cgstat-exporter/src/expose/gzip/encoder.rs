//! Writes any one chunk of a gzip body.
//!
//! A chunk is a deflate block. The text before it is rendered again from the snapshot, so one encoder
//! can serve all readers in any order, and a reader keeps only its [`Progress`].

use super::bits::{Bits, Block, SYMBOLS};
use super::history::{Checksum, History};
use super::plans::Plans;
use super::{copies, fitted};
use crate::expose::text::{Cursor, Piece};
use crate::metrics::Snapshot;

/// RFC 1952: deflate, with no name, no time and no particular system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// The header, the end of the last block, an empty block and the checksum.
const FRAME_BYTES: usize = 24;
/// Positions rise with every reader, and have to fit 32 bits on some machines.
const LAST_POSITION: usize = 1 << 31;

/// Where in a body its next chunk starts.
#[derive(Clone, Copy)]
pub struct Progress {
    cursor: Cursor,
    checksum: Checksum,
    unfinished_byte: Bits,
}

impl Progress {
    pub fn is_at_end(&self) -> bool {
        self.cursor.is_at_end()
    }
}

#[derive(Default)]
pub struct Encoder {
    history: History,
    plans: Plans,
    plan_bytes: usize,
}

impl Encoder {
    /// Forgets the last snapshot, and appends the first chunk of this one's body to `output`.
    pub fn first_chunk(
        &mut self,
        snapshot: &Snapshot,
        plan_bytes: usize,
        limit: usize,
        output: &mut Vec<u8>,
    ) -> Progress {
        self.plan_bytes = plan_bytes;
        self.reset(snapshot);
        let mut progress = Progress {
            cursor: Cursor::default(),
            checksum: Checksum::default(),
            unfinished_byte: Bits::EMPTY,
        };
        output.extend_from_slice(&HEADER);
        self.write(snapshot, &mut progress, limit, output);
        progress
    }

    /// Prepares for later chunks. Returns the most memory that it will take.
    pub fn reserve(&mut self) -> usize {
        self.plans.reserve();
        self.plan_bytes + Plans::BASE_BYTES + History::BYTES
    }

    /// `snapshot` must be that of the first chunk.
    pub fn later_chunk(
        &mut self,
        snapshot: &Snapshot,
        progress: &mut Progress,
        limit: usize,
        output: &mut Vec<u8>,
    ) {
        if self.history.end() > LAST_POSITION {
            self.reset(snapshot);
        }
        self.write(snapshot, progress, limit, output);
    }

    fn reset(&mut self, snapshot: &Snapshot) {
        self.history.reset();
        self.plans.reset(Piece::count(snapshot), self.plan_bytes);
    }

    /// A chunk ends with the line that takes it to `limit` bytes.
    fn write(
        &mut self,
        snapshot: &Snapshot,
        progress: &mut Progress,
        limit: usize,
        output: &mut Vec<u8>,
    ) {
        let Self { history, plans, .. } = self;
        copies::recall(snapshot, progress.cursor, history, plans);
        history.set_checksum(progress.checksum);
        let (before, kept, start) = (*progress, output.len(), history.end());
        let cursor = &mut progress.cursor;

        let block = Block::start(std::mem::take(output), before.unfinished_byte, &SYMBOLS);
        let block = copies::write(snapshot, cursor, limit, block, history, plans);
        let is_smaller = block.bytes() - kept + FRAME_BYTES <= history.end() - start;
        (*output, progress.unfinished_byte) = block.finish(&SYMBOLS, cursor.is_at_end());

        if !is_smaller {
            output.truncate(kept);
            *cursor = before.cursor;
            history.set_checksum(before.checksum);
            let code = fitted::code(snapshot, *cursor, limit);
            let block = Block::start(std::mem::take(output), before.unfinished_byte, &code);
            let block = fitted::write(snapshot, cursor, limit, block, history, &code);
            (*output, progress.unfinished_byte) = block.finish(&code, cursor.is_at_end());
        }

        progress.checksum = history.checksum();
        if progress.is_at_end() {
            let Checksum { crc, length } = progress.checksum;
            output.extend([crc, length].map(u32::to_le_bytes).as_flattened());
        }
    }
}
