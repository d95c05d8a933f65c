//! Turns a snapshot into Prometheus's text format, plain or compressed.

mod chunks;
mod gzip;
#[cfg(any(test, fuzzing))]
pub mod invariants;
mod pieces;
pub mod status;
#[cfg(test)]
mod tests;
mod text;

pub use chunks::TextChunks;
pub use gzip::{Compressed, Gzip};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// The text is several times the size of the snapshot, so it is sent in chunks of about this size.
pub const CHUNK_BYTES: usize = 32 * 1024;
