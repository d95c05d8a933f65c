use super::{Cgroup, Reading, figures};
use crate::v1::{BlkioStat, Operation};
use crate::{Controller, Device, Dir, File, Result, Row, Version, v1, v2};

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
    /// a throttle rule, and write zeros otherwise.
    ///
    /// I/O through a stack such as LVM or RAID is listed for each layer, and so is summed more than
    /// once. [`io_on`](Self::io_on) reads one device.
    pub fn io(&self) -> Result<Io> {
        self.io_where(|_| true)
    }

    /// Reads block I/O on one device.
    pub fn io_on(&self, device: Device) -> Result<Io> {
        self.io_where(|listed| listed == device)
    }

    fn io_where(&self, is_wanted: impl Fn(Device) -> bool) -> Result<Io> {
        let mut io = Io::absent();
        let mut reading = Reading::default();
        match self.dir(Controller::Io) {
            Some((dir, Version::V1)) => io.read_v1(dir, &is_wanted, &mut reading),
            Some((dir, Version::V2)) => for_each_row(dir, v2::IO_STAT, &mut reading, |row| {
                if is_wanted(row.device()) {
                    add(&mut io.read_bytes, row.rbytes());
                    add(&mut io.written_bytes, row.wbytes());
                    add(&mut io.reads, row.rios());
                    add(&mut io.writes, row.wios());
                }
            }),
            None => {}
        }
        io.first_error = reading.finish(self, "the cgroup has no I/O statistics")?;
        Ok(io)
    }
}

impl Io {
    fn read_v1(&mut self, dir: &Dir, is_wanted: impl Fn(Device) -> bool, reading: &mut Reading) {
        let mut sums = [[None; 2]; 2];
        let mut summed_up_to = None;
        loop {
            let mut batch = Batch::new();
            for_each_v1_count(dir, reading, |device, unit, direction, count| {
                if is_wanted(device) && Some(device) > summed_up_to {
                    sums[unit][direction].get_or_insert(0);
                    if count > 0
                        && let Some(counts) = batch.counts(device)
                    {
                        counts[unit][direction] = counts[unit][direction].max(count);
                    }
                }
            });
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
    dir: &Dir,
    reading: &mut Reading,
    mut visit: impl FnMut(Device, usize, usize, u64),
) {
    for files in V1_FAMILIES {
        for (unit, file) in files.into_iter().enumerate() {
            for_each_row(dir, file, reading, |row| match row.operation() {
                Some(Operation::Read) => visit(row.device(), unit, 0, row.value()),
                Some(Operation::Write) => visit(row.device(), unit, 1, row.value()),
                _ => {}
            });
        }
    }
}

fn for_each_row<T: Row>(dir: &Dir, file: File<T>, reading: &mut Reading, visit: impl FnMut(T)) {
    if let Some(rows) = reading.keep(dir.rows(file)) {
        rows.filter_map(|row| reading.keep(row)).for_each(visit);
    }
}

fn add(sum: &mut Option<u64>, value: Option<u64>) {
    if let Some(value) = value {
        *sum = Some(sum.unwrap_or(0).saturating_add(value));
    }
}
