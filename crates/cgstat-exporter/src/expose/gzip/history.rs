//! The latest text, as a decompressor will have it, and the checksum of all of it.

use std::ops::Range;

use super::bits::WINDOW;

/// Small enough to stay in the CPU's cache.
const KEPT_BYTES: usize = 4 * WINDOW;
/// Positions start here, so that position 0 is always out of reach.
const ORIGIN: usize = WINDOW + 1;

#[derive(Default)]
pub struct History {
    text: Vec<u8>,
    /// The position of the first byte of `text`.
    start: usize,
    dropped: crc32fast::Hasher,
}

impl History {
    pub fn reset(&mut self) {
        self.text.clear();
        self.start = ORIGIN;
        self.dropped.reset();
    }

    /// Returns the position of `text`. A window's worth before it is still there.
    #[inline]
    pub fn push(&mut self, text: &[u8]) -> usize {
        if self.text.len() > KEPT_BYTES {
            self.drop_unreachable();
        }
        let position = self.start + self.text.len();
        self.text.extend_from_slice(text);
        position
    }

    #[cold]
    fn drop_unreachable(&mut self) {
        let count = self.text.len() - WINDOW;
        self.dropped.update(self.text.drain(..count).as_slice());
        self.start += count;
    }

    /// `position` must be within reach of the last text pushed.
    #[inline]
    pub fn since(&self, position: usize) -> &[u8] {
        &self.text[position - self.start..]
    }

    pub fn get(&self, positions: Range<usize>) -> Option<&[u8]> {
        let first = positions.start.checked_sub(self.start)?;
        self.text.get(first..first + positions.len())
    }

    /// The CRC-32 and the length, modulo 2^32, with which a gzip member ends.
    pub fn trailer(&self) -> [u32; 2] {
        let mut all = self.dropped.clone();
        all.update(&self.text);
        [
            all.finalize(),
            (self.start + self.text.len() - ORIGIN) as u32,
        ]
    }
}
