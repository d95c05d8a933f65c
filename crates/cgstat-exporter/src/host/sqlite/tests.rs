//! Holds the reader to what SQLite itself finds in the same files.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use allocation_counter::measure;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::{Connection, OptionalExtension};
use tempfile::TempDir;

use super::{Column, Reader};
use crate::host::{Fault, HostDir};

const COLUMN: Column = Column {
    file: "db",
    table: "Things",
    name: "Data",
};
const TABLES: [&str; 4] = [
    "Things(ID TEXT PRIMARY KEY NOT NULL, Name TEXT UNIQUE, Size DECIMAL(4, 2), Data TEXT, CHECK (ID <> ''))",
    "things (\n id text primary key, \"data\")",
    "Things (ID TEXT PRIMARY KEY DESC, Data)",
    "Things (ID, Name UNIQUE, Data)",
];

struct Database {
    writer: Connection,
    folder: TempDir,
}

impl Database {
    fn new(pragmas: &str, table: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let writer = Connection::open(folder.path().join(COLUMN.file)).unwrap();
        // The other tables spread the schema over several pages.
        let others = (0..12).map(|it| format!("CREATE TABLE Other{it} (ID TEXT PRIMARY KEY);"));
        let others: String = others.collect();
        let setup = format!("PRAGMA synchronous = OFF; {pragmas}; {others} CREATE TABLE {table}");
        writer.execute_batch(&setup).unwrap();
        Self { writer, folder }
    }

    fn put(&self, row_id: Option<i64>, key: &str, data: &[u8]) {
        self.delete(key);
        let insert = "INSERT OR REPLACE INTO Things (rowid, ID, Data) VALUES (?1, ?2, ?3)";
        self.writer.execute(insert, (row_id, key, data)).unwrap();
    }

    fn delete(&self, key: &str) {
        let delete = "DELETE FROM Things WHERE ID = ?1";
        self.writer.execute(delete, [key]).unwrap();
    }

    fn select(&self, key: &str) -> Result<Vec<u8>, Fault> {
        let select = "SELECT Data FROM Things WHERE ID = ?1";
        let found = self.writer.query_row(select, [key], |row| row.get(0));
        found.optional().unwrap().ok_or(Fault::Missing)
    }

    fn reader(&self) -> Reader {
        Reader::new(HostDir::open(self.folder.path()).unwrap(), COLUMN)
    }
}

/// Some are long enough to overflow a page of the index.
fn key(number: u8) -> String {
    format!("{number:02x}").repeat([1, 32, 60, 700][usize::from(number % 4)])
}

fn data(seed: u8, length: usize) -> Vec<u8> {
    (0..length).map(|it| (it % 251) as u8 ^ seed).collect()
}

fn row_ids() -> impl Strategy<Value = Option<i64>> {
    prop::option::of((any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn finds_what_sqlite_finds(
        page_size in prop::sample::select(vec![512, 512, 1024, 4096, 65536]),
        vacuum in 0..2,
        journal in prop::sample::select(vec!["DELETE", "TRUNCATE", "PERSIST", "WAL", "WAL"]),
        table in prop::sample::select(&TABLES[..]),
        commits in prop::collection::vec(prop::collection::vec(
            (any::<u8>(), row_ids(), prop::option::weighted(0.8, prop_oneof![0..1100_usize, 0..9000_usize])),
            0..150,
        ), 1..4),
    ) {
        let pragmas = format!(
            "PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = {vacuum}; PRAGMA journal_mode = {journal}; PRAGMA wal_autocheckpoint = 200"
        );
        let database = Database::new(&pragmas, table);
        let mut reader = database.reader();
        for changes in commits {
            database.writer.execute_batch("BEGIN").unwrap();
            for &(number, row_id, length) in &changes {
                match length {
                    Some(length) => database.put(row_id, &key(number), &data(number, length)),
                    None => database.delete(&key(number)),
                }
            }
            database.writer.execute_batch("COMMIT").unwrap();
            let changed = changes.iter().map(|change| change.0);
            for key in changed.chain((0..=255).step_by(15)).map(key) {
                prop_assert_eq!(reader.get(key.as_bytes()), database.select(&key));
            }
        }
    }
}

#[test]
fn a_row_of_any_length_is_split_as_sqlite_splits_it() {
    let database = Database::new("PRAGMA page_size = 512; BEGIN", TABLES[0]);
    // The keys pass every length at which an index's entries change their layout, as the rows do.
    let rows = || (1..1100).map(|length| ("k".repeat(length), data(7, length % 2)));
    for (key, data) in rows() {
        database.put(None, &key, &data);
        database.put(None, &key.len().to_string(), key.as_bytes());
    }
    database.writer.execute_batch("COMMIT").unwrap();
    let mut reader = database.reader();
    for (key, data) in rows() {
        assert_eq!(reader.get(key.as_bytes()), Ok(data));
        assert_eq!(reader.get(key.len().to_string().as_bytes()), Ok(key.into()));
    }
}

#[test]
fn a_damaged_byte_costs_bounded_memory_and_never_panics() {
    let database = Database::new("PRAGMA page_size = 512; BEGIN", TABLES[0]);
    for number in 0..8 {
        database.put(None, &key(number), &data(number, 600));
    }
    database.writer.execute_batch("COMMIT").unwrap();
    let path = database.folder.path().join(COLUMN.file);
    let whole = fs::read(&path).unwrap();
    let file = fs::File::options().write(true).open(path).unwrap();
    let write = |at: usize, byte| {
        std::os::unix::fs::FileExt::write_all_at(&file, &[byte], at as u64).unwrap();
    };
    let mut faults = 0;
    // Headers and the offsets of cells are at the start of a page, and the cells at its end.
    for at in (0..whole.len()).filter(|at| *at < 128 || at % 512 < 16 || at % 512 >= 500) {
        // A page's own number makes a loop of a pointer.
        for byte in [0, 0xff, (at / 512 + 1) as u8] {
            write(at, byte);
            let used = measure(|| {
                faults += usize::from(database.reader().get(key(7).as_bytes()).is_err());
            });
            assert!(used.bytes_max < 20 << 20, "{at} {byte}");
        }
        write(at, whole[at]);
    }
    assert!(faults > 100, "{faults}");
    assert_eq!(database.reader().get(key(7).as_bytes()), Ok(data(7, 600)));
}

#[test]
fn a_row_past_the_limit_costs_only_itself() {
    let database = Database::new("SELECT 1", TABLES[0]);
    database.put(None, "large", &vec![0; 8 << 20]);
    database.put(None, "small", b"1");
    let mut reader = database.reader();
    assert_eq!(reader.get(b"large"), Err(Fault::TooLarge));
    assert_eq!(reader.get(b"small"), Ok(b"1".into()));
}

#[test]
fn a_racing_writer_never_shows_a_torn_row() {
    for journal in ["DELETE", "WAL"] {
        let pragmas = format!("PRAGMA journal_mode = {journal}; PRAGMA wal_autocheckpoint = 20");
        let database = Database::new(&pragmas, TABLES[0]);
        database.put(None, "key", &[0; 30_000]);
        let (folder, is_over) = (database.folder.path(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let is_over = &is_over;
            scope.spawn(move || {
                loop {
                    let is_last = is_over.load(Ordering::SeqCst);
                    match Reader::new(HostDir::open(folder).unwrap(), COLUMN).get(b"key") {
                        Ok(data) => assert!(data == [data[0]; 30_000]),
                        Err(fault) => assert_eq!((fault, is_last), (Fault::Busy, false)),
                    }
                    if is_last {
                        break;
                    }
                }
            });
            for round in 0..=255 {
                database.writer.execute_batch("BEGIN").unwrap();
                database.put(None, "key", &[round; 30_000]);
                database.writer.execute_batch("COMMIT").unwrap();
            }
            is_over.store(true, Ordering::SeqCst);
        });
    }
}
