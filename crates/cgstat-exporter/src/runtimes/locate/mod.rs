//! Follows each runtime to where it keeps its files.

pub mod containerd;
pub mod docker;
mod locator;
pub mod storage;

pub use locator::{Locator, Root};
