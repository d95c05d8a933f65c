//! A cache that can also shrink, or grow without asking.

use cgstat::{Cgroup, Result};

const MIB: u64 = 1 << 20;
const RESERVE: u64 = 8 * MIB;

/// Entries of 1 MiB. Each method returns how many there are afterwards.
#[derive(Default)]
pub struct Cache(Vec<Vec<u8>>);

impl Cache {
    pub fn grow(&mut self, entries: u32) -> usize {
        self.0.extend((0..entries).map(|_| vec![1; MIB as usize]));
        std::hint::black_box(&self.0).len()
    }

    /// Shrinks or grows until `available` bytes are just above the reserve.
    pub fn fit(&mut self, mut available: impl FnMut() -> Result<u64>) -> Result<usize> {
        while available()? < RESERVE && self.0.pop().is_some() {}
        while available()? >= RESERVE + MIB {
            self.grow(1);
        }
        Ok(self.0.len())
    }
}

/// The tempting estimate of room, which takes no account of siblings.
pub fn limit_less_working_set() -> Result<u64> {
    let me = Cgroup::current()?;
    let limit = me.effective_memory_limit()?.value().unwrap();
    Ok(limit.saturating_sub(me.memory()?.working_set().unwrap()))
}
