//! The settings of Docker's daemons, from their arguments and their files.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::daemons::{self, DOCKERD};
use super::settings::Settings;
use crate::host::Arguments;
use crate::runtimes::context::Context;

const SYSTEM_FILE: &str = "/etc/docker/daemon.json";
const USERS_FILE: &str = ".config/docker/daemon.json";

pub struct Dockerd {
    /// `None` if the daemon was not seen to run.
    arguments: Option<Arguments>,
    /// `None` if it is absent, out of sight or unusable.
    file: Option<Map<String, Value>>,
}

impl Dockerd {
    /// Each daemon that the author of `settings` runs, or else the one that they would start.
    pub fn all(settings: Settings<'_>) -> Vec<Self> {
        let running = daemons::running(DOCKERD, settings.uid(), settings.context);
        let mut all: Vec<_> = running.into_iter().map(|it| Some(it.arguments)).collect();
        if all.is_empty() {
            all.push(None);
        }
        let read = |arguments: Option<Arguments>| {
            let chosen = (arguments.as_ref()).and_then(|it| it.path(&["--config-file"]));
            let path = chosen.or_else(|| match settings.author {
                Some(account) => account.in_home(USERS_FILE),
                None => Some(SYSTEM_FILE.into()),
            });
            let file = path.and_then(|path| settings.json(&path));
            Self { arguments, file }
        };
        all.into_iter().map(read).collect()
    }

    /// There is at least one.
    pub fn of_system(context: &Context) -> Vec<Self> {
        Self::all(Settings::of_system(context))
    }

    /// Whether it is seen to run, and the file that its arguments name, if any, could be read.
    pub fn is_known(&self) -> bool {
        (self.arguments.as_ref())
            .is_some_and(|it| self.file.is_some() || it.path(&["--config-file"]).is_none())
    }

    /// The values of a flag, or else those of the key that stands for it in the file.
    pub fn values(&self, flags: &[&str], key: &str) -> Vec<String> {
        let given = self.arguments.iter().flat_map(|it| it.values(flags));
        let mut values: Vec<String> = given.map(|it| String::from_utf8_lossy(it).into()).collect();
        if values.is_empty()
            && let Some(value) = self.file.as_ref().and_then(|file| file.get(key))
        {
            let list = value
                .as_array()
                .map_or(std::slice::from_ref(value), |it| it);
            values.extend(list.iter().filter_map(Value::as_str).map(String::from));
        }
        values.retain(|value| !value.is_empty());
        values
    }

    /// `graph` is its name before Docker 23.
    pub fn data_root(&self) -> Option<PathBuf> {
        let new = self.values(&["--data-root"], "data-root").pop();
        (new.or_else(|| self.values(&["--graph", "-g"], "graph").pop())).map(Into::into)
    }

    pub fn exec_root(&self) -> Option<PathBuf> {
        (self.values(&["--exec-root"], "exec-root").pop()).map(Into::into)
    }
}
