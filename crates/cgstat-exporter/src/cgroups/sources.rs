//! The files that are read on every scrape, and so are worth holding open.

use cgstat::{v1, v2};

use super::mounts::Subsystem;
use super::reader::Source;

/// Declares a `Source` for each `NAME: Format = Subsystem file;`, with a slot of its own.
macro_rules! sources {
    ($($name:ident: $format:ty = $subsystem:ident $file:path;)*) => {
        #[expect(non_camel_case_types)]
        enum Slot { $($name,)* }

        $(pub const $name: Source<$format> = Source::held(Subsystem::$subsystem, $file, Slot::$name as u8);)*
    };
}

sources! {
    CPU_STAT: v2::CpuStat = Unified v2::CPU_STAT;
    MEMORY_CURRENT: u64 = Memory v2::MEMORY_CURRENT;
    MEMORY_PEAK: u64 = Memory v2::MEMORY_PEAK;
    MEMORY_SWAP_CURRENT: u64 = Memory v2::MEMORY_SWAP_CURRENT;
    MEMORY_STAT: v2::MemoryStat = Memory v2::MEMORY_STAT;
    MEMORY_EVENTS: v2::MemoryEvents = Memory v2::MEMORY_EVENTS;
    MEMORY_EVENTS_LOCAL: v2::MemoryEvents = Memory v2::MEMORY_EVENTS_LOCAL;
    IO_STAT: v2::IoStat = Io v2::IO_STAT;
    PIDS_CURRENT: u64 = Pids v2::PIDS_CURRENT;
    PIDS_EVENTS: v2::PidsEvents = Pids v2::PIDS_EVENTS;
    PIDS_EVENTS_LOCAL: v2::PidsEvents = Pids v2::PIDS_EVENTS_LOCAL;
    CPU_PRESSURE: v2::Pressure = Unified v2::CPU_PRESSURE;
    MEMORY_PRESSURE: v2::Pressure = Unified v2::MEMORY_PRESSURE;
    IO_PRESSURE: v2::Pressure = Unified v2::IO_PRESSURE;

    V1_CPU_USAGE: u64 = Cpuacct v1::CPUACCT_USAGE;
    V1_CPU_USAGE_PERCPU: v1::PerCpu = Cpuacct v1::CPUACCT_USAGE_PERCPU;
    V1_CPU_MODES: v1::CpuacctStat = Cpuacct v1::CPUACCT_STAT;
    V1_CPU_STAT: v1::CpuStat = Cpu v1::CPU_STAT;
    V1_MEMORY_USAGE: u64 = Memory v1::MEMORY_USAGE_IN_BYTES;
    V1_MEMORY_PEAK: u64 = Memory v1::MEMORY_MAX_USAGE_IN_BYTES;
    V1_MEMORY_FAILCNT: u64 = Memory v1::MEMORY_FAILCNT;
    V1_MEMORY_KMEM_USAGE: u64 = Memory v1::MEMORY_KMEM_USAGE_IN_BYTES;
    V1_MEMORY_MEMSW_USAGE: u64 = Memory v1::MEMORY_MEMSW_USAGE_IN_BYTES;
    V1_MEMORY_STAT: v1::MemoryStat = Memory v1::MEMORY_STAT;
    V1_OOM_CONTROL: v1::OomControl = Memory v1::MEMORY_OOM_CONTROL;

    BFQ_REQUESTS: v1::BlkioStat = Io v1::BLKIO_BFQ_IO_SERVICED_RECURSIVE;
    BFQ_BYTES: v1::BlkioStat = Io v1::BLKIO_BFQ_IO_SERVICE_BYTES_RECURSIVE;
    BFQ_MERGED: v1::BlkioStat = Io v1::BLKIO_BFQ_IO_MERGED_RECURSIVE;
    BFQ_TIME: v1::BlkioStat = Io v1::BLKIO_BFQ_IO_SERVICE_TIME_RECURSIVE;
    BFQ_QUEUED: v1::BlkioStat = Io v1::BLKIO_BFQ_IO_QUEUED_RECURSIVE;
    CFQ_REQUESTS: v1::BlkioStat = Io v1::BLKIO_IO_SERVICED_RECURSIVE;
    CFQ_BYTES: v1::BlkioStat = Io v1::BLKIO_IO_SERVICE_BYTES_RECURSIVE;
    CFQ_MERGED: v1::BlkioStat = Io v1::BLKIO_IO_MERGED_RECURSIVE;
    CFQ_TIME: v1::BlkioStat = Io v1::BLKIO_IO_SERVICE_TIME_RECURSIVE;
    CFQ_QUEUED: v1::BlkioStat = Io v1::BLKIO_IO_QUEUED_RECURSIVE;
    THROTTLE_REQUESTS: v1::BlkioStat = Io v1::BLKIO_THROTTLE_IO_SERVICED_RECURSIVE;
    THROTTLE_BYTES: v1::BlkioStat = Io v1::BLKIO_THROTTLE_IO_SERVICE_BYTES_RECURSIVE;
    THROTTLE_LOCAL_REQUESTS: v1::BlkioStat = Io v1::BLKIO_THROTTLE_IO_SERVICED;
    THROTTLE_LOCAL_BYTES: v1::BlkioStat = Io v1::BLKIO_THROTTLE_IO_SERVICE_BYTES;
}
