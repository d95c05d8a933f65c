//! The least that a scrape can cost: reads the given files of every cgroup, and does nothing else.
//!
//! Usage: `floor held|path`, with the files' paths on standard input, ended by an empty line. Each
//! further line makes it read them all once and answer with the number of bytes.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

fn main() -> io::Result<()> {
    let is_held = match std::env::args().nth(1).as_deref() {
        Some("held") => true,
        Some("path") => false,
        _ => return Err(io::Error::other("usage: floor held|path")),
    };
    let mut lines = io::stdin().lines().map_while(Result::ok);
    let paths: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
    let held: Vec<File> = paths
        .iter()
        .filter(|_| is_held)
        .map(File::open)
        .collect::<Result<_, _>>()?;

    let mut buffer = [0; 4096];
    for _ in lines {
        let bytes: io::Result<usize> = if is_held {
            held.iter().map(|file| file.read_at(&mut buffer, 0)).sum()
        } else {
            paths
                .iter()
                .map(|path| File::open(path)?.read(&mut buffer))
                .sum()
        };
        println!("{}", bytes?);
    }
    Ok(())
}
