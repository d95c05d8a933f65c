//! The least that a scrape can cost: reads files that it holds open, and does nothing else.
//!
//! It obeys lines on standard input, whose words are separated by tabs:
//!
//! - `hold DIRECTORY NAME...` opens those of the named files that exist.
//! - `drop DIRECTORY` closes that directory's files.
//! - `read` reads every held file once, and answers with the numbers of files and bytes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

const PAGE: usize = 4096;
/// More than any line of `net/dev`.
const LONGEST_LINE: usize = 512;

/// Looks the directory up once, not once for each file.
fn open_existing<'a>(
    directory: &str,
    names: impl Iterator<Item = &'a str>,
) -> io::Result<Vec<File>> {
    std::env::set_current_dir(directory)?;
    names
        .map(File::open)
        .filter(|file| !matches!(file, Err(error) if error.kind() == ErrorKind::NotFound))
        .collect()
}

/// The kernel gives the whole lines that fit a page, so only a nearly full one can have a sequel.
fn read_whole(file: &File, page: &mut [u8; PAGE]) -> io::Result<usize> {
    let mut total = 0;
    loop {
        let length = file.read_at(page, total as u64)?;
        total += length;
        if length + LONGEST_LINE < PAGE {
            return Ok(total);
        }
    }
}

fn main() -> io::Result<()> {
    let mut held = BTreeMap::new();
    let mut page = [0; PAGE];
    for line in io::stdin().lines() {
        let line = line?;
        let mut words = line.split('\t');
        match (words.next(), words.next()) {
            (Some("hold"), Some(directory)) => {
                held.insert(directory.to_owned(), open_existing(directory, words)?);
            }
            (Some("drop"), Some(directory)) => {
                held.remove(directory);
            }
            (Some("read"), None) => {
                let (mut files, mut bytes) = (0, 0);
                for file in held.values().flatten() {
                    files += 1;
                    bytes += read_whole(file, &mut page)?;
                }
                println!("{files} {bytes}");
            }
            _ => return Err(io::Error::other(format!("not understood: {line:?}"))),
        }
    }
    Ok(())
}
