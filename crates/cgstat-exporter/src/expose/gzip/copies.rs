//! Compresses lines, most of whose text is copied from earlier pieces.

use super::bits::{self, Bits, Block, MIN_COPY, SYMBOLS};
use super::checksum::Summer;
use super::plans::{Plans, is_in_window};
use super::step::Step;
use crate::expose::pieces::{Piece, Pieces};
use crate::expose::text::{Sink, ZERO_END};

/// Notes where pieces stand in the text, and writes nothing.
pub struct Placer<'a> {
    pub plans: &'a mut Plans,
    /// That of the next byte of text.
    pub position: u64,
}

impl Sink for Placer<'_> {
    #[inline(always)]
    fn bytes(&mut self, text: &[u8]) {
        self.position += text.len() as u64;
    }

    #[inline(always)]
    fn piece(&mut self, piece: Piece<'_>) {
        self.plans.place(piece.number, self.position);
        self.bytes(piece.text);
    }
}

pub struct Compressor<'a> {
    pub pieces: &'a Pieces<'a>,
    pub placer: Placer<'a>,
    pub summer: &'a mut Summer,
    /// The checksum of the text is known already, so the summer is not given it.
    pub is_summed: bool,
    pub output: Output,
}

impl Sink for Compressor<'_> {
    #[inline(always)]
    fn bytes(&mut self, text: &[u8]) {
        self.pass(text);
        bits::literals(&SYMBOLS, text, |bits| self.output.literals(bits));
    }

    #[inline(always)]
    fn zero(&mut self) {
        self.pass(ZERO_END);
        self.output.literals(const { Bits::of_short(ZERO_END) });
    }

    #[inline(always)]
    fn piece(&mut self, Piece { number, text }: Piece<'_>) {
        let start = self.placer.position;
        let distance = self.placer.plans.place(number, start);
        self.pass(text);
        if is_in_window(distance) && text.len() >= MIN_COPY {
            self.output.copy(start, text.len(), distance);
        } else {
            self.follow_plan(number, start);
        }
    }
}

impl Compressor<'_> {
    #[inline(always)]
    fn pass(&mut self, text: &[u8]) {
        if !self.is_summed {
            self.summer.push(text);
        }
        self.placer.bytes(text);
    }

    #[inline(never)]
    fn follow_plan(&mut self, piece: usize, start: u64) {
        let plans = &mut *self.placer.plans;
        let steps = plans.find(piece, self.pieces);
        for step in plans.steps(steps) {
            match step {
                Step::Literals(bits) => self.output.literals(bits),
                Step::Copy(copy) => {
                    (self.output).copy(start, copy.length.into(), plans.distance(start, copy));
                }
            }
        }
    }
}

/// Holds back the latest copy, since the text that follows often continues it.
pub struct Output {
    /// Its code must be [`SYMBOLS`].
    pub block: Block,
    length: usize,
    distance: u64,
    /// No copy has been taken from before this position.
    pub earliest_source: u64,
}

impl Output {
    pub fn new(block: Block) -> Self {
        Self {
            block,
            length: 0,
            distance: 0,
            earliest_source: 0,
        }
    }

    #[inline(always)]
    fn literals(&mut self, bits: Bits) {
        match std::mem::take(&mut self.length) {
            0 => self.block.write(bits),
            length => self.block.copy(length, self.distance as usize, bits),
        }
    }

    /// The copy is in the piece at `start`.
    #[inline(always)]
    fn copy(&mut self, start: u64, length: usize, distance: u64) {
        self.earliest_source = self.earliest_source.min(start - distance);
        if distance != self.distance {
            self.end_copy();
            self.distance = distance;
        }
        self.length += length;
    }

    #[inline(always)]
    pub fn end_copy(&mut self) {
        if self.length > 0 {
            let length = std::mem::take(&mut self.length);
            self.block.copy(length, self.distance as usize, Bits::EMPTY);
        }
    }
}
