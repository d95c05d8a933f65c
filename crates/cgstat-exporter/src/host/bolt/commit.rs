//! The two pages at the start of the file, which commits write in turn, and the pages they lead to.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::node::{HEADER_BYTES, Node, field};
use crate::host::Fault;

const MAGIC: u32 = 0xED0C_DAED;
const VERSION: u32 = 2;
/// The checksum follows these bytes.
const SUMMED_BYTES: usize = 56;
const PAGE_SIZES: std::ops::RangeInclusive<u64> = 512..=64 << 10;
const MAX_NODE_BYTES: u64 = 8 << 20;
/// Also ends the walk of a damaged tree whose branches lead to the same pages again and again.
const MAX_READ_BYTES: u64 = 64 << 20;

pub struct Commit<'a> {
    file: &'a File,
    pub number: u64,
    /// The page of the bucket that holds all others.
    pub root: u64,
    page_bytes: u64,
    page_count: u64,
    bytes_left: Cell<u64>,
}

impl<'a> Commit<'a> {
    /// A page that is being written fails its checksum, and then the other holds.
    pub fn latest(file: &'a File) -> Result<Self, Fault> {
        let first = Self::at(file, 0)?;
        // Without the first page, only trying tells where the second starts.
        let sizes = (0..u64::BITS).map(|bits| 1 << bits);
        for size in sizes.filter(|size| PAGE_SIZES.contains(size)) {
            if first.as_ref().is_none_or(|first| first.page_bytes == size)
                && let Some(second) = Self::at(file, size)?.filter(|it| it.page_bytes == size)
            {
                return Ok(first
                    .filter(|it| it.number > second.number)
                    .unwrap_or(second));
            }
        }
        first.ok_or(Fault::Malformed)
    }

    fn at(file: &'a File, offset: u64) -> Result<Option<Self>, Fault> {
        let mut bytes = [0; SUMMED_BYTES + 8];
        file.read_at(&mut bytes, offset + HEADER_BYTES as u64)?;
        let word = |at| field(&bytes, at).map(u32::from_ne_bytes);
        let long = |at| field(&bytes, at).map(u64::from_ne_bytes);
        let commit = Self {
            file,
            page_bytes: word(8)?.into(),
            root: long(16)?,
            page_count: long(40)?,
            number: long(48)?,
            bytes_left: MAX_READ_BYTES.into(),
        };
        let is_valid = (word(0)?, word(4)?) == (MAGIC, VERSION)
            && long(SUMMED_BYTES)? == checksum(&bytes[..SUMMED_BYTES])
            && PAGE_SIZES.contains(&commit.page_bytes);
        Ok(is_valid.then_some(commit))
    }

    /// The node that starts at a page, with the further pages that it flows into.
    pub fn node(&self, page: u64) -> Result<Node, Fault> {
        let offset = page.checked_mul(self.page_bytes);
        let offset = offset.filter(|&offset| page < self.page_count && offset < 1 << 62);
        let (offset, mut bytes) = (offset.ok_or(Fault::Malformed)?, Vec::new());
        self.extend(&mut bytes, offset, self.page_bytes)?;
        if u64::from_ne_bytes(field(&bytes, 0)?) != page {
            return Err(Fault::Malformed);
        }
        let overflow = u64::from(u32::from_ne_bytes(field(&bytes, 12)?));
        self.extend(&mut bytes, offset, overflow * self.page_bytes)?;
        Node::new(bytes)
    }

    fn extend(&self, node: &mut Vec<u8>, offset: u64, more: u64) -> Result<(), Fault> {
        let left = self.bytes_left.get().checked_sub(more);
        let left = left.filter(|_| more <= MAX_NODE_BYTES);
        self.bytes_left.set(left.ok_or(Fault::TooLarge)?);
        let known = node.len();
        node.resize(known + more as usize, 0);
        Ok((self.file).read_exact_at(&mut node[known..], offset + known as u64)?)
    }
}

/// FNV-1a, of 64 bits.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |sum, &byte| {
        (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
