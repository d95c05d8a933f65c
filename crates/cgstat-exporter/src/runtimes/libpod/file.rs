//! Reads one file of Podman's database, in either format.

use std::path::PathBuf;

use super::column::Column;
use super::places::Format;
use crate::host::{Fault, Fingerprint, HostDir, bolt, optional, sqlite};

impl Column {
    fn in_sqlite(self) -> sqlite::Column {
        let (table, name) = match self {
            Self::Config => ("ContainerConfig", "JSON"),
            Self::State => ("ContainerState", "JSON"),
            Self::ExitCode => ("ContainerExitCode", "ExitCode"),
            Self::ExitTime => ("ContainerExitCode", "Timestamp"),
            Self::Volume => ("VolumeConfig", "JSON"),
        };
        let file = Format::Sqlite.file();
        sqlite::Column { file, table, name }
    }

    fn in_bolt(self, root: &bolt::Bucket<'_>, key: &[u8]) -> Result<Vec<u8>, Fault> {
        match self {
            Self::Config => root.bucket(b"ctr")?.bucket(key)?.get(b"config"),
            Self::State => root.bucket(b"ctr")?.bucket(key)?.get(b"state"),
            Self::ExitCode => root.bucket(b"exit-code")?.get(key),
            Self::ExitTime => root.bucket(b"exit-code-time-stamp")?.get(key),
            Self::Volume => root.bucket(b"vol")?.bucket(key)?.get(b"config"),
        }
    }
}

pub struct File {
    pub dir: PathBuf,
    pub format: Format,
    tables: Vec<(Column, sqlite::Reader)>,
    bolt: Option<bolt::Database>,
}

impl File {
    pub fn new(dir: PathBuf, format: Format) -> Self {
        Self {
            dir,
            format,
            tables: Vec::new(),
            bolt: None,
        }
    }

    pub fn close(&mut self) {
        (self.tables, self.bolt) = (Vec::new(), None);
    }

    pub fn version(&self) -> Result<Fingerprint, Fault> {
        let (dir, name) = (HostDir::open(&self.dir)?, self.format.file());
        match self.format {
            Format::Sqlite => sqlite::state(&dir, name),
            Format::Bolt => Ok(dir.stamp(format_args!("{name}"))?.proof()),
        }
    }

    pub fn get(&mut self, column: Column, key: &[u8]) -> Result<Vec<u8>, Fault> {
        match (self.format, column) {
            (Format::Bolt, _) => self.bolt()?.read(|root| column.in_bolt(&root, key)),
            (Format::Sqlite, Column::ExitCode | Column::ExitTime) => {
                Ok(self.table(column)?.integer(key)?.to_string().into())
            }
            (Format::Sqlite, _) => self.table(column)?.get(key),
        }
    }

    pub fn for_each_volume(&mut self, visit: &mut impl FnMut(&[u8])) -> Result<(), Fault> {
        if self.format == Format::Sqlite {
            return self.table(Column::Volume)?.for_each(visit);
        }
        self.bolt()?.read(|root| {
            let Some(volumes) = optional(root.bucket(b"vol"))? else {
                return Ok(());
            };
            let mut all = Ok(());
            volumes.for_each(|name, _| {
                all = all.and_then(|()| Column::Volume.in_bolt(&root, name).map(|it| visit(&it)));
            })?;
            all
        })
    }

    fn table(&mut self, column: Column) -> Result<&mut sqlite::Reader, Fault> {
        let known = self.tables.iter().position(|it| it.0 == column);
        let position = known.unwrap_or(self.tables.len());
        if known.is_none() {
            let reader = sqlite::Reader::new(HostDir::open(&self.dir)?, column.in_sqlite());
            self.tables.push((column, reader));
        }
        Ok(&mut self.tables[position].1)
    }

    fn bolt(&mut self) -> Result<&bolt::Database, Fault> {
        let open = || bolt::Database::open(&HostDir::open(&self.dir)?, self.format.file());
        let opened = self.bolt.take().map_or_else(open, Ok)?;
        Ok(self.bolt.insert(opened))
    }
}
