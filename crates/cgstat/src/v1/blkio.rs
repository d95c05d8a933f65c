use crate::file::files;
use crate::names::names;
use crate::parse::{ParseRow, Plain, Scanner};
use crate::v2::IoPrioClass;
use crate::{Device, IoWeight, Result};

files! {
    /// bytes transferred, by device and operation.
    BLKIO_THROTTLE_IO_SERVICE_BYTES: BlkioStat = "blkio.throttle.io_service_bytes";
    /// bytes transferred, by device and operation, here and below.
    BLKIO_THROTTLE_IO_SERVICE_BYTES_RECURSIVE: BlkioStat = "blkio.throttle.io_service_bytes_recursive";
    /// requests issued, by device and operation.
    BLKIO_THROTTLE_IO_SERVICED: BlkioStat = "blkio.throttle.io_serviced";
    /// requests issued, by device and operation, here and below.
    BLKIO_THROTTLE_IO_SERVICED_RECURSIVE: BlkioStat = "blkio.throttle.io_serviced_recursive";
    /// the limit on bytes read per second, for each device that has one.
    BLKIO_THROTTLE_READ_BPS_DEVICE: BlkioStat = "blkio.throttle.read_bps_device";
    /// the limit on reads per second, for each device that has one.
    BLKIO_THROTTLE_READ_IOPS_DEVICE: BlkioStat = "blkio.throttle.read_iops_device";
    /// the limit on bytes written per second, for each device that has one.
    BLKIO_THROTTLE_WRITE_BPS_DEVICE: BlkioStat = "blkio.throttle.write_bps_device";
    /// the limit on writes per second, for each device that has one.
    BLKIO_THROTTLE_WRITE_IOPS_DEVICE: BlkioStat = "blkio.throttle.write_iops_device";
    /// the policy that overrides the I/O priority class of requests.
    BLKIO_PRIO_CLASS: IoPrioClass = "blkio.prio.class";
    /// the default relative weight under BFQ.
    BLKIO_BFQ_WEIGHT: u64 = "blkio.bfq.weight";
    /// relative weights under BFQ, by device.
    BLKIO_BFQ_WEIGHT_DEVICE: IoWeight = "blkio.bfq.weight_device";
    /// bytes transferred under BFQ.
    BLKIO_BFQ_IO_SERVICE_BYTES: BlkioStat = "blkio.bfq.io_service_bytes";
    /// bytes transferred under BFQ, here and below.
    BLKIO_BFQ_IO_SERVICE_BYTES_RECURSIVE: BlkioStat = "blkio.bfq.io_service_bytes_recursive";
    /// requests issued under BFQ.
    BLKIO_BFQ_IO_SERVICED: BlkioStat = "blkio.bfq.io_serviced";
    /// requests issued under BFQ, here and below.
    BLKIO_BFQ_IO_SERVICED_RECURSIVE: BlkioStat = "blkio.bfq.io_serviced_recursive";
    /// nanoseconds from dispatch to completion under BFQ, on debug kernels.
    BLKIO_BFQ_IO_SERVICE_TIME: BlkioStat = "blkio.bfq.io_service_time";
    /// nanoseconds from dispatch to completion under BFQ, here and below, on debug kernels.
    BLKIO_BFQ_IO_SERVICE_TIME_RECURSIVE: BlkioStat = "blkio.bfq.io_service_time_recursive";
    /// nanoseconds that requests were queued under BFQ, on debug kernels.
    BLKIO_BFQ_IO_WAIT_TIME: BlkioStat = "blkio.bfq.io_wait_time";
    /// nanoseconds that requests were queued under BFQ, here and below, on debug kernels.
    BLKIO_BFQ_IO_WAIT_TIME_RECURSIVE: BlkioStat = "blkio.bfq.io_wait_time_recursive";
    /// requests merged into others under BFQ, on debug kernels.
    BLKIO_BFQ_IO_MERGED: BlkioStat = "blkio.bfq.io_merged";
    /// requests merged into others under BFQ, here and below, on debug kernels.
    BLKIO_BFQ_IO_MERGED_RECURSIVE: BlkioStat = "blkio.bfq.io_merged_recursive";
    /// requests queued now under BFQ, on debug kernels.
    BLKIO_BFQ_IO_QUEUED: BlkioStat = "blkio.bfq.io_queued";
    /// requests queued now under BFQ, here and below, on debug kernels.
    BLKIO_BFQ_IO_QUEUED_RECURSIVE: BlkioStat = "blkio.bfq.io_queued_recursive";
    /// 512-byte sectors transferred under BFQ, on debug kernels.
    BLKIO_BFQ_SECTORS: BlkioStat = "blkio.bfq.sectors";
    /// 512-byte sectors transferred under BFQ, here and below, on debug kernels.
    BLKIO_BFQ_SECTORS_RECURSIVE: BlkioStat = "blkio.bfq.sectors_recursive";
    /// milliseconds of disk time under BFQ, on debug kernels.
    BLKIO_BFQ_TIME: BlkioStat = "blkio.bfq.time";
    /// milliseconds of disk time under BFQ, here and below, on debug kernels.
    BLKIO_BFQ_TIME_RECURSIVE: BlkioStat = "blkio.bfq.time_recursive";
    /// the mean number of queued requests under BFQ, on debug kernels.
    BLKIO_BFQ_AVG_QUEUE_SIZE: BlkioStat = "blkio.bfq.avg_queue_size";
    /// nanoseconds spent waiting for a time slice under BFQ, on debug kernels.
    BLKIO_BFQ_GROUP_WAIT_TIME: BlkioStat = "blkio.bfq.group_wait_time";
    /// nanoseconds spent with no request pending under BFQ, on debug kernels.
    BLKIO_BFQ_EMPTY_TIME: BlkioStat = "blkio.bfq.empty_time";
    /// nanoseconds that the scheduler idled for this cgroup under BFQ, on debug kernels.
    BLKIO_BFQ_IDLE_TIME: BlkioStat = "blkio.bfq.idle_time";
    /// times that the cgroup left the service tree under BFQ, on debug kernels.
    BLKIO_BFQ_DEQUEUE: BlkioStat = "blkio.bfq.dequeue";
    /// the default relative weight under CFQ.
    BLKIO_WEIGHT: u64 = "blkio.weight";
    /// relative weights under CFQ, by device.
    BLKIO_WEIGHT_DEVICE: IoWeight = "blkio.weight_device";
    /// bytes transferred under CFQ.
    BLKIO_IO_SERVICE_BYTES: BlkioStat = "blkio.io_service_bytes";
    /// bytes transferred under CFQ, here and below.
    BLKIO_IO_SERVICE_BYTES_RECURSIVE: BlkioStat = "blkio.io_service_bytes_recursive";
    /// requests issued under CFQ.
    BLKIO_IO_SERVICED: BlkioStat = "blkio.io_serviced";
    /// requests issued under CFQ, here and below.
    BLKIO_IO_SERVICED_RECURSIVE: BlkioStat = "blkio.io_serviced_recursive";
    /// nanoseconds from dispatch to completion under CFQ.
    BLKIO_IO_SERVICE_TIME: BlkioStat = "blkio.io_service_time";
    /// nanoseconds from dispatch to completion under CFQ, here and below.
    BLKIO_IO_SERVICE_TIME_RECURSIVE: BlkioStat = "blkio.io_service_time_recursive";
    /// nanoseconds that requests were queued under CFQ.
    BLKIO_IO_WAIT_TIME: BlkioStat = "blkio.io_wait_time";
    /// nanoseconds that requests were queued under CFQ, here and below.
    BLKIO_IO_WAIT_TIME_RECURSIVE: BlkioStat = "blkio.io_wait_time_recursive";
    /// requests merged into others under CFQ.
    BLKIO_IO_MERGED: BlkioStat = "blkio.io_merged";
    /// requests merged into others under CFQ, here and below.
    BLKIO_IO_MERGED_RECURSIVE: BlkioStat = "blkio.io_merged_recursive";
    /// requests queued now under CFQ.
    BLKIO_IO_QUEUED: BlkioStat = "blkio.io_queued";
    /// requests queued now under CFQ, here and below.
    BLKIO_IO_QUEUED_RECURSIVE: BlkioStat = "blkio.io_queued_recursive";
    /// 512-byte sectors transferred under CFQ.
    BLKIO_SECTORS: BlkioStat = "blkio.sectors";
    /// 512-byte sectors transferred under CFQ, here and below.
    BLKIO_SECTORS_RECURSIVE: BlkioStat = "blkio.sectors_recursive";
    /// disk time under CFQ: nanoseconds since Linux 4.8, jiffies before.
    BLKIO_TIME: BlkioStat = "blkio.time";
    /// disk time under CFQ, here and below: nanoseconds since Linux 4.8, jiffies before.
    BLKIO_TIME_RECURSIVE: BlkioStat = "blkio.time_recursive";
    /// the mean number of queued requests under CFQ, on debug kernels.
    BLKIO_AVG_QUEUE_SIZE: BlkioStat = "blkio.avg_queue_size";
    /// nanoseconds spent waiting for a time slice under CFQ, on debug kernels.
    BLKIO_GROUP_WAIT_TIME: BlkioStat = "blkio.group_wait_time";
    /// nanoseconds spent with no request pending under CFQ, on debug kernels.
    BLKIO_EMPTY_TIME: BlkioStat = "blkio.empty_time";
    /// nanoseconds that the scheduler idled for this cgroup under CFQ, on debug kernels.
    BLKIO_IDLE_TIME: BlkioStat = "blkio.idle_time";
    /// times that the cgroup left the service tree under CFQ, on debug kernels.
    BLKIO_DEQUEUE: BlkioStat = "blkio.dequeue";
    /// the weight of the cgroup's own tasks against its children under CFQ.
    BLKIO_LEAF_WEIGHT: u64 = "blkio.leaf_weight";
    /// leaf weights under CFQ, by device.
    BLKIO_LEAF_WEIGHT_DEVICE: IoWeight = "blkio.leaf_weight_device";
}

/// The kind of request that a [`BlkioStat`] counts.
///
/// Reads, writes and discards add up to the total. Sync and async split the same total another way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Reads.
    Read,
    /// Writes.
    Write,
    /// Synchronous requests of any direction.
    Sync,
    /// Asynchronous requests of any direction.
    Async,
    /// Discards.
    Discard,
    /// All requests to the device.
    Total,
}

names! {
    /// The kernel's word for it, such as `Read`.
    Operation {
        Read = "Read",
        Write = "Write",
        Sync = "Sync",
        Async = "Async",
        Discard = "Discard",
        Total = "Total",
    }
}

/// One line of a `blkio.*` file, such as `8:0 Read 2` or `8:0 4096`.
///
/// The closing `Total` over all devices is not a row, nor is a line with an unknown operation.
/// The throttle, BFQ and CFQ files count the same requests, so use one family and never their sum.
/// Some kernels count in the throttle files only where a throttle rule is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlkioStat {
    device: Device,
    operation: Option<Operation>,
    value: u64,
}

impl BlkioStat {
    /// The block device.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The kind of request, or `None` in a file with one figure for each device.
    pub fn operation(&self) -> Option<Operation> {
        self.operation
    }

    /// The figure, in the unit of its file.
    pub fn value(&self) -> u64 {
        self.value
    }

    #[inline(always)]
    fn plain(line: &mut Plain<'_>) -> Option<Self> {
        let device = Device::plain(line)?;
        line.literal(b" ")?;
        let operation = Some(Operation::from_name(line.until_space()?)?);
        Some(Self {
            device,
            operation,
            value: line.uint()?,
        })
    }
}

impl ParseRow for BlkioStat {
    type State = ();

    fn scan(scanner: &mut Scanner<'_>, (): &mut ()) -> Result<Option<Self>> {
        while scanner.next_line() {
            if let Some(row) = scanner.plain_line(Self::plain) {
                return Ok(Some(row));
            }
            let total = |line: &mut Plain<'_>| line.literal(b"Total ").and_then(|()| line.uint());
            if scanner.plain_line(total).is_some() {
                continue;
            }
            let first = scanner.word();
            if first.bytes == b"Total" {
                continue;
            }
            let Some(device) = Device::parse(first)? else {
                continue;
            };
            let second = scanner.word();
            let operation = Operation::from_name(second.bytes);
            let is_name = second.bytes.first().is_some_and(u8::is_ascii_uppercase);
            let value = match operation {
                Some(_) => scanner.word().uint()?,
                None if is_name => continue,
                None => second.uint()?,
            };
            scanner.end_of_line()?;
            return Ok(Some(Self {
                device,
                operation,
                value,
            }));
        }
        Ok(None)
    }
}
