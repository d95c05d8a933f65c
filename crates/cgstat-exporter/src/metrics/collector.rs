//! Groups of families that are switched on and off together.

macro_rules! collectors {
    ($($variant:ident $name:literal $default:literal $help:literal;)*) => {
        /// Where cAdvisor has the same group, it has the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Collector { $($variant,)* }

        impl Collector {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub const fn is_on_by_default(self) -> bool {
                match self { $(Self::$variant => $default,)* }
            }

            pub const fn help(self) -> &'static str {
                match self { $(Self::$variant => $help,)* }
            }
        }
    };
}

// Each has its name, whether it is on by default, and its help.
collectors! {
    Cpu "cpu" true "CPU time and throttling";
    Memory "memory" true "Memory use, page faults and reclaim";
    MemoryDetail "memory_detail" true "Shared, slab and socket memory";
    Oom "oom_event" true "OOM kills";
    DiskIo "diskIO" true "Block I/O per device";
    Pressure "pressure" true "Time spent waiting for CPU, memory and I/O (PSI)";
    Pids "pids" true "Thread counts, the pids limit, and forks that it refused";
    Network "network" true "Network traffic of containers, pods and the host";
    Spec "spec" true "Each cgroup's own CPU and memory limits, and its creation, start and last-seen times";
    Limits "limits" true "Limits inherited from parent cgroups, and settings that cAdvisor lacks, such as memory.high";
    Info "info" true "Names of services, jobs and guests, and containers' states, restarts and exit codes";
    Health "health" true "Results of containers' health checks";
    Exits "exits" true "Final CPU time, peak memory and OOM kills of cgroups that ended in the last five minutes";
    Machine "machine" true "Processors and memory of the host";
    Filesystem "filesystem" true "Space on the host's filesystems";
    Disk "disk" true "Sizes of containers' writable layers and logs, and of volumes";
    PerCpu "percpu" false "CPU time per processor instead of one total (cgroup v1 only)";
    Process "process" false "Counts of processes, file descriptors and sockets";
    Hugetlb "hugetlb" false "Huge pages";
    MemoryNuma "memory_numa" false "Memory per NUMA node";
    Peaks "peaks" false "Peak memory and CPU use of containers, services and jobs, sampled between scrapes";
}

/// The collectors that are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collectors(u32);

impl Collectors {
    pub const NONE: Self = Self(0);

    pub fn has(self, collector: Collector) -> bool {
        self.0 & 1 << collector as u32 != 0
    }

    pub fn set(&mut self, collector: Collector, on: bool) {
        self.0 = self.0 & !(1 << collector as u32) | u32::from(on) << collector as u32;
    }
}

impl Default for Collectors {
    fn default() -> Self {
        let mut collectors = Self::NONE;
        for &collector in Collector::ALL {
            collectors.set(collector, collector.is_on_by_default());
        }
        collectors
    }
}
