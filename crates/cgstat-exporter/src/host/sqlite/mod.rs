//! Looks up single rows of a SQLite database, and reads only the pages that lead to them.
//!
//! SQLite itself would take locks that the owner must wait for, create files beside a database in
//! WAL mode, and block on a FIFO. The layout of its files is documented at
//! <https://www.sqlite.org/fileformat.html>.

mod btree;
mod log;
mod pages;
mod record;
mod table;
#[cfg(test)]
mod tests;

pub use pages::state;
pub use table::{Column, Reader};
