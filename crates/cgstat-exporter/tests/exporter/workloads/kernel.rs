//! A model of a kernel, which keeps ordinary files as cgroupfs and procfs would show them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileExt, symlink};

use tempfile::TempDir;

use crate::support::Rootfs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// Linux 6.12: kills and refused forks climb to the ancestors, and have local files too.
    V2,
    /// Linux 6.1: a refused fork counts only in the cgroup that forked.
    V2LocalForks,
    /// Mounted with `memory_localevents` and `pids_localevents`: nothing climbs.
    V2LocalEvents,
    /// Before Linux 5.2: nothing climbs, and there are no local files.
    V2Early,
    Hybrid,
    V1,
}

use Kernel::*;

pub const KERNELS: [Kernel; 6] = [V2, V2LocalForks, V2LocalEvents, V2Early, Hybrid, V1];
/// Those that tell when a cgroup empties.
pub const NOTIFYING: [Kernel; 5] = [V2, V2LocalForks, V2LocalEvents, V2Early, Hybrid];

const V1_MOUNTS: [&str; 4] = ["memory", "cpu,cpuacct", "pids", "cpuset"];
const EVENTS: &str = "cgroup.events";
/// The network namespace of PID 1.
pub const HOST_NETWORK: u32 = 1;

impl Kernel {
    pub fn is_v2(self) -> bool {
        !matches!(self, Hybrid | V1)
    }

    pub fn mounts(self) -> Vec<&'static str> {
        match self {
            V1 => V1_MOUNTS.into(),
            Hybrid => [&V1_MOUNTS[..], &["unified"]].concat(),
            _ => vec![""],
        }
    }
}

#[derive(Default)]
pub struct Cgroup {
    pub memory_limit: Option<u64>,
    /// Heap and page cache. Without them there is no `memory.stat`.
    pub memory: Option<[u64; 2]>,
    /// Microseconds in each period of 100,000.
    pub quota: Option<u64>,
    pub cpus: Option<&'static str>,
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_seconds: u64,
    pids: Vec<u32>,
    cpu_seconds: u64,
    kills: Events,
    refused_forks: Events,
}

#[derive(Default)]
struct Events {
    local: u64,
    /// What `memory.events` or `pids.events` shows.
    shown: u64,
}

pub struct Host {
    pub files: Rootfs,
    pub kernel: Kernel,
    /// By path, which is empty for the root.
    cgroups: BTreeMap<String, Cgroup>,
    last_pid: u32,
}

impl Host {
    /// The files are on tmpfs, whose inode numbers only grow, like those of cgroupfs. ext4 would
    /// give a new cgroup the number of one just removed.
    pub fn new(kernel: Kernel) -> Self {
        let files = Rootfs::without_cgroups(TempDir::new_in("/dev/shm").unwrap());
        let mounts = kernel.mounts().into_iter().zip(30..).map(|(name, id)| {
            let kind = match name {
                "" if kernel == V2LocalEvents => {
                    "cgroup2 cgroup2 rw,memory_localevents,pids_localevents".into()
                }
                "" | "unified" => "cgroup2 cgroup2 rw".into(),
                _ => format!("cgroup cgroup rw,{name}"),
            };
            let place = format!("/sys/fs/cgroup/{name}");
            format!(
                "{id} 20 0:{id} / {} rw - {kind}\n",
                place.trim_end_matches('/')
            )
        });
        files.write("/proc/1/mountinfo", mounts.collect::<String>());
        let passwd = "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\n";
        files.write("/etc/passwd", passwd);
        let mut host = Self {
            files,
            kernel,
            cgroups: BTreeMap::new(),
            last_pid: 0,
        };
        host.run_in_network("", 0, HOST_NETWORK);
        host
    }

    /// Makes the cgroup, and those of its ancestors that are missing.
    pub fn create(&mut self, path: &str) {
        for cgroup in lineage(path) {
            self.cgroups.entry(cgroup.into()).or_default();
        }
        self.show(path);
    }

    pub fn exists(&self, path: &str) -> bool {
        self.cgroups.contains_key(path)
    }

    pub fn set(&mut self, path: &str, change: impl FnOnce(&mut Cgroup)) {
        change(self.cgroups.get_mut(path).unwrap());
        self.show(path);
    }

    /// Starts a process of root's, and returns its PID. It uses a second of CPU and has three
    /// descriptors, of which one is a socket.
    pub fn run(&mut self, path: &str) -> u32 {
        self.run_as(path, 0)
    }

    pub fn run_as(&mut self, path: &str, uid: u32) -> u32 {
        self.run_in_network(path, uid, HOST_NETWORK)
    }

    /// The `eth0` of a network namespace has received as many bytes as its number says.
    pub fn run_in_network(&mut self, path: &str, uid: u32, network: u32) -> u32 {
        self.last_pid += 1;
        let pid = self.last_pid;
        let write =
            |name: &str, text: String| self.files.write(&format!("/proc/{pid}/{name}"), text);
        let hierarchies = self
            .kernel
            .mounts()
            .into_iter()
            .zip(1..)
            .map(|(name, number)| {
                let path = if path.is_empty() { "/" } else { path };
                match name {
                    "" | "unified" => format!("0::{path}\n"),
                    _ => format!("{number}:{name}:{path}\n"),
                }
            });
        write("cgroup", hierarchies.collect());
        write("cmdline", "sleep\0".into());
        let status = write(
            "status",
            format!("Name:\tsleep\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n"),
        );
        let process = status.parent().unwrap();
        for folder in ["fd", "net", "ns"] {
            fs::create_dir(process.join(folder)).unwrap();
        }
        for (number, target) in ["/dev/null", "pipe:[6]", "socket:[7]"].iter().enumerate() {
            symlink(target, process.join(format!("fd/{number}"))).unwrap();
        }
        // The processes of one namespace see the same inodes.
        let shared = format!("/networks/{network}");
        if !self.files.path(&shared).exists() {
            let counters = format!("{network} 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16");
            self.files
                .write(&shared, format!("head\nhead\n  eth0: {counters}\n"));
        }
        let namespace = format!("net:[{network}]");
        for name in ["net/dev", &format!("ns/{namespace}")] {
            fs::hard_link(self.files.path(&shared), process.join(name)).unwrap();
        }
        symlink(namespace, process.join("ns/net")).unwrap();

        for cgroup in lineage(path) {
            self.cgroups.entry(cgroup.into()).or_default().cpu_seconds += 1;
        }
        self.set(path, |cgroup| cgroup.pids.push(pid));
        pid
    }

    /// Counts OOM kills of processes other than those that were started with `run`.
    pub fn kill(&mut self, path: &str, count: u64) {
        let climbs = matches!(self.kernel, V2 | V2LocalForks);
        self.count(path, count, climbs, |cgroup| &mut cgroup.kills);
    }

    /// Counts forks in `path` that the limit of the cgroup `limited` refused.
    pub fn refuse_forks(&mut self, path: &str, limited: &str, count: u64) {
        let climbs = self.kernel == V2;
        let counted = if climbs { limited } else { path };
        self.count(counted, count, climbs, |cgroup| &mut cgroup.refused_forks);
    }

    /// Ends every process of the subtree.
    pub fn end(&mut self, top: &str) {
        for path in self.subtree(top) {
            for pid in std::mem::take(&mut self.cgroups.get_mut(&path).unwrap().pids) {
                fs::remove_dir_all(self.files.path(&format!("/proc/{pid}"))).unwrap();
            }
            self.show(&path);
        }
    }

    /// Ends every process of the subtree, and removes it.
    pub fn remove(&mut self, top: &str) {
        self.end(top);
        for path in self.subtree(top) {
            self.cgroups.remove(&path);
            // The kernel removes these before their `.local` twins. The other order would pass
            // for a kernel that has no local files.
            for name in ["memory.events", "pids.events"] {
                let _ = fs::remove_file(self.files.path(&format!("/sys/fs/cgroup{path}/{name}")));
            }
            for mount in self.kernel.mounts() {
                self.files.remove_cgroup(&format!("/{mount}{path}"));
            }
        }
    }

    fn count(&mut self, path: &str, count: u64, climbs: bool, of: fn(&mut Cgroup) -> &mut Events) {
        of(self.cgroups.get_mut(path).unwrap()).local += count;
        for cgroup in lineage(path).take(if climbs { usize::MAX } else { 1 }) {
            of(self.cgroups.get_mut(cgroup).unwrap()).shown += count;
        }
        self.show(path);
    }

    /// Children come before their parents.
    pub fn subtree(&self, top: &str) -> Vec<String> {
        let paths = self.cgroups.keys().rev();
        paths.filter(|path| is_within(path, top)).cloned().collect()
    }

    /// Brings the files of the cgroup and its ancestors up to date. They change in place, since
    /// that is what wakes a watcher, and `cgroup.events` changes last.
    fn show(&self, path: &str) {
        let mut files: Vec<_> = lineage(path)
            .flat_map(|path| {
                self.contents(path)
                    .into_iter()
                    .map(move |file| (path, file))
            })
            .collect();
        files.sort_by_key(|(_, (_, name, _))| *name == EVENTS);
        for (path, (mount, name, text)) in files {
            let on_host = format!("/sys/fs/cgroup/{mount}{path}/{name}");
            match fs::read_to_string(self.files.path(&on_host)) {
                Ok(old) if old == text => {}
                Ok(_) => {
                    let file = fs::File::options()
                        .write(true)
                        .open(self.files.path(&on_host));
                    let file = file.unwrap();
                    file.write_all_at(text.as_bytes(), 0).unwrap();
                    file.set_len(text.len() as u64).unwrap();
                }
                Err(_) => drop(self.files.write(&on_host, text)),
            }
        }
    }

    /// The mount, name and text of each of a cgroup's files.
    fn contents(&self, path: &str) -> Vec<(&'static str, &'static str, String)> {
        let cgroup = &self.cgroups[path];
        let Cgroup {
            periods,
            throttled_periods,
            throttled_seconds,
            cpu_seconds,
            kills,
            refused_forks,
            ..
        } = cgroup;
        let or = |limit: Option<u64>, none: &str| limit.map_or(none.into(), |it| it.to_string());
        let procs: String = cgroup.pids.iter().map(|pid| format!("{pid}\n")).collect();
        let subtree = self.subtree(path);
        let tasks: usize = subtree.iter().map(|it| self.cgroups[it].pids.len()).sum();
        let cpus = lineage(path)
            .find_map(|it| self.cgroups[it].cpus)
            .unwrap_or("0-7");
        let usage = format!("usage_usec {}\n", cpu_seconds * 1_000_000);
        let throttling = format!("nr_periods {periods}\nnr_throttled {throttled_periods}\n");
        let is_root = path.is_empty();
        let charged = cgroup.memory.map_or(4096, |[heap, cache]| heap + cache);
        let cache = cgroup.memory.map(|[_, cache]| cache);

        let mut files = Vec::new();
        let mut add = |mount, name, text: String| files.push((mount, name, text + "\n"));
        let unified = if self.kernel.is_v2() { "" } else { "unified" };
        if self.kernel != V1 && !is_root {
            add(
                unified,
                EVENTS,
                format!("populated {}\nfrozen 0", tasks.min(1)),
            );
        }
        if self.kernel.is_v2() {
            add("", "cgroup.controllers", "cpuset cpu memory pids".into());
            add("", "cpuset.cpus.effective", cpus.into());
            let throttled = throttled_seconds * 1_000_000;
            add(
                "",
                "cpu.stat",
                format!("{usage}{throttling}throttled_usec {throttled}"),
            );
            if !is_root {
                add("", "cpu.max", or(cgroup.quota, "max") + " 100000");
                add("", "memory.current", charged.to_string());
                if let Some(cache) = cache {
                    let (hot, slab) = (cache / 2, cache / 4);
                    let cold = cache - hot - slab;
                    let stat =
                        format!("inactive_file {cold}\nactive_file {hot}\nslab_reclaimable {slab}");
                    add("", "memory.stat", stat);
                }
                add("", "memory.peak", "8192".into());
                add("", "memory.max", or(cgroup.memory_limit, "max"));
                add("", "memory.events", format!("oom_kill {}", kills.shown));
                add("", "pids.current", tasks.to_string());
                add("", "pids.events", format!("max {}", refused_forks.shown));
                if self.kernel != V2Early {
                    add(
                        "",
                        "memory.events.local",
                        format!("oom_kill {}", kills.local),
                    );
                }
                if matches!(self.kernel, V2 | V2LocalEvents) {
                    add(
                        "",
                        "pids.events.local",
                        format!("max {}", refused_forks.local),
                    );
                }
            }
        } else {
            let [memory, cpu, pids, cpuset] = V1_MOUNTS;
            add(memory, "memory.usage_in_bytes", charged.to_string());
            if let Some(cache) = cache {
                let (hot, cold) = (cache / 2, cache - cache / 2);
                let stat = format!("total_inactive_file {cold}\ntotal_active_file {hot}");
                add(memory, "memory.stat", stat);
            }
            add(memory, "memory.max_usage_in_bytes", "8192".into());
            add(
                memory,
                "memory.limit_in_bytes",
                or(cgroup.memory_limit, "9223372036854771712"),
            );
            add(
                memory,
                "memory.oom_control",
                format!("oom_kill {}", kills.local),
            );
            add(
                cpu,
                "cpuacct.usage",
                (cpu_seconds * 1_000_000_000).to_string(),
            );
            add(cpu, "cpu.cfs_quota_us", or(cgroup.quota, "-1"));
            add(cpu, "cpu.cfs_period_us", "100000".into());
            let throttled = throttled_seconds * 1_000_000_000;
            add(
                cpu,
                "cpu.stat",
                format!("{throttling}throttled_time {throttled}"),
            );
            add(cpuset, "cpuset.cpus", cpus.into());
            add(cpuset, "cpuset.effective_cpus", cpus.into());
            if !is_root {
                add(pids, "pids.current", tasks.to_string());
                add(pids, "pids.events", format!("max {}", refused_forks.local));
            }
            if self.kernel == Hybrid {
                add(unified, "cgroup.controllers", String::new());
                add(unified, "cpu.stat", usage.trim_end().into());
            }
        }
        for mount in self.kernel.mounts() {
            files.push((mount, "cgroup.procs", procs.clone()));
        }
        files
    }
}

/// Whether `path` is `top` or below it.
pub fn is_within(path: &str, top: &str) -> bool {
    lineage(path).any(|ancestor| ancestor == top)
}

/// The path, then its ancestors, nearest first.
pub fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0))
}
