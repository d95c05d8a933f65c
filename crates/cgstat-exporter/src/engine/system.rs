//! Collects the numbers that come from outside cgroupfs.

use std::time::{Duration, Instant};

use cgstat::Device;

use super::rows::{OWN_ROWS, RowBudget, SHARED_ROWS};
use crate::host::{
    Descriptors, DeviceNames, Fault, FaultLog, Host, MountTable, Procfs, Topology,
    filesystem_space, read_machine,
};
use crate::identity::Processes;
use crate::metrics::formulas::{self, MachineSubjects};
use crate::metrics::{Snapshot, Subject};
use crate::model::{Field, HostMemory, IoCounter, Machine, Need, Needs, Pid};
use crate::telemetry::{ErrorKind, Topic};

/// How long it takes to notice that one of the machine's IDs or versions has become readable.
const MACHINE_RETRY: Duration = Duration::from_secs(5 * 60);

/// Each is followed by the other cure, which is to turn the collector off.
const DESCRIPTOR_CAUSES: [&str; 3] = [
    "some descriptor and socket counts are left out, because their processes are outside the exporter's PID namespace: run with --pid=host",
    "some descriptor and socket counts are left out, because /proc/PID/fd is closed to the exporter: grant CAP_DAC_READ_SEARCH",
    "some socket counts are left out, because the links in /proc/PID/fd are closed to the exporter: grant CAP_SYS_PTRACE",
];
const OUTSIDE: usize = 0;
const FOLDER_DENIED: usize = 1;
const LINKS_DENIED: usize = 2;

pub struct System {
    /// Unix seconds.
    pub boot_time: Option<u64>,
    needs: Needs,
    host: Host,
    procfs: Procfs,
    /// For the PIDs that cgroups list, which are those of our own namespace.
    own_procfs: Procfs,
    /// `None` if the procfs in reach is a container's own.
    host_init: Option<Pid>,
    unlabelled: Subject,
    machine: Option<MachineSubjects>,
    /// When to read the machine's files again. `None` once they have all given an answer.
    machine_due: Option<Instant>,
    topology: Topology,
    mounts: MountTable,
    devices: DeviceNames,
    device_rows: RowBudget,
    /// Those of the current cgroup. Reused, so that a scrape does not allocate.
    listed_devices: Vec<Device>,
    interface_rows: RowBudget,
    /// Which of [`DESCRIPTOR_CAUSES`] this scrape has met.
    descriptor_causes: [bool; DESCRIPTOR_CAUSES.len()],
    /// Without one, its files are counted as errors but not logged one by one.
    has_procfs: bool,
    faults: FaultLog,
}

impl System {
    pub fn new(host: &Host, needs: Needs, faults: FaultLog) -> Self {
        let mut procfs = Procfs::of_host(host);
        let is_foreign =
            needs.has_any(&[Need::Network, Need::Ulimits]) && host.has_foreign_procfs();
        Self {
            boot_time: procfs.boot_time(),
            needs,
            host: host.clone(),
            procfs,
            own_procfs: Procfs::of_own_namespace(host),
            host_init: Pid::new(1).filter(|_| !is_foreign),
            unlabelled: Subject::default(),
            machine: None,
            machine_due: Some(Instant::now()),
            topology: Topology::new(host),
            mounts: MountTable::new(host),
            devices: DeviceNames::new(host),
            device_rows: RowBudget::default(),
            listed_devices: Vec::new(),
            interface_rows: RowBudget::default(),
            descriptor_causes: Default::default(),
            has_procfs: host.path("/proc").exists(),
            faults,
        }
    }

    /// Starts a scrape, with the samples that are about no cgroup.
    pub fn collect_machine(&mut self, out: &mut Snapshot) -> HostMemory {
        self.devices.begin_scrape();
        self.procfs.forget_interfaces();
        (self.device_rows, self.interface_rows) = Default::default();
        out.begin(&self.unlabelled);
        formulas::put_no_scrape_error(out);
        let faults = &self.faults;
        let memory = (self.needs.has(Need::HostMemory)).then(|| self.procfs.memory());
        let memory = memory.and_then(|it| self.require(it, "/proc/meminfo"));
        if self.needs.has(Need::Machine) {
            if self.machine_due.is_some_and(|due| due <= Instant::now())
                && let machine = read_machine(&self.host, faults)
                && let Some(machine) = faults.require(machine, format_args!("the machine's IDs"))
            {
                self.machine = Some(MachineSubjects::new(&machine));
                self.machine_due = has_gaps(&machine).then(|| Instant::now() + MACHINE_RETRY);
            }
            let processors = self.topology.processors(&mut self.procfs);
            let processors = self.require(processors, "the list of processors");
            formulas::put_machine(out, self.machine.as_ref(), processors, memory);
        }
        memory.unwrap_or_default()
    }

    fn require<T>(&self, read: Result<T, Fault>, file: &str) -> Option<T> {
        if !self.has_procfs && matches!(read, Err(Fault::Missing)) {
            self.faults.0.errors.count(ErrorKind::Read);
            return None;
        }
        self.faults.require(read, format_args!("{file}"))
    }

    /// Adds the host's network, filesystems and ulimit to the current subject, the root cgroup.
    pub fn collect_root(&mut self, out: &mut Snapshot) {
        let (first, network) = (self.host_init, self.host_init);
        self.collect_through(Processes { first, network }, out);
        if self.needs.has(Need::Filesystems) {
            for mount in self.mounts.local(&self.faults) {
                if let Some(space) = filesystem_space(mount, &self.faults) {
                    formulas::put_space(out, &mount.source, space);
                }
            }
        }
    }

    /// Drops the counters of the devices that the scrape has no room for.
    pub fn limit_devices(&mut self, cgroup: &[u8], counters: &mut Vec<IoCounter>) {
        if self.device_rows.trim(counters, &mut self.listed_devices) > 0 {
            let cgroup = cgroup.escape_ascii();
            self.report_excess(format_args!("block devices of {cgroup}"));
        }
    }

    fn report_excess(&self, rows: std::fmt::Arguments<'_>) {
        let message = format_args!(
            "some {rows} are left out: each cgroup may have {OWN_ROWS}, and the {SHARED_ROWS} more that a scrape has room for are taken"
        );
        self.faults.0.errors.report(ErrorKind::Read, message);
    }

    /// Adds a cgroup's network and ulimit to the current subject, if it has them.
    pub fn collect_through(&mut self, processes: Processes, out: &mut Snapshot) {
        if let Some(pid) = processes.network.filter(|_| self.needs.has(Need::Network)) {
            let (most, mut count) = (self.interface_rows.available(), 0);
            let read = self
                .procfs
                .for_each_interface(pid, most, |name, received, sent| {
                    count += 1;
                    formulas::put_traffic(out, name, received, sent)
                });
            self.interface_rows.spend(count);
            if read == Err(Fault::TooLarge) && count == most {
                self.report_excess(format_args!("interfaces in /proc/{pid}/net/dev"));
            } else {
                let _ = self.faults.check(read, format_args!("/proc/{pid}/net/dev"));
            }
        }
        if let Some(pid) = processes.first.filter(|_| self.needs.has(Need::Ulimits)) {
            let limit = self.procfs.open_files_limit(pid);
            if let Ok(Some(limit)) = self.faults.check(limit, format_args!("/proc/{pid}/limits")) {
                formulas::put_open_files_limit(out, limit);
            }
        }
    }

    /// Faulty if the count would miss a process, and absent if all of them have just ended. A 0 in
    /// `pids` is a process outside our PID namespace.
    pub fn count_descriptors(&mut self, pids: &[u32]) -> Field<Descriptors> {
        let (all, sockets) = (0, Field::Present(0));
        let (mut total, mut has_any) = (Descriptors { all, sockets }, pids.is_empty());
        for &pid in pids {
            let Some(pid) = Pid::new(pid) else {
                self.descriptor_causes[OUTSIDE] = true;
                return Field::Faulty;
            };
            let own = self
                .own_procfs
                .descriptors(pid, self.needs.has(Need::Sockets));
            if let Err(Fault::Denied) = own {
                self.descriptor_causes[FOLDER_DENIED] = true;
                return Field::Faulty;
            }
            match self.faults.check(own, format_args!("/proc/{pid}/fd")) {
                Ok(Some(own)) => {
                    has_any = true;
                    total.all += own.all;
                    total.sockets = total
                        .sockets
                        .and_then(|sum| own.sockets.map(|own| sum + own));
                }
                Ok(None) => {}
                Err(_) => return Field::Faulty,
            }
        }
        self.descriptor_causes[LINKS_DENIED] |= total.sockets == Field::Faulty;
        has_any.then_some(total).into()
    }

    /// Ends a scrape, with what has kept it from counting descriptors.
    pub fn report_descriptors(&mut self) {
        if !self.needs.has(Need::Processes) {
            return;
        }
        let (missing, met) = (
            &self.faults.0.missing,
            std::mem::take(&mut self.descriptor_causes),
        );
        for (cause, is_met) in DESCRIPTOR_CAUSES.into_iter().zip(met) {
            let message = format_args!("{cause}, or pass --no-collector.process");
            match is_met {
                true => missing.report(Topic::Descriptors, cause, message),
                false => missing.clear(Topic::Descriptors, cause),
            }
        }
    }

    pub fn device_name(&mut self, device: Device) -> String {
        self.devices.name(device, &mut self.mounts, &self.faults)
    }
}

fn has_gaps(machine: &Machine) -> bool {
    let ids = [&machine.boot_id, &machine.machine_id, &machine.system_uuid];
    let versions = [&machine.kernel_version, &machine.os_version];
    ids.into_iter().chain(versions).any(Vec::is_empty)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;
    use std::sync::Arc;

    use super::*;
    use crate::metrics::{Collectors, Family};
    use crate::telemetry::Telemetry;

    fn system(root: &Path) -> System {
        let faults = FaultLog(Arc::new(Telemetry::new().unwrap()));
        System::new(
            &Host::new(Some(root)),
            Collectors::default().needs(),
            faults,
        )
    }

    #[test]
    fn interfaces_beyond_the_budget_are_counted_and_each_scrape_has_its_own() {
        let root = tempfile::tempdir().unwrap();
        let rows = (0..50).map(|it| format!("eth{it}: 1 2 3 4 5 6 7 8 9 10 11 12 13\n"));
        let table = "head\nhead\n".to_owned() + &rows.collect::<String>();
        fs::create_dir_all(root.path().join("proc/1/net")).unwrap();
        fs::write(root.path().join("proc/1/net/dev"), table).unwrap();
        let mut system = system(root.path());
        let interfaces = |system: &mut System| {
            let mut out = Snapshot::new(Collectors::default());
            out.begin(&Subject::default());
            system.collect_root(&mut out);
            out.column(Family::NetworkReceiveBytes).len()
        };
        system.interface_rows.spend(OWN_ROWS + SHARED_ROWS - 20);
        system.device_rows.spend(OWN_ROWS + SHARED_ROWS);
        let counts = [(); 3].map(|()| interfaces(&mut system));
        assert_eq!(counts, [50, OWN_ROWS + 2, OWN_ROWS]);
        let mut own_metrics = String::new();
        system.faults.0.write(&mut own_metrics).unwrap();
        assert!(own_metrics.contains("errors_total{kind=\"read\"} 2\n"));

        system.collect_machine(&mut Snapshot::new(Collectors::default()));
        assert_eq!(interfaces(&mut system), 50);
        assert_eq!(system.device_rows.available(), OWN_ROWS + SHARED_ROWS);
    }

    #[test]
    fn links_are_read_only_to_count_sockets() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("proc/7/fd");
        fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink("socket:[1]", folder.join("3")).unwrap();
        let count = |family: Family| {
            let mut system = system(root.path());
            system.needs = family.definition().needs;
            let counts = system.count_descriptors(&[7]).value().unwrap();
            (counts.all, counts.sockets)
        };
        assert_eq!(count(Family::Sockets), (1, Field::Present(1)));
        assert_eq!(count(Family::FileDescriptors), (1, Field::Absent));
    }

    #[test]
    fn what_was_missing_at_the_start_is_read_later() {
        let (root, collectors) = (tempfile::tempdir().unwrap(), Collectors::default());
        let mut system = system(root.path());
        let ids = |system: &mut System| {
            let mut out = Snapshot::new(collectors);
            system.collect_machine(&mut out);
            String::from_utf8(out.subjects()[1].labels().into()).unwrap()
        };
        assert_eq!(ids(&mut system), "");

        let random = root.path().join("proc/sys/kernel/random");
        fs::create_dir_all(&random).unwrap();
        fs::write(random.join("boot_id"), "boot\n").unwrap();
        system.machine_due = system.machine_due.map(|due| due - MACHINE_RETRY);
        assert_eq!(ids(&mut system), r#"boot_id="boot""#);
    }
}
