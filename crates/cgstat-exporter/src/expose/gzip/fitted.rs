//! A block without copies, in a Huffman code that is fitted to its text.
//!
//! The fixed code spends up to 14 bits on a byte, so it expands labels in other scripts that do not
//! repeat. A fitted code cannot: UTF-8 has only 243 different bytes, so even the flattest code has
//! seven bits for the twelve commonest. That pays for the block's header within 28 KiB of text.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::bits::{self, Block, Code, END_OF_BLOCK, MAX_CODE_BITS, SYMBOL_COUNT};
use super::checksum::Summer;
use crate::expose::pieces::Pieces;
use crate::expose::text::{Cursor, Sink};

/// The code for the lines that [`write()`] writes with the same arguments.
pub fn code(pieces: &Pieces<'_>, mut cursor: Cursor, limit: usize) -> Code {
    let mut counter = Counter {
        counts: [0; SYMBOL_COUNT],
        total: 0,
    };
    cursor.write(&mut counter, pieces, |counter| counter.total >= limit);
    let mut counts = counter.counts;
    // A complete code needs two symbols, even if there is no text.
    counts[END_OF_BLOCK] = 1;
    counts[usize::from(b'\n')] += 1;
    loop {
        let widths = huffman_widths(&counts);
        if widths.iter().all(|&width| width <= MAX_CODE_BITS) {
            return bits::canonical_code(widths);
        }
        // Flatter counts give a shallower tree.
        counts = counts.map(|count| count.div_ceil(2));
    }
}

/// Writes lines until their text has `limit` bytes.
pub fn write(
    pieces: &Pieces<'_>,
    cursor: &mut Cursor,
    limit: usize,
    block: Block,
    summer: &mut Summer,
    code: &Code,
) -> Block {
    let mut encoder = Encoder {
        block,
        summer,
        code,
        written: 0,
    };
    let is_full = |encoder: &Encoder| encoder.written >= limit;
    cursor.write(&mut encoder, pieces, is_full);
    encoder.block
}

fn huffman_widths(counts: &[usize; SYMBOL_COUNT]) -> [u32; SYMBOL_COUNT] {
    let used = (0..SYMBOL_COUNT).filter(|&symbol| counts[symbol] > 0);
    let mut trees: BinaryHeap<_> = used
        .map(|symbol| Reverse((counts[symbol], vec![symbol])))
        .collect();
    let mut widths = [0; SYMBOL_COUNT];
    while let (Some(Reverse(rarest)), Some(Reverse(next))) = (trees.pop(), trees.pop()) {
        let symbols = [rarest.1, next.1].concat();
        for &symbol in &symbols {
            widths[symbol] += 1;
        }
        trees.push(Reverse((rarest.0 + next.0, symbols)));
    }
    widths
}

struct Counter {
    counts: [usize; SYMBOL_COUNT],
    total: usize,
}

impl Sink for Counter {
    fn bytes(&mut self, text: &[u8]) {
        for &byte in text {
            self.counts[usize::from(byte)] += 1;
        }
        self.total += text.len();
    }
}

struct Encoder<'a> {
    block: Block,
    summer: &'a mut Summer,
    code: &'a Code,
    written: usize,
}

impl Sink for Encoder<'_> {
    fn bytes(&mut self, text: &[u8]) {
        self.summer.push(text);
        self.summer.relieve();
        self.written += text.len();
        bits::literals(self.code, text, |bits| self.block.write(bits));
    }
}
