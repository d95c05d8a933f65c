//! Counts a file with several names once, in bounded memory.

use std::collections::HashMap;

/// As many as fit a table of 65,536 slots, which takes 1.1 MiB.
const MAX_GROUPS: usize = 57_344;
/// Shares are kept in units of this part of a byte or an inode, so that they add up to whole ones.
const PARTS: u128 = 1 << 48;

#[derive(Default)]
pub struct Links {
    /// A bit for each inode that was seen. Filesystems number them densely, so 64 share an entry.
    seen: HashMap<u64, u64>,
    bytes: u128,
    inodes: u128,
}

impl Links {
    /// Takes one name of a file that has `links` of them.
    pub fn count(&mut self, inode: u64, links: u64, bytes: u64) {
        let (group, bit) = (inode / 64, 1 << (inode % 64));
        let names = if self.seen.len() < MAX_GROUPS || self.seen.contains_key(&group) {
            // Unlike `entry`, this does not grow a full table for a key that is in it.
            match self.seen.get_mut(&group) {
                Some(bits) if *bits & bit != 0 => return,
                Some(bits) => *bits |= bit,
                None => drop(self.seen.insert(group, bit)),
            }
            1
        } else {
            // Each name counts for its share, which is exact if all of them are in the tree.
            u128::from(links.max(1))
        };
        self.bytes = self.bytes.saturating_add(u128::from(bytes) * PARTS / names);
        self.inodes += PARTS / names;
    }

    /// The bytes and the inodes.
    pub fn totals(&self) -> (u64, u64) {
        let whole = |parts: u128| u64::try_from(parts.div_ceil(PARTS)).unwrap_or(u64::MAX);
        (whole(self.bytes), whole(self.inodes))
    }

    pub fn kept_bytes(&self) -> usize {
        self.seen.capacity() * 20
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scattered_inodes_beyond_the_table_still_count_once() {
        let (mut links, files) = (Links::default(), MAX_GROUPS as u64 * 2);
        for _ in 0..3 {
            (0..files).for_each(|file| links.count(file * 1000, 3, 4096));
        }
        assert_eq!(links.totals(), (files * 4096, files));
        assert!(links.kept_bytes() < 1200 << 10, "{}", links.kept_bytes());
    }

    #[test]
    fn a_file_whose_other_names_are_elsewhere_counts_in_full() {
        let mut links = Links::default();
        links.count(7, 5, 4096);
        assert_eq!(links.totals(), (4096, 1));
    }
}
