//! Writes any one chunk of a gzip body.
//!
//! A chunk is a deflate block. The lines before it are laid out again from the snapshot, so one
//! encoder can serve all readers in any order, and a reader keeps only its [`Progress`].

use super::bits::{Bits, Block, SYMBOLS, WINDOW};
use super::checksum::{Checksum, Summer};
use super::copies::{Compressor, Output, Placer};
use super::fitted;
use super::last::{Last, Runs};
use super::plans::Plans;
use super::runs;
use crate::expose::pieces::Pieces;
use crate::expose::text::Cursor;

/// RFC 1952: deflate, with no name, no time and no particular system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// The header, the end of the last block, an empty block and the checksum.
const FRAME_BYTES: usize = 24;

/// Where in a body its next chunk starts.
#[derive(Clone, Copy)]
pub struct Progress {
    cursor: Cursor,
    checksum: Checksum,
    unfinished_byte: Bits,
    /// The last chunk is in a code of its own, which no other can take bits from.
    is_fitted: bool,
}

impl Progress {
    pub fn is_at_end(&self) -> bool {
        self.cursor.is_at_end()
    }

    pub fn is_fitted(&self) -> bool {
        self.is_fitted
    }
}

#[derive(Default)]
pub struct Encoder {
    plans: Plans,
    summer: Summer,
    /// It rises over all the text that is ever written, so that earlier texts are out of reach.
    position: u64,
}

impl Encoder {
    /// Appends the first chunk of a body to `output`, and fills `runs` for it. `last` must be the
    /// scrape that this encoder wrote last.
    pub fn first_chunk(
        &mut self,
        pieces: &Pieces<'_>,
        (last, runs): (Option<&Last<'_>>, &mut Runs),
        plan_bytes: usize,
        limit: usize,
        output: &mut Vec<u8>,
    ) -> Progress {
        match last {
            Some(last) => (self.plans).carry_over(last.renumbering, pieces.count(), plan_bytes),
            None => self.plans.reset(pieces.count(), plan_bytes),
        }
        let mut progress = Progress {
            cursor: Cursor::default(),
            checksum: Checksum::default(),
            unfinished_byte: Bits::EMPTY,
            is_fitted: false,
        };
        output.extend_from_slice(&HEADER);
        runs.clear(last.map(|last| last.runs));
        self.write(pieces, (last, Some(runs)), &mut progress, limit, output);
        progress
    }

    /// Prepares for later chunks. Returns the most memory that it will take.
    pub fn reserve(&mut self) -> usize {
        self.plans.reserve() + Summer::BYTES
    }

    /// `pieces` must be those of the first chunk.
    pub fn later_chunk(
        &mut self,
        pieces: &Pieces<'_>,
        progress: &mut Progress,
        limit: usize,
        output: &mut Vec<u8>,
    ) {
        self.write(pieces, (None, None), progress, limit, output);
    }

    /// A chunk ends with the line that takes it to `limit` bytes.
    fn write(
        &mut self,
        pieces: &Pieces<'_>,
        (last, runs): (Option<&Last<'_>>, Option<&mut Runs>),
        progress: &mut Progress,
        limit: usize,
        output: &mut Vec<u8>,
    ) {
        let (before, kept) = (*progress, output.len());
        let cursor = &mut progress.cursor;
        let mut placer = Placer {
            plans: &mut self.plans,
            position: self.position + WINDOW as u64 + 1,
        };
        cursor.write_preceding(&mut placer, pieces, WINDOW);

        let block = Block::start(std::mem::take(output), before.unfinished_byte, &SYMBOLS);
        let mut compressor = Compressor {
            pieces,
            placer,
            summer: &mut self.summer,
            is_summed: false,
            output: Output::new(block),
        };
        let mut checksum = runs::write(&mut compressor, cursor, limit, last, runs);
        self.position = compressor.placer.position;
        let block = compressor.output.block;
        progress.is_fitted = (block.bytes() - kept + FRAME_BYTES) as u64 > checksum.length;
        (*output, progress.unfinished_byte) = block.finish(&SYMBOLS, cursor.is_at_end());

        if progress.is_fitted {
            output.truncate(kept);
            *cursor = before.cursor;
            let code = fitted::code(pieces, *cursor, limit);
            let block = Block::start(std::mem::take(output), before.unfinished_byte, &code);
            let block = fitted::write(pieces, cursor, limit, block, &mut self.summer, &code);
            (*output, progress.unfinished_byte) = block.finish(&code, cursor.is_at_end());
            checksum = self.summer.take();
        }

        progress.checksum = before.checksum.then(checksum);
        if progress.is_at_end() {
            // The length is given modulo 2^32.
            let Checksum { crc, length } = progress.checksum;
            output.extend([crc, length as u32].map(u32::to_le_bytes).as_flattened());
        }
    }
}
