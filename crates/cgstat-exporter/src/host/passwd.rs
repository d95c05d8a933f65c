//! The host's accounts, from `/etc/passwd`. A static binary cannot ask NSS, which might also go to
//! the network.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::fault::FaultLog;
use super::files::lines;
use super::root::Host;
use crate::model::{User, number};

const PASSWD: &str = "/etc/passwd";

pub struct Users {
    host: Host,
    faults: FaultLog,
    /// `None` until an account is first asked for after [`Self::expire`].
    text: Option<Vec<u8>>,
    was_faulty: bool,
    has_warned: bool,
}

impl Users {
    pub fn new(host: &Host, faults: FaultLog) -> Self {
        Self {
            host: host.clone(),
            faults,
            text: None,
            was_faulty: false,
            has_warned: false,
        }
    }

    /// Makes the next question read the file again.
    pub fn expire(&mut self) {
        self.text = None;
    }

    /// The name is empty if the file has no such account or cannot be read.
    pub fn user(&mut self, uid: u32) -> User {
        let name = self.field(uid, 0).unwrap_or_default().into();
        User { uid, name }
    }

    pub fn home(&mut self, uid: u32) -> Option<&Path> {
        Some(Path::new(OsStr::from_bytes(self.field(uid, 5)?)))
    }

    /// Whether the file could not be read when it was last tried, so that names may be missing.
    pub fn was_faulty(&self) -> bool {
        self.was_faulty
    }

    fn field(&mut self, uid: u32, index: usize) -> Option<&[u8]> {
        let text = self.text.get_or_insert_with(|| {
            let text = self.faults.check(self.host.read(PASSWD), format_args!("{PASSWD}"));
            self.was_faulty = text.is_err();
            if text == Ok(None) && !std::mem::replace(&mut self.has_warned, true) {
                log::warn!(
                    "users have no names, because {PASSWD} was not found; mount the host's read-only"
                );
            }
            text.unwrap_or_default().unwrap_or_default()
        });
        lines(text).find_map(|line| {
            let mut fields = line.split(|&byte| byte == b':');
            let is_match = fields.clone().nth(2).and_then(number) == Some(uid);
            fields.nth(index).filter(|_| is_match)
        })
    }
}
