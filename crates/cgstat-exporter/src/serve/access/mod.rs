//! Who may connect and ask: the rules of `--web.config.file`, kept current as its files change.

mod demands;
mod file;
mod headers;
mod passwords;
mod rate;
#[cfg_attr(not(feature = "tls"), path = "without_tls.rs")]
mod tls;

use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use nix::libc::{EIO, EMFILE, ENFILE, ENOMEM, ESTALE};

use super::lock;
use crate::telemetry::{Degradation, Telemetry};
pub use demands::Demands;
use file::{TlsConfig, WebConfig};
pub use passwords::Verdict;
use passwords::{Checker, Users};
use rate::{Bucket, Limit};
use tls::Tls;

const TLS_NOT_BUILT: &str = "tls_server_config asks for TLS, but this exporter was built without \
    the Cargo feature `tls`; use a build that has it, or remove tls_server_config";

/// What a usable file may not have meant. They are logged once it is in force.
type Warnings = Vec<String>;

#[derive(Default)]
pub struct Rules {
    pub tls: Option<Tls>,
    /// Added to every response.
    pub headers: HeaderMap,
    users: Option<Users>,
    limit: Option<Limit>,
    warnings: Warnings,
    /// The file has since asked for TLS, which this build lacks.
    is_suspended: AtomicBool,
}

impl Rules {
    fn read(path: &Path, files: &mut Files, checker: &Arc<Checker>) -> Result<Self, String> {
        let config = WebConfig::parse(&files.read(path)?)?;
        let directory = path.parent().unwrap_or(path);
        let mut read_beside = |name: &Path| files.read(&directory.join(name));
        let (http, mut warnings) = (config.http_server_config, Warnings::new());
        let tls = match config.tls_server_config {
            Some(tls) if tls == TlsConfig::default() => {
                warnings.push("tls_server_config is empty, so there is no TLS".into());
                None
            }
            Some(tls) => Some(Tls::new(&tls, http.http2, &mut read_beside, &mut warnings)?),
            None => None,
        };
        let users = match config.basic_auth_users {
            Some(users) if users.is_empty() => {
                warnings.push("basic_auth_users lists no user, so no password is needed".into());
                None
            }
            Some(users) => Some(Users::new(users, checker)?),
            None => None,
        };
        if tls.is_none() && users.is_none() {
            warnings.push("nothing is protected: it asks for neither TLS nor passwords".into());
        }
        Ok(Self {
            tls,
            headers: headers::parse(&http.headers, &mut warnings)?,
            users,
            limit: Limit::new(&config.rate_limit, &mut warnings)?,
            warnings,
            is_suspended: AtomicBool::new(false),
        })
    }

    /// Why nothing may be served until the file is mended.
    pub fn suspension(&self) -> Option<&'static str> {
        (self.is_suspended.load(Ordering::Relaxed)).then_some(TLS_NOT_BUILT)
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// What a client has to show, as the end of a sentence.
    pub fn demands(&self) -> &'static str {
        let certificate = self.handshake().is_some_and(|it| it.certificate);
        match (certificate, self.users.is_some()) {
            (true, true) => " for clients with a certificate and a password",
            (true, false) => " for clients with a certificate",
            (false, true) => " for clients with a password",
            (false, false) => "",
        }
    }

    /// What the handshake of a new connection checks. `None` without TLS.
    pub fn handshake(&self) -> Option<Demands> {
        self.tls.as_ref().map(|tls| tls.demands)
    }

    pub async fn check_password(&self, peer: IpAddr, headers: &HeaderMap) -> Verdict {
        match &self.users {
            Some(users) => users.check(peer, headers).await,
            None => Verdict::Right,
        }
    }

    /// Each protection by name, and whether it is on.
    fn protections(&self) -> [(&'static str, bool); 6] {
        let demands = self.handshake().unwrap_or_default();
        [
            ("TLS", self.tls.is_some()),
            ("client certificates", demands.certificate),
            (
                "the check against client_ca_file",
                demands.trusted_certificate,
            ),
            (
                "client_ca_file",
                self.tls.as_ref().is_some_and(|tls| tls.has_authorities),
            ),
            ("client_allowed_sans", demands.listed_name),
            ("passwords", self.users.is_some()),
        ]
    }

    fn warn(&self, path: &Path) {
        for warning in &self.warnings {
            log::warn!("{}: {warning}", path.display());
        }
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
    bucket: Mutex<Bucket>,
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
        rules.warn(path);
        Ok(Self {
            source: Some(Source {
                path: path.into(),
                checker,
                bucket: Mutex::new(Bucket::new(rules.limit)),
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

    /// Counts a request against `rate_limit`, or says in how many seconds to try again.
    pub fn take_token(&self) -> Result<(), u64> {
        (self.source.as_ref()).map_or(Ok(()), |source| lock(&source.bucket).take(Instant::now()))
    }

    /// The time in which the rate limit, if there is one, allows one more request.
    pub fn token_interval(&self) -> Option<Duration> {
        lock(&self.source.as_ref()?.bucket).interval()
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
            Ok(mut new) => {
                let is_whole = lock(&self.bucket).tighten(new.limit, &mut new.warnings);
                new.warn(&self.path);
                *rules = Arc::new(new);
                log::info!("reloaded {path}");
                match is_whole {
                    true => degraded.end(Degradation::WebConfig),
                    false => degraded.begin(
                        Degradation::WebConfig,
                        format_args!("rate_limit is tighter than in {path} until a restart"),
                    ),
                }
            }
            // The previous settings would go on serving in clear text, and no retry can change that.
            Err(problem) if problem == TLS_NOT_BUILT => {
                rules.is_suspended.store(true, Ordering::Relaxed);
                log::error!("cannot reload {path}: {problem}");
                degraded.begin(
                    Degradation::WebConfig,
                    format_args!("refusing every request until {path} can be used"),
                );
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
        match pairs.find(|((_, before), (_, now))| *before && !now) {
            Some(((name, _), _)) => Err(format!("giving up {name} needs a restart")),
            None => Ok(new),
        }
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
