//! Follows each runtime to where it keeps its files.

pub mod containerd;
pub mod daemons;
pub mod docker;
pub mod dockerd;
mod locator;
mod settings;
pub mod storage;

pub use locator::{Locator, Root};
