//! Following the runtimes to their files with no flag, and saying why when that fails.

mod costs;
mod messages;
mod mount_lists;
mod moves;
mod rootless;
mod settings;
mod traces;

use std::os::unix::fs::lchown;
use std::path::Path;

use nix::unistd::geteuid;
use serde_json::json;

use crate::support::{Rootfs, Scrape};

const BUNDLES: &str = "io.containerd.runtime.v2.task";

fn id(number: u32) -> String {
    format!("{number:064x}")
}

/// The names in `family`, sorted.
fn names_in<'a>(scrape: &'a Scrape, family: &str) -> Vec<&'a str> {
    let samples = scrape.select(family, &[]).into_iter();
    let mut names: Vec<_> = samples.map(|sample| sample.label("name")).collect();
    names.retain(|name| !name.is_empty());
    names.sort_unstable();
    names
}

fn running(scrape: &Scrape) -> Vec<&str> {
    names_in(scrape, "container_last_seen")
}

fn stopped(scrape: &Scrape) -> Vec<&str> {
    names_in(scrape, "cgstat_container_exit_code")
}

/// A user other than root, to whom the tests can give files.
fn user() -> u32 {
    Some(geteuid().as_raw())
        .filter(|&uid| uid != 0)
        .unwrap_or(4321)
}

/// A made-up host. The processes of container N are N, and its monitor N - 1.
struct Machine(Rootfs);

impl std::ops::Deref for Machine {
    type Target = Rootfs;

    fn deref(&self) -> &Rootfs {
        &self.0
    }
}

impl Machine {
    fn new() -> Self {
        let host = Self(Rootfs::new());
        host.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
        host
    }

    fn scope(&self, parent: &str, runtime: &str, number: u32) -> String {
        self.cgroup(&format!("{parent}/{runtime}-{}.scope", id(number)))
    }

    fn in_docker(&self, root: &str, number: u32, name: &str, is_running: bool) {
        let state = json!({"Running": is_running, "ExitCode": u8::from(!is_running), "StartedAt": "2026-01-01T00:00:00Z"});
        let config = json!({"Name": format!("/{name}"), "Config": {"Image": "i"}, "State": state});
        let path = format!("{root}/containers/{}/config.v2.json", id(number));
        self.write(&path, config.to_string());
    }

    /// A running container of the system's Docker. Returns its cgroup.
    fn docker(&self, root: &str, number: u32, name: &str) -> String {
        self.in_docker(root, number, name, true);
        self.scope("/system.slice", "docker", number)
    }

    fn in_podman(&self, root: &str, number: u32, name: &str) {
        let list = json!([{"id": id(number), "names": [name]}]).to_string();
        self.write(&format!("{root}/overlay-containers/containers.json"), list);
    }

    fn podman(&self, root: &str, number: u32, name: &str) -> String {
        self.in_podman(root, number, name);
        self.scope("/machine.slice", "libpod", number)
    }

    fn crio(&self, root: &str, number: u32, name: &str) -> String {
        let path = format!(
            "{root}/overlay-containers/{}/userdata/config.json",
            id(number)
        );
        let config = json!({"annotations": {"io.kubernetes.cri-o.Name": name}});
        self.write(&path, config.to_string());
        self.scope("/system.slice", "crio", number)
    }

    fn in_containerd(&self, state: &str, number: u32, name: &str) {
        let config = json!({"annotations": {"nerdctl/name": name}});
        let path = format!("{state}/{BUNDLES}/default/{}/config.json", id(number));
        self.write(&path, config.to_string());
    }

    fn containerd(&self, state: &str, number: u32, name: &str) -> String {
        self.in_containerd(state, number, name);
        self.scope("/system.slice", "nerdctl", number)
    }

    /// A process in the host's PID namespace, with spaces between its arguments.
    fn program(&self, pid: u32, uid: u32, command: &str) {
        let name = command
            .split(' ')
            .next()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap();
        self.write(&format!("/proc/{pid}/comm"), format!("{name:.15}\n"));
        self.write(
            &format!("/proc/{pid}/cmdline"),
            command.replace(' ', "\0") + "\0",
        );
        self.write(&format!("/proc/{pid}/cgroup"), "0::/daemons\n");
        self.status(pid, uid, 1, 0);
    }

    /// `depth` counts the PID namespaces between the process and the host's.
    fn status(&self, pid: u32, uid: u32, parent: u32, depth: usize) {
        let inner = "\t1".repeat(depth);
        let status = format!("PPid:\t{parent}\nUid:\t{uid}\t0\t0\t0\nNSpid:\t{pid}{inner}\n");
        self.write(&format!("/proc/{pid}/status"), status);
    }

    /// A container's process, as seen from outside the host's PID namespace, and its monitor.
    fn start_in(&self, cgroup: &str, number: u32, uid: u32, monitor: &str) {
        self.program(number - 1, uid, &monitor.replace("ID", &id(number)));
        self.process(number, cgroup);
        self.status(number, uid, number - 1, 1);
        self.write(&format!("/sys/fs/cgroup{cgroup}/cgroup.procs"), "0\n");
    }

    /// Each row is `DEVICE SOURCE POINT TYPE`, perhaps with options, and `ID` is that of `number`.
    fn mounts(&self, process: &str, number: u32, rows: &[&str]) {
        let line = |(row, index): (&&str, u32)| {
            let row = row.replace("ID", &id(number)) + " rw";
            let words: Vec<_> = row.split(' ').collect();
            format!(
                "{index} 1 {} rw - {} none {}\n",
                words[..3].join(" "),
                words[3],
                words[4]
            )
        };
        let table: String = rows.iter().zip(2..).map(line).collect();
        self.write(&format!("/proc/{process}/mountinfo"), table);
    }

    fn give(&self, on_host: &str, uid: u32) {
        fn give(path: &Path, uid: u32) {
            lchown(path, Some(uid), None).unwrap();
            for entry in path.read_dir().into_iter().flatten() {
                give(&entry.unwrap().path(), uid);
            }
        }
        give(&self.path(on_host), uid);
    }

    /// The warnings of a few scrapes, with the made-up root written as `/rootfs`.
    fn warnings(&self, flags: &[&str]) -> Vec<String> {
        let exporter = self.start(flags);
        exporter.scrape();
        let rows = exporter.missing("names");
        rows.iter().map(|row| self.shorten(row)).collect()
    }

    fn shorten(&self, text: &str) -> String {
        text.replace(self.path("").to_str().unwrap(), "/rootfs/")
    }
}
