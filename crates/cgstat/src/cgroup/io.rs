use super::figures::{Reading, figures, rates};
use super::stamp::Stamp;
use super::{Cgroup, Files, Reader, Slots};
use crate::v1::{BlkioStat, Operation};
use crate::{Controller, Device, Error, File, Result, Version, v1, v2};

figures! {
    /// A cgroup's block I/O, from [`Cgroup::io`] or [`Cgroup::io_on`].
    Io {
        /// Bytes read, from `io.stat` or `blkio.*io_service_bytes*`.
        read_bytes: u64,
        /// Bytes written, from `io.stat` or `blkio.*io_service_bytes*`.
        written_bytes: u64,
        /// The number of reads, from `io.stat` or `blkio.*io_serviced*`.
        reads: u64,
        /// The number of writes, from `io.stat` or `blkio.*io_serviced*`.
        writes: u64,
    }
    stamp: Stamp,
}

rates! {
    /// Block I/O between two samples, from [`Io::since`].
    IoRate {
        /// Bytes read per second.
        read_bytes: f64,
        /// Bytes written per second.
        written_bytes: f64,
        /// Reads per second.
        reads: f64,
        /// Writes per second.
        writes: f64,
    }
}

/// Bytes and requests. The families count the same I/O, but a scheduler's sees only its own devices
/// and the throttler's may see only those with a rule. So for each device and figure, the highest
/// count is the nearest.
const V1_FAMILIES: [[File<BlkioStat>; 2]; 4] = [
    [
        v1::BLKIO_BFQ_IO_SERVICE_BYTES_RECURSIVE,
        v1::BLKIO_BFQ_IO_SERVICED_RECURSIVE,
    ],
    [
        v1::BLKIO_IO_SERVICE_BYTES_RECURSIVE,
        v1::BLKIO_IO_SERVICED_RECURSIVE,
    ],
    [
        v1::BLKIO_THROTTLE_IO_SERVICE_BYTES_RECURSIVE,
        v1::BLKIO_THROTTLE_IO_SERVICED_RECURSIVE,
    ],
    [
        v1::BLKIO_THROTTLE_IO_SERVICE_BYTES,
        v1::BLKIO_THROTTLE_IO_SERVICED,
    ],
];

/// How many busy devices one pass over the v1 files can compare, in 5 KiB of stack.
const BATCH_DEVICES: usize = 128;

impl Cgroup {
    /// Reads block I/O, summed over devices. The figures are `None` until the kernel has counted
    /// some. That need not mean idle: on v1, recent kernels count only under the BFQ scheduler or
    /// a throttle rule, and write zeros otherwise. A rule on reads alone leaves writes uncounted.
    ///
    /// I/O through a stack such as LVM or RAID is listed for each layer, and so is summed more than
    /// once. [`io_on`](Self::io_on) reads one device.
    pub fn io(&self) -> Result<Io> {
        Io::read(&mut self.reader(), None).map_err(Error::removed_as_not_found)
    }

    /// Reads block I/O on one device.
    pub fn io_on(&self, device: Device) -> Result<Io> {
        Io::read(&mut self.reader(), Some(device)).map_err(Error::removed_as_not_found)
    }
}

impl Io {
    pub(super) fn hold(cgroup: &Cgroup, slots: &mut Slots) -> Result<()> {
        let v1 = V1_FAMILIES.map(|family| family.map(|file| file.name));
        slots.hold_own(
            cgroup.tree(Controller::Io),
            v1.as_flattened(),
            &[v2::IO_STAT.name],
        )
    }

    /// Reads `only` one device, or else the sum of all.
    pub(super) fn read(reader: &mut Reader<'_>, only: Option<Device>) -> Result<Self> {
        let tree = reader.tree(Controller::Io);
        let number =
            only.map(|device| (u64::from(device.major()) << 32) | u64::from(device.minor()));
        let mut io = Self::absent(reader.stamp([tree.map(|tree| tree.member.id), number]));
        let mut reading = Reading::default();
        let is_wanted = |device| only.is_none_or(|only| only == device);
        if let Some(tree) = tree {
            let files = &mut reader.level(tree, 0);
            match tree.member.version() {
                Version::V1 => io.read_v1(files, is_wanted, &mut reading),
                Version::V2 => reading.for_each_row(files, &v2::IO_STAT, |row| {
                    if is_wanted(row.device()) {
                        add(&mut io.read_bytes, row.rbytes());
                        add(&mut io.written_bytes, row.wbytes());
                        add(&mut io.reads, row.rios());
                        add(&mut io.writes, row.wios());
                    }
                }),
            }
        }
        io.first_error = reading.finish(reader, tree, "the cgroup has no I/O statistics")?;
        Ok(io)
    }

    /// The rates since an `earlier` sample of the same cgroup and devices.
    ///
    /// A figure is `None` until the kernel has counted some I/O, and in the cases of
    /// [`Cpu::since`](super::Cpu::since). All are `None` if either sample has a
    /// [`first_error`](Self::first_error), since a sum that lacks a device would make a false jump.
    pub fn since(&self, earlier: &Self) -> IoRate {
        let (elapsed, is_comparable) = self.stamp.since(&earlier.stamp);
        let is_whole = self.first_error.is_none() && earlier.first_error.is_none();
        // A counter that has appeared since the earlier sample started from 0.
        let rate = |now: Option<u64>, before: Option<u64>| {
            let growth = now?.checked_sub(before.unwrap_or(0))?;
            (is_comparable && is_whole).then(|| growth as f64 / elapsed.as_secs_f64())
        };
        IoRate {
            elapsed,
            read_bytes: rate(self.read_bytes, earlier.read_bytes),
            written_bytes: rate(self.written_bytes, earlier.written_bytes),
            reads: rate(self.reads, earlier.reads),
            writes: rate(self.writes, earlier.writes),
        }
    }

    fn read_v1(
        &mut self,
        files: &mut Files<'_>,
        is_wanted: impl Fn(Device) -> bool,
        reading: &mut Reading,
    ) {
        let mut sums = [[None; 2]; 2];
        let mut summed_up_to = None;
        loop {
            // Many hosts count nothing, and are spared setting up a batch.
            let mut batch = None;
            for_each_v1_count(files, reading, |device, unit, direction, count| {
                if is_wanted(device) && Some(device) > summed_up_to {
                    sums[unit][direction].get_or_insert(0);
                    if count == 0 {
                        return;
                    }
                    if let Some(counts) = batch.get_or_insert_with(Batch::new).counts(device) {
                        counts[unit][direction] = counts[unit][direction].max(count);
                    }
                }
            });
            let Some(batch) = &batch else {
                break;
            };
            for (device, counts) in &batch.devices[..batch.len] {
                summed_up_to = Some(*device);
                let figures = sums.as_flattened_mut().iter_mut();
                for (sum, &count) in figures.zip(counts.as_flattened()) {
                    *sum = sum.map(|sum: u64| sum.saturating_add(count));
                }
            }
            if batch.len < BATCH_DEVICES {
                break;
            }
        }
        // Nothing but zeros means that the kernel is not counting.
        if summed_up_to.is_some() {
            [
                [self.read_bytes, self.written_bytes],
                [self.reads, self.writes],
            ] = sums;
        }
    }
}

/// Indexed by unit (bytes, requests), and then by direction (read, write).
type Counts = [[u64; 2]; 2];

/// The lowest-numbered devices met so far, in order. Any others are left for another pass.
struct Batch {
    devices: [(Device, Counts); BATCH_DEVICES],
    len: usize,
}

impl Batch {
    fn new() -> Self {
        Self {
            devices: [(Device::new(0, 0), Counts::default()); BATCH_DEVICES],
            len: 0,
        }
    }

    /// Makes room for a new device by dropping the highest, or gives `None` if it is the highest.
    fn counts(&mut self, device: Device) -> Option<&mut Counts> {
        let index = match self.devices[..self.len].binary_search_by_key(&device, |entry| entry.0) {
            Ok(index) => index,
            Err(BATCH_DEVICES) => return None,
            Err(index) => {
                self.len = BATCH_DEVICES.min(self.len + 1);
                self.devices.copy_within(index..self.len - 1, index + 1);
                self.devices[index] = (device, Counts::default());
                index
            }
        };
        Some(&mut self.devices[index].1)
    }
}

/// Visits every family's reads and writes, with their indices in [`Counts`].
fn for_each_v1_count(
    files: &mut Files<'_>,
    reading: &mut Reading,
    mut visit: impl FnMut(Device, usize, usize, u64),
) {
    for family in &V1_FAMILIES {
        for (unit, file) in family.iter().enumerate() {
            reading.for_each_row(files, file, |row| match row.operation() {
                Some(Operation::Read) => visit(row.device(), unit, 0, row.value()),
                Some(Operation::Write) => visit(row.device(), unit, 1, row.value()),
                _ => {}
            });
        }
    }
}

fn add(sum: &mut Option<u64>, value: Option<u64>) {
    if let Some(value) = value {
        *sum = Some(sum.unwrap_or(0).saturating_add(value));
    }
}
