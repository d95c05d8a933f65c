//! Chooses, for this scrape, the live process that each container and pod is read through.

use super::containers::{Container, Containers};
use super::pods::Pods;
use super::processes::{Pid, Processes};
use crate::host::Fault;
use crate::metrics::Collector;
use crate::runtimes::metadata::{Network, Reader};
use crate::runtimes::{Runtime, Stores};

pub struct Chooser<'a> {
    pub stores: &'a Stores,
    pub reader: &'a mut Reader,
    pub processes: &'a mut Processes,
}

impl Chooser<'_> {
    pub fn choose(&mut self, containers: &mut Containers, pods: &mut Pods) {
        for (_, pod) in &mut pods.all {
            (pod.is_reported, pod.idle_sandbox, pod.identity.network_pid) = (false, None, None);
        }
        for (key, container) in containers.iter_mut() {
            self.choose_for(key, container, pods);
        }
        if self.reader.wants(Collector::Network) {
            self.stand_in_for_sandboxes(containers, pods);
        }
    }

    fn choose_for(&mut self, key: usize, container: &mut Container, pods: &mut Pods) {
        let reports = self.reports_network(container);
        let wants_start =
            self.runtime(container) == Some(Runtime::Podman) && self.reader.wants(Collector::Spec);
        let is_needed = reports || wants_start || self.reader.wants(Collector::Process);
        let pid = if is_needed {
            self.live_pid(container)
        } else {
            None
        };
        let mut network_pid = pid.filter(|_| reports);
        if container.is_sandbox
            && let Some(pod) = container.place.pod.and_then(|uid| pods.get_mut(uid))
        {
            network_pid = network_pid.filter(|_| !pod.is_reported);
            pod.is_reported |= pid.is_some() || !reports;
            pod.idle_sandbox = pod.idle_sandbox.or(Some(key as u32));
        }
        if pid.is_some() || container.identity.is_some() {
            let identity = container.identity_mut();
            (identity.pid, identity.network_pid) = (pid, network_pid);
        }
    }

    fn reports_network(&self, container: &Container) -> bool {
        let (place, skips_shared) = (&container.place, self.reader.options.skip_shared_networks);
        self.reader.wants(Collector::Network)
            && match container.network {
                Network::Own => true,
                Network::Shared => !skips_shared,
                Network::Joined => false,
                Network::Unknown => {
                    !skips_shared && place.pod.is_none() && place.podman_pod.is_none()
                }
            }
    }

    /// CRI-O runs no process in a sandbox, and may make no cgroup for it. Any member's process
    /// sees the same interfaces.
    fn stand_in_for_sandboxes(&mut self, containers: &mut Containers, pods: &mut Pods) {
        for (_, container) in containers
            .iter_mut()
            .filter(|(_, container)| !container.is_sandbox)
        {
            if let Some(pod) = container.place.pod.and_then(|uid| pods.get_mut(uid))
                && !pod.is_reported
                && let Some(pid) = self.live_pid(container)
            {
                (pod.is_reported, pod.identity.network_pid) = (true, Some(pid));
            }
        }
        for (_, pod) in &mut pods.all {
            if let Some(sandbox) = pod.idle_sandbox
                && let Some(pid) = pod.identity.network_pid.take()
            {
                containers.all[sandbox as usize].identity_mut().network_pid = Some(pid);
            }
        }
    }

    fn runtime(&self, container: &Container) -> Option<Runtime> {
        Some(self.stores.known[usize::from(container.store?)].runtime)
    }

    fn live_pid(&mut self, container: &mut Container) -> Option<Pid> {
        // No runtime has heard of it, so it may be no container at all.
        if container.store.is_none() && container.fault.is_none_or(|fault| fault == Fault::Missing)
        {
            return None;
        }
        if let Some(pid) = self.prove(container.recorded_pid, container) {
            return Some(pid);
        }
        if let Some(store) = container
            .store
            .map(|index| &self.stores.known[usize::from(index)])
            && let Some((pid, written)) = store.pid_file(&container.id, self.reader)
        {
            container.recorded_pid = Some(pid);
            if store.runtime == Runtime::Podman {
                container.identity_mut().started = written;
            }
            if let Some(pid) = self.prove(Some(pid), container) {
                return Some(pid);
            }
        }
        let member = container.member(self.processes);
        self.prove(member, container)
    }

    fn prove(&mut self, pid: Option<Pid>, container: &mut Container) -> Option<Pid> {
        pid.filter(|&pid| {
            self.processes
                .is_in(pid, &container.id, &mut container.proven)
        })
    }
}
