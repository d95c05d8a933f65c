//! Checks that a container runs when its record says so.
//!
//! A record is only as current as its runtime: after a reboot, or while the daemon is down, it
//! goes on saying that the container runs.

use std::collections::HashMap;
use std::io::Read;
use std::time::{Duration, Instant};

use memchr::memmem;

use super::container::Container;
use super::containers::Containers;
use super::sources::Sources;
use crate::host::files::{open_file, word_after};
use crate::host::{Fault, HostDir, optional};
use crate::model::{ContainerId, Life, Pid, number};
use crate::runtimes::Context;

/// How long a runtime is given to record an exit. Docker waits up to 2 s for the last output.
const GRACE: Duration = Duration::from_secs(10);

/// What a record says of the present run.
pub struct Run {
    pub pid: Option<Pid>,
    /// Unix seconds.
    pub started: Option<u64>,
    /// Where its cgroup should be, if it gets one.
    pub cgroup: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// It runs in no cgroup of its own, or nothing shows otherwise.
    Unconfined,
    /// It has a cgroup, which is left out or is newer than the last walk.
    InCgroup,
    Gone,
}

#[derive(Default)]
pub struct Liveness {
    /// Since when each run, known by its start, has been in doubt: in this round and the last.
    doubts: [HashMap<(ContainerId, Option<u64>), Instant>; 2],
    /// In the first round there are no series yet that a wait would keep whole.
    has_had_round: bool,
    /// These are found when a round first needs them.
    procfs: Option<Result<HostDir, Fault>>,
    sees_host: Option<bool>,
    boot: Option<Option<u64>>,
}

impl Liveness {
    pub fn start_round(&mut self) {
        self.doubts.swap(0, 1);
        self.doubts[0] = HashMap::new();
    }

    pub fn end_round(&mut self) {
        (self.procfs, self.sees_host, self.boot) = (None, None, None);
        self.has_had_round = true;
    }

    /// Notes a doubt, and says whether every round has had it for longer than a runtime would take.
    pub fn has_lasted(&mut self, id: ContainerId, started: Option<u64>) -> bool {
        let since = self.doubts[1].get(&(id, started)).copied();
        let doubt = self.doubts[0].entry((id, started));
        doubt
            .or_insert(since.unwrap_or_else(Instant::now))
            .elapsed()
            >= GRACE
    }

    /// Ends the runs whose cgroups stay empty. Only a daemon removes those of the cgroupfs driver.
    pub fn check_cgroups(&mut self, containers: &mut Containers, sources: &mut Sources) {
        for (_, container) in containers.iter_mut() {
            if container.processes.first.is_none()
                && let Some(metadata) = container.identity.metadata()
                && metadata.life.is_some_and(|life| life.state.has_process())
                && (sources.context.options.containers).keeps(&container.identity)
                && self.is_empty(container, sources)
                && (!self.has_had_round || self.has_lasted(container.id, metadata.started))
            {
                container.edit_metadata(|it| it.life = Some(Life::unrecorded_exit()));
            }
        }
    }

    fn is_empty(&mut self, container: &Container, sources: &mut Sources) -> bool {
        let hex = container.id.hex();
        let [id, suffix] = container.ending.of(&hex);
        let events =
            (sources.finder).dir_of(&[&container.place.stem, id, suffix, b"/cgroup.events"]);
        let mut start = [0; b"populated 0".len()];
        match open_file(events).and_then(|mut it| Ok(it.read_exact(&mut start)?)) {
            Ok(()) => start == *b"populated 0",
            // v1 has no such file, and lists only the processes of our own PID namespace.
            Err(_) => (container.found().and_then(|found| found.pid)).is_some_and(|pid| {
                self.by_process(&hex, pid, &mut sources.context) == Ok(Some(Presence::Gone))
            }),
        }
    }

    /// For a container whose cgroup is not followed.
    pub fn presence(&mut self, id: &ContainerId, run: &Run, sources: &mut Sources) -> Presence {
        let by_process = |pid| self.by_process(&id.hex(), pid, &mut sources.context);
        match run.pid.map_or(Ok(None), by_process) {
            Ok(Some(presence)) => return presence,
            // A shortage proves nothing.
            Err(fault) if fault.is_transient() => return Presence::Unconfined,
            Ok(None) | Err(_) => {}
        }
        let cgroup = run
            .cgroup
            .as_ref()
            .map(|path| sources.finder.dir_of(&[path]));
        if cgroup.is_some_and(|dir| dir.exists()) {
            return Presence::InCgroup;
        }
        // Without its parent, the tree may be that of a cgroup namespace.
        let lacks_cgroup = cgroup
            .and_then(|dir| dir.parent())
            .is_some_and(|it| it.exists());
        match lacks_cgroup || self.is_before_boot(run.started, sources) {
            true => Presence::Gone,
            false => Presence::Unconfined,
        }
    }

    /// Takes Unix seconds.
    pub fn is_before_boot(&mut self, time: Option<u64>, sources: &mut Sources) -> bool {
        let boot = *self.boot.get_or_insert_with(|| sources.procfs.boot_time());
        time.zip(boot).is_some_and(|(time, boot)| time < boot)
    }

    /// `None` if the host's processes are out of sight. Another process may have the PID by now, so
    /// the ID must be in its cgroup's path, or among its arguments or those of its parent, which is
    /// conmon or a shim.
    fn by_process(
        &mut self,
        id: &[u8],
        pid: Pid,
        context: &mut Context,
    ) -> Result<Option<Presence>, Fault> {
        let open = || HostDir::open(&context.host.path("/proc"));
        let procfs = self.procfs.get_or_insert_with(open);
        let procfs = procfs.as_ref().map_err(|&fault| fault)?;
        let has_id = |text: &[u8]| memmem::find(text, id).is_some();
        if read(procfs, pid.get(), "cgroup", context)?.is_some_and(has_id) {
            return Ok(Some(Presence::InCgroup));
        }
        let status = read(procfs, pid.get(), "status", context)?;
        let parent = status.and_then(|status| number(word_after(status, "PPid:")?));
        for pid in parent.into_iter().chain([pid.get()]) {
            if read(procfs, pid, "cmdline", context)?.is_some_and(has_id) {
                return Ok(Some(Presence::Unconfined));
            }
        }
        let sees_host = (self.sees_host).map_or_else(|| sees_host(procfs, context), Ok)?;
        self.sees_host = Some(sees_host);
        Ok(sees_host.then_some(Presence::Gone))
    }
}

/// On a host, the second process is a thread of the kernel's. In a guest, the first is systemd.
fn sees_host(procfs: &HostDir, context: &mut Context) -> Result<bool, Fault> {
    let is_systemds = |cgroups| memmem::find(cgroups, b"/init.scope").is_some();
    if read(procfs, 1, "cgroup", context)?.is_some_and(is_systemds) {
        return Ok(true);
    }
    Ok(read(procfs, 2, "comm", context)? == Some(b"kthreadd"))
}

fn read<'a>(
    procfs: &HostDir,
    pid: u32,
    file: &str,
    context: &'a mut Context,
) -> Result<Option<&'a [u8]>, Fault> {
    let text = optional(context.word(procfs, format_args!("{pid}/{file}")))?;
    Ok(text.map(|(text, _)| text))
}
