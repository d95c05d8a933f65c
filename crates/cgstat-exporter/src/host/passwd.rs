//! The host's accounts, from `/etc/passwd`. A static binary cannot ask NSS, which might also go to
//! the network.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::dir::Fingerprint;
use super::fault::{Fault, FaultLog};
use super::files::lines;
use super::root::Host;
use crate::model::{User, number};
use crate::telemetry::Topic;

const PASSWD: &str = "/etc/passwd";

pub struct Users {
    host: Host,
    faults: FaultLog,
    accounts: Accounts,
    /// The state of the file that `accounts` came from.
    seen: Fingerprint,
    /// Whether the file has been looked at since [`Self::expire`].
    is_current: bool,
    has_been_read: bool,
    was_faulty: bool,
    is_missing: bool,
}

impl Users {
    pub fn new(host: &Host, faults: FaultLog) -> Self {
        Self {
            host: host.clone(),
            faults,
            accounts: Accounts::default(),
            seen: Fingerprint::default(),
            is_current: false,
            has_been_read: false,
            was_faulty: false,
            is_missing: false,
        }
    }

    /// Makes the next question read the file again, if it has changed.
    pub fn expire(&mut self) {
        self.is_current = false;
    }

    /// The name is empty if the file has no such account or cannot be read.
    pub fn user(&mut self, uid: u32) -> User {
        let (name, _) = self.current().find(uid).unwrap_or_default();
        let name = name.into();
        if self.is_missing {
            let mount = self.host.mount_option(PASSWD);
            let message = format_args!(
                "users have no names, because {PASSWD} was not found; mount the host's with {mount}"
            );
            (self.faults.0.missing).report(Topic::Names, PASSWD, message);
        }
        User { uid, name }
    }

    pub fn name(&mut self, uid: u32) -> Option<&str> {
        str::from_utf8(self.current().find(uid)?.0).ok()
    }

    pub fn home(&mut self, uid: u32) -> Option<&Path> {
        let (_, home) = self.current().find(uid)?;
        Some(Path::new(OsStr::from_bytes(home?))).filter(|home| home.is_absolute())
    }

    pub fn uids(&mut self) -> impl Iterator<Item = u32> {
        self.current().starts.iter().map(|&(uid, _)| uid)
    }

    /// Whether the file could not be read when it was last tried, so that names may be missing.
    pub fn was_faulty(&self) -> bool {
        self.was_faulty
    }

    fn current(&mut self) -> &Accounts {
        if !std::mem::replace(&mut self.is_current, true) {
            let read = self.read_if_changed();
            if read.is_err() {
                (self.accounts, self.seen) = Default::default();
            }
            self.has_been_read |= read.is_ok();
            let was_missing = std::mem::replace(&mut self.is_missing, read == Err(Fault::Missing));
            if was_missing && !self.is_missing {
                self.faults.0.missing.clear(Topic::Names, PASSWD);
            }
            self.was_faulty = match self.faults.check(read, format_args!("{PASSWD}")) {
                Ok(Some(())) => false,
                // A file that was there once is likely to come back.
                Ok(None) => self.has_been_read,
                Err(_) => true,
            };
        }
        &self.accounts
    }

    fn read_if_changed(&mut self) -> Result<(), Fault> {
        let stamp = self.host.stamp(PASSWD);
        if stamp.is_none_or(|stamp| stamp.state != self.seen) {
            self.accounts = Accounts::parse(&self.host.read(PASSWD)?);
            self.seen = stamp.map(|stamp| stamp.proof()).unwrap_or_default();
        }
        Ok(())
    }
}

/// Only the names and homes, since a cluster's file can have tens of thousands of lines.
#[derive(Default)]
pub(super) struct Accounts {
    /// A line for each account: its name, and if it has a home, a colon and that.
    text: Vec<u8>,
    /// Each user ID, in order, and where its line starts.
    starts: Vec<(u32, u32)>,
}

impl Accounts {
    pub fn parse(passwd: &[u8]) -> Self {
        let (mut text, mut starts) = (Vec::new(), Vec::new());
        let lines = lines(passwd).map(<[u8]>::trim_ascii);
        for line in lines.filter(|line| !line.starts_with(b"#")) {
            let mut fields = line.split(|&byte| byte == b':');
            if let (Some(name), Some(uid)) = (fields.next(), fields.nth(1).and_then(number)) {
                starts.push((uid, text.len() as u32));
                text.extend_from_slice(name);
                if let Some(home) = fields.nth(2) {
                    text.push(b':');
                    text.extend_from_slice(home);
                }
                text.push(b'\n');
            }
        }
        // Of two accounts with one ID, the first holds.
        starts.sort_unstable();
        starts.dedup_by_key(|&mut (uid, _)| uid);
        Self { text, starts }
    }

    /// The name and the home.
    pub fn find(&self, uid: u32) -> Option<(&[u8], Option<&[u8]>)> {
        let index = self.starts.binary_search_by_key(&uid, |it| it.0).ok()?;
        let rest = &self.text[self.starts[index].1 as usize..];
        let mut fields = rest[..memchr::memchr(b'\n', rest)?].split(|&byte| byte == b':');
        Some((fields.next()?, fields.next()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_indentation_and_line_ends_are_no_part_of_an_account() {
        let accounts =
            Accounts::parse(b"#old:x:7:7::/old:\n  ann:x:7:7::/home/ann\r\nbob:x:7:7::/:\n");
        assert_eq!(
            accounts.find(7),
            Some((&b"ann"[..], Some(&b"/home/ann"[..])))
        );
    }
}
