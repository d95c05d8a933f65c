//! Basic authentication against bcrypt hashes, at a bounded cost in CPU.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::serve::lock;

/// Different passwords that may wait for their turn.
const QUEUE_LENGTH: usize = 12;
/// Of those, from one address: a host that guesses must leave room for the scraper's first login.
const QUEUE_SHARE: usize = 4;
/// After a wrong password the checker rests this many times as long as it worked.
const REST_FACTOR: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Right,
    Missing,
    Wrong,
    Busy,
}

/// Stands for a user, a password and a hash, so that no password is kept.
type Fingerprint = Vec<u8>;

pub struct Users {
    hashes: BTreeMap<String, String>,
    checker: Arc<Checker>,
}

impl Users {
    pub fn new(
        listed: BTreeMap<String, Option<String>>,
        checker: &Arc<Checker>,
    ) -> Result<Self, String> {
        let mut hashes = BTreeMap::new();
        for (user, hash) in listed {
            // What follows the colon is meant as the secret.
            if let Some((name, _)) = user.split_once(':') {
                return Err(format!("basic_auth_users: put a space after \"{name}:\""));
            }
            // A block of YAML ends with a line break.
            let hash = hash.unwrap_or_default().trim_end().to_owned();
            let parts = hash.parse::<bcrypt::HashParts>();
            if !parts.is_ok_and(|parts| (4..=31).contains(&parts.get_cost())) {
                return Err(format!(
                    "basic_auth_users: {user} has no bcrypt hash; make one with htpasswd -nB"
                ));
            }
            hashes.insert(user, hash);
        }
        let checker = checker.clone();
        Ok(Self { hashes, checker })
    }

    pub async fn check(&self, peer: IpAddr, headers: &HeaderMap) -> Verdict {
        let Some((user, password)) = credentials(headers) else {
            return Verdict::Missing;
        };
        // An unknown user is checked against another's hash, or timing would tell who exists.
        let own_hash = self.hashes.get(&user);
        let Some(hash) = own_hash.or(self.hashes.values().next()) else {
            return Verdict::Wrong;
        };
        let whole = [hash.as_bytes(), user.as_bytes(), b":", &password].concat();
        let attempt = Attempt {
            fingerprint: Sha256::digest(&whole).to_vec(),
            user: own_hash.is_some().then_some(user),
            hash: hash.clone(),
            password,
        };
        self.checker.check(peer, attempt).await
    }
}

fn credentials(headers: &HeaderMap) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64.decode(encoded.trim()).ok()?;
    let colon = decoded.iter().position(|&byte| byte == b':')?;
    let user = str::from_utf8(&decoded[..colon]).ok()?;
    scheme
        .eq_ignore_ascii_case("basic")
        .then(|| (user.into(), decoded[colon + 1..].into()))
}

struct Attempt {
    fingerprint: Fingerprint,
    /// `None` if there is no such user.
    user: Option<String>,
    hash: String,
    password: Vec<u8>,
}

type Job = (Attempt, watch::Sender<Verdict>);

#[derive(Default)]
struct Ledger {
    /// What each user last got in with.
    accepted: HashMap<String, Fingerprint>,
    /// Requests with the same credentials share one check.
    pending: HashMap<Fingerprint, (IpAddr, watch::Receiver<Verdict>)>,
}

/// Runs bcrypt on a thread of its own, started on first use. It outlives a reload of the rules,
/// and with it the passwords that are known to be right.
#[derive(Default)]
pub struct Checker {
    ledger: Arc<Mutex<Ledger>>,
    queue: OnceLock<SyncSender<Job>>,
}

impl Checker {
    async fn check(&self, peer: IpAddr, attempt: Attempt) -> Verdict {
        let mut verdict = {
            let mut ledger = lock(&self.ledger);
            let accepted = attempt
                .user
                .as_ref()
                .and_then(|user| ledger.accepted.get(user));
            if accepted == Some(&attempt.fingerprint) {
                return Verdict::Right;
            }
            if let Some((_, verdict)) = ledger.pending.get(&attempt.fingerprint) {
                verdict.clone()
            } else {
                let (sender, verdict) = watch::channel(Verdict::Busy);
                let fingerprint = attempt.fingerprint.clone();
                let share = ledger.pending.values().filter(|(from, _)| *from == peer);
                if share.count() >= QUEUE_SHARE || self.queue().try_send((attempt, sender)).is_err()
                {
                    return Verdict::Busy;
                }
                ledger.pending.insert(fingerprint, (peer, verdict.clone()));
                verdict
            }
        };
        let _ = verdict.changed().await;
        *verdict.borrow()
    }

    fn queue(&self) -> &SyncSender<Job> {
        self.queue.get_or_init(|| {
            let (queue, jobs) = mpsc::sync_channel(QUEUE_LENGTH);
            let ledger = self.ledger.clone();
            let thread = thread::Builder::new().name("passwords".into());
            if let Err(error) = thread.spawn(move || work(&jobs, &ledger)) {
                log::error!("cannot start the thread that checks passwords: {error}");
            }
            queue
        })
    }
}

fn work(jobs: &Receiver<Job>, ledger: &Mutex<Ledger>) {
    for (attempt, verdict) in jobs {
        let started = Instant::now();
        let matches = bcrypt::verify(&attempt.password, &attempt.hash).unwrap_or(false);
        let mut ledger = lock(ledger);
        ledger.pending.remove(&attempt.fingerprint);
        if let (true, Some(user)) = (matches, attempt.user) {
            ledger.accepted.insert(user, attempt.fingerprint);
            verdict.send_replace(Verdict::Right);
        } else {
            drop(ledger);
            verdict.send_replace(Verdict::Wrong);
            thread::sleep(started.elapsed() * REST_FACTOR);
        }
    }
}
