//! What procfs and sysfs say of the host's memory and CPUs, and of a process's affinity.

use std::ops::RangeInclusive;

use crate::cgroup::{Files, HostDir, Place, Reader, Slots, within_reach};
use crate::parse::{ParseRow, ParseValue, Scanner};
use crate::{Cgroup, File, Result, sys};

const MEMINFO: File<HostMemory> = File::new("meminfo");
const STATUS: File<AllowedCpus> = File::new("status");
const ONLINE: File<RangeInclusive<u32>> = File::new("online");

pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
    slots.hold(proc(cgroup), &[MEMINFO.name])?;
    slots.hold(cpus(cgroup), &[ONLINE.name])?;
    process(cgroup).map_or(Ok(()), |place| slots.hold(place, &[STATUS.name]))
}

fn proc(cgroup: &Cgroup) -> Place<'_> {
    Place::Host(HostDir::Proc, &cgroup.machine.meminfo_dir)
}

fn cpus(cgroup: &Cgroup) -> Place<'_> {
    Place::Host(HostDir::Cpus, &cgroup.machine.cpu_dir)
}

fn process(cgroup: &Cgroup) -> Option<Place<'_>> {
    let dir = cgroup.process.as_ref()?.dir.as_ref()?;
    Some(Place::Host(HostDir::Process, dir))
}

pub(super) fn memory(reader: &mut Reader<'_>) -> Result<HostMemory> {
    let place = proc(reader.cgroup);
    match within_reach(reader.at(place).read(MEMINFO))?.flatten() {
        Some(memory) => Ok(memory),
        None => sys::memory().map(|(total, free)| HostMemory::new(total, free, false)),
    }
}

/// `None` where sysfs is not mounted.
pub(super) fn online_cpus(reader: &mut Reader<'_>) -> Result<Option<u64>> {
    let place = cpus(reader.cgroup);
    Ok(within_reach(count_cpus(&mut reader.at(place), ONLINE))?.flatten())
}

/// The CPUs that a process may run on.
#[derive(Clone, Copy)]
pub(super) enum Affinity {
    /// From the scheduler, which leaves out CPUs that are offline or outside the cpuset.
    Own(u64),
    /// From a `status` file, which may list CPUs that are offline.
    Listed(u64),
    Unknown,
}

pub(super) fn affinity(reader: &mut Reader<'_>) -> Result<Affinity> {
    Ok(match (process(reader.cgroup), &reader.cgroup.process) {
        (Some(place), _) => match within_reach(reader.at(place).read(STATUS))?.flatten() {
            Some(AllowedCpus(count @ 1..)) => Affinity::Listed(count),
            _ => Affinity::Unknown,
        },
        (None, Some(_)) => Affinity::Own(sys::affinity(0)?.into()),
        (None, None) => Affinity::Unknown,
    })
}

/// The number of CPUs in a list such as `0-3,8`, or `None` if it is absent or empty.
pub(super) fn count_cpus(
    files: &mut Files<'_>,
    file: File<RangeInclusive<u32>>,
) -> Result<Option<u64>> {
    let count = files.rows(&file, |ranges| ranges.map(|range| range.map(size)).sum())?;
    Ok(count.filter(|&count| count > 0))
}

fn size(range: RangeInclusive<u32>) -> u64 {
    u64::from(range.end() - range.start()) + 1
}

/// In bytes, from `/proc/meminfo`.
#[derive(Clone, Debug)]
pub(super) struct HostMemory {
    pub(super) total: u64,
    pub(super) available: u64,
    /// Whether `available` includes the page cache that can be dropped.
    pub(super) counts_cache: bool,
}

impl HostMemory {
    fn new(total: u64, available: u64, counts_cache: bool) -> Self {
        Self {
            total,
            available: available.min(total),
            counts_cache,
        }
    }
}

impl ParseValue for HostMemory {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        let (mut total, mut free, mut available) = (None, None, None);
        scanner.first_line()?;
        loop {
            let figure = match scanner.word().bytes {
                b"MemTotal:" => Some(&mut total),
                b"MemFree:" => Some(&mut free),
                b"MemAvailable:" => Some(&mut available),
                _ => None,
            };
            if let Some(figure) = figure {
                *figure = Some(scanner.word().uint()?.saturating_mul(1024));
            }
            // Fifty more lines follow these three.
            if total.and(available).is_some() || !scanner.next_line() {
                break;
            }
        }
        match (total, available.or(free)) {
            (Some(total), Some(room)) => Ok(Self::new(total, room, available.is_some())),
            _ => Err(scanner
                .word()
                .malformed("expected MemTotal and MemAvailable")),
        }
    }
}

/// The size of `Cpus_allowed_list` in `/proc/PID/status`, or 0 if it has none.
#[derive(Clone, Debug)]
struct AllowedCpus(u64);

impl ParseValue for AllowedCpus {
    fn scan(scanner: &mut Scanner<'_>) -> Result<Self> {
        let mut count = 0;
        while scanner.next_line() {
            if scanner.word().bytes == b"Cpus_allowed_list:" {
                while scanner.has_word() {
                    let range = ParseRow::scan(scanner, &mut ())?;
                    count += range.map_or(0, size);
                }
                break;
            }
        }
        Ok(Self(count))
    }
}
