//! Every typed file of the crate, and the files that are left untyped on purpose.

use std::fmt::{self, Write};

use cgstat::{Dir, Error, File, PageSize, Row, Value, Version, v1, v2};

/// Files that hold no statistic and no limit, and why.
pub const EXCLUDED: &[(&str, &str)] = &[
    (
        "cgroup.clone_children",
        "A v1 switch for how children are created",
    ),
    ("cgroup.sane_behavior", "A relic that always reads 0"),
    (
        "notify_on_release",
        "A v1 switch for running the release agent",
    ),
    ("release_agent", "The path of a program"),
    ("devices.list", "Access rules"),
    (
        "memory.move_charge_at_immigrate",
        "A deprecated switch for how tasks are moved",
    ),
    (
        "memory.kmem.slabinfo",
        "Deprecated, and empty since Linux 5.9",
    ),
];

type Read = dyn Fn(&Dir, &mut dyn Write) -> Result<(), Error>;

pub struct Reader {
    /// The constant or function.
    pub item: &'static str,
    pub file: String,
    #[allow(dead_code, reason = "only the coverage table needs it")]
    pub is_list: bool,
    /// Reads the file, opened and held, and writes what it found as `Debug` does.
    pub read: Box<Read>,
}

fn show(out: &mut dyn Write, value: impl fmt::Debug) {
    writeln!(out, "{value:?}").unwrap();
}

fn value<T: Value>(item: &'static str, file: File<T>) -> Reader {
    let read = Box::new(move |dir: &Dir, out: &mut dyn Write| {
        show(out, dir.read(file)?);
        let skipped = dir.hold(file)?.read()?.first_error().cloned();
        skipped.map_or(Ok(()), Err)
    });
    Reader {
        item,
        file: file.name().into(),
        is_list: false,
        read,
    }
}

fn rows<T: Row>(item: &'static str, file: File<T>) -> Reader {
    let read = Box::new(move |dir: &Dir, out: &mut dyn Write| {
        dir.rows(file)?
            .try_for_each(|row| row.map(|row| show(out, row)))?;
        dir.hold(file)?.rows()?.try_for_each(|row| row.map(drop))
    });
    Reader {
        item,
        file: file.name().into(),
        is_list: true,
        read,
    }
}

macro_rules! readers {
    ($module:ident; $($shape:ident: $($item:ident $(($size:ident))?)+;)+) => {
        vec![$($($shape(stringify!($item), $module::$item $(($size))?),)+)+]
    };
}

pub fn readers(version: Version, size: PageSize) -> Vec<Reader> {
    match version {
        Version::V1 => readers! { v1;
            value:
            BLKIO_BFQ_WEIGHT BLKIO_WEIGHT BLKIO_LEAF_WEIGHT FREEZER_STATE FREEZER_SELF_FREEZING
            FREEZER_PARENT_FREEZING NET_CLS_CLASSID NET_PRIO_PRIOIDX CPU_SHARES CPU_CFS_QUOTA_US
            CPU_CFS_PERIOD_US CPU_CFS_BURST_US CPU_RT_RUNTIME_US CPU_RT_PERIOD_US CPU_STAT
            CPU_STAT_LOCAL CPUACCT_USAGE CPUACCT_USAGE_USER CPUACCT_USAGE_SYS CPUACCT_STAT
            CPUSET_CPU_EXCLUSIVE CPUSET_MEM_EXCLUSIVE CPUSET_MEM_HARDWALL CPUSET_MEMORY_MIGRATE
            CPUSET_MEMORY_PRESSURE CPUSET_MEMORY_PRESSURE_ENABLED CPUSET_MEMORY_SPREAD_PAGE
            CPUSET_MEMORY_SPREAD_SLAB CPUSET_SCHED_LOAD_BALANCE CPUSET_SCHED_RELAX_DOMAIN_LEVEL
            hugetlb_usage_in_bytes(size) hugetlb_max_usage_in_bytes(size)
            hugetlb_limit_in_bytes(size) hugetlb_failcnt(size) hugetlb_rsvd_usage_in_bytes(size)
            hugetlb_rsvd_max_usage_in_bytes(size) hugetlb_rsvd_limit_in_bytes(size)
            hugetlb_rsvd_failcnt(size) MEMORY_USAGE_IN_BYTES MEMORY_MAX_USAGE_IN_BYTES
            MEMORY_LIMIT_IN_BYTES MEMORY_FAILCNT MEMORY_MEMSW_USAGE_IN_BYTES
            MEMORY_MEMSW_MAX_USAGE_IN_BYTES MEMORY_MEMSW_LIMIT_IN_BYTES MEMORY_MEMSW_FAILCNT
            MEMORY_KMEM_USAGE_IN_BYTES MEMORY_KMEM_MAX_USAGE_IN_BYTES MEMORY_KMEM_LIMIT_IN_BYTES
            MEMORY_KMEM_FAILCNT MEMORY_KMEM_TCP_USAGE_IN_BYTES MEMORY_KMEM_TCP_MAX_USAGE_IN_BYTES
            MEMORY_KMEM_TCP_LIMIT_IN_BYTES MEMORY_KMEM_TCP_FAILCNT MEMORY_SOFT_LIMIT_IN_BYTES
            MEMORY_USE_HIERARCHY MEMORY_SWAPPINESS MEMORY_STAT MEMORY_OOM_CONTROL CPU_IDLE
            CPU_UCLAMP_MIN CPU_UCLAMP_MAX PIDS_CURRENT PIDS_PEAK PIDS_MAX PIDS_EVENTS
            PIDS_EVENTS_LOCAL BLKIO_PRIO_CLASS;
            rows:
            BLKIO_THROTTLE_IO_SERVICE_BYTES BLKIO_THROTTLE_IO_SERVICE_BYTES_RECURSIVE
            BLKIO_THROTTLE_IO_SERVICED BLKIO_THROTTLE_IO_SERVICED_RECURSIVE
            BLKIO_THROTTLE_READ_BPS_DEVICE BLKIO_THROTTLE_READ_IOPS_DEVICE
            BLKIO_THROTTLE_WRITE_BPS_DEVICE BLKIO_THROTTLE_WRITE_IOPS_DEVICE
            BLKIO_BFQ_WEIGHT_DEVICE BLKIO_BFQ_IO_SERVICE_BYTES BLKIO_BFQ_IO_SERVICE_BYTES_RECURSIVE
            BLKIO_BFQ_IO_SERVICED BLKIO_BFQ_IO_SERVICED_RECURSIVE BLKIO_BFQ_IO_SERVICE_TIME
            BLKIO_BFQ_IO_SERVICE_TIME_RECURSIVE BLKIO_BFQ_IO_WAIT_TIME
            BLKIO_BFQ_IO_WAIT_TIME_RECURSIVE BLKIO_BFQ_IO_MERGED BLKIO_BFQ_IO_MERGED_RECURSIVE
            BLKIO_BFQ_IO_QUEUED BLKIO_BFQ_IO_QUEUED_RECURSIVE BLKIO_BFQ_SECTORS
            BLKIO_BFQ_SECTORS_RECURSIVE BLKIO_BFQ_TIME BLKIO_BFQ_TIME_RECURSIVE
            BLKIO_BFQ_AVG_QUEUE_SIZE BLKIO_BFQ_GROUP_WAIT_TIME BLKIO_BFQ_EMPTY_TIME
            BLKIO_BFQ_IDLE_TIME BLKIO_BFQ_DEQUEUE BLKIO_WEIGHT_DEVICE BLKIO_IO_SERVICE_BYTES
            BLKIO_IO_SERVICE_BYTES_RECURSIVE BLKIO_IO_SERVICED BLKIO_IO_SERVICED_RECURSIVE
            BLKIO_IO_SERVICE_TIME BLKIO_IO_SERVICE_TIME_RECURSIVE BLKIO_IO_WAIT_TIME
            BLKIO_IO_WAIT_TIME_RECURSIVE BLKIO_IO_MERGED BLKIO_IO_MERGED_RECURSIVE BLKIO_IO_QUEUED
            BLKIO_IO_QUEUED_RECURSIVE BLKIO_SECTORS BLKIO_SECTORS_RECURSIVE BLKIO_TIME
            BLKIO_TIME_RECURSIVE BLKIO_AVG_QUEUE_SIZE BLKIO_GROUP_WAIT_TIME BLKIO_EMPTY_TIME
            BLKIO_IDLE_TIME BLKIO_DEQUEUE BLKIO_LEAF_WEIGHT_DEVICE CGROUP_PROCS TASKS
            NET_PRIO_IFPRIOMAP CPUACCT_USAGE_PERCPU CPUACCT_USAGE_PERCPU_USER
            CPUACCT_USAGE_PERCPU_SYS CPUACCT_USAGE_ALL CPUSET_EFFECTIVE_CPUS CPUSET_EFFECTIVE_MEMS
            hugetlb_numa_stat(size) MEMORY_NUMA_STAT CPUSET_CPUS CPUSET_MEMS RDMA_CURRENT RDMA_MAX
            RDMA_PEAK RDMA_EVENTS RDMA_EVENTS_LOCAL
            MISC_CAPACITY MISC_CURRENT MISC_PEAK MISC_MAX MISC_EVENTS MISC_EVENTS_LOCAL;
        },
        Version::V2 => readers! { v2;
            value:
            CGROUP_TYPE CGROUP_CONTROLLERS CGROUP_SUBTREE_CONTROL CGROUP_EVENTS
            CGROUP_MAX_DESCENDANTS CGROUP_MAX_DEPTH CGROUP_STAT CGROUP_STAT_LOCAL CGROUP_FREEZE
            CGROUP_PRESSURE CPU_STAT CPU_STAT_LOCAL CPU_WEIGHT CPU_WEIGHT_NICE CPU_MAX
            CPU_MAX_BURST CPU_IDLE CPU_UCLAMP_MIN CPU_UCLAMP_MAX CPUSET_CPUS_PARTITION
            hugetlb_current(size) hugetlb_max(size) hugetlb_rsvd_current(size)
            hugetlb_rsvd_max(size) hugetlb_events(size) hugetlb_events_local(size) IO_PRIO_CLASS
            MEMORY_CURRENT MEMORY_PEAK MEMORY_MIN MEMORY_LOW MEMORY_HIGH MEMORY_MAX
            MEMORY_OOM_GROUP MEMORY_EVENTS MEMORY_EVENTS_LOCAL MEMORY_STAT MEMORY_SWAP_CURRENT
            MEMORY_SWAP_PEAK MEMORY_SWAP_HIGH MEMORY_SWAP_MAX MEMORY_SWAP_EVENTS
            MEMORY_ZSWAP_CURRENT MEMORY_ZSWAP_MAX MEMORY_ZSWAP_WRITEBACK PIDS_CURRENT PIDS_PEAK
            PIDS_MAX PIDS_EVENTS PIDS_EVENTS_LOCAL CPU_PRESSURE MEMORY_PRESSURE IO_PRESSURE
            IRQ_PRESSURE;
            rows:
            CGROUP_PROCS CGROUP_THREADS CPUSET_CPUS CPUSET_CPUS_EFFECTIVE CPUSET_CPUS_EXCLUSIVE
            CPUSET_CPUS_EXCLUSIVE_EFFECTIVE CPUSET_CPUS_ISOLATED CPUSET_MEMS CPUSET_MEMS_EFFECTIVE
            hugetlb_numa_stat(size) IO_STAT IO_MAX IO_WEIGHT IO_BFQ_WEIGHT IO_LATENCY IO_COST_QOS
            IO_COST_MODEL MEMORY_NUMA_STAT RDMA_CURRENT RDMA_MAX MISC_CAPACITY MISC_CURRENT
            MISC_PEAK MISC_MAX MISC_EVENTS MISC_EVENTS_LOCAL DMEM_CAPACITY DMEM_CURRENT DMEM_MIN
            DMEM_PEAK DMEM_LOW DMEM_MAX RDMA_PEAK RDMA_EVENTS RDMA_EVENTS_LOCAL;
        },
    }
}

/// Reads each file of `dir` with its typed reader. Returns how many it read, and any complaints.
pub fn audit(path: &std::path::Path, version: Version) -> (usize, Vec<String>) {
    let dir = Dir::open(path).unwrap();
    let sizes = dir
        .page_sizes()
        .unwrap()
        .chain(PageSize::from_bytes(2 << 20));
    let readers: Vec<_> = sizes.flat_map(|size| readers(version, size)).collect();
    let (mut count, mut complaints) = (0, Vec::new());
    for entry in path.read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_excluded = EXCLUDED.iter().any(|(excluded, _)| *excluded == name);
        // Neither directories nor write-only files can be read.
        if is_excluded || std::fs::read(entry.path()).is_err() {
            continue;
        }
        let mut shown = String::new();
        let complaint = match readers.iter().find(|reader| reader.file == name) {
            None => Some("no typed reader".into()),
            Some(reader) => match (reader.read)(&dir, &mut shown) {
                Err(error) => Some(format!("{}: {error}", reader.item)),
                Ok(()) => unknown_key(&dir, &name, &shown),
            },
        };
        complaints.extend(complaint.map(|why| format!("{}: {why}", entry.path().display())));
        count += 1;
    }
    (count, complaints)
}

/// A `key value` line whose key has no accessor.
fn unknown_key(dir: &Dir, name: &str, shown: &str) -> Option<String> {
    let is_keyed = [".stat", ".events", ".local", ".oom_control"]
        .iter()
        .any(|end| name.ends_with(end));
    let entries = dir.rows(File::<()>::named(name)?.entries()).unwrap();
    let mut flat = entries
        .flatten()
        .filter(|entry| is_keyed && entry.subject().is_none());
    let unknown = flat.find(|entry| {
        ![" {}: ", "\"{}\""]
            .iter()
            .any(|form| shown.contains(&form.replace("{}", entry.key())))
    })?;
    Some(format!("no accessor for the key {}", unknown.key()))
}
