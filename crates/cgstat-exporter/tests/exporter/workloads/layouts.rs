//! The cgroups and files that runtimes make for one workload.

use std::fs;

use serde_json::{Value, json};

use super::kernel::Host;

pub const ANNS_MANAGER: &str = "/user.slice/user-1000.slice/user@1000.service";
pub const SLURM_SCOPE: &str = "/system.slice/slurmstepd.scope";
const ROOTFUL: &str = "/var/lib/containers/storage";
const ROOTLESS: &str = "/home/ann/.local/share/containers/storage";

/// A running workload, whose one task is in `inner`.
#[derive(Debug)]
pub struct Workload {
    pub head: String,
    pub inner: String,
}

/// Its first twelve digits tell it from others.
pub fn id(number: u8) -> String {
    format!("{number:02x}").repeat(32)
}

impl Host {
    pub fn workload(&mut self, head: &str, below: &str) -> Workload {
        let inner = format!("{head}{below}");
        self.run_as(&inner, 1000);
        Workload {
            head: head.into(),
            inner,
        }
    }

    /// One workload of each layout that keeps its tasks below its head, in the order of their paths.
    pub fn every_layout(&mut self) -> Vec<Workload> {
        let mut workloads = vec![
            self.crun(1, "web"),
            self.quadlet("/system.slice", 2, "db"),
            self.quadlet(&format!("{ANNS_MANAGER}/app.slice"), 3, "db"),
            self.in_custom_pod(4, "member"),
            self.slurm_job(42),
            self.workload("/lxc.payload.box", "/system.slice/cron.service"),
            self.workload(
                "/machine.slice/systemd-nspawn@box.service",
                "/payload/system.slice/cron.service",
            ),
            self.workload(
                r"/machine.slice/machine-qemu\x2d1\x2dvm.scope",
                "/libvirt/emulator",
            ),
            self.workload("/system.slice/udev.service", "/workers"),
        ];
        workloads.sort_by(|one, other| one.head.cmp(&other.head));
        workloads
    }

    pub fn docker(&mut self, number: u8, name: &str) -> String {
        let config = json!({"Name": format!("/{name}"), "Config": {"Image": "shop:1", "Labels": {"team": "a"}}});
        let path = format!("/var/lib/docker/containers/{}/config.v2.json", id(number));
        self.files.write(&path, config.to_string());
        self.workload(&format!("/system.slice/docker-{}.scope", id(number)), "")
            .head
    }

    /// Podman under systemd.
    pub fn crun(&mut self, number: u8, name: &str) -> Workload {
        self.list_in_podman(ROOTFUL, number, name);
        self.run(&format!(
            "/machine.slice/libpod-conmon-{}.scope",
            id(number)
        ));
        self.workload(
            &format!("/machine.slice/libpod-{}.scope", id(number)),
            "/container",
        )
    }

    /// The service `NAME.service` holds conmon beside the container.
    pub fn quadlet(&mut self, slice: &str, number: u8, name: &str) -> Workload {
        let is_rootless = slice.starts_with(ANNS_MANAGER);
        self.list_in_podman(if is_rootless { ROOTLESS } else { ROOTFUL }, number, name);
        self.run(&format!("{slice}/{name}.service/runtime"));
        self.workload(
            &format!("{slice}/{name}.service/libpod-payload-{}", id(number)),
            "/init.scope",
        )
    }

    /// With `--cgroup-parent`, a pod's folder is a bare ID, as that of a Docker container is.
    pub fn in_custom_pod(&mut self, number: u8, name: &str) -> Workload {
        self.list_in_podman(ROOTFUL, number, name);
        self.workload(
            &format!("/custom/{}/libpod-{}", id(0xff), id(number)),
            "/container",
        )
    }

    /// One of Ann's, with Slurm before 26.05.
    pub fn slurm_job(&mut self, number: u32) -> Workload {
        if self.kernel.is_v2() {
            self.workload(
                &format!("{SLURM_SCOPE}/job_{number}"),
                "/step_batch/user/task_0",
            )
        } else {
            self.workload(
                &format!("/slurm/uid_1000/job_{number}"),
                "/step_batch/task_0",
            )
        }
    }

    fn list_in_podman(&self, store: &str, number: u8, name: &str) {
        let path = format!("{store}/overlay-containers/containers.json");
        let listed = fs::read(self.files.path(&path)).unwrap_or("[]".into());
        let mut listed: Vec<Value> = serde_json::from_slice(&listed).unwrap();
        listed.retain(|entry| entry["id"] != id(number));
        let metadata = json!({"image-name": "shop:1"}).to_string();
        listed.push(json!({"id": id(number), "names": [name], "metadata": metadata}));
        self.files.write(&path, json!(listed).to_string());
    }
}
