//! Looks up keys of a BoltDB database, and reads only the pages that lead to them.
//!
//! The database's owner holds an exclusive lock for as long as it has the file open, and BoltDB
//! libraries wait for that lock and map the file into memory. This reader does neither.

mod bucket;
mod commit;
mod node;
#[cfg(test)]
mod tests;

use std::fs::File;

pub use bucket::Bucket;
use commit::Commit;

use crate::host::{Fault, HostDir};

const ATTEMPTS: usize = 4;

pub struct Database(File);

impl Database {
    pub fn open(dir: &HostDir, name: &str) -> Result<Self, Fault> {
        Ok(Self(dir.file(format_args!("{name}"))?.0))
    }

    /// Shows `ask` the latest commit. It is called again if another commit overtakes it, so it must
    /// give its findings through its result.
    pub fn read<T>(&self, mut ask: impl FnMut(Bucket<'_>) -> Result<T, Fault>) -> Result<T, Fault> {
        for _ in 0..ATTEMPTS {
            let commit = Commit::latest(&self.0)?;
            let answer = Bucket::root(&commit).and_then(&mut ask);
            // A commit's pages are reused only once the next commit is complete.
            if Commit::latest(&self.0)?.number == commit.number {
                return answer;
            }
        }
        Err(Fault::Busy)
    }
}
