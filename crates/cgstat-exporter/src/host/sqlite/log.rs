//! The committed part of a write-ahead log.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read};

use crate::host::Fault;

/// SQLite starts its log again at about 4 MiB, however large the database is.
const MAX_BYTES: u64 = 64 << 20;
pub const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
/// With the lowest bit set, checksums read their words as big-endian.
const MAGIC: u32 = 0x377f_0682;

pub struct Log {
    pub page_size: usize,
    /// Where the latest version of each page is. Pages count from 1.
    pub offsets: HashMap<u32, u64>,
}

impl Log {
    /// `None` if the log holds no commit.
    pub fn scan(file: &File) -> Result<Option<Self>, Fault> {
        let mut header = [0; HEADER_BYTES];
        if !fill(file, &mut header)? {
            return Ok(None);
        }
        let (magic, page_size, salts) = (word(&header, 0), word(&header, 2), &header[16..24]);
        let add = |sums: [u32; 2], bytes: &[u8]| match magic & 1 {
            1 => checksum(sums, bytes, u32::from_be_bytes),
            _ => checksum(sums, bytes, u32::from_le_bytes),
        };
        let mut sums = add([0, 0], &header[..24]);
        if magic & !1 != MAGIC
            || !(512..=65536).contains(&page_size)
            || sums != [word(&header, 6), word(&header, 7)]
        {
            return Ok(None);
        }

        let page_size = page_size as usize;
        let mut frame = vec![0; FRAME_HEADER_BYTES + page_size];
        let mut offset = (HEADER_BYTES + FRAME_HEADER_BYTES) as u64;
        let (mut offsets, mut uncommitted) = (HashMap::new(), Vec::new());
        while fill(file, &mut frame)? {
            sums = add(add(sums, &frame[..8]), &frame[FRAME_HEADER_BYTES..]);
            let is_intact = &frame[8..16] == salts && sums == [word(&frame, 4), word(&frame, 5)];
            // For SQLite the log also ends at a frame of page 0, which does not exist.
            if !is_intact || word(&frame, 0) == 0 {
                break;
            }
            if offset > MAX_BYTES {
                return Err(Fault::TooLarge);
            }
            uncommitted.push((word(&frame, 0), offset));
            offset += frame.len() as u64;
            // Only the last frame of a commit gives the size of the database.
            if word(&frame, 1) != 0 {
                offsets.extend(uncommitted.drain(..));
            }
        }
        Ok((!offsets.is_empty()).then_some(Self { page_size, offsets }))
    }
}

/// False at the end of the file. A failed read must not pass for that, or commits would be missed.
fn fill(mut file: &File, buffer: &mut [u8]) -> Result<bool, Fault> {
    match file.read_exact(buffer) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        Err(error) => Err(error.into()),
    }
}

fn checksum(sums: [u32; 2], bytes: &[u8], decode: impl Fn([u8; 4]) -> u32) -> [u32; 2] {
    let pairs = bytes.as_chunks::<4>().0.as_chunks::<2>().0.iter();
    pairs.fold(sums, |[first, second], &[even, odd]| {
        let first = first.wrapping_add(decode(even)).wrapping_add(second);
        [first, second.wrapping_add(decode(odd)).wrapping_add(first)]
    })
}

fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_be_bytes(bytes.as_chunks().0[index])
}
