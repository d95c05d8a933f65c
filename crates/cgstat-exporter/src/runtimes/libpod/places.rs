//! Where the databases of one of Podman's stores may be.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::host::{Fault, FaultLog, Host, HostDir, Users, read_settings};
use crate::model::Origin;
use crate::telemetry::Telemetry;

const SYSTEM_SETTINGS: [&str; 2] = ["/usr/share/containers", "/etc/containers"];
/// Below the user's home.
const USER_SETTINGS: &str = ".config/containers";
const MAX_DROP_INS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sqlite,
    /// Podman's only one before 4.5, and still that of hosts which were upgraded from before 4.8.
    Bolt,
}

impl Format {
    pub const fn file(self) -> &'static str {
        match self {
            Self::Sqlite => "db.sql",
            Self::Bolt => "bolt_state.db",
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    engine: Engine,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Engine {
    static_dir: Option<PathBuf>,
    tmp_dir: Option<PathBuf>,
}

/// Each directory, and the format that a database there would have. One store can have several,
/// since `--transient-store` is a choice of each command.
pub fn places(origin: &Origin, host: &Host, telemetry: &Arc<Telemetry>) -> Vec<(PathBuf, Format)> {
    let mut places = vec![(origin.root.clone(), Format::Sqlite)];
    let mut static_dirs = vec![origin.root.join("libpod")];
    let tmp_dir = match origin.user {
        Some(uid) => format!("/run/user/{uid}/libpod/tmp"),
        None => "/run/libpod".into(),
    };
    let mut tmp_dirs = Vec::from_iter(host.path_for(origin.user, Path::new(&tmp_dir)));
    for Engine {
        static_dir,
        tmp_dir,
    } in settings(origin.user, host, telemetry)
    {
        let on_host =
            |dir: Option<PathBuf>| host.path_for(origin.user, &dir.filter(|it| it.is_absolute())?);
        static_dirs.extend(on_host(static_dir));
        tmp_dirs.extend(on_host(tmp_dir));
    }
    for dir in static_dirs {
        places.extend([(dir.clone(), Format::Sqlite), (dir, Format::Bolt)]);
    }
    places.extend(origin.run.clone().map(|dir| (dir, Format::Sqlite)));
    places.extend(tmp_dirs.into_iter().map(|dir| (dir, Format::Bolt)));
    places
}

/// What each `containers.conf` says. Which of them wins does not matter, since all places are tried.
fn settings(user: Option<u32>, host: &Host, telemetry: &Arc<Telemetry>) -> Vec<Engine> {
    let faults = FaultLog(telemetry.clone());
    let home = |uid| Some(Users::new(host, faults.clone()).home(uid)?.to_owned());
    let own = user.and_then(home).map(|home| home.join(USER_SETTINGS));
    let dirs = SYSTEM_SETTINGS.into_iter().map(|dir| (None, dir.into()));
    let read = |(author, file): (Option<u32>, PathBuf)| {
        let text = read_settings(&host.path_for(author, &file)?, author.is_some()).ok()?;
        // The database is nearly always in its usual place, so closed settings are no loss.
        let settings = toml::from_str::<Settings>(&text).ok();
        if settings.is_none() && author.is_none() {
            faults.report(Fault::Malformed, format_args!("{}", file.display()));
        }
        Some(settings?.engine)
    };
    let files = (dirs.chain(own.map(|dir| (user, dir))))
        .flat_map(|(author, dir)| std::iter::repeat(author).zip(files_in(&dir, author, host)));
    files.filter_map(read).collect()
}

fn files_in(dir: &Path, author: Option<u32>, host: &Host) -> Vec<PathBuf> {
    let mut files = vec![dir.join("containers.conf")];
    let drop_ins = dir.join("containers.conf.d");
    if let Some(Ok(listed)) = host
        .path_for(author, &drop_ins)
        .map(|it| HostDir::open(&it))
    {
        // What was listed before a fault is still of use.
        let _ = listed.for_each_name(|name| {
            if name.ends_with(b".conf") && files.len() <= MAX_DROP_INS {
                files.push(drop_ins.join(&*String::from_utf8_lossy(name)));
            }
        });
    }
    files
}
