//! Finds a table in the schema, and a value in the table.

use std::time::Duration;

use super::btree::Search;
use super::pages::{Files, Pages};
use super::record::{Value, value};
use crate::host::files::words;
use crate::host::{Fault, HostDir};

/// A commit takes a few milliseconds, which are worth waiting out.
const BUSY_PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(5),
    Duration::from_millis(25),
];
/// The table that describes the others. Its columns are type, name, table, root page and SQL.
const SCHEMA: u32 = 1;

/// A column of a table whose first column is a key of text.
#[derive(Clone, Copy)]
pub struct Column {
    pub file: &'static str,
    pub table: &'static str,
    pub name: &'static str,
}

/// Keeps the database open from the first look-up until it is dropped.
pub struct Reader {
    dir: HostDir,
    column: Column,
    opened: Option<(Files, Result<Table, Fault>)>,
    /// Once it has waited in vain, it does not wait again for each further key.
    has_given_up: bool,
}

impl Reader {
    pub fn new(dir: HostDir, column: Column) -> Self {
        Self {
            dir,
            column,
            opened: None,
            has_given_up: false,
        }
    }

    /// The committed value in the row of `key`, or [`Fault::Missing`].
    pub fn get(&mut self, key: &[u8]) -> Result<Vec<u8>, Fault> {
        self.read(|table, files| table.get(files, key, |value| bytes(value).map(Vec::from)))
    }

    /// The same for a column of integers.
    pub fn integer(&mut self, key: &[u8]) -> Result<i64, Fault> {
        self.read(|table, files| {
            table.get(files, key, |value| match value {
                Value::Integer(integer) => Ok(integer),
                _ => Err(Fault::Malformed),
            })
        })
    }

    /// Visits the committed value of each row.
    pub fn for_each(&mut self, visit: impl FnMut(&[u8])) -> Result<(), Fault> {
        // The search's own limit bounds what is gathered.
        let values = self.read(|table, files| {
            let mut values = Vec::new();
            Search::new(files, &table.pages).scan(table.root, |row| {
                values.push(bytes(value(row, table.column)?)?.to_vec());
                Ok(None::<()>)
            })?;
            Ok(values)
        })?;
        values.iter().map(Vec::as_slice).for_each(visit);
        Ok(())
    }

    fn read<T>(&mut self, ask: impl Fn(&Table, &Files) -> Result<T, Fault>) -> Result<T, Fault> {
        let mut pauses = BUSY_PAUSES.into_iter();
        while !self.has_given_up {
            match (self.read_between_commits(&ask), pauses.next()) {
                (Err(Fault::Busy), Some(pause)) => std::thread::sleep(pause),
                (Err(Fault::Busy), None) => self.has_given_up = true,
                (found, _) => return found,
            }
        }
        Err(Fault::Busy)
    }

    fn read_between_commits<T>(
        &mut self,
        ask: impl Fn(&Table, &Files) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (files, table) = match self.opened.take() {
            Some(opened) => opened,
            None => {
                let files = Files::open(&self.dir, self.column.file)?;
                let table = Table::find(&files, self.column);
                (files, table)
            }
        };
        let found = (table.as_ref().map_err(|&fault| fault)).and_then(|it| ask(it, &files));
        // A fault too may be the work of a writer.
        files.require_unchanged(&self.dir, self.column.file)?;
        self.opened = Some((files, table));
        found
    }
}

struct Table {
    pages: Pages,
    root: u32,
    /// The root of the index on the key. Without one, the rows are searched one by one.
    index: Option<u32>,
    column: usize,
}

impl Table {
    fn find(files: &Files, column: Column) -> Result<Self, Fault> {
        let pages = Pages::find(files)?;
        let mut search = Search::new(files, &pages);
        let (root, sql) = described(&mut search, "table", column.table)?.ok_or(Fault::Malformed)?;
        let position = definitions(&sql).position(|definition| {
            let name = words(definition).next().unwrap_or_default();
            let name = name.iter().filter(|byte| !b"\"`[]".contains(byte));
            (name.map(u8::to_ascii_lowercase)).eq(column.name.to_ascii_lowercase().bytes())
        });
        // SQLite numbers a table's own indexes in the order of their constraints.
        let index = match definitions(&sql).next().is_some_and(is_plain_key) {
            true => {
                let name = format!("sqlite_autoindex_{}_1", column.table);
                described(&mut search, "index", &name)?
            }
            false => None,
        };
        Ok(Self {
            pages,
            root,
            index: index.map(|(root, _)| root),
            column: position.ok_or(Fault::Malformed)?,
        })
    }

    fn get<T>(
        &self,
        files: &Files,
        key: &[u8],
        convert: impl Fn(Value<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let pick = |row: &[u8]| match value(row, 0)? == Value::Text(key) {
            true => convert(value(row, self.column)?).map(Some),
            false => Ok(None),
        };
        let mut search = Search::new(files, &self.pages);
        let Some(index) = self.index else {
            return search.scan(self.root, pick)?.ok_or(Fault::Missing);
        };
        let row_id = search.row_id(index, key)?.ok_or(Fault::Missing)?;
        let row = search.row(self.root, row_id)?.ok_or(Fault::Malformed)?;
        pick(&row)?.ok_or(Fault::Malformed)
    }
}

fn bytes(value: Value<'_>) -> Result<&[u8], Fault> {
    match value {
        Value::Text(bytes) | Value::Blob(bytes) => Ok(bytes),
        Value::Integer(_) | Value::Other => Err(Fault::Malformed),
    }
}

/// The root page and the SQL of a table or an index.
fn described(
    search: &mut Search<'_>,
    kind: &str,
    name: &str,
) -> Result<Option<(u32, Vec<u8>)>, Fault> {
    search.scan(SCHEMA, |row| {
        let is = |found, wanted: &str| matches!(found, Value::Text(text) if text.eq_ignore_ascii_case(wanted.as_bytes()));
        if !(is(value(row, 0)?, kind) && is(value(row, 1)?, name)) {
            return Ok(None);
        }
        let Value::Integer(root) = value(row, 3)? else {
            return Err(Fault::Malformed);
        };
        let sql = match value(row, 4)? {
            Value::Text(sql) => sql.into(),
            _ => Vec::new(),
        };
        Ok(Some((root.try_into().map_err(|_| Fault::Malformed)?, sql)))
    })
}

/// What is between the commas of `CREATE TABLE name (...)`: the columns, and then constraints.
fn definitions(sql: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut depth = 0_isize;
    let is_boundary = move |&byte: &u8| {
        depth += isize::from(byte == b'(') - isize::from(byte == b')');
        matches!((byte, depth), (b'(' | b',', 1) | (b')', 0))
    };
    sql.split(is_boundary).skip(1)
}

/// Whether the column's index is in the order of its bytes, with no `DESC` or `COLLATE`.
fn is_plain_key(definition: &[u8]) -> bool {
    let words = words(definition).skip(1).take(6);
    let words: Vec<_> = words.map(<[u8]>::to_ascii_uppercase).collect();
    matches!(
        &words.join(&b' ')[..],
        b"TEXT PRIMARY KEY" | b"TEXT PRIMARY KEY NOT NULL" | b"TEXT NOT NULL PRIMARY KEY"
    )
}
