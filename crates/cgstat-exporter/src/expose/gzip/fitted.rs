//! A block without copies, in a Huffman code that is fitted to its text.
//!
//! The fixed code spends up to 14 bits on a byte, so it expands labels in other scripts that do not
//! repeat. A fitted code cannot: UTF-8 has only 243 different bytes, so even the flattest code has
//! seven bits for the twelve commonest. That pays for the block's header within 28 KiB of text.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::bits::{self, Block, Code, END_OF_BLOCK, MAX_CODE_BITS, SYMBOL_COUNT};
use super::history::History;
use crate::expose::text::{Cursor, Sink};
use crate::metrics::Snapshot;

/// The code for the lines that [`write()`] writes with the same arguments.
pub fn code(snapshot: &Snapshot, mut cursor: Cursor, limit: usize) -> Code {
    let mut counter = Counter {
        counts: [0; SYMBOL_COUNT],
        total: 0,
    };
    cursor.write(&mut counter, snapshot, |counter| counter.total >= limit);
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
    snapshot: &Snapshot,
    cursor: &mut Cursor,
    limit: usize,
    block: Block,
    history: &mut History,
    code: &Code,
) -> Block {
    let start = history.end();
    let mut encoder = Encoder {
        block,
        history,
        code,
    };
    let is_full = |encoder: &Encoder| encoder.history.end() - start >= limit;
    cursor.write(&mut encoder, snapshot, is_full);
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
    history: &'a mut History,
    code: &'a Code,
}

impl Sink for Encoder<'_> {
    fn bytes(&mut self, text: &[u8]) {
        self.history.push(text);
        bits::literals(self.code, text, |bits| self.block.write(bits));
    }
}
