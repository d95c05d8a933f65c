//! Deflate blocks (RFC 1951), and a Huffman code for them that is fixed at compile time.
//!
//! Most of what cannot be copied from earlier text is container ids and numbers, so the code
//! favours hex digits. Because it never changes, literals can be encoded once and written often.

use std::ops::Range;

/// How far back a copy can reach.
pub const WINDOW: usize = 32 * 1024;
pub const MIN_COPY: usize = 3;
const MAX_COPY: usize = 258;

pub const END_OF_BLOCK: usize = 256;
const FIRST_LENGTH_SYMBOL: usize = 257;
pub const MAX_CODE_BITS: u32 = 15;

/// Bytes, the end of a block, and the lengths of copies.
pub const SYMBOL_COUNT: usize = 286;
pub type Code = [Bits; SYMBOL_COUNT];

pub static SYMBOLS: Code = canonical_code(symbol_widths());
static DISTANCES: [Bits; 30] = canonical_code(distance_widths());
/// By the length of a copy, its symbol and extra bits.
static LENGTHS: [Bits; MAX_COPY + 1] = length_codes();

const fn symbol_widths() -> [u32; SYMBOL_COUNT] {
    let mut widths = [7; SYMBOL_COUNT];
    let mut byte = 0;
    while byte < END_OF_BLOCK {
        widths[byte] = match byte as u8 {
            b'0'..=b'9' | b'a'..=b'f' => 5,
            b'g'..=b'z' | b'"' | b'/' | b'-' | b'_' | b'.' | b'=' | b',' | b'}' => 7,
            b' ' | b'\n' => 7,
            other if other.is_ascii_graphic() => 11,
            // The range ends where it makes the code complete.
            0x80..=0xce => 13,
            _ => 14,
        };
        byte += 1;
    }
    widths[END_OF_BLOCK] = 14;
    widths
}

const fn distance_widths() -> [u32; 30] {
    let mut widths = [5; 30];
    // 129 to 256 bytes, which is the line before.
    (widths[14], widths[15]) = (4, 4);
    widths
}

/// A width of 0 leaves a symbol out.
pub const fn canonical_code<const N: usize>(widths: [u32; N]) -> [Bits; N] {
    let mut code = [Bits::EMPTY; N];
    let (mut next, mut width) = (0, 1);
    while width <= MAX_CODE_BITS {
        next <<= 1;
        let mut symbol = 0;
        while symbol < N {
            if widths[symbol] == width {
                code[symbol] = Bits::reversed(next, width);
                next += 1;
            }
            symbol += 1;
        }
        width += 1;
    }
    assert!(next == 1 << MAX_CODE_BITS, "decoders need a complete code");
    code
}

/// A few bits of output, the first one lowest.
#[derive(Clone, Copy)]
pub struct Bits {
    value: u64,
    count: u32,
}

impl Bits {
    pub const EMPTY: Self = Self::new(0, 0);
    /// With up to seven bits that wait for their byte, this many still fit a word.
    const CAPACITY: u32 = 56;

    const fn new(value: usize, count: u32) -> Self {
        Self {
            value: value as u64,
            count,
        }
    }

    /// Huffman codes are sent highest bit first.
    const fn reversed(value: usize, count: u32) -> Self {
        Self::new(value.reverse_bits() >> (usize::BITS - count), count)
    }

    #[inline]
    pub fn count(self) -> usize {
        self.count as usize
    }

    /// A few bytes as literals, in the code [`SYMBOLS`].
    pub const fn of_short(text: &[u8]) -> Self {
        match text {
            [] => Self::EMPTY,
            [first, rest @ ..] => SYMBOLS[*first as usize].then(Self::of_short(rest)),
        }
    }

    /// As one word, whose highest byte is the count.
    pub fn pack(self) -> u64 {
        self.value | u64::from(self.count) << Self::CAPACITY
    }

    #[inline]
    pub fn unpack(word: u64) -> Self {
        Self {
            value: word & ((1 << Self::CAPACITY) - 1),
            count: (word >> Self::CAPACITY) as u32,
        }
    }

    const fn then(self, next: Self) -> Self {
        Self {
            value: self.value | next.value << self.count,
            count: self.count + next.count,
        }
    }
}

/// Encodes `text` as literals, in as few [`Bits`] as will hold them.
#[inline(always)]
pub fn literals(code: &Code, text: &[u8], mut each: impl FnMut(Bits)) {
    let mut bits = Bits::EMPTY;
    for &byte in text {
        let next = code[usize::from(byte)];
        if bits.count + next.count > Bits::CAPACITY {
            each(std::mem::replace(&mut bits, Bits::EMPTY));
        }
        bits = bits.then(next);
    }
    if bits.count > 0 {
        each(bits);
    }
}

/// Turns the first code into the second at this bit of `output`. Both are of one width, and at most
/// nine bits long.
#[inline(always)]
pub fn flip(output: &mut [u8], bit: usize, [old, new]: [Bits; 2]) {
    if let Some(pair) = output[bit / 8..].first_chunk_mut() {
        let change = ((old.value ^ new.value) << (bit % 8)) as u16;
        *pair = (u16::from_le_bytes(*pair) ^ change).to_le_bytes();
    }
}

pub struct Block {
    output: Vec<u8>,
    unfinished_byte: Bits,
}

impl Block {
    /// Appends to `output` what the last block left unfinished, and a header that spells out `code`.
    pub fn start(output: Vec<u8>, unfinished_byte: Bits, code: &Code) -> Self {
        let mut block = Self {
            output,
            unfinished_byte,
        };
        let (is_final, has_own_code) = (Bits::new(0, 1), Bits::new(2, 2));
        block.write(is_final.then(has_own_code));
        block.write(Bits::new(SYMBOLS.len() - FIRST_LENGTH_SYMBOL, 5));
        block.write(Bits::new(DISTANCES.len() - 1, 5));
        // The code for the widths: none for the three run symbols, and four bits for each of 0 to 15.
        block.write(Bits::new(19 - 4, 4));
        for width in [0; 3].into_iter().chain([4; 16]) {
            block.write(Bits::new(width, 3));
        }
        for symbol in code.iter().chain(&DISTANCES) {
            block.write(Bits::reversed(symbol.count as usize, 4));
        }
        block
    }

    /// The length of the output so far.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.output.len()
    }

    /// Where in the output the next bit goes.
    #[inline]
    pub fn bits(&self) -> usize {
        self.output.len() * 8 + self.unfinished_byte.count as usize
    }

    /// Writes these bits of an earlier output, which must go on for eight bytes after them.
    pub fn splice(&mut self, earlier: &[u8], bits: Range<usize>) {
        let take = |start: usize, count: usize| {
            let word = earlier[start / 8..]
                .first_chunk()
                .copied()
                .unwrap_or_default();
            Bits {
                value: u64::from_le_bytes(word) >> (start % 8) & ((1 << count) - 1),
                count: count as u32,
            }
        };
        // Once the output is at the start of a byte, whole words can be added to it.
        let head = (self.bits().wrapping_neg() % 8).min(bits.len());
        self.write(take(bits.start, head));
        let mut start = bits.start + head;
        let (length, shift) = ((bits.end - start) / 64 * 8, start % 8);
        let source = &earlier[start / 8..][..length + 8];
        if shift == 0 {
            self.output.extend_from_slice(&source[..length]);
        } else {
            let words = source.as_chunks().0.array_windows();
            self.output.extend(words.flat_map(|&[low, high]| {
                let (low, high) = (u64::from_le_bytes(low), u64::from_le_bytes(high));
                (low >> shift | high << (64 - shift)).to_le_bytes()
            }));
        }
        start += length * 8;
        while start < bits.end {
            let count = (bits.end - start).min(Bits::CAPACITY as usize);
            self.write(take(start, count));
            start += count;
        }
    }

    #[inline(always)]
    pub fn write(&mut self, bits: Bits) {
        let Bits { value, count } = self.unfinished_byte.then(bits);
        // Writing a whole word and taking some back is faster than a write of varying length.
        let length = self.output.len() + count as usize / 8;
        self.output.extend_from_slice(&value.to_le_bytes());
        self.output.truncate(length);
        self.unfinished_byte = Bits {
            value: value >> (count & !7),
            count: count & 7,
        };
    }

    /// Repeats at least [`MIN_COPY`] bytes, from at most [`WINDOW`] bytes back, and then writes
    /// `literals`. The block's code must be [`SYMBOLS`].
    #[inline(always)]
    pub fn copy(&mut self, mut length: usize, distance: usize, literals: Bits) {
        let distance = distance_code(distance);
        while length > MAX_COPY {
            let part = MAX_COPY.min(length - MIN_COPY);
            self.write(LENGTHS[part].then(distance));
            length -= part;
        }
        let copy = LENGTHS[length].then(distance);
        if copy.count + literals.count <= Bits::CAPACITY {
            self.write(copy.then(literals));
        } else {
            self.write(copy);
            self.write(literals);
        }
    }

    /// Returns the output, and the bits with which the next block has to start.
    pub fn finish(mut self, code: &Code, is_last: bool) -> (Vec<u8>, Bits) {
        self.write(code[END_OF_BLOCK]);
        if is_last {
            // Only a header can say that a block is the last, so an empty one follows: final, in
            // the standard's own code, with seven zeros for its end and up to seven to fill the byte.
            self.write(Bits::new(0b011, 3 + 7 + 7));
        }
        (self.output, self.unfinished_byte)
    }
}

#[inline(always)]
fn distance_code(distance: usize) -> Bits {
    /// Past 512 bytes, the distances of one stretch of 256 differ only in their extra bits.
    static CODES: [[Bits; 512]; 2] = {
        let (mut codes, mut index) = ([[Bits::EMPTY; 512]; 2], 0);
        while index < 512 {
            codes[0][index] = ranged(&DISTANCES, index, 1);
            codes[1][index] = ranged(&DISTANCES, index * 256 % WINDOW, 1);
            index += 1;
        }
        codes
    };
    const FAR_SYMBOL_BITS: u32 = distance_widths()[29];
    match distance - 1 {
        near @ ..512 => CODES[0][near],
        far => {
            let Bits { value, count } = CODES[1][far / 256 % 512];
            let value = value | (far as u64 % 256) << FAR_SYMBOL_BITS;
            Bits { value, count }
        }
    }
}

const fn length_codes() -> [Bits; MAX_COPY + 1] {
    let mut codes = [SYMBOLS[SYMBOL_COUNT - 1]; MAX_COPY + 1];
    let symbols = SYMBOLS.split_at(FIRST_LENGTH_SYMBOL).1;
    let mut length = MIN_COPY;
    // The longest has the last symbol to itself.
    while length < MAX_COPY {
        codes[length] = ranged(symbols, length - MIN_COPY, 2);
        length += 1;
    }
    codes
}

/// A symbol gives a number's highest bit and the `precision` bits below it. The rest follow as they are.
#[inline]
const fn ranged(code: &[Bits], number: usize, precision: u32) -> Bits {
    let extra = (number | 1).ilog2().saturating_sub(precision);
    let symbol = ((extra as usize) << precision) + (number >> extra);
    code[symbol].then(Bits::new(number & ((1 << extra) - 1), extra))
}
