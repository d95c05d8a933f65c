//! The rows of Podman's database, whichever format it has and wherever it is.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::column::Column;
use super::file::File;
use super::places::{Format, places};
use crate::host::{Fault, Fingerprint, Host, HostDir, optional};
use crate::model::{ContainerId, Origin};
use crate::telemetry::Telemetry;

/// How often the settings are read again, and a further database is looked for.
const SEARCH_INTERVAL: Duration = Duration::from_secs(60);

/// All the databases of one store. Files stay open from their first use until [`Self::close`].
pub struct Database {
    origin: Arc<Origin>,
    host: Host,
    telemetry: Arc<Telemetry>,
    places: Vec<(PathBuf, Format)>,
    placed: Option<Instant>,
    files: Vec<File>,
    /// Both hold until it is closed.
    version: Option<Result<Fingerprint, Fault>>,
    has_searched: bool,
}

impl Database {
    /// Reads no file.
    pub fn new(origin: &Arc<Origin>, host: &Host, telemetry: &Arc<Telemetry>) -> Self {
        Self {
            origin: origin.clone(),
            host: host.clone(),
            telemetry: telemetry.clone(),
            places: Vec::new(),
            placed: None,
            files: Vec::new(),
            version: None,
            has_searched: false,
        }
    }

    pub fn close(&mut self) {
        (self.version, self.has_searched) = (None, false);
        self.files.iter_mut().for_each(File::close);
    }

    /// Equal versions other than the default prove that nothing was committed in between.
    /// [`Fault::Missing`] if there is no database.
    pub fn version(&mut self) -> Result<Fingerprint, Fault> {
        if let Some(version) = self.version {
            return version;
        }
        if self.placed.is_none_or(|it| it.elapsed() >= SEARCH_INTERVAL) {
            self.places = places(&self.origin, &self.host, &self.telemetry);
            self.placed = Some(Instant::now());
            self.files.clear();
        }
        let version = match self.version_of_files() {
            Err(Fault::Missing) => self.search().and_then(|()| self.version_of_files()),
            version => version,
        };
        *self.version.insert(version)
    }

    /// The first database that was found, or else the usual place.
    pub fn path(&self) -> PathBuf {
        match self.files.first() {
            Some(file) => file.dir.join(file.format.file()),
            None => self.origin.root.join(Format::Sqlite.file()),
        }
    }

    /// The JSON of a container's settings. [`Fault::Missing`] if it is not Podman's.
    pub fn config(&mut self, id: &ContainerId) -> Result<Vec<u8>, Fault> {
        self.get(Column::Config, &id.hex())
    }

    /// The JSON of its state.
    pub fn state(&mut self, id: &ContainerId) -> Result<Vec<u8>, Fault> {
        self.get(Column::State, &id.hex())
    }

    /// The code of its last exit and when that was noted, as text. They outlast its next start.
    pub fn exit(&mut self, id: &ContainerId) -> Result<[Vec<u8>; 2], Fault> {
        let code = self.get(Column::ExitCode, &id.hex())?;
        Ok([code, self.get(Column::ExitTime, &id.hex())?])
    }

    /// Visits the JSON of each volume. One may be visited again if Podman writes meanwhile.
    pub fn for_each_volume(&mut self, mut visit: impl FnMut(&[u8])) -> Result<(), Fault> {
        self.version()?;
        (self.files.iter_mut()).try_for_each(|file| file.for_each_volume(&mut visit))
    }

    fn get(&mut self, column: Column, key: &[u8]) -> Result<Vec<u8>, Fault> {
        self.version()?;
        loop {
            let mut fault = Fault::Missing;
            for file in &mut self.files {
                match file.get(column, key) {
                    Ok(value) => return Ok(value),
                    Err(Fault::Missing) => {}
                    Err(other) => fault = other,
                }
            }
            let known = self.files.len();
            if fault != Fault::Missing || self.has_searched {
                return Err(fault);
            }
            self.search()?;
            if self.files.len() == known {
                return Err(fault);
            }
        }
    }

    fn version_of_files(&self) -> Result<Fingerprint, Fault> {
        let (first, others) = self.files.split_first().ok_or(Fault::Missing)?;
        others.iter().try_fold(first.version()?, |all, file| {
            let both = [all, file.version()?];
            Ok(match both.contains(&Fingerprint::default()) {
                true => Fingerprint::default(),
                false => Fingerprint::of(both),
            })
        })
    }

    /// Brings the list of files up to date. A place that is closed to us matters only if no other
    /// has a database.
    fn search(&mut self) -> Result<(), Fault> {
        self.has_searched = true;
        let mut none_found = Fault::Missing;
        for (dir, format) in &self.places {
            let name = format_args!("{}", format.file());
            let stamp = optional(HostDir::open(dir).and_then(|dir| dir.stamp(name)));
            let is_it = |file: &File| (&file.dir, file.format) == (dir, *format);
            match stamp {
                Ok(Some(_)) if self.files.iter().any(is_it) => {}
                Ok(Some(_)) => self.files.push(File::new(dir.clone(), *format)),
                Err(fault) if fault.is_transient() => return Err(fault),
                Err(Fault::Denied) if dir.starts_with(&self.origin.root) => {
                    none_found = Fault::Denied
                }
                Ok(None) | Err(_) => self.files.retain(|file| !is_it(file)),
            }
        }
        self.files.first().map(drop).ok_or(none_found)
    }
}
