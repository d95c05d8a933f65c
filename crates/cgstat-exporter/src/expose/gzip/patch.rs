//! Changes the digits of compressed lines where they stand.
//!
//! Values are written as literals, and the code gives every digit five bits. So one digit can take
//! another's place without moving anything. The CRC is linear: if two texts of one length differ
//! in some bytes, their sums differ by the sum of those differences alone.

use super::bits::{SYMBOLS, flip};
use super::checksum::{digit_change, shift};
use crate::expose::text::LineEnd;

/// Where a line ends, counted from the start of its run.
#[derive(Clone, Copy, Default)]
pub struct End {
    pub bit: u16,
    pub byte: u16,
}

/// Takes the lines of one run in their order.
pub struct Patcher<'a> {
    /// The run's bits, and at least one byte more.
    compressed: &'a mut [u8],
    first_bit: usize,
    /// What the changes so far do to the CRC of the text up to `summed_bytes`.
    crc_change: u32,
    summed_bytes: u16,
}

impl<'a> Patcher<'a> {
    pub fn new(compressed: &'a mut [u8], first_bit: usize) -> Self {
        Self {
            compressed,
            first_bit,
            crc_change: 0,
            summed_bytes: 0,
        }
    }

    /// `None` if the two differ in more than digits. The bits are then of no use.
    #[inline(always)]
    pub fn replace(&mut self, end: End, old: &LineEnd, new: &LineEnd) -> Option<()> {
        let (old, new) = (old.text(), new.text());
        if old.len() != new.len() {
            return None;
        }
        let (mut bit, mut change) = (self.first_bit + usize::from(end.bit), 0);
        for (bytes_after, (&old, &new)) in old.iter().zip(new).rev().enumerate() {
            bit -= SYMBOLS[usize::from(old)].count();
            if old != new {
                if !(old.is_ascii_digit() && new.is_ascii_digit()) {
                    return None;
                }
                let codes = [old, new].map(|digit| SYMBOLS[usize::from(digit)]);
                flip(self.compressed, bit, codes);
                change ^= digit_change(old, new, bytes_after);
            }
        }
        self.crc_change = self.crc_change(end.byte) ^ change;
        self.summed_bytes = end.byte;
        Some(())
    }

    /// What the changes do to the CRC of the run's first `bytes`.
    #[inline(always)]
    pub fn crc_change(&self, bytes: u16) -> u32 {
        shift(self.crc_change, (bytes - self.summed_bytes).into())
    }
}
