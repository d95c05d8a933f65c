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
/// and the throttler's may see only those with a rule. So the highest count is the nearest.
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
        for files in V1_FAMILIES {
            let sums = files.map(|file| sum_v1(dir, file, &is_wanted, reading));
            if sums.as_flattened().iter().any(|&sum| sum > Some(0)) {
                let [[read_bytes, written_bytes], [reads, writes]] = sums;
                self.read_bytes = self.read_bytes.max(read_bytes);
                self.written_bytes = self.written_bytes.max(written_bytes);
                self.reads = self.reads.max(reads);
                self.writes = self.writes.max(writes);
            }
        }
    }
}

fn sum_v1(
    dir: &Dir,
    file: File<BlkioStat>,
    is_wanted: impl Fn(Device) -> bool,
    reading: &mut Reading,
) -> [Option<u64>; 2] {
    let [mut read, mut written] = [None; 2];
    for_each_row(dir, file, reading, |row| {
        match row.operation().filter(|_| is_wanted(row.device())) {
            Some(Operation::Read) => add(&mut read, Some(row.value())),
            Some(Operation::Write) => add(&mut written, Some(row.value())),
            _ => {}
        }
    });
    [read, written]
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
