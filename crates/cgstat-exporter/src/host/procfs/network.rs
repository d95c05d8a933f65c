//! Interface counters of a process's network namespace.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;

use super::Procfs;
use crate::host::fault::Fault;
use crate::host::files::{KernelFiles, lines};
use crate::model::{Pid, Traffic};

const HEADER_LINES: usize = 2;
/// Loopback, and the host's ends of links whose traffic the containers report.
const IGNORED_PREFIXES: [&[u8]; 4] = [b"lo", b"veth", b"docker", b"nerdctl"];
/// About 64 interfaces. Reading as much again costs far more than asking whose table it is.
const LONG_TABLE_BYTES: usize = 8 << 10;
/// Sharing a table costs each later container a system call, so a scrape starts it only once it
/// has read this much of long tables and then meets another.
const UNSHARED_BYTES: usize = 128 << 10;
const KEPT_NAMES: usize = 2048;

#[derive(Default)]
pub struct Networks {
    /// The hashes of the interface names in the table that is being read.
    seen: HashSet<u64>,
    /// The namespace of this scrape's last long table, and that table without its ignored lines.
    /// The host's has a line for each container, and many containers may be on the host's network.
    long: Option<(u64, Vec<u8>)>,
    /// The size of the long tables that this scrape has read.
    long_bytes: usize,
}

impl Procfs {
    /// Makes each network namespace be read afresh.
    pub fn forget_interfaces(&mut self) {
        (self.networks.long, self.networks.long_bytes) = (None, 0);
    }

    /// Passes each interface's name, received traffic and sent traffic to `each`. A malformed line
    /// is an error, but the other interfaces are passed all the same. So are the first `most` of
    /// a table that is too large.
    pub fn for_each_interface(
        &mut self,
        pid: Pid,
        most: usize,
        each: impl FnMut(&[u8], Traffic, Traffic),
    ) -> Result<(), Fault> {
        let (files, networks) = (&mut self.files, &mut self.networks);
        if let Some((known, table)) = &networks.long
            && namespace(files, pid.get()) == Some(*known)
        {
            return parse_table(table, most, &mut networks.seen, each);
        }
        let table = files.read(format_args!("{pid}/net/dev"))?;
        let outcome = parse_table(table, most, &mut networks.seen, each);
        let length = table.len();
        if length > LONG_TABLE_BYTES {
            if networks.long_bytes >= UNSHARED_BYTES {
                let table = without_ignored(table);
                networks.long = namespace(files, pid.get()).map(|namespace| (namespace, table));
            }
            networks.long_bytes += length;
        }
        outcome
    }

    pub fn is_on_host_network(&mut self, pid: Pid) -> bool {
        let own = namespace(&mut self.files, pid.get());
        own.is_some() && own == namespace(&mut self.files, 1)
    }
}

/// Each network namespace has its own inode for `net/dev`, which anyone may look at, whereas
/// `ns/net` is only for those who may trace the process.
fn namespace(files: &mut KernelFiles, pid: u32) -> Option<u64> {
    let file = files.path(format_args!("{pid}/net/dev")).metadata();
    file.ok().map(|file| file.ino())
}

pub fn parse_table(
    table: &[u8],
    mut most: usize,
    seen: &mut HashSet<u64>,
    mut each: impl FnMut(&[u8], Traffic, Traffic),
) -> Result<(), Fault> {
    let mut outcome = Ok(());
    // Clearing a set costs as much as it has room for, and the host's table may be far the longest.
    let room = KEPT_NAMES.max(seen.len());
    seen.clear();
    seen.shrink_to(room);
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
            Some((received, sent)) => {
                most = most.checked_sub(1).ok_or(Fault::TooLarge)?;
                each(interface, received, sent);
            }
            None => outcome = Err(Fault::Malformed),
        }
    }
    outcome
}

pub fn without_ignored(table: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for (index, line) in lines(table).enumerate() {
        if index < HEADER_LINES || !split(line).is_some_and(|(name, _)| is_ignored(name)) {
            kept.extend_from_slice(line);
            kept.push(b'\n');
        }
    }
    kept
}

fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = memchr::memchr(b':', line)?;
    let name = line[..colon].trim_ascii();
    (!name.is_empty()).then_some((name, &line[colon + 1..]))
}

fn is_ignored(interface: &[u8]) -> bool {
    IGNORED_PREFIXES.iter().any(|prefix| {
        interface
            .get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    })
}

fn parse(text: &[u8]) -> Option<(Traffic, Traffic)> {
    let (mut counters, mut rest) = ([0_u64; 12], text.trim_ascii_start());
    for counter in &mut counters {
        let length = rest.len();
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            *counter = counter
                .checked_mul(10)?
                .checked_add((digit - b'0').into())?;
            rest = after;
        }
        if rest.len() == length || !rest.first()?.is_ascii_whitespace() {
            return None;
        }
        rest = rest.trim_ascii_start();
    }
    let traffic = |first: usize| Traffic {
        bytes: counters[first],
        packets: counters[first + 1],
        errors: counters[first + 2],
        dropped: counters[first + 3],
    };
    // A further column shows that the last one was not cut short.
    (!rest.is_empty()).then(|| (traffic(0), traffic(8)))
}
