//! Who may connect and ask: the rules of `--web.config.file`, kept current as its files change.

mod file;
mod passwords;
mod tls;

use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hyper::HeaderMap;
use nix::libc::{EIO, EMFILE, ENFILE, ENOMEM, ESTALE};

use super::lock;
use crate::telemetry::{Degradation, Telemetry};
use file::WebConfig;
pub use passwords::Verdict;
use passwords::{Checker, Users};
use tls::Tls;

#[derive(Default)]
pub struct Rules {
    pub tls: Option<Tls>,
    /// Added to every response.
    pub headers: HeaderMap,
    users: Option<Users>,
}

impl Rules {
    fn read(path: &Path, files: &mut Files, checker: &Arc<Checker>) -> Result<Self, String> {
        let config = WebConfig::parse(&files.read(path)?)?;
        let directory = path.parent().unwrap_or(path);
        let mut read_beside = |name: &Path| files.read(&directory.join(name));
        let tls = config
            .tls_server_config
            .map(|tls| Tls::new(&tls, &mut read_beside));
        let users = config
            .basic_auth_users
            .map(|users| Users::new(users, checker));
        Ok(Self {
            tls: tls.transpose()?,
            headers: config
                .http_server_config
                .unwrap_or_default()
                .into_headers()?,
            users: users.transpose()?,
        })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// What a client has to show, as the end of a sentence.
    pub fn demands(&self) -> &'static str {
        match self.protections() {
            [_, true, _, true] => " for clients with a certificate and a password",
            [_, true, _, false] => " for clients with a certificate",
            [_, false, _, true] => " for clients with a password",
            [_, false, _, false] => "",
        }
    }

    pub async fn check_password(&self, peer: IpAddr, headers: &HeaderMap) -> Verdict {
        match &self.users {
            Some(users) => users.check(peer, headers).await,
            None => Verdict::Right,
        }
    }

    /// Whether TLS, a client certificate, a listed name in it and a password are needed.
    fn protections(&self) -> [bool; 4] {
        let tls = self.tls.as_ref();
        [
            tls.is_some(),
            tls.is_some_and(Tls::needs_certificate),
            tls.is_some_and(Tls::needs_listed_name),
            self.users.is_some(),
        ]
    }
}

#[derive(Default)]
pub struct Access {
    /// `None` without `--web.config.file`.
    source: Option<Source>,
    current: Mutex<(Arc<Rules>, Files)>,
}

struct Source {
    path: PathBuf,
    checker: Arc<Checker>,
    telemetry: Arc<Telemetry>,
}

impl Access {
    pub fn load(path: Option<&Path>, telemetry: &Arc<Telemetry>) -> Result<Self, String> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        let (mut files, checker) = (Files::default(), Arc::default());
        let rules = Rules::read(path, &mut files, &checker)
            .map_err(|problem| format!("--web.config.file {}: {problem}", path.display()))?;
        if rules.protections() == [false; 4] {
            log::warn!("{} asks for neither TLS nor passwords", path.display());
        }
        Ok(Self {
            source: Some(Source {
                path: path.into(),
                checker,
                telemetry: telemetry.clone(),
            }),
            current: Mutex::new((Arc::new(rules), files)),
        })
    }

    /// Reads the files again if one has changed. Looking on demand costs an idle exporter nothing.
    pub fn rules(&self) -> Arc<Rules> {
        let (rules, files) = &mut *lock(&self.current);
        if let Some(source) = &self.source {
            let is_retry = !files.have_changed();
            if !is_retry || files.must_retry {
                source.reload(rules, files, is_retry);
            }
        }
        rules.clone()
    }

    /// Reads the files again, changed or not, and logs what came of it.
    pub fn reload(&self) {
        let (rules, files) = &mut *lock(&self.current);
        match &self.source {
            Some(source) => source.reload(rules, files, false),
            None => log::info!("SIGHUP: there is no --web.config.file to reload; still serving"),
        }
    }
}

impl Source {
    fn reload(&self, rules: &mut Arc<Rules>, files: &mut Files, is_retry: bool) {
        *files = Files::default();
        let (path, degraded) = (self.path.display(), &self.telemetry.degraded);
        match self.reread(rules, files) {
            Ok(new) => {
                *rules = Arc::new(new);
                log::info!("reloaded {path}");
                degraded.end(Degradation::WebConfig);
            }
            Err(problem) => {
                // Every request retries, so a shortage that lasts would flood the log.
                if !(is_retry && files.must_retry) {
                    log::warn!("cannot reload {path}: {problem}");
                }
                degraded.begin(
                    Degradation::WebConfig,
                    format_args!("keeping the previous settings until {path} can be used"),
                );
            }
        }
    }

    fn reread(&self, old: &Rules, files: &mut Files) -> Result<Rules, String> {
        let new = Rules::read(&self.path, files, &self.checker)?;
        // A file that is half written can be valid, and ask for less than was meant.
        let mut pairs = old.protections().into_iter().zip(new.protections());
        if pairs.any(|(before, now)| before && !now) {
            return Err(
                "giving up TLS, a check of client certificates or passwords needs a restart".into(),
            );
        }
        // Connections that are open already would escape it.
        if old.protections()[..3] != new.protections()[..3] {
            return Err("taking up TLS or a check of client certificates needs a restart".into());
        }
        Ok(new)
    }
}

/// The files that the rules came from, and what each was like.
#[derive(Default)]
struct Files {
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    /// A read failed for a reason that can pass without a change to the file.
    must_retry: bool,
}

/// Inode, size and change time.
type Stamp = (u64, u64, i64, i64);

impl Files {
    fn read(&mut self, path: &Path) -> Result<Vec<u8>, String> {
        // Taken first, so that a write during the read shows as a change.
        self.stamps.push((path.into(), stamp(path)));
        let read = || match fs::metadata(path)?.is_file() {
            true => fs::read(path),
            false => Err(std::io::Error::other("not a regular file")),
        };
        read().map_err(|error| {
            self.must_retry = matches!(
                error.raw_os_error(),
                Some(EMFILE | ENFILE | ENOMEM | EIO | ESTALE)
            );
            format!("cannot read {}: {error}", path.display())
        })
    }

    fn have_changed(&self) -> bool {
        self.stamps
            .iter()
            .any(|(path, known)| stamp(path) != *known)
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}
