//! Copies the committed state of a SQLite database into memory.
//!
//! Left to open the files itself, SQLite would take locks that the owner must wait for, create files
//! beside a database in WAL mode, and block on a FIFO. The layout of its files is documented at
//! <https://www.sqlite.org/fileformat.html>.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, MAIN_DB};

use super::dir::{Fingerprint, HostDir, Stamp};
use super::fault::{Fault, optional};

const MAX_BYTES: u64 = 64 << 20;
/// A commit takes a few milliseconds, which are worth waiting out.
const BUSY_PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(25)];
/// Two bytes of the database's header that are 1 with a rollback journal and 2 with a log.
const FORMAT_VERSIONS: std::ops::Range<u64> = 18..20;
const LOG_HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
/// With the lowest bit set, checksums read their words as big-endian.
const LOG_MAGIC: u32 = 0x377f_0682;

/// Equal states other than the default prove that nothing was committed in between.
pub fn state(dir: &HostDir, name: &str) -> Result<Fingerprint, Fault> {
    let (state, is_settled) = stamps(dir, name)?;
    Ok(if is_settled {
        state
    } else {
        Fingerprint::default()
    })
}

fn stamps(dir: &HostDir, name: &str) -> Result<(Fingerprint, bool), Fault> {
    let database = dir.stamp(format_args!("{name}"))?;
    let log = optional(dir.stamp(format_args!("{name}-wal")))?;
    let is_settled = database.is_settled && log.is_none_or(|log| log.is_settled);
    Ok((
        Fingerprint::of((database.state, log.map(|log| log.state))),
        is_settled,
    ))
}

pub fn load(dir: &HostDir, name: &str) -> Result<Connection, Fault> {
    let mut pauses = BUSY_PAUSES.into_iter();
    let connection = loop {
        match (copy_between_commits(dir, name), pauses.next()) {
            (Err(Fault::Busy), Some(pause)) => std::thread::sleep(pause),
            (loaded, _) => break loaded?,
        }
    };
    // A view in place of a table could run for ever.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    Ok(connection)
}

/// Drops SQLite's message, which can quote the database.
impl From<rusqlite::Error> for Fault {
    fn from(_: rusqlite::Error) -> Self {
        Self::Malformed
    }
}

fn copy_between_commits(dir: &HostDir, name: &str) -> Result<Connection, Fault> {
    let before = state_between_commits(dir, name)?;
    let copy = copy(dir, name);
    match state_between_commits(dir, name)? == before {
        true => copy,
        false => Err(Fault::Busy),
    }
}

fn state_between_commits(dir: &HostDir, name: &str) -> Result<Fingerprint, Fault> {
    // A rollback journal gets its magic number just before the database itself is written to.
    let mut magic = [0];
    if let Some((journal, _)) = optional(dir.file(format_args!("{name}-journal")))?
        && journal.read_at(&mut magic, 0)? == 1
        && magic != [0]
    {
        return Err(Fault::Busy);
    }
    Ok(stamps(dir, name)?.0)
}

fn copy(dir: &HostDir, name: &str) -> Result<Connection, Fault> {
    let within_limit = |(file, stamp): (File, Stamp)| match stamp.size {
        ..=MAX_BYTES => Ok((file, stamp.size)),
        _ => Err(Fault::TooLarge),
    };
    let (database, size) = within_limit(dir.file(format_args!("{name}"))?)?;
    let log = match optional(dir.file(format_args!("{name}-wal")))? {
        Some(log) => Log::scan(within_limit(log)?.0),
        None => None,
    };
    let size = match log.as_ref().map_or(size, |log| log.database_size) {
        0 => return Err(Fault::Malformed),
        size @ ..=MAX_BYTES => size,
        _ => return Err(Fault::TooLarge),
    };
    let mut connection = Connection::open_in_memory()?;
    connection.deserialize_read_exact(
        MAIN_DB,
        Committed {
            database,
            log,
            position: 0,
        },
        size as usize,
        true,
    )?;
    Ok(connection)
}

/// The committed part of a write-ahead log.
struct Log {
    file: File,
    page_size: u64,
    database_size: u64,
    /// Where the latest version of each page is. Pages count from 1.
    offsets: HashMap<u64, u64>,
}

impl Log {
    /// `None` if the log holds no commit.
    fn scan(mut file: File) -> Option<Self> {
        let mut header = [0; LOG_HEADER_BYTES];
        file.read_exact(&mut header).ok()?;
        let (magic, page_size, salts) = (word(&header, 0), word(&header, 2), &header[16..24]);
        let decode = if magic & 1 == 1 {
            u32::from_be_bytes
        } else {
            u32::from_le_bytes
        };
        let add = |sums: [u32; 2], bytes: &[u8]| {
            bytes
                .as_chunks::<4>()
                .0
                .chunks_exact(2)
                .fold(sums, |[first, second], pair| {
                    let first = first.wrapping_add(decode(pair[0])).wrapping_add(second);
                    [
                        first,
                        second.wrapping_add(decode(pair[1])).wrapping_add(first),
                    ]
                })
        };
        let mut sums = add([0, 0], &header[..24]);
        if magic & !1 != LOG_MAGIC
            || !(512..=65536).contains(&page_size)
            || sums != [word(&header, 6), word(&header, 7)]
        {
            return None;
        }

        let mut frame = vec![0; FRAME_HEADER_BYTES + page_size as usize];
        let mut offset = (LOG_HEADER_BYTES + FRAME_HEADER_BYTES) as u64;
        let (mut offsets, mut uncommitted, mut pages) = (HashMap::new(), Vec::new(), None);
        while offset < MAX_BYTES && file.read_exact(&mut frame).is_ok() {
            sums = add(add(sums, &frame[..8]), &frame[FRAME_HEADER_BYTES..]);
            if &frame[8..16] != salts || sums != [word(&frame, 4), word(&frame, 5)] {
                break;
            }
            uncommitted.push((u64::from(word(&frame, 0)), offset));
            offset += frame.len() as u64;
            // The last frame of a commit gives the size of the database.
            if word(&frame, 1) != 0 {
                pages = Some(u64::from(word(&frame, 1)));
                offsets.extend(uncommitted.drain(..));
            }
        }
        let page_size = u64::from(page_size);
        Some(Self {
            file,
            page_size,
            database_size: pages? * page_size,
            offsets,
        })
    }
}

fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_be_bytes(bytes.as_chunks().0[index])
}

/// The database with its log applied.
struct Committed {
    database: File,
    log: Option<Log>,
    position: u64,
}

impl Read for Committed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut file, mut offset, mut room) = (&self.database, self.position, buffer.len());
        if let Some(log) = &self.log {
            let (page, within) = (
                self.position / log.page_size + 1,
                self.position % log.page_size,
            );
            room = room.min((log.page_size - within) as usize);
            if let Some(start) = log.offsets.get(&page) {
                (file, offset) = (&log.file, start + within);
            }
        }
        let length = file.read_at(&mut buffer[..room], offset)?;
        let range = self.position..self.position + length as u64;
        // SQLite refuses a database in memory that claims to have a log.
        for position in FORMAT_VERSIONS.filter(|position| range.contains(position)) {
            buffer[(position - range.start) as usize] = 1;
        }
        self.position = range.end;
        Ok(length)
    }
}
