//! Turns a snapshot into Prometheus's text format, plain or compressed.

mod chunks;
mod gzip;
pub mod status;
#[cfg(test)]
mod tests;
mod text;

pub use chunks::TextChunks;
pub use gzip::Gzip;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
