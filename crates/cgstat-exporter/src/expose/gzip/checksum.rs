//! gzip's CRC-32, of a text whose parts were summed at different times.
//!
//! A CRC is a remainder of polynomials. Putting n bytes after a text multiplies its remainder by
//! x^(8n), so two sums can be joined without their texts. Here a polynomial has x^0 in its highest
//! bit, as the CRC has.

use crate::expose::text::LineEnd;

/// The divisor, without its x^32.
const POLYNOMIAL: u32 = 0xedb8_8320;
const ONE: u32 = 1 << 31;
/// Small enough to stay in the CPU's nearest cache.
const BUFFER_BYTES: usize = 16 * 1024;

/// What each value of the lowest byte adds when a remainder is multiplied by x^8.
const CARRIES: [u32; 256] = carries();
/// `POWERS[place][digit]` is x^(8n), for the n that has only that digit in this base. Most lines are
/// shorter than the base, and so take one multiplication.
static POWERS: Powers = powers();
const BASE: usize = 1024;
type Powers = [[u32; BASE]; u64::BITS.div_ceil(BASE.ilog2()) as usize];
/// `DIGIT_CHANGES[n][bits]` is the remainder of one byte of `bits` with n bytes of 0 after it.
static DIGIT_CHANGES: [[u32; 16]; LineEnd::CAPACITY] = digit_changes();

/// What a gzip member ends with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checksum {
    pub crc: u32,
    pub length: u64,
}

impl Checksum {
    fn then_text(self, text: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(text);
        Self {
            crc: hasher.finalize(),
            length: self.length + text.len() as u64,
        }
    }

    /// Of this text followed by `next`'s. `crc32fast` can do this too, but its general method
    /// costs as much as summing a short text again.
    #[inline]
    pub fn then(self, next: Self) -> Self {
        Self {
            crc: shift(self.crc, next.length) ^ next.crc,
            length: self.length + next.length,
        }
    }
}

/// Gathers text, since summing a long stretch is much faster than summing its parts.
#[derive(Default)]
pub struct Summer {
    text: Vec<u8>,
    /// Of what came before `text`.
    checksum: Checksum,
}

impl Summer {
    /// The most that it takes, unless a line is longer than [`BUFFER_BYTES`].
    pub const BYTES: usize = 4 * BUFFER_BYTES;

    #[inline(always)]
    pub fn push(&mut self, text: &[u8]) {
        self.text.extend_from_slice(text);
    }

    /// Call it after each line, to keep the buffer small.
    #[inline(always)]
    pub fn relieve(&mut self) {
        if self.text.len() >= BUFFER_BYTES {
            self.checksum = self.take();
        }
    }

    /// The checksum of what was pushed since the last call.
    pub fn take(&mut self) -> Checksum {
        let checksum = std::mem::take(&mut self.checksum).then_text(&self.text);
        self.text.clear();
        checksum
    }
}

/// Multiplies a remainder by x^(8n), as n more `bytes` after its text do.
#[inline(always)]
pub fn shift(mut remainder: u32, mut bytes: u64) -> u32 {
    for powers in &POWERS {
        if bytes == 0 || remainder == 0 {
            break;
        }
        remainder = multiply(remainder, powers[bytes as usize % BASE]);
        bytes /= BASE as u64;
    }
    remainder
}

/// What putting one digit in another's place does to the CRC of a text that ends `bytes_after` it.
#[inline(always)]
pub fn digit_change(old: u8, new: u8, bytes_after: usize) -> u32 {
    DIGIT_CHANGES[bytes_after][usize::from(old ^ new) % 16]
}

/// Modulo the polynomial.
#[inline]
const fn multiply(a: u32, b: u32) -> u32 {
    // This is multiplication without carries. With only every fourth bit of each factor, a column
    // sums to at most eight, so its carries stay in the three bits that are masked off afterwards.
    const EVERY_FOURTH: u64 = 0x1111_1111_1111_1111;
    let (mut product, mut column) = (0, 0);
    while column < 4 {
        let (mut sum, mut of_a) = (0, 0);
        while of_a < 4 {
            let of_b = (column + 4 - of_a) % 4;
            sum ^= (a as u64 & EVERY_FOURTH << of_a) * (b as u64 & EVERY_FOURTH << of_b);
            of_a += 1;
        }
        product |= sum & EVERY_FOURTH << column;
        column += 1;
    }
    // The high half now has x^0 to x^31. The low half is what x^32 is multiplied by.
    let (high, low) = ((product >> 31) as u32, (product << 1) as u32);
    high ^ times_x8(times_x8(times_x8(times_x8(low))))
}

#[inline]
const fn times_x8(remainder: u32) -> u32 {
    remainder >> 8 ^ CARRIES[remainder as usize % 256]
}

const fn carries() -> [u32; 256] {
    let (mut table, mut index) = ([0; 256], 0);
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        let value = if bit == 0 { byte as u32 } else { table[byte] };
        table[byte] = value >> 1 ^ if value & 1 == 1 { POLYNOMIAL } else { 0 };
        index += 1;
    }
    table
}

const fn digit_changes() -> [[u32; 16]; LineEnd::CAPACITY] {
    let (mut table, mut index) = ([[0; 16]; LineEnd::CAPACITY], 0);
    while index < 16 * table.len() {
        let (after, bits) = (index / 16, index % 16);
        table[after][bits] = times_x8(match after {
            0 => bits as u32,
            _ => table[after - 1][bits],
        });
        index += 1;
    }
    table
}

const fn powers() -> Powers {
    let mut table: Powers = [[ONE; BASE]; _];
    let (mut unit, mut place) = (times_x8(ONE), 0);
    while place < table.len() {
        let mut digit = 1;
        while digit < BASE {
            table[place][digit] = multiply(table[place][digit - 1], unit);
            digit += 1;
        }
        unit = multiply(table[place][BASE - 1], unit);
        place += 1;
    }
    table
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn sums_are_joined_as_the_crate_joins_them(first: u32, second: u32, length: u64, shift in 1..64_u32) {
            // Only an empty text has no length, and its CRC is 0.
            let length = length >> shift | 1;
            let mut oracle = crc32fast::Hasher::new_with_initial_len(first, 1);
            oracle.combine(&crc32fast::Hasher::new_with_initial_len(second, length));
            let joined = Checksum { crc: first, length: 1 }.then(Checksum { crc: second, length });
            prop_assert_eq!(joined, Checksum { crc: oracle.finalize(), length: length + 1 });
        }
    }
}
