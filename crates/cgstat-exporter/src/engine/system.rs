//! Collects the numbers that come from outside cgroupfs.

use cgstat::Device;

use super::layers::Layers;
use crate::host::{
    Descriptors, DeviceNames, Fault, FaultLog, Host, MountTable, Procfs, Topology,
    filesystem_space, read_machine,
};
use crate::identity::Processes;
use crate::metrics::formulas::{self, MachineSubjects};
use crate::metrics::{Snapshot, Subject};
use crate::model::{Field, HostMemory, Identity, Need, Needs, Pid};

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
    topology: Topology,
    mounts: MountTable,
    devices: DeviceNames,
    layers: Option<Layers>,
    has_warned_of_descriptors: bool,
    faults: FaultLog,
}

impl System {
    pub fn new(host: &Host, needs: Needs, faults: FaultLog) -> Self {
        let mut procfs = Procfs::of_host(host);
        let is_foreign =
            needs.has_any(&[Need::Network, Need::Processes]) && procfs.belongs_to_a_container();
        if is_foreign {
            log::warn!(
                "network counters are left out, because the only procfs is this container's: mount the host's /proc at /rootfs/proc, or share its PID namespace"
            );
        }
        Self {
            boot_time: procfs.boot_time(),
            needs,
            host: host.clone(),
            procfs,
            own_procfs: Procfs::of_own_namespace(host),
            host_init: Pid::new(1).filter(|_| !is_foreign),
            unlabelled: Subject::default(),
            machine: None,
            topology: Topology::new(host),
            mounts: MountTable::new(host),
            devices: DeviceNames::new(host),
            layers: (needs
                .has(Need::Layers)
                .then(|| Layers::start(faults.clone())))
            .flatten(),
            has_warned_of_descriptors: false,
            faults,
        }
    }

    /// Starts a scrape, with the samples that are about no cgroup.
    pub fn collect_machine(&mut self, out: &mut Snapshot) -> HostMemory {
        self.devices.begin_scrape();
        out.begin(&self.unlabelled);
        formulas::put_no_scrape_error(out);
        let faults = &self.faults;
        let memory = (self.needs.has(Need::HostMemory))
            .then(|| faults.require(self.procfs.memory(), format_args!("/proc/meminfo")))
            .flatten();
        if self.needs.has(Need::Machine) {
            if self.machine.is_none() {
                let machine = read_machine(&self.host, faults);
                let machine = faults.require(machine, format_args!("the machine's IDs"));
                self.machine = machine.as_ref().map(MachineSubjects::new);
            }
            let processors = self.topology.processors(&mut self.procfs);
            let processors = faults.require(processors, format_args!("the list of processors"));
            formulas::put_machine(out, self.machine.as_ref(), processors, memory);
        }
        memory.unwrap_or_default()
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

    /// Adds a cgroup's network, ulimit and writable layer to the current subject, if it has them.
    pub fn collect_cgroup(&mut self, identity: &Identity, through: Processes, out: &mut Snapshot) {
        self.collect_through(through, out);
        if let Some(layers) = &self.layers
            && let Some(layer) = identity.metadata().and_then(|it| it.layer.as_ref())
            && let Some((device, space)) = layers.usage(layer)
        {
            let mounts = self.mounts.as_last_read(&self.faults);
            match mounts.iter().find(|mount| mount.device == device) {
                Some(mount) => formulas::put_space(out, &mount.source, space),
                None => formulas::put_space(out, self.device_name(device).as_bytes(), space),
            }
        }
    }

    fn collect_through(&mut self, processes: Processes, out: &mut Snapshot) {
        if let Some(pid) = processes.network.filter(|_| self.needs.has(Need::Network)) {
            let read = self.procfs.for_each_interface(pid, |name, received, sent| {
                formulas::put_traffic(out, name, received, sent)
            });
            let _ = self.faults.check(read, format_args!("/proc/{pid}/net/dev"));
        }
        if let Some(pid) = processes.first.filter(|_| self.needs.has(Need::Processes)) {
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
            let own =
                Pid::new(pid).map_or(Err(Fault::Denied), |pid| self.own_procfs.descriptors(pid));
            if let Err(Fault::Denied) = own {
                self.warn_of_descriptors();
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
        if total.sockets == Field::Faulty {
            self.warn_of_descriptors();
        }
        has_any.then_some(total).into()
    }

    fn warn_of_descriptors(&mut self) {
        if !std::mem::replace(&mut self.has_warned_of_descriptors, true) {
            log::warn!(
                "some descriptor and socket counts are left out: they need the host's PID namespace, CAP_DAC_READ_SEARCH and, for sockets, CAP_SYS_PTRACE"
            );
        }
    }

    pub fn device_name(&mut self, device: Device) -> String {
        self.devices.name(device, &mut self.mounts, &self.faults)
    }
}
