//! Takes the place of `file.rs` in a build without the feature `podman-labels`.
//!
//! The database is still looked for, so that a host without one hears nothing of the feature.

use std::path::PathBuf;

use super::column::Column;
use super::places::Format;
use crate::host::{Fault, Fingerprint};

pub struct File {
    pub dir: PathBuf,
    pub format: Format,
}

impl File {
    pub fn new(dir: PathBuf, format: Format) -> Self {
        Self { dir, format }
    }

    pub fn close(&mut self) {}

    pub fn version(&self) -> Result<Fingerprint, Fault> {
        Err(Fault::NotBuilt)
    }

    pub fn get(&mut self, _: Column, _key: &[u8]) -> Result<Vec<u8>, Fault> {
        Err(Fault::NotBuilt)
    }

    pub fn for_each_volume(&mut self, _: &mut impl FnMut(&[u8])) -> Result<(), Fault> {
        Err(Fault::NotBuilt)
    }
}
