//! The pages of a database as of one commit. No lock keeps them so: a reader asks afterwards
//! whether they still are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::log::{self, Log};
use crate::host::{Fault, Fingerprint, HostDir, optional};

pub const HEADER_BYTES: usize = 100;
const MAGIC: &[u8] = b"SQLite format 3\0";
const UTF_8: [u8; 4] = [0, 0, 0, 1];
const MIN_USABLE_BYTES: usize = 480;
/// For the pages that many searches pass through.
const MAX_KEPT_BYTES: usize = 512 << 10;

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

/// A rollback journal gets its magic number just before the database itself is written to.
fn require_cold_journal(dir: &HostDir, name: &str) -> Result<(), Fault> {
    match optional(dir.file(format_args!("{name}-journal")))? {
        Some((journal, _)) if start_of(&journal)? != [0] => Err(Fault::Busy),
        _ => Ok(()),
    }
}

/// Filled up with zeros if the file is shorter.
fn start_of<const BYTES: usize>(file: &File) -> Result<[u8; BYTES], Fault> {
    let mut start = [0; BYTES];
    file.read_at(&mut start, 0)?;
    Ok(start)
}

/// The open files, and what they looked like at first.
pub struct Files {
    database: File,
    log: Option<File>,
    stamps: Fingerprint,
    headers: Fingerprint,
}

impl Files {
    pub fn open(dir: &HostDir, name: &str) -> Result<Self, Fault> {
        let mut files = Self {
            stamps: stamps(dir, name)?.0,
            database: dir.file(format_args!("{name}"))?.0,
            log: optional(dir.file(format_args!("{name}-wal")))?.map(|(file, _)| file),
            headers: Fingerprint::default(),
        };
        files.headers = files.read_headers()?;
        // This comes last here and first below, so a commit that overlaps a read fails one check.
        require_cold_journal(dir, name)?;
        Ok(files)
    }

    /// [`Fault::Busy`] if what was read since they were opened may be torn or uncommitted.
    pub fn require_unchanged(&self, dir: &HostDir, name: &str) -> Result<(), Fault> {
        require_cold_journal(dir, name)?;
        match (self.read_headers()?, stamps(dir, name)?.0) == (self.headers, self.stamps) {
            true => Ok(()),
            false => Err(Fault::Busy),
        }
    }

    /// They count commits and restarts of the log, even those within one tick of the clock.
    fn read_headers(&self) -> Result<Fingerprint, Fault> {
        let database = start_of::<HEADER_BYTES>(&self.database)?;
        let log = self.log.as_ref().map(start_of::<{ log::HEADER_BYTES }>);
        Ok(Fingerprint::of((database, log.transpose()?)))
    }
}

/// Where in the files each page is.
pub struct Pages {
    log: Option<Log>,
    size: usize,
    /// The size without the bytes at the end that are reserved for extensions.
    pub usable: usize,
    kept: RefCell<HashMap<u32, Vec<u8>>>,
}

impl Pages {
    pub fn find(files: &Files) -> Result<Self, Fault> {
        let mut pages = Self {
            log: files.log.as_ref().map_or(Ok(None), Log::scan)?,
            size: 0,
            usable: HEADER_BYTES,
            kept: RefCell::default(),
        };
        let header = pages.read(files, 1)?;
        pages.size = match u16::from_be_bytes([header[16], header[17]]) {
            1 => 65536,
            size => size.into(),
        };
        pages.usable = pages.size.saturating_sub(header[20].into());
        let is_valid = header.starts_with(MAGIC)
            && header[56..60] == UTF_8
            && pages.size.is_power_of_two()
            && pages.usable >= MIN_USABLE_BYTES
            && (pages.log.as_ref()).is_none_or(|log| log.page_size == pages.size);
        is_valid.then_some(pages).ok_or(Fault::Malformed)
    }

    /// Spares reading a page again.
    pub fn keep(&self, number: u32, page: &[u8]) {
        let mut kept = self.kept.borrow_mut();
        if (kept.len() + 1) * self.size <= MAX_KEPT_BYTES {
            kept.entry(number).or_insert_with(|| page.into());
        }
    }

    /// The usable bytes of a page. Pages count from 1.
    pub fn read(&self, files: &Files, number: u32) -> Result<Vec<u8>, Fault> {
        if let Some(page) = self.kept.borrow().get(&number) {
            return Ok(page.clone());
        }
        let index = number.checked_sub(1).ok_or(Fault::Malformed)?;
        let logged = (self.log.as_ref()).and_then(|log| log.offsets.get(&number).copied());
        let in_database = (&files.database, u64::from(index) * self.size as u64);
        let (file, offset) = files.log.as_ref().zip(logged).unwrap_or(in_database);
        let mut page = vec![0; self.usable];
        file.read_exact_at(&mut page, offset)?;
        Ok(page)
    }
}
