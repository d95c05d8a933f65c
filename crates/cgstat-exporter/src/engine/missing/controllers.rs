//! Controllers that a collector needs, and that the tree or a user's part of it lacks.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cgstat::{Controller, Controllers, Dir, Hierarchy, Mode, Version, v2};

use super::boot::{self, COMMAND_LINE};
use crate::host::Host;
use crate::metrics::{Collector, Snapshot};
use crate::model::{Component, Need};
use crate::telemetry::{Missing, Topic};

struct Wanted {
    controller: Controller,
    v1_name: &'static str,
    collector: Collector,
    /// What is left out without it.
    figures: &'static str,
    /// The option that builds it into a kernel.
    config: &'static str,
}

#[rustfmt::skip]
const WANTED: [Wanted; 6] = [
    wanted(Controller::Memory, "memory", Collector::Memory, "memory use and OOM kills", "MEMCG"),
    wanted(Controller::Cpuacct, "cpuacct", Collector::Cpu, "CPU times", "CGROUP_CPUACCT"),
    wanted(Controller::Cpu, "cpu", Collector::Cpu, "CPU limits and throttling", "CGROUP_SCHED"),
    wanted(Controller::Io, "blkio", Collector::DiskIo, "block I/O counters", "BLK_CGROUP"),
    wanted(Controller::Pids, "pids", Collector::Pids, "thread counts", "CGROUP_PIDS"),
    wanted(Controller::Hugetlb, "hugetlb", Collector::Hugetlb, "huge pages", "CGROUP_HUGETLB"),
];

const fn wanted(
    controller: Controller,
    v1_name: &'static str,
    collector: Collector,
    figures: &'static str,
    config: &'static str,
) -> Wanted {
    Wanted {
        controller,
        v1_name,
        collector,
        figures,
        config,
    }
}

pub fn check(host: &Host, hierarchy: &Hierarchy, scrape: &Snapshot, missing: &Missing) {
    let unified = hierarchy.unified().map(|mount| mount.path());
    // A file that cannot be read is no proof that a controller is off.
    let (at_top, of_users) = match unified.map(|top| (top, controllers(top))) {
        Some((top, Some(at_top))) => (at_top, of_users(top, scrape)),
        Some((_, None)) => return,
        None => Default::default(),
    };
    let is_on = |wanted: &&Wanted| wanted.is_wanted_by(scrape);
    for wanted in WANTED.iter().filter(is_on) {
        let controller = wanted.controller;
        let cause = match hierarchy.mount(controller).map(|mount| mount.version()) {
            Some(Version::V1) => None,
            // Every v2 cgroup has its CPU time.
            Some(_) if controller == Controller::Cpuacct => None,
            _ if !at_top.contains(controller) => Some(wanted.why_absent(host, hierarchy)),
            _ if of_users.iter().all(|it| it.contains(controller)) => None,
            _ => wanted.why_not_for_users(),
        };
        let Some(cause) = cause else {
            missing.clear(Topic::Controllers, wanted.v1_name);
            continue;
        };
        let (figures, collector) = (wanted.figures, wanted.collector.name());
        let message =
            format_args!("{figures} are left out{cause}, or pass --no-collector.{collector}");
        missing.report(Topic::Controllers, wanted.v1_name, message);
    }
}

fn controllers(cgroup: &Path) -> Option<Controllers> {
    Dir::open(cgroup).ok()?.read(v2::CGROUP_CONTROLLERS).ok()
}

/// What systemd has delegated to each user who runs a container.
fn of_users(top: &Path, scrape: &Snapshot) -> Vec<Controllers> {
    let subjects = scrape.subjects().iter();
    let managers: BTreeSet<_> = subjects
        .filter(|it| it.identity().is_container_or_pod())
        .filter_map(|it| {
            Component::all_of(it.path()).find(|it| it.between("user@", ".service").is_some())
        })
        .filter_map(|manager| manager.path.strip_prefix(b"/"))
        .collect();
    let read = |path| controllers(&top.join(OsStr::from_bytes(path)));
    managers.into_iter().filter_map(read).collect()
}

impl Wanted {
    /// The families of one collector can come from two controllers.
    fn is_wanted_by(&self, scrape: &Snapshot) -> bool {
        let needs = scrape.contents().needs();
        scrape.collectors().has(self.collector)
            && match self.controller {
                Controller::Cpuacct => needs.has_any(&[Need::CpuTime, Need::CpuModes]),
                Controller::Cpu => needs.has(Need::Throttling),
                _ => true,
            }
    }
}

/// Each gives a cause and its cure.
impl Wanted {
    fn why_absent(&self, host: &Host, hierarchy: &Hierarchy) -> String {
        let Self {
            v1_name, config, ..
        } = *self;
        let is_v2 = hierarchy.mode() == Mode::V2;
        let name = if is_v2 {
            self.controller.name()
        } else {
            v1_name
        };
        let is_enabled = boot::is_enabled(host, v1_name);
        let is_disabled = is_enabled.map_or_else(
            || boot::is_disabled(host, v1_name) || boot::is_disabled(host, self.controller.name()),
            |is_enabled| !is_enabled,
        );
        // Only the kernel's own root lacks this file.
        let is_subtree =
            (hierarchy.unified()).is_some_and(|it| it.path().join(v2::CGROUP_TYPE.name()).exists());
        if !is_disabled && is_v2 && is_subtree {
            return format!(
                ", because the {name} controller is not delegated to this guest or container: on its host, add {name} to Delegate= of the unit that runs it or write +{name} to cgroup.subtree_control of each cgroup above it"
            );
        }
        if is_enabled == Some(true) {
            return format!(
                ", because the {v1_name} controller is on but not mounted here: run `mount -t cgroup -o {v1_name} none /sys/fs/cgroup/{v1_name}` on the host, give the exporter all of /sys/fs/cgroup"
            );
        }
        let cure = match (self.controller, is_disabled) {
            (Controller::Memory, true) => format!(
                "add cgroup_enable=memory to {COMMAND_LINE}, remove any cgroup_disable=memory there and reboot"
            ),
            (Controller::Memory, false) => format!(
                "add cgroup_enable=memory to {COMMAND_LINE} and reboot, with a kernel that is built with CONFIG_{config}"
            ),
            (_, true) => format!("take {name} out of cgroup_disable= on {COMMAND_LINE} and reboot"),
            (_, false) => format!("boot a kernel that is built with CONFIG_{config}"),
        };
        format!(", because the kernel has the {name} controller off: {cure}")
    }

    fn why_not_for_users(&self) -> Option<String> {
        let name = self.controller.name();
        // Without cpu a user can set no limit, so none is missing. systemd delegates no hugetlb.
        (!matches!(self.controller, Controller::Cpu | Controller::Hugetlb)).then(|| format!(
            " for rootless containers, because the {name} controller is not delegated to their user: set Delegate=cpu io memory pids under [Service] with `systemctl edit user@.service` and restart the user's service"
        ))
    }
}
