//! Reads files that the kernel or the host's administrator wrote, through reused buffers.

use std::ffi::OsStr;
use std::fmt::Arguments;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use super::fault::Fault;

const MAX_BYTES: u64 = 64 << 20;
const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// The files below one directory, such as the host's `/proc`. Holds no descriptor.
pub struct KernelFiles {
    path: Vec<u8>,
    root_length: usize,
    contents: Vec<u8>,
}

impl KernelFiles {
    pub fn new(root: PathBuf) -> Self {
        let path = root.join("").into_os_string().into_vec();
        Self {
            root_length: path.len(),
            path,
            contents: Vec::new(),
        }
    }

    pub fn path(&mut self, relative: Arguments<'_>) -> &Path {
        self.path.truncate(self.root_length);
        // Writing to a Vec cannot fail.
        let _ = self.path.write_fmt(relative);
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub fn read(&mut self, relative: Arguments<'_>) -> Result<&[u8], Fault> {
        let file = open_file(self.path(relative))?;
        read_whole(&file, MAX_BYTES, &mut self.contents)?;
        Ok(&self.contents)
    }

    /// The contents without surrounding white space.
    pub fn text(&mut self, relative: Arguments<'_>) -> Result<&str, Fault> {
        str::from_utf8(self.read(relative)?.trim_ascii()).map_err(|_| Fault::Malformed)
    }
}

/// Opens without waiting, as opening a FIFO would.
pub fn open_file(path: &Path) -> Result<File, Fault> {
    Ok(File::options()
        .read(true)
        .custom_flags(OFlag::O_NONBLOCK.bits())
        .open(path)?)
}

/// Replaces `contents` with the rest of `file`, and gives back the memory of a large one before it.
pub fn read_whole(file: &File, limit: u64, contents: &mut Vec<u8>) -> Result<(), Fault> {
    contents.shrink_to(KEPT_BUFFER_BYTES.max(contents.len() * 2));
    contents.clear();
    match file.take(limit + 1).read_to_end(contents)? as u64 > limit {
        true => Err(Fault::TooLarge),
        false => Ok(()),
    }
}

/// For a file that is read seldom.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Fault> {
    let mut contents = Vec::new();
    read_whole(&open_file(path)?, MAX_BYTES, &mut contents)?;
    Ok(contents)
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    (memchr::memchr_iter(b'\n', text).chain([text.len()]))
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
        .filter(|line| !line.is_empty())
}

pub fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

/// The first word after `key`, on the first line that starts with it.
pub fn word_after<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    words(lines(text).find_map(|line| line.strip_prefix(key.as_bytes()))?).next()
}

/// Replaces each `marker` that is followed by `digits` digits in `radix` with that byte.
pub fn decode_escapes(mut escaped: &[u8], marker: &[u8], digits: usize, radix: u32) -> Vec<u8> {
    let code = |text: &[u8]| {
        let digits = text.strip_prefix(marker)?.get(..digits)?;
        // `from_str_radix` would also take a sign.
        digits.first().filter(|first| first.is_ascii_hexdigit())?;
        u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
    };
    let mut decoded = Vec::new();
    while let Some(&first) = escaped.first() {
        let (byte, length) = code(escaped).map_or((first, 1), |byte| (byte, marker.len() + digits));
        decoded.push(byte);
        escaped = &escaped[length..];
    }
    decoded
}
