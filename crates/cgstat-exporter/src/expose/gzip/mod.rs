//! The text format, compressed from its structure.
//!
//! A general compressor searches every byte for repeats, which costs about as much as reading the
//! cgroups. Here the writer of the text says which pieces recur, so each is searched only once.

mod bits;
mod history;
mod plans;

use bytes::Bytes;

use super::text::{self, Piece, Sink};
use crate::metrics::Family;
use crate::metrics::Snapshot;
use bits::{Block, MIN_COPY, WINDOW};
use history::History;
use plans::{Plans, Step};

/// RFC 1952: deflate, with no name, no time and no particular system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// Compresses one snapshot after another. Only buffers carry over.
#[derive(Default)]
pub struct Gzip {
    history: History,
    plans: Plans,
    last_body: Bytes,
}

impl Gzip {
    pub fn encode(&mut self, snapshot: &Snapshot) -> Bytes {
        let room = self.last_body.len() + self.last_body.len() / 16;
        // Unless a client is still reading it.
        let reused = std::mem::take(&mut self.last_body).try_into_mut();
        let mut output = reused.map(Vec::from).unwrap_or_default();
        output.clear();
        output.shrink_to(room * 2);
        output.reserve_exact(room);
        output.extend_from_slice(&HEADER);

        self.history.reset();
        self.plans.reset(Piece::count(snapshot));
        let mut encoder = Encoder {
            history: &mut self.history,
            plans: &mut self.plans,
            output: Output {
                block: Block::start(output),
                length: 0,
                distance: 0,
            },
        };
        for &family in Family::ALL {
            for index in 0..snapshot.column(family).len() {
                text::write_sample(&mut encoder, snapshot, family, index);
            }
        }
        text::write_own_metrics(&mut encoder, snapshot);

        encoder.output.end_copy();
        let mut output = encoder.output.block.finish();
        output.extend(self.history.trailer().map(u32::to_le_bytes).as_flattened());
        self.last_body = output.into();
        self.last_body.clone()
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
        bits::literals(&text[copied..], |bits| self.output.literals(bits));
    }

    #[inline(always)]
    fn piece(&mut self, Piece(piece): Piece, text: &[u8]) {
        if text.len() < MIN_COPY {
            return self.bytes(text);
        }
        let start = self.history.push(text);
        let distance = self.plans.place(piece, start, text.len());
        if distance <= WINDOW {
            return self.output.copy(text.len(), distance);
        }
        let plan = self.plans.find(piece, self.history);
        for &step in self.plans.steps(plan) {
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
    fn literals(&mut self, bits: bits::Bits) {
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

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
