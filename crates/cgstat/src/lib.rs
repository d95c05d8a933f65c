//! Reads Linux cgroup statistics without allocating.

#![deny(missing_docs)]

#[cfg(not(target_os = "linux"))]
compile_error!(
    "cgstat is Linux-only: list it under [target.'cfg(target_os = \"linux\")'.dependencies]"
);

mod controller;
mod device;
mod dir;
mod entry;
mod error;
mod file;
mod held;
mod hierarchy;
mod limit;
mod lists;
mod page_size;
mod parse;
mod sys;
mod text;
pub mod v1;
pub mod v2;

pub use controller::{Controller, Controllers};
pub use device::{Device, IoWeight};
pub use dir::{Dir, read_limit, read_uint};
pub use entry::Entry;
pub use error::{Error, ErrorKind, Result};
pub use file::File;
pub use held::Held;
pub use hierarchy::{Hierarchy, Mode, Mount, Version};
pub use limit::Limit;
pub use lists::NumaStat;
pub use page_size::PageSize;
pub use parse::{Row, Rows, Value};
