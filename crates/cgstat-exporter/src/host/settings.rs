//! Reads a configuration file as text.

use std::path::Path;

use super::dir::HostDir;
use super::fault::Fault;
use super::files::{open_file, read_whole};

const MAX_BYTES: u64 = 1 << 20;
/// A user could otherwise make each search slow.
const MAX_USERS_BYTES: u64 = 64 << 10;

/// A user's file has to be a regular one. A byte order mark chooses between UTF-8 and UTF-16.
pub fn read_settings(path: &Path, is_users: bool) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    if is_users {
        let (dir, name) = (path.parent().zip(path.file_name())).ok_or(Fault::Irregular)?;
        let (file, _) = HostDir::open(dir)?.file(format_args!("{}", name.display()))?;
        read_whole(&file, MAX_USERS_BYTES, &mut bytes)?;
    } else {
        read_whole(&open_file(path)?, MAX_BYTES, &mut bytes)?;
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
