//! Interface counters of a process's network namespace.

use std::collections::HashSet;
use std::hash::BuildHasher;

use crate::host::Fault;
use crate::host::files::{KernelFiles, lines, number, words};
use crate::identity::Pid;
use crate::metrics::Family;
use crate::metrics::Snapshot;

const HEADER_LINES: usize = 2;
const COLUMNS: [(usize, Family); 8] = [
    (0, Family::NetworkReceiveBytes),
    (1, Family::NetworkReceivePackets),
    (2, Family::NetworkReceiveErrors),
    (3, Family::NetworkReceiveDropped),
    (8, Family::NetworkTransmitBytes),
    (9, Family::NetworkTransmitPackets),
    (10, Family::NetworkTransmitErrors),
    (11, Family::NetworkTransmitDropped),
];
/// Loopback, and the host's ends of links whose traffic the containers report.
const IGNORED_PREFIXES: [&[u8]; 4] = [b"lo", b"veth", b"docker", b"nerdctl"];

/// A malformed line costs only its own interface. `reported` is scratch space.
pub fn collect(
    procfs: &mut KernelFiles,
    pid: Pid,
    reported: &mut HashSet<u64>,
    snapshot: &mut Snapshot,
) -> Result<(), Fault> {
    let table = procfs.read(format_args!("{pid}/net/dev"))?;
    let mut outcome = Ok(());
    reported.clear();
    for line in lines(table).skip(HEADER_LINES) {
        let Some((interface, counters)) = split(line) else {
            outcome = Err(Fault::Malformed);
            continue;
        };
        // A table longer than a page is read in parts, and can repeat a row if links change.
        if is_ignored(interface) || !reported.insert(reported.hasher().hash_one(interface)) {
            continue;
        }
        let Some(counters) = parse(counters) else {
            outcome = Err(Fault::Malformed);
            continue;
        };
        let detail = snapshot.detail(&[("interface", interface)]);
        for (column, family) in COLUMNS {
            snapshot.put_with(family, detail, counters[column]);
        }
    }
    outcome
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

fn parse(text: &[u8]) -> Option<[u64; 12]> {
    let (mut counters, mut words) = ([0; 12], words(text));
    for counter in &mut counters {
        *counter = number(words.next()?)?;
    }
    // A further column shows that the last one was not cut short.
    words.next().map(|_| counters)
}
