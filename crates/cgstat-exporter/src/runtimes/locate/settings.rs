//! Reads the runtimes' configuration files, which are the administrator's or a user's.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::host::{Account, Fault, HostDir, read_settings};
use crate::runtimes::context::Context;

const MAX_DROP_INS: usize = 32;

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub context: &'a Context,
    /// The user who chooses the files' paths and contents, if it is not the administrator.
    pub author: Option<&'a Account<'a>>,
}

impl<'a> Settings<'a> {
    pub fn of_system(context: &'a Context) -> Self {
        let author = None;
        Self { context, author }
    }

    pub fn uid(self) -> u32 {
        self.author.map_or(0, |account| account.uid)
    }

    fn reach(self, on_host: &Path) -> Result<PathBuf, Fault> {
        let host = &self.context.host;
        match self.author {
            Some(account) => (account.hazards.reach(host, on_host))
                .find(|path| path.symlink_metadata().is_ok())
                .ok_or(Fault::Missing),
            None => Ok(host.path(on_host)),
        }
    }

    /// `None` for a file that is absent or unusable. The runtime's other traces stand in for it.
    /// Of a parser's error only the line is kept, since its message may quote a secret.
    fn parse<T>(self, on_host: &Path, parse: impl FnOnce(&str) -> Result<T, usize>) -> Option<T> {
        let text = (self.reach(on_host)).and_then(|it| read_settings(&it, self.author.is_some()));
        let (fault, place) = match text.map(|text| parse(&text)) {
            Ok(Ok(settings)) => return Some(settings),
            Ok(Err(line)) => (Fault::Malformed, format!(" at line {line}")),
            Err(fault) => (fault, String::new()),
        };
        let _ = self.context.unless_shortage(fault);
        // A closed file matters only if names are missing, and that is reported. What is wrong
        // with a user's file is not for the administrator to mend.
        if self.author.is_none() && !matches!(fault, Fault::Missing | Fault::Denied) {
            let file = on_host.display();
            let message = format_args!("cannot read the settings in {file}: {fault}{place}");
            (self.context.telemetry.errors).report(fault.metadata_kind(), message);
        }
        None
    }

    /// An empty file has no settings.
    pub fn json(self, on_host: &Path) -> Option<serde_json::Map<String, serde_json::Value>> {
        self.parse(on_host, |text| match text.trim_end() {
            "" => Ok(serde_json::Map::new()),
            text => serde_json::from_str(text).map_err(|error| error.line()),
        })
    }

    pub fn toml(self, on_host: &Path) -> Option<toml::Table> {
        self.parse(on_host, |text| {
            text.parse().map_err(|error: toml::de::Error| {
                let before = text.bytes().take(error.span().map_or(0, |span| span.start));
                1 + before.filter(|&byte| byte == b'\n').count()
            })
        })
    }

    /// The files in `dir` whose names end with `suffix`, by their names.
    pub fn drop_ins(self, dir: &Path, suffix: &str) -> BTreeMap<OsString, PathBuf> {
        let mut files = BTreeMap::new();
        let collect = |name: &[u8]| {
            if name.ends_with(suffix.as_bytes()) {
                let name = OsStr::from_bytes(name);
                files.insert(name.to_owned(), dir.join(name));
            }
            // The later ones override the earlier.
            if files.len() > MAX_DROP_INS {
                files.pop_first();
            }
        };
        let listed = (self.reach(dir)).and_then(|dir| HostDir::open(&dir)?.for_each_name(collect));
        let _ = listed.or_else(|fault| self.context.unless_shortage(fault));
        files
    }
}

/// The text at a path of keys, unless it is empty, which the runtimes take for the default.
pub fn text_at<'a>(table: &'a toml::Table, keys: &[&str]) -> Option<&'a str> {
    let (last, outer) = keys.split_last()?;
    let table = (outer.iter()).try_fold(table, |table, key| table.get(*key)?.as_table())?;
    table.get(*last)?.as_str().filter(|text| !text.is_empty())
}
