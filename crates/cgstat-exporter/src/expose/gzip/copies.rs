//! The usual block, in which most text is copied from earlier pieces.

use super::bits::{self, Bits, Block, MIN_COPY, SYMBOLS, WINDOW};
use super::history::History;
use super::plans::{Plans, common_prefix};
use super::step::Step;
use crate::expose::text::{Cursor, Piece, Sink};
use crate::metrics::Snapshot;

/// Makes the history what a decompressor has when it comes to `cursor`, or the end of that.
pub fn recall(snapshot: &Snapshot, cursor: Cursor, history: &mut History, plans: &mut Plans) {
    history.forget();
    cursor.write_preceding(&mut Recall { history, plans }, snapshot, WINDOW);
}

/// Writes lines until the block's output has `limit` bytes. Its code must be [`SYMBOLS`].
pub fn write(
    snapshot: &Snapshot,
    cursor: &mut Cursor,
    limit: usize,
    block: Block,
    history: &mut History,
    plans: &mut Plans,
) -> Block {
    let output = Output {
        block,
        length: 0,
        distance: 0,
    };
    let mut encoder = Encoder {
        history,
        plans,
        output,
    };
    let is_full = |encoder: &Encoder| encoder.output.block.bytes() >= limit;
    cursor.write(&mut encoder, snapshot, is_full);
    encoder.output.end_copy();
    encoder.output.block
}

struct Recall<'a> {
    history: &'a mut History,
    plans: &'a mut Plans,
}

impl Sink for Recall<'_> {
    fn bytes(&mut self, text: &[u8]) {
        self.history.push(text);
    }

    fn piece(&mut self, Piece(piece): Piece, text: &[u8]) {
        self.plans.place(piece, self.history.push(text), text.len());
    }
}

struct Encoder<'a> {
    history: &'a mut History,
    plans: &'a mut Plans,
    output: Output,
}

impl Sink for Encoder<'_> {
    #[inline(always)]
    fn bytes(&mut self, text: &[u8]) {
        let start = self.history.push(text);
        let mut copied = 0;
        if self.output.length > 0 {
            copied = common_prefix(self.history.since(start - self.output.distance), text);
            self.output.length += copied;
        }
        bits::literals(&SYMBOLS, &text[copied..], |bits| self.output.literals(bits));
    }

    #[inline(always)]
    fn piece(&mut self, Piece(piece): Piece, text: &[u8]) {
        if text.len() < MIN_COPY {
            return self.bytes(text);
        }
        let start = self.history.push(text);
        let (slot, distance) = self.plans.place(piece, start, text.len());
        if distance <= WINDOW {
            return self.output.copy(text.len(), distance);
        }
        let steps = self.plans.find(slot, self.history);
        for step in self.plans.steps(steps) {
            match step {
                Step::Literals(bits) => self.output.literals(bits),
                Step::Copy(copy) => {
                    let distance = self.plans.distance(start, copy);
                    self.output.copy(copy.length as usize, distance);
                }
            }
        }
    }
}

/// Holds back the latest copy, since the text that follows often continues it.
struct Output {
    block: Block,
    length: usize,
    distance: usize,
}

impl Output {
    #[inline]
    fn literals(&mut self, bits: Bits) {
        self.end_copy();
        self.block.write(bits);
    }

    #[inline]
    fn copy(&mut self, length: usize, distance: usize) {
        if distance != self.distance {
            self.end_copy();
            self.distance = distance;
        }
        self.length += length;
    }

    #[inline]
    fn end_copy(&mut self) {
        if self.length > 0 {
            self.block
                .copy(std::mem::take(&mut self.length), self.distance);
        }
    }
}
