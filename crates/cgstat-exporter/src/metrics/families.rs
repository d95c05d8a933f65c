//! Every family that describes the host, in the order of the output.
//!
//! Names that cAdvisor has keep its spelling and units; all others start with `cgstat_`. After its
//! labels, each family has in braces what must be read for it.

use super::Collector::*;
use super::family::families;

families! {
    Some(Cpu) => {
        CpuUsage: Counter Seconds "container_cpu_usage_seconds_total" ["cpu"] {CpuTime CpuPerProcessor}
            "CPU time used by the cgroup and its descendants.";
        CpuUser: Counter Seconds "container_cpu_user_seconds_total" [] {CpuModes}
            "CPU time used in user mode.";
        CpuSystem: Counter Seconds "container_cpu_system_seconds_total" [] {CpuModes}
            "CPU time used in kernel mode.";
        CpuPeriods: Counter Whole "container_cpu_cfs_periods_total" [] {CpuQuota Throttling LastCounts}
            "Quota periods in which the cgroup was runnable. Only with a quota.";
        CpuThrottledPeriods: Counter Whole "container_cpu_cfs_throttled_periods_total" [] {CpuQuota Throttling LastCounts}
            "Quota periods in which the quota ran out. Only with a quota.";
        CpuThrottled: Counter Seconds "container_cpu_cfs_throttled_seconds_total" [] {CpuQuota Throttling LastCounts}
            "Time throttled by a CPU quota, in this cgroup or, for a workload, in any of its cgroups. Only with a quota.";
        CpuBurstPeriods: Counter Whole "container_cpu_cfs_burst_periods_total" [] {CpuQuota Throttling}
            "Quota periods that drew on saved-up quota. Only with a quota.";
        CpuBurst: Counter Seconds "container_cpu_cfs_burst_seconds_total" [] {CpuQuota Throttling}
            "CPU time drawn from saved-up quota. Only with a quota.";
    }
    Some(Memory) => {
        MemoryUsage: Gauge Whole "container_memory_usage_bytes" [] {MemoryUsage}
            "Memory charged to the cgroup, page cache included.";
        MemoryWorkingSet: Gauge Whole "container_memory_working_set_bytes" [] {MemoryUsage MemoryStat}
            "Memory charged, less the inactive page cache.";
        MemoryUnreclaimable: Gauge Whole "cgstat_memory_unreclaimable_bytes" [] {MemoryUsage MemoryStat Unreclaimable}
            "A workload's memory, less the caches that the kernel can free. If this reaches the limit, the workload swaps or is killed.";
        MemoryRss: Gauge Whole "container_memory_rss" [] {MemoryStat}
            "Anonymous memory, in bytes.";
        MemoryCache: Gauge Whole "container_memory_cache" [] {MemoryStat}
            "Page cache, tmpfs and shared memory included, in bytes.";
        MemoryMappedFile: Gauge Whole "container_memory_mapped_file" [] {MemoryStat}
            "Page cache that processes have mapped, in bytes.";
        MemorySwap: Gauge Whole "container_memory_swap" [] {Swap HostMemory}
            "Swap space in use, in bytes.";
        MemoryPeak: Gauge Whole "container_memory_max_usage_bytes" [] {MemoryPeak}
            "The most memory that was ever charged at once.";
        MemoryFailcnt: Counter Whole "container_memory_failcnt" [] {MemoryEvents}
            "Times that memory use hit the limit.";
        MemoryKernel: Gauge Whole "container_memory_kernel_usage" [] {KernelMemory}
            "Kernel memory charged to the cgroup, in bytes.";
        MemoryActiveFile: Gauge Whole "container_memory_total_active_file_bytes" [] {MemoryStat}
            "Page cache on the active list.";
        MemoryInactiveFile: Gauge Whole "container_memory_total_inactive_file_bytes" [] {MemoryStat}
            "Page cache on the inactive list, which is reclaimed first.";
        MemoryFaults: Counter Whole "container_memory_failures_total" ["failure_type", "scope"] {MemoryStat}
            "Page faults, all (pgfault) and those that needed I/O (pgmajfault).";
        MemoryEventsHigh: Counter Whole "container_memory_events_high_total" [] {MemoryEvents}
            "Times that processes were throttled for exceeding memory.high.";
        MemoryEventsMax: Counter Whole "container_memory_events_max_total" [] {MemoryEvents}
            "Times that memory use was about to exceed memory.max.";
        MemoryDirty: Gauge Whole "container_memory_file_dirty_bytes" [] {MemoryStat}
            "Page cache that was changed and awaits writing (v2).";
        MemoryWriteback: Gauge Whole "container_memory_file_writeback_bytes" [] {MemoryStat}
            "Page cache that is being written out (v2).";
        MemoryPgscan: Counter Whole "container_memory_pgscan_total" [] {MemoryStat}
            "Pages that reclaim examined (v2).";
        MemoryPgsteal: Counter Whole "container_memory_pgsteal_total" [] {MemoryStat}
            "Pages that reclaim freed (v2).";
        MemoryRefaultFile: Counter Whole "container_memory_workingset_refault_file_total" [] {MemoryStat}
            "Evicted page cache pages that were needed again.";
        MemoryRefaultAnon: Counter Whole "container_memory_workingset_refault_anon_total" [] {MemoryStat}
            "Swapped-out anonymous pages that were needed again.";
    }
    Some(MemoryDetail) => {
        MemoryShmem: Gauge Whole "cgstat_memory_shmem_bytes" [] {MemoryStat}
            "The part of the page cache that is tmpfs or shared memory, and needs swap to be freed.";
        MemorySlab: Gauge Whole "cgstat_memory_slab_bytes" [] {MemoryStat}
            "Kernel objects such as dentries and inodes (v2).";
        MemorySocket: Gauge Whole "cgstat_memory_socket_bytes" [] {MemoryStat}
            "Socket buffers (v2).";
    }
    Some(Peaks) => {
        MemoryUnreclaimablePeak: Gauge Whole "cgstat_memory_unreclaimable_peak_bytes" [] {Peaks LastCounts MemoryUsage MemoryStat Unreclaimable}
            "A workload's highest unreclaimable memory within --peaks.window, by default the last minute.";
        CpuPeak: Gauge Millionths "cgstat_cpu_peak_cores" [] {Peaks LastCounts CpuTime}
            "A workload's highest CPU use between two samples within --peaks.window, by default the last minute.";
    }
    Some(MemoryNuma) => {
        MemoryNumaPages: Gauge Whole "container_memory_numa_pages" ["node", "scope", "type"] {Numa}
            "Pages in use on each NUMA node.";
    }
    Some(Hugetlb) => {
        HugetlbUsage: Gauge Whole "container_hugetlb_usage_bytes" ["pagesize"] {HugetlbUsage}
            "Huge pages reserved, or in use where the kernel does not track reservations.";
        HugetlbPeak: Gauge Whole "container_hugetlb_max_usage_bytes" ["pagesize"] {HugetlbPeak}
            "The highest value that huge page usage has had (v1).";
        HugetlbFailcnt: Counter Whole "container_hugetlb_failcnt" ["pagesize"] {HugetlbFailures}
            "Requests for huge pages that the limit refused.";
    }
    Some(Oom) => {
        OomEvents: Counter Whole "container_oom_events_total" [] {OomKills LastCounts}
            "Processes that the OOM killer ended in this workload or, outside workloads, directly in this cgroup.";
        OomSubtree: Counter Whole "cgstat_subtree_oom_kills_total" [] {OomKills}
            "Processes that the OOM killer ended here or in any descendant, removed ones included (v2).";
    }
    Some(DiskIo) => {
        FsReadBytes: Counter Whole "container_fs_reads_bytes_total" ["device"] {IoBytes}
            "Data read from the block device.";
        FsWriteBytes: Counter Whole "container_fs_writes_bytes_total" ["device"] {IoBytes}
            "Data written to the block device.";
        FsReads: Counter Whole "container_fs_reads_total" ["device"] {IoRequests}
            "Read requests to the block device.";
        FsWrites: Counter Whole "container_fs_writes_total" ["device"] {IoRequests}
            "Write requests to the block device.";
        BlkioUsage: Counter Whole "container_blkio_device_usage_total" ["device", "major", "minor", "operation"] {IoBytes}
            "Bytes moved, by kind of operation.";
        FsReadsMerged: Counter Whole "container_fs_reads_merged_total" ["device"] {IoMerged}
            "Reads that were joined to another request (v1 with CFQ or BFQ).";
        FsWritesMerged: Counter Whole "container_fs_writes_merged_total" ["device"] {IoMerged}
            "Writes that were joined to another request (v1 with CFQ or BFQ).";
        FsReadTime: Counter Seconds "container_fs_read_seconds_total" ["device"] {IoTime}
            "Time that the device spent on reads (v1 with CFQ or BFQ).";
        FsWriteTime: Counter Seconds "container_fs_write_seconds_total" ["device"] {IoTime}
            "Time that the device spent on writes (v1 with CFQ or BFQ).";
        FsIoTime: Counter Seconds "container_fs_io_time_seconds_total" ["device"] {IoTime}
            "Time that the device spent on all requests (v1 with CFQ or BFQ).";
        FsIoCurrent: Gauge Whole "container_fs_io_current" ["device"] {IoQueue}
            "Requests waiting in the queue (v1 with CFQ or BFQ).";
        FsCostUsage: Counter Seconds "container_fs_io_cost_usage_seconds_total" ["device"] {IoCost}
            "Device time charged by the I/O cost controller.";
        FsCostWait: Counter Seconds "container_fs_io_cost_wait_seconds_total" ["device"] {IoCost}
            "Time spent waiting for I/O cost budget.";
        FsCostIndebt: Counter Seconds "container_fs_io_cost_indebt_seconds_total" ["device"] {IoCost}
            "Time spent owing I/O cost budget.";
        FsCostIndelay: Counter Seconds "container_fs_io_cost_indelay_seconds_total" ["device"] {IoCost}
            "Time in which processes were slowed to repay I/O cost debt.";
    }
    Some(Pressure) => {
        PressureCpuSome: Counter Seconds "container_pressure_cpu_waiting_seconds_total" [] {CpuPressure}
            "Time in which at least one task waited for a CPU.";
        PressureCpuFull: Counter Seconds "container_pressure_cpu_stalled_seconds_total" [] {CpuPressure}
            "Time in which every non-idle task waited for a CPU.";
        PressureMemorySome: Counter Seconds "container_pressure_memory_waiting_seconds_total" [] {MemoryPressure}
            "Time in which at least one task waited for memory.";
        PressureMemoryFull: Counter Seconds "container_pressure_memory_stalled_seconds_total" [] {MemoryPressure}
            "Time in which every non-idle task waited for memory.";
        PressureIoSome: Counter Seconds "container_pressure_io_waiting_seconds_total" [] {IoPressure}
            "Time in which at least one task waited for I/O.";
        PressureIoFull: Counter Seconds "container_pressure_io_stalled_seconds_total" [] {IoPressure}
            "Time in which every non-idle task waited for I/O.";
    }
    Some(Pids) => {
        Threads: Gauge Whole "container_threads" [] {Threads}
            "Threads in the cgroup and its descendants; without the pids controller, its own processes.";
        ThreadsMax: Gauge Whole "container_threads_max" [] {ThreadLimit}
            "Limit on threads; 0 means none.";
        ForksRefused: Counter Whole "cgstat_pids_refused_forks_total" [] {RefusedForks LastCounts}
            "Attempts to start a process or thread that a pids limit refused, in this workload or directly in this cgroup.";
    }
    Some(Process) => {
        Processes: Gauge Whole "container_processes" [] {Processes}
            "Processes in this workload or, outside workloads, directly in this cgroup.";
        FileDescriptors: Gauge Whole "container_file_descriptors" [] {Processes Descriptors}
            "Open file descriptors of the processes that container_processes counts.";
        Sockets: Gauge Whole "container_sockets" [] {Processes Descriptors Sockets}
            "Open sockets of the processes that container_processes counts.";
        UlimitsSoft: Gauge Signed "container_ulimits_soft" ["ulimit"] {Ulimits}
            "Soft resource limit of the container's first process; -1 means none.";
    }
    Some(Network) => {
        NetworkReceiveBytes: Counter Whole "container_network_receive_bytes_total" ["interface"] {Network}
            "Data that arrived on the interface.";
        NetworkReceivePackets: Counter Whole "container_network_receive_packets_total" ["interface"] {Network}
            "Packets that arrived on the interface.";
        NetworkReceiveErrors: Counter Whole "container_network_receive_errors_total" ["interface"] {Network}
            "Incoming packets that were faulty.";
        NetworkReceiveDropped: Counter Whole "container_network_receive_packets_dropped_total" ["interface"] {Network}
            "Incoming packets that were discarded.";
        NetworkTransmitBytes: Counter Whole "container_network_transmit_bytes_total" ["interface"] {Network}
            "Data that left on the interface.";
        NetworkTransmitPackets: Counter Whole "container_network_transmit_packets_total" ["interface"] {Network}
            "Packets that left on the interface.";
        NetworkTransmitErrors: Counter Whole "container_network_transmit_errors_total" ["interface"] {Network}
            "Outgoing packets that could not be sent.";
        NetworkTransmitDropped: Counter Whole "container_network_transmit_packets_dropped_total" ["interface"] {Network}
            "Outgoing packets that were discarded.";
    }
    Some(Spec) => {
        SpecCpuPeriod: Gauge Whole "container_spec_cpu_period" [] {CpuQuota}
            "Length of a quota period, in microseconds.";
        SpecCpuQuota: Gauge Whole "container_spec_cpu_quota" [] {CpuQuota}
            "CPU time allowed in each period, in microseconds. Only with a quota.";
        SpecCpuShares: Gauge Whole "container_spec_cpu_shares" [] {CpuWeight}
            "Relative claim on CPU time; on v2, cpu.weight mapped linearly to v1's range.";
        SpecMemoryLimit: Gauge Whole "container_spec_memory_limit_bytes" [] {MemoryLimit HostMemory}
            "The cgroup's own memory limit; 0 means none.";
        SpecMemorySwapLimit: Gauge Whole "container_spec_memory_swap_limit_bytes" [] {SwapLimit HostMemory}
            "Limit on memory plus swap (v1) or on swap alone (v2); 0 also means none.";
        SpecMemoryReservation: Gauge Whole "container_spec_memory_reservation_limit_bytes" [] {MemoryReservation}
            "The soft limit (v1) or memory.min (v2); 0 means none.";
        CreationTime: Gauge Whole "container_creation_time_seconds" [] {}
            "When the container was created, or the cgroup if that is unknown, in Unix time.";
        StartTime: Gauge Whole "container_start_time_seconds" [] {StartTimes}
            "When the container last started, or else its creation time, in Unix time.";
        LastSeen: Gauge Whole "container_last_seen" [] {}
            "Unix time of the latest scrape that found the cgroup.";
    }
    Some(Limits) => {
        CpuWeight: Gauge Whole "cgstat_cpu_weight" [] {CpuWeight}
            "cpu.weight as the kernel reports it (v2).";
        CpuEffectiveQuota: Gauge Millionths "cgstat_cpu_effective_quota_cores" [] {CpuQuota InheritedLimits}
            "The tightest CPU quota of the cgroup and its ancestors. Absent when none has one.";
        CpusetCpus: Gauge Whole "cgstat_cpuset_cpus" [] {Cpuset}
            "Processors in a Slurm job's cpuset.";
        MemoryEffectiveLimit: Gauge Whole "cgstat_memory_effective_limit_bytes" [] {MemoryLimit InheritedLimits}
            "The tightest memory limit of the cgroup and its ancestors. Absent when none has one.";
        MemoryHigh: Gauge Whole "cgstat_memory_high_bytes" [] {MemoryHigh}
            "memory.high: the memory use above which processes are throttled (v2). Absent when unlimited.";
        MemoryLow: Gauge Whole "cgstat_memory_low_bytes" [] {MemoryLow}
            "memory.low: the amount of memory that is protected from reclaim (v2). Absent when unlimited.";
        MemorySwapLimit: Gauge Whole "cgstat_memory_swap_limit_bytes" [] {MemoryLimit SwapLimit}
            "Swap allowed on top of the memory limit; 0 means no swap. Absent when unlimited.";
    }
    Some(Info) => {
        WorkloadInfo: Gauge Whole "cgstat_workload_info" ["kind", "workload", "uid", "user", "slurm_job", "slurm_sluid"] {Owners Exits}
            "Always 1. Marks the one cgroup that stands for a container, job, guest or service, while it runs and for five minutes after.";
        CgroupInfo: Gauge Whole "cgstat_cgroup_info" ["kind", "unit", "slice", "uid", "user", "slurm_job", "slurm_sluid", "slurm_step", "guest"] {Owners}
            "Always 1. Says which systemd unit, Slurm job or guest the cgroup is, to join on id.";
        ContainerRestarts: Counter Whole "cgstat_container_restarts_total" [] {StoppedContainers}
            "Times that Docker or Podman restarted the container. The id label changes when the container stops.";
        ContainerExitCode: Gauge Signed "cgstat_container_exit_code" [] {StoppedContainers}
            "Exit code of a Docker or Podman container that is stopped.";
        ContainerState: Gauge Whole "cgstat_container_state" ["state", "uid", "user"] {StoppedContainers Owners}
            "1 for the present state of a Docker or Podman container: created, running, paused, restarting, exited or dead.";
        AutoRestarts: Counter Whole "cgstat_container_auto_restarts_total" [] {StoppedContainers}
            "Times that the restart policy restarted the container. The labels stay the same when the container stops.";
        LastExitCode: Gauge Signed "cgstat_container_last_exit_code" [] {StoppedContainers}
            "Exit code of the container's last run that ended. It stays while the container runs again.";
        LastExitTime: Gauge Whole "cgstat_container_last_exit_time_seconds" [] {StoppedContainers}
            "When the container last exited, in Unix time.";
        LastExitReason: Gauge Whole "cgstat_container_last_exit_reason" ["reason"] {StoppedContainers}
            "Always 1. The reason label says why the container last exited: oom_kill, signal, error or completed.";
    }
    Some(Health) => {
        HealthState: Gauge Signed "container_health_state" [] {Health StoppedContainers}
            "1 if the container passes its health check, 0 if it fails it or has yet to pass, and -1 if it has none.";
    }
    Some(Disk) => {
        LogBytes: Gauge Whole "cgstat_container_log_bytes" [] {Logs StoppedContainers}
            "Size of the container's log files, rotated ones included.";
        DiskAge: Gauge Whole "cgstat_container_disk_age_seconds" [] {Layers Logs}
            "Time since the container's files were last measured.";
        VolumeInfo: Gauge Whole "cgstat_container_volume_info" ["volume", "runtime", "uid"] {Logs StoppedContainers}
            "Always 1. Marks a named volume that the container mounts, to join on volume.";
        VolumeUsage: Gauge Whole "cgstat_volume_usage_bytes" ["volume", "runtime", "uid"] {Volumes StoppedContainers}
            "Space that the files of a named volume take.";
        VolumeAge: Gauge Whole "cgstat_volume_usage_age_seconds" ["volume", "runtime", "uid"] {Volumes StoppedContainers}
            "Time since the volume was last measured.";
    }
    Some(Exits) => {
        ExitedOomKills: Gauge Whole "cgstat_exited_oom_kills" [] {Exits}
            "OOM kills of a cgroup that ended in the last five minutes.";
        ExitedCpu: Gauge Seconds "cgstat_exited_cpu_usage_seconds" [] {Exits}
            "Final CPU time of a cgroup that ended in the last five minutes.";
        ExitedMemoryPeak: Gauge Whole "cgstat_exited_memory_peak_bytes" [] {Exits MemoryPeak}
            "Peak memory of a cgroup that ended in the last five minutes.";
        ExitedTime: Gauge Seconds "cgstat_exited_time_seconds" [] {Exits}
            "When an exited cgroup ended, in Unix time.";
        ExitedStartTime: Gauge Whole "cgstat_exited_start_time_seconds" [] {Exits StartTimes}
            "When an exited cgroup had started, in Unix time.";
        ExitedThrottled: Gauge Seconds "cgstat_exited_cpu_throttled_seconds" [] {Exits CpuQuota Throttling}
            "Time that an exited cgroup was throttled by its CPU quota. Only with a quota.";
        ExitedRefusedForks: Gauge Whole "cgstat_exited_refused_forks" [] {Exits RefusedForks}
            "Attempts to start a process or thread that a pids limit refused in an exited cgroup.";
        ExitedMemoryLimit: Gauge Whole "cgstat_exited_memory_limit_bytes" [] {Exits MemoryLimit InheritedLimits}
            "The tightest memory limit of an exited cgroup and its ancestors. Absent when none had one.";
        ExitedCpuQuota: Gauge Millionths "cgstat_exited_cpu_quota_cores" [] {Exits CpuQuota InheritedLimits}
            "The tightest CPU quota of an exited cgroup and its ancestors. Absent when none had one.";
        ExitedCpusetCpus: Gauge Whole "cgstat_exited_cpuset_cpus" [] {Exits Cpuset}
            "Processors in the cpuset of an exited Slurm job.";
    }
    Some(Machine) => {
        MachineCpuCores: Gauge Whole "machine_cpu_cores" [] {Machine}
            "Logical processors that are online.";
        MachinePhysicalCores: Gauge Whole "machine_cpu_physical_cores" [] {Machine}
            "Processor cores, over all sockets.";
        MachineSockets: Gauge Whole "machine_cpu_sockets" [] {Machine}
            "Processor packages.";
        MachineMemory: Gauge Whole "machine_memory_bytes" [] {Machine HostMemory}
            "Memory that the kernel can use.";
        MachineSwap: Gauge Whole "machine_swap_bytes" [] {Machine HostMemory}
            "Size of all swap areas.";
        MachineScrapeError: Gauge Whole "machine_scrape_error" [] {Machine HostMemory}
            "1 if the host's processors or memory could not be read.";
        VersionInfo: Gauge Whole "cadvisor_version_info" ["kernelVersion", "osVersion"] {Machine}
            "Always 1. Names the host's kernel and system, for dashboards that list hosts by it.";
    }
    None => {
        FsUsage: Gauge Whole "container_fs_usage_bytes" ["device"] {Filesystems Layers}
            "Space used on a filesystem of the host, or by a container's writable layer and logs.";
        FsLimit: Gauge Whole "container_fs_limit_bytes" ["device"] {Filesystems Layers}
            "Size of a filesystem of the host, or of the one that holds a container's writable layer.";
        FsInodesFree: Gauge Whole "container_fs_inodes_free" ["device"] {Filesystems}
            "Inodes left on a filesystem of the host.";
        FsInodesTotal: Gauge Whole "container_fs_inodes_total" ["device"] {Filesystems Layers}
            "Inodes that a filesystem of the host has room for, or that a writable layer uses.";
        ScrapeError: Gauge Whole "container_scrape_error" [] {}
            "Always 0, because a collection that fails is answered with status 503.";
    }
}
