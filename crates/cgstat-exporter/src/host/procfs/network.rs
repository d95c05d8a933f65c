//! Interface counters of a process's network namespace.

use std::hash::BuildHasher;

use nix::sys::stat::stat;

use super::Procfs;
use crate::host::fault::Fault;
use crate::host::files::{lines, words};
use crate::model::{Pid, Traffic, number};

const HEADER_LINES: usize = 2;
/// Loopback, and the host's ends of links whose traffic the containers report.
const IGNORED_PREFIXES: [&[u8]; 4] = [b"lo", b"veth", b"docker", b"nerdctl"];

impl Procfs {
    /// Passes each interface's name, received traffic and sent traffic to `each`. A malformed line
    /// is an error, but the other interfaces are passed all the same.
    pub fn for_each_interface(
        &mut self,
        pid: Pid,
        mut each: impl FnMut(&[u8], Traffic, Traffic),
    ) -> Result<(), Fault> {
        let table = self.files.read(format_args!("{pid}/net/dev"))?;
        let (mut outcome, seen) = (Ok(()), &mut self.interfaces);
        seen.clear();
        for line in lines(table).skip(HEADER_LINES) {
            let Some((interface, counters)) = split(line) else {
                outcome = Err(Fault::Malformed);
                continue;
            };
            // A table longer than a page is read in parts, and can repeat a row if links change.
            if is_ignored(interface) || !seen.insert(seen.hasher().hash_one(interface)) {
                continue;
            }
            match parse(counters) {
                Some((received, sent)) => each(interface, received, sent),
                None => outcome = Err(Fault::Malformed),
            }
        }
        outcome
    }

    /// Each network namespace has its own inode for `net/dev`, which anyone may look at, whereas
    /// `ns/net` is only for those who may trace the process.
    pub fn is_on_host_network(&mut self, pid: Pid) -> bool {
        let mut inode =
            |pid: u32| stat(self.files.path(format_args!("{pid}/net/dev"))).map(|file| file.st_ino);
        inode(pid.get()).is_ok_and(|own| inode(1) == Ok(own))
    }
}

fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = memchr::memchr(b':', line)?;
    Some((line[..colon].trim_ascii(), &line[colon + 1..]))
}

fn is_ignored(interface: &[u8]) -> bool {
    IGNORED_PREFIXES.iter().any(|prefix| {
        interface
            .get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    })
}

fn parse(text: &[u8]) -> Option<(Traffic, Traffic)> {
    let (mut counters, mut words) = ([0; 12], words(text));
    for counter in &mut counters {
        *counter = number(words.next()?)?;
    }
    let traffic = |first: usize| Traffic {
        bytes: counters[first],
        packets: counters[first + 1],
        errors: counters[first + 2],
        dropped: counters[first + 3],
    };
    // A further column shows that the last one was not cut short.
    words.next().map(|_| (traffic(0), traffic(8)))
}
