//! The latest text, as a decompressor will have it, and the checksum of all of it.

use std::ops::Range;

use super::bits::WINDOW;

/// Small enough to stay in the CPU's cache.
const KEPT_BYTES: usize = 4 * WINDOW;

/// What a gzip member ends with.
#[derive(Clone, Copy, Default)]
pub struct Checksum {
    pub crc: u32,
    /// Of the text, modulo 2^32.
    pub length: u32,
}

impl Checksum {
    fn then(self, text: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(text);
        Self {
            crc: hasher.finalize(),
            length: self.length.wrapping_add(text.len() as u32),
        }
    }
}

#[derive(Default)]
pub struct History {
    text: Vec<u8>,
    /// The position of the first byte of `text`.
    start: usize,
    checksum: Checksum,
    /// The first byte of `text` that the checksum lacks.
    unsummed: usize,
}

impl History {
    /// The most that it takes, unless a line is longer than the window.
    pub const BYTES: usize = KEPT_BYTES + WINDOW;

    /// Starts counting positions again.
    pub fn reset(&mut self) {
        self.text.clear();
        self.text.reserve_exact(Self::BYTES);
        (self.start, self.unsummed) = (0, 0);
    }

    /// Puts every position so far out of reach, and position 0 too.
    pub fn forget(&mut self) {
        (self.start, self.unsummed) = (self.end() + WINDOW + 1, 0);
        self.text.clear();
    }

    /// Takes `checksum` to be that of all text so far.
    pub fn set_checksum(&mut self, checksum: Checksum) {
        (self.checksum, self.unsummed) = (checksum, self.text.len());
    }

    /// The position of the next text.
    #[inline]
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Returns the position of `text`. A window's worth before it is still there.
    #[inline]
    pub fn push(&mut self, text: &[u8]) -> usize {
        if self.text.len() > KEPT_BYTES {
            self.drop_unreachable();
        }
        let position = self.end();
        self.text.extend_from_slice(text);
        position
    }

    #[cold]
    fn drop_unreachable(&mut self) {
        let count = self.text.len() - WINDOW;
        let checksum = self.checksum();
        self.text.drain(..count);
        self.set_checksum(checksum);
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

    pub fn checksum(&self) -> Checksum {
        self.checksum.then(&self.text[self.unsummed..])
    }
}
