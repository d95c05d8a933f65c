//! Chooses, for this scrape, the live process that each container and pod is read through.

use super::container::{Container, State};
use super::containers::Containers;
use super::finder::Processes;
use super::path::Ending;
use super::pods::Pods;
use super::sources::Sources;
use crate::model::{Need, Pid};
use crate::runtimes::{Context, Network};

pub fn choose(containers: &mut Containers, pods: &mut Pods, sources: &mut Sources) {
    for (_, pod) in &mut pods.all {
        (pod.is_reported, pod.idle_sandbox, pod.network_pid) = (false, None, None);
    }
    for (key, container) in containers.iter_mut() {
        choose_for(key, container, pods, sources);
    }
    if sources.context.needs.has(Need::Network) {
        stand_in_for_sandboxes(containers, pods, sources);
    }
}

fn choose_for(key: usize, container: &mut Container, pods: &mut Pods, sources: &mut Sources) {
    let is_kept = (sources.context.options.containers).keeps(&container.identity);
    let (needs, reports) = (
        sources.context.needs,
        is_kept && reports_network(container, &sources.context),
    );
    let wants_start = container.found().is_some_and(|found| {
        let store = &sources.stores.known[usize::from(found.store)];
        store.runtime.starts_at_pid_file() && needs.has(Need::StartTimes)
    });
    let is_needed = is_kept && (reports || wants_start || needs.has(Need::Ulimits));
    let first = is_needed.then(|| live_pid(container, sources)).flatten();
    let mut network = first.filter(|_| reports);
    if is_sandbox(container)
        && let Some(pod) = container.place.pod.and_then(|uid| pods.get_mut(uid))
    {
        network = network.filter(|_| !pod.is_reported);
        pod.is_reported |= first.is_some() || !reports;
        pod.idle_sandbox = pod.idle_sandbox.or(Some(key as u32));
    }
    container.processes = Processes { first, network };
}

fn is_sandbox(container: &Container) -> bool {
    container.found().is_some_and(|found| found.is_sandbox)
}

fn reports_network(container: &Container, context: &Context) -> bool {
    let (place, skips_shared) = (&container.place, context.options.skip_shared_networks);
    let network = container.found().map(|found| found.network);
    context.needs.has(Need::Network)
        && match network.unwrap_or_default() {
            Network::Own => true,
            Network::Shared => !skips_shared,
            Network::Joined => false,
            Network::Unknown => !skips_shared && place.pod.is_none() && place.runtime_pod.is_none(),
        }
}

/// A sandbox may have no process, or even no cgroup. Any member's process sees the same interfaces.
fn stand_in_for_sandboxes(containers: &mut Containers, pods: &mut Pods, sources: &mut Sources) {
    for (_, container) in containers.iter_mut().filter(|(_, it)| !is_sandbox(it)) {
        if let Some(pod) = container.place.pod.and_then(|uid| pods.get_mut(uid))
            && !pod.is_reported
            && let Some(pid) = live_pid(container, sources)
        {
            (pod.is_reported, pod.network_pid) = (true, Some(pid));
        }
    }
    for (_, pod) in &mut pods.all {
        if let Some(sandbox) = pod.idle_sandbox
            && let Some(pid) = pod.network_pid.take()
        {
            containers.all[sandbox as usize].processes.network = Some(pid);
        }
    }
}

/// Tries the PID in the record, then that in the PID file, then any process of the cgroup.
fn live_pid(container: &mut Container, sources: &mut Sources) -> Option<Pid> {
    // No runtime has heard of any other, so it may be no container at all.
    if !matches!(container.state, State::Found(_) | State::Blocked(_)) {
        return None;
    }
    let (hex, place) = (container.id.hex(), container.place.clone());
    // A cgroup namespace may hide any name of the path but the last.
    let mark = match container.ending {
        Ending::None => &place.stem[memchr::memrchr(b'/', &place.stem)?..],
        Ending::Id | Ending::Scope => &hex,
    };
    let mut is_in = |pid, proof: &mut _| sources.procfs.is_in(pid, mark, proof);
    if let State::Found(found) = &mut container.state {
        if found
            .pid
            .is_some_and(|pid| is_in(pid, &mut container.proof))
        {
            return found.pid;
        }
        let store = &sources.stores.known[usize::from(found.store)];
        if let Some((pid, written)) = store.read_pid_file(&container.id, &mut sources.context) {
            found.pid = Some(pid);
            let named = container.identity.metadata();
            if store.runtime.starts_at_pid_file() && named.is_some_and(|it| it.started != written) {
                container.edit_metadata(|metadata| metadata.started = written);
            }
            if is_in(pid, &mut container.proof) {
                return Some(pid);
            }
        }
    }
    // The cgroup of a virtual machine may also hold its shim, which is on the host's network.
    let has_own_network = (container.found()).is_some_and(|found| found.network == Network::Own);
    let procfs = &mut sources.procfs;
    let member = container.member_that(&mut sources.finder, |&pid| {
        !(has_own_network && procfs.is_on_host_network(pid))
    });
    member.filter(|&pid| procfs.is_in(pid, mark, &mut container.proof))
}
