//! Holds the reader of databases to SQLite itself, on files with any bytes changed.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rusqlite::{Connection, OptionalExtension};
use tempfile::TempDir;

use crate::host::sqlite::{Column, Reader};
use crate::host::{Fault, HostDir};

const COLUMN: Column = Column {
    file: "db",
    table: "Things",
    name: "Data",
};
const FILES: [&str; 2] = ["db", "db-wal"];
const PAGE_BYTES: usize = 512;
const ROWS: usize = 20;

type Answer = Result<Vec<u8>, Fault>;

/// A database as SQLite wrote it.
struct Original {
    /// In the order of [`FILES`].
    files: [Vec<u8>; 2],
    schema: String,
    answers: Vec<Answer>,
}

/// With and without an index on the key, and with and without a log.
static ORIGINALS: LazyLock<[Original; 4]> = LazyLock::new(|| {
    let key = "TEXT PRIMARY KEY NOT NULL";
    [(key, "OFF"), (key, "WAL"), ("", "OFF"), ("", "WAL")]
        .map(|(key, journal)| original(key, journal))
});

/// The last is in no row, and one overflows a page of the index.
fn keys() -> impl Iterator<Item = String> {
    (0..=ROWS).map(|row| format!("{:02x}", row * 37 % 256).repeat(if row == 7 { 300 } else { 32 }))
}

fn original(key: &str, journal: &str) -> Original {
    let folder = TempDir::new().unwrap();
    let writer = Connection::open(folder.path().join(COLUMN.file)).unwrap();
    let setup = format!(
        "PRAGMA synchronous = OFF; PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = {journal};
         CREATE TABLE Things (ID {key}, Size INTEGER, Data)"
    );
    writer.execute_batch(&setup).unwrap();
    for (row, key) in keys().take(ROWS).enumerate() {
        let data = vec![row as u8; [0, 30, 200, 1200][row % 4]];
        let insert = "INSERT INTO Things VALUES (?1, ?2, ?3)";
        writer
            .execute(insert, (key, 1_i64 << (3 * row), data))
            .unwrap();
        // The last three commits stay in the log.
        if row == ROWS - 4 {
            writer
                .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
                .unwrap();
        }
    }
    let (schema, answers) = ask_sqlite(&writer).unwrap();
    let files = FILES.map(|name| fs::read(folder.path().join(name)).unwrap_or_default());
    Original {
        files,
        schema,
        answers,
    }
}

/// The schema and each key's value, unless SQLite finds the database damaged.
fn ask_sqlite(database: &Connection) -> Option<(String, Vec<Answer>)> {
    let text = |query| {
        database
            .query_row(query, [], |row| row.get::<_, String>(0))
            .ok()
    };
    text("PRAGMA integrity_check(1)").filter(|verdict| verdict == "ok")?;
    let schema = text(
        "SELECT group_concat(type || name || tbl_name || ifnull(sql, '')) FROM sqlite_schema",
    )?;
    let mut select = database
        .prepare("SELECT Data FROM Things WHERE ID = ?1")
        .ok()?;
    let answers = keys().map(|key| {
        let data = select.query_row([key], |row| Ok(row.get_ref(0)?.as_bytes().map(Vec::from)));
        let data = data.optional().ok()?.ok_or(Fault::Missing);
        Some(data.and_then(|data| data.map_err(|_| Fault::Malformed)))
    });
    Some((schema, answers.collect::<Option<_>>()?))
}

/// Gives the header and each frame of a log the right checksum, so that its changes count.
fn seal(log: &mut [u8]) {
    let Some((header, frames)) = log.split_at_mut_checked(32) else {
        return;
    };
    let decode = [u32::from_le_bytes, u32::from_be_bytes][usize::from(header[3] & 1)];
    let mut sums = [0_u32; 2];
    let mut add = |bytes: &[u8]| {
        for (index, &word) in bytes.as_chunks().0.iter().enumerate() {
            sums[index % 2] = sums[0].wrapping_add(sums[1]).wrapping_add(decode(word));
        }
        sums.map(u32::to_be_bytes).concat()
    };
    let sum = add(&header[..24]);
    header[24..].copy_from_slice(&sum);
    for frame in frames.chunks_exact_mut(24 + PAGE_BYTES) {
        add(&frame[..8]);
        let sum = add(&frame[24..]);
        frame[16..24].copy_from_slice(&sum);
    }
}

fn ask_reader(folder: &Path) -> Vec<Answer> {
    let mut reader = Reader::new(HostDir::open(folder).unwrap(), COLUMN);
    keys().map(|key| reader.get(key.as_bytes())).collect()
}

/// A byte of options, and then four bytes for each change: its kind, its place and a value.
pub fn database(input: &[u8]) {
    let [options, changes @ ..] = input else {
        return;
    };
    let original = &ORIGINALS[usize::from(options & 3)];
    let mut files = original.files.clone();
    for &[kind, high, low, value] in changes.as_chunks().0 {
        let file = &mut files[usize::from(kind & 1)];
        let Some(at) = usize::from(u16::from_be_bytes([high, low])).checked_rem(file.len()) else {
            continue;
        };
        let page = at - at % PAGE_BYTES;
        match kind >> 1 {
            127 => file.truncate(at),
            // A page's header and the offsets of its cells.
            64.. => file[page + at % 32] = value,
            _ => file[at] = value,
        }
    }
    if options & 4 != 0 {
        seal(&mut files[1]);
    }
    let folder = TempDir::new().unwrap();
    for (name, contents) in FILES.iter().zip(&files).filter(|it| !it.1.is_empty()) {
        fs::write(folder.path().join(name), contents).unwrap();
    }

    let answers = ask_reader(folder.path());
    if files == original.files {
        assert_eq!(answers, original.answers);
    }
    for answer in &answers {
        assert!(answer.as_ref().map_or(0, Vec::len) <= 8 << 20);
        // Such a fault would make the reader's callers try again for ever.
        assert!(!answer.as_ref().is_err_and(|fault| fault.is_transient()));
    }
    // The reader may refuse a file that SQLite accepts, but must not find something else in it.
    let database = Connection::open(folder.path().join(COLUMN.file)).unwrap();
    let _ = database.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF");
    if let Some((_, expected)) = ask_sqlite(&database).filter(|it| it.0 == original.schema) {
        for ((answer, expected), key) in answers.iter().zip(expected).zip(keys()) {
            assert!(
                *answer == expected || *answer == Err(Fault::Malformed),
                "{key}: {answer:?}, not {expected:?}"
            );
        }
    }
}
