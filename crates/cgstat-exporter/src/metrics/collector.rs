//! Groups of families that are switched on and off together.

use crate::model::{Need, Needs};

macro_rules! collectors {
    ($($variant:ident $name:literal $default:literal $help:literal [$($need:ident)*];)*) => {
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

            const fn needs(self) -> Needs {
                match self { $(Self::$variant => const { Needs::of(&[$(Need::$need),*]) },)* }
            }
        }
    };
}

// Each has its name, whether it is on by default, its help, and what has to be read for it.
collectors! {
    Cpu "cpu" true "CPU time and throttling"
        [CpuTime CpuModes CpuQuota Throttling];
    Memory "memory" true "Memory use, faults and reclaim"
        [MemoryUsage Swap KernelMemory MemoryPeak MemoryStat Unreclaimable MemoryEvents HostMemory];
    MemoryDetail "memory_detail" true "Shared, slab and socket memory"
        [MemoryStat];
    Oom "oom_event" true "OOM kills"
        [OomKills];
    DiskIo "diskIO" true "Block I/O per device"
        [IoRequests IoBytes IoMerged IoTime IoQueue IoCost];
    Pressure "pressure" true "Time stalled on CPU, memory and I/O"
        [CpuPressure MemoryPressure IoPressure];
    Pids "pids" true "Threads, their limit and refused forks"
        [Threads ThreadLimit RefusedForks];
    Network "network" true "Traffic of containers, pods and the host"
        [Network];
    Spec "spec" true "Each cgroup's own limits, and its times"
        [CpuQuota CpuWeight MemoryLimit SwapLimit MemoryReservation StartTimes HostMemory];
    Limits "limits" true "Inherited limits, and settings that cAdvisor leaves out"
        [CpuQuota CpuWeight Cpuset MemoryLimit SwapLimit MemoryHigh MemoryLow InheritedLimits];
    Info "info" true "Workloads, units, jobs and guests; containers' states, restarts and exits"
        [Owners StoppedContainers];
    Health "health" true "Results of containers' health checks"
        [Health];
    Exits "exits" true "Last counters of cgroups that have ended"
        [Exits CpuTime CpuQuota Throttling Cpuset MemoryPeak MemoryLimit InheritedLimits OomKills
         RefusedForks StartTimes];
    Machine "machine" true "Processors and memory of the host"
        [Machine HostMemory];
    Filesystem "filesystem" true "Space on the host's filesystems"
        [Filesystems];
    Disk "disk" true "Sizes of containers' writable layers and logs, and of volumes"
        [Layers];
    PerCpu "percpu" false "CPU time per processor, in place of the total of the cpu collector (v1)"
        [CpuPerProcessor];
    Process "process" false "Processes, descriptors and sockets"
        [Processes];
    Hugetlb "hugetlb" false "Huge pages"
        [HugetlbUsage HugetlbPeak HugetlbFailures];
    MemoryNuma "memory_numa" false "Memory per NUMA node"
        [Numa];
    Peaks "peaks" false "Highest memory and CPU use of workloads, sampled between scrapes"
        [Peaks CpuTime MemoryUsage MemoryStat Unreclaimable];
}

/// The collectors that are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collectors(u32);

impl Collectors {
    pub const NONE: Self = Self(0);

    pub fn has(self, collector: Collector) -> bool {
        self.0 & 1 << collector as u32 != 0
    }

    /// Everything that has to be read for them.
    pub fn needs(self) -> Needs {
        let on = Collector::ALL
            .iter()
            .filter(|&&collector| self.has(collector));
        on.fold(Needs::default(), |needs, collector| {
            needs.union(collector.needs())
        })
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
